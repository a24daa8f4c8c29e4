#include "data/sample.h"

#include "core/numeric.h"
#include "data/image/augment.h"
#include "data/image/resize.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct job {
    const rondo_dataset *dataset;
    struct sample_reader *reader;
    struct place place;
    unsigned augment; /* still to be applied */
    struct random random;
    struct image out;
};

static bool resizes(const struct job *job)
{
    return job->augment & RONDO_AUGMENT_RESIZED_CROP || job->dataset->resizes;
}

static struct box choose_box(struct job *job, struct image_shape image)
{
    if (!resizes(job))
        return whole_box(image);
    struct box box = job->augment & RONDO_AUGMENT_RESIZED_CROP ? random_box(image, &job->random)
                                                               : centre_box(image, job->out.shape);
    box.mirrored = job->augment & RONDO_AUGMENT_FLIP && random_below(&job->random, 2);
    job->augment &= ~(unsigned)RONDO_AUGMENT_FLIP; /* resizing flips at no cost */
    return box;
}

static rondo_status read_array(struct job *job)
{
    const struct shard *shard = job->place.shard;
    struct image whole = job->out;
    if (resizes(job)) {
        TRY(buffer_reserve(&job->reader->whole, image_bytes(shard->shape)));
        whole = (struct image){shard->shape, job->reader->whole.data};
    }
    const bool as_is = convert_is_copy(shard->storage.number, shard->layout, shard->shape);
    struct stored_sample stored;
    TRY(store_read(job->dataset->store, &job->reader->store, shard, job->place.row,
                   as_is ? whole.pixels : NULL, &stored));
    if (stored.bytes != whole.pixels)
        convert_image(stored.bytes, shard->storage.number, shard->layout, whole);
    if (!image_is_finite(whole))
        return FAIL(RONDO_ERROR_INPUT,
                    "%s:%s, row %" PRId64 ": a pixel is NaN, infinite or too large for float32; "
                    "replace such values, or leave the image out",
                    shard->text[SHARD_PATH], shard->text[SHARD_PIXEL_ARRAY], job->place.row);
    if (!resizes(job))
        return RONDO_OK;
    return resize_image(whole, choose_box(job, whole.shape), job->out, &job->reader->scratch);
}

static rondo_status decode_photo(struct job *job, struct stored_sample stored)
{
    struct photo_decoder *decoder = &job->reader->decoder;
    struct image_shape shape;
    TRY(photo_begin(decoder, stored.bytes, stored.count, &shape));
    return photo_resize(decoder, choose_box(job, shape), job->out);
}

static rondo_status read_photo(struct job *job)
{
    struct stored_sample stored;
    TRY(store_read(job->dataset->store, &job->reader->store, job->place.shard, job->place.row, NULL,
                   &stored));
    const rondo_status status = decode_photo(job, stored);
    if (status == RONDO_OK)
        return RONDO_OK;
    return rondo_fail(status, "%s, row %" PRId64 ": %s", job->place.shard->text[SHARD_PATH],
                      job->place.row, rondo_error_message());
}

/* Each file is treated by itself, so that what it gives does not depend on the others. */
static rondo_status read_photo_file(struct job *job, const char *path)
{
    struct photo_decoder *decoder = &job->reader->decoder;
    struct image_shape shape;
    TRY(photo_file_begin(path, &job->reader->whole, decoder, &shape));
    const rondo_status status = photo_fit(decoder, job->out);
    return status == RONDO_OK ? status : rondo_fail(status, "%s: %s", path, rondo_error_message());
}

static rondo_status read_memory(struct job *job, int64_t sample)
{
    const struct image_shape shape = job->out.shape;
    const struct image whole = {shape, job->dataset->images + sample * image_bytes(shape)};
    if (resizes(job))
        return resize_image(whole, choose_box(job, shape), job->out, &job->reader->scratch);
    memcpy(job->out.pixels, whole.pixels, (size_t)image_bytes(shape));
    return RONDO_OK;
}

static void synthesise(int64_t sample, struct image image)
{
    struct random random = random_stream(0, RANDOM_SYNTHETIC, (uint64_t)sample, 0);
    uint8_t *out = image.pixels;
    int64_t left = image_bytes(image.shape);
    uint64_t bits = random_next(&random);
    for (; left > 8; left -= 8, out += 8, bits = random_next(&random))
        memcpy(out, &bits, sizeof bits);
    memcpy(out, &bits, (size_t)left);
}

rondo_status sample_read(const rondo_dataset *dataset, struct sample_reader *reader, int64_t sample,
                         const struct view *view, void *pixels, int32_t *label)
{
    struct job job = {
        .dataset = dataset,
        .reader = reader,
        .augment = view->augment,
        .random =
            random_stream(view->seed, RANDOM_AUGMENT, (uint64_t)view->epoch, (uint64_t)sample),
        .out = {dataset_shape(dataset), pixels},
    };
    if (dataset->store) {
        job.place = dataset_place(dataset, sample);
        TRY(job.place.shard->photos ? read_photo(&job) : read_array(&job));
    } else if (dataset->photo_files.count > 0) {
        TRY(read_photo_file(&job, dataset->photo_files.items[sample]));
    } else if (dataset->images) {
        TRY(read_memory(&job, sample));
    } else {
        synthesise(sample, job.out);
    }
    *label = dataset_label(dataset, sample);
    augment_image(job.out, job.augment, view->erase_fill, &job.random);
    return RONDO_OK;
}

void sample_reader_free(struct sample_reader *reader)
{
    store_reader_free(&reader->store);
    photo_decoder_free(&reader->decoder);
    free(reader->whole.data);
    free(reader->scratch.data);
}
