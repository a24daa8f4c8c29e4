/* A shard's photos. Each is decoded once here, so that none fails hours into training, and is
 * stored as it came unless it has to shrink, or is wanted decoded. */
#include "data/pack/job.h"

#include "data/image/encoded.h"
#include "data/image/orientation.h"
#include "data/pack/listing.h"
#include "data/pack/masks/masks.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct packed_photo {
    char *file; /* or the message of a failure */
    size_t bytes;
    struct image_shape shape;
    int32_t label;
    struct packed_mask mask;
    bool needs_format_2, decoded, dropped_alpha;
    rondo_status status;
};

struct photo_worker {
    struct photo_file file;
    struct image_decoder decoder;
    struct buffer shrunk;
    struct mask_file mask;
};

static rondo_status write_anew(struct photo_worker *worker, int64_t max_side, enum file_kind kind,
                               struct image_shape *shape, FILE *out)
{
    const struct stored_sample file = worker->file.bytes;
    const struct box whole = whole_box(*shape);
    const double scale = fmin(1, (double)max_side / fmax(whole.height, whole.width));
    TRY(decode_header(&worker->decoder, file.bytes, file.count, shape));
    shape->height = max64(1, llround(whole.height * scale));
    shape->width = max64(1, llround(whole.width * scale));
    if (worker->decoder.white == UINT8_MAX) /* floats only so that some could be missing */
        shape->type = RONDO_PIXEL_UINT8;
    struct image image;
    TRY(image_in_buffer(&worker->shrunk, *shape, &image));
    TRY(decode_resized(&worker->decoder, whole, image));
    return encode_image(image, worker->decoder.white, kind, out);
}

static rondo_status write_photo(struct photo_worker *worker, const rondo_pack_options *options,
                                struct packed_photo *photo, FILE *out)
{
    const struct stored_sample file = worker->file.bytes;
    const struct image_decoder *decoder = &worker->decoder;
    struct image_shape *shape = &photo->shape;
    TRY(decode_header(&worker->decoder, file.bytes, file.count, shape));
    TRY(verify_encoded(&worker->decoder));
    photo->dropped_alpha = decoder->dropped_alpha;
    photo->needs_format_2 = (decoder->kind != FILE_JPEG && decoder->kind != FILE_PNG) ||
                            shape->type != RONDO_PIXEL_UINT8 ||
                            decoder->orientation != ORIENTATION_UPRIGHT;
    const bool decodes = options->decoded && shape->type == RONDO_PIXEL_UINT8;
    const int64_t max_side = options->max_side;
    photo->decoded = decodes || decoder->kind == FILE_RAW;
    if (decodes || (max_side > 0 && max64(shape->height, shape->width) > max_side))
        return write_anew(worker, max_side, decodes ? FILE_RAW : decoder->kind, shape, out);
    fwrite(file.bytes, 1, (size_t)file.count, out);
    return RONDO_OK;
}

static rondo_status pack_photo(const struct pack_job *job, struct photo_worker *worker,
                               int64_t sample, struct packed_photo *photo)
{
    TRY(job->source->read_photo(job->source, sample, &worker->file));
    photo->label = worker->file.label;
    FILE *out = open_memstream(&photo->file, &photo->bytes);
    rondo_status status = out ? write_photo(worker, job->options, photo, out) : RONDO_OK;
    const bool short_of_memory = !out || ferror(out);
    if ((out && fclose(out) != 0) || short_of_memory)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for %s", worker->file.name);
    if (status == RONDO_OK && job->options->masks)
        status = mask_pack(job->source, sample, &worker->decoder, photo->shape, &worker->mask,
                           &photo->mask);
    if (status != RONDO_OK)
        return rondo_fail(status, "%s: %s", worker->file.name, rondo_error_message());
    return RONDO_OK;
}

static bool is_skipped(const struct pack_job *job, const struct packed_photo *photo)
{
    return photo->status == RONDO_ERROR_INPUT && job->options->skip_unreadable;
}

static void pack_on_all_threads(const struct pack_job *job, int64_t first, int64_t count,
                                struct packed_photo *photos)
{
    _Atomic int64_t next = 0;
    atomic_bool failed = false;
#pragma omp parallel num_threads((int)job->options->threads)
    {
        struct photo_worker worker = {
            .decoder.style = {.upright = job->source->upright, .unscaled = true}};
        /* Photos are taken in order, so all that precede a failure are finished too. */
        for (int64_t i; !failed && (i = next++) < count;) {
            struct packed_photo *photo = &photos[i];
            photo->status = pack_photo(job, &worker, first + i, photo);
            if (photo->status != RONDO_OK) {
                free(photo->file);
                photo->file = strdup(rondo_error_message());
                if (!is_skipped(job, photo))
                    failed = true;
            }
            if (omp_get_thread_num() == 0)
                pack_report(job, i);
        }
        photo_file_free(&worker.file);
        mask_file_free(&worker.mask);
        image_decoder_free(&worker.decoder);
        free(worker.shrunk.data);
    }
}

static rondo_status note_failure(struct pack_job *job, const struct packed_photo *photo)
{
    const char *message = photo->file ? photo->file : "out of memory";
    if (is_skipped(job, photo))
        return names_add(&job->skipped, "%s", message);
    return rondo_fail(photo->status, "%s%s", message,
                      photo->status == RONDO_ERROR_INPUT
                          ? "; to leave such files out, give --skip-unreadable"
                          : "");
}

static void add_mask(struct pack_job *job, const struct packed_photo *photo, int64_t row,
                     struct shard_content *content)
{
    memcpy((uint8_t *)content->dense + content->mask_offsets[row], photo->mask.bytes,
           (size_t)photo->mask.count);
    content->mask_offsets[row + 1] = content->mask_offsets[row] + photo->mask.count;
    content->sizes[2 * row] = (int32_t)photo->shape.height;
    content->sizes[2 * row + 1] = (int32_t)photo->shape.width;
    if (photo->mask.guessed_turn && !job->told_of_turn)
        rondo_log(
            RONDO_LOG_WARNING,
            "%s is turned by its EXIF orientation, and its mask with it; a mask that was drawn "
            "on the upright image needs that image saved upright; check with rondo inspect --sheet",
            content->names.items[row]);
    job->told_of_turn |= photo->mask.guessed_turn;
}

static rondo_status add_photo(struct pack_job *job, const struct packed_photo *photo,
                              int64_t sample, struct shard_content *content)
{
    const int64_t row = content->samples++;
    TRY(pack_name(job, sample, content));
    const char *name = content->names.count > row ? content->names.items[row] : "a photo";
    if (row > 0 && !image_channels_convert(photo->shape.channels, content->shape.channels))
        return REFUSE("%s has %" PRId64 " channels, but the photos before it have %" PRId64
                      "; each page of a TIFF adds its own",
                      name, photo->shape.channels, content->shape.channels);
    if (photo->dropped_alpha && !job->told_of_alpha)
        rondo_log(RONDO_LOG_WARNING,
                  "%s marks its last channel as alpha, which is dropped; if that is a band of "
                  "data, save it as an unspecified extra sample",
                  name);
    job->told_of_alpha |= photo->dropped_alpha;
    memcpy(content->data + content->offsets[row], photo->file, photo->bytes);
    content->offsets[row + 1] = content->offsets[row] + (int64_t)photo->bytes;
    content->labels[row] = photo->label;
    if (photo->mask.bytes)
        add_mask(job, photo, row, content);
    content->shape = row ? photo_common_shape(content->shape, photo->shape) : photo->shape;
    content->decoded |= photo->decoded;
    content->needs_format_2 |= photo->needs_format_2;
    return RONDO_OK;
}

static rondo_status join_photos(struct pack_job *job, const struct packed_photo *photos,
                                int64_t first, int64_t count, struct shard_content *content)
{
    int64_t total = 0, mask_total = 0;
    for (int64_t i = 0; i < count; i++) {
        if (photos[i].status != RONDO_OK)
            TRY(note_failure(job, &photos[i]));
        total += (int64_t)photos[i].bytes;
        mask_total += photos[i].mask.count;
    }
    if (task_is_dense(content->task)) {
        TRY(allocate_zeroed(&content->dense, mask_total, 1));
        TRY(ALLOCATE(&content->mask_offsets, count + 1));
        TRY(ALLOCATE(&content->sizes, 2 * count));
    }
    TRY(ALLOCATE(&content->data, total));
    TRY(ALLOCATE(&content->offsets, count + 1));
    TRY(ALLOCATE(&content->labels, count));
    content->upright = job->source->upright;
    for (int64_t i = 0; i < count; i++) {
        if (photos[i].status == RONDO_OK && photos[i].file)
            TRY(add_photo(job, &photos[i], first + i, content));
    }
    return RONDO_OK;
}

rondo_status pack_photos(struct pack_job *job, int64_t first, int64_t count,
                         struct shard_content *content)
{
    struct packed_photo *photos = NULL;
    TRY(ALLOCATE(&photos, count));
    pack_on_all_threads(job, first, count, photos);
    const rondo_status status = join_photos(job, photos, first, count, content);
    for (int64_t i = 0; i < count; i++) {
        free(photos[i].file);
        free(photos[i].mask.bytes);
    }
    free(photos);
    return status;
}
