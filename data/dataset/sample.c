#include "data/dataset/sample.h"

#include "data/dataset/crop.h"
#include "data/image/resize.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct job {
    const rondo_dataset *dataset;
    struct sample_reader *reader;
    const struct transform *transform;
    struct place place;
    unsigned augment; /* still to be applied */
    struct random random;
    struct image out;
    bool may_defer;
    struct fetched *fetched;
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

static void take_whole(struct job *job, struct image whole)
{
    job->fetched->source = whole;
    job->fetched->resized = resizes(job);
    job->fetched->box = choose_box(job, whole.shape);
}

rondo_status sample_check_values(const rondo_dataset *dataset, const struct transform *transform,
                                 struct image image, bool masked)
{
    const float limit =
        transform->limit > 0 && dataset->preprocessing.format != PREPROCESSING_FORMAT_1
            ? transform->limit
            : FLT_MAX;
    if (masked ? image_exceeds(image, -limit, limit) : !image_is_within(image, limit))
        return REFUSE(
            "a pixel is %s",
            image_exceeds(image, -FLT_MAX, FLT_MAX) || (!masked && !image_is_finite(image))
                ? "NaN, infinite or too large for float32; replace such values, mark them "
                  "as missing with the attribute _FillValue, or for NaN give --fill-missing mean"
                : "a million standard deviations from the mean; if it marks a missing value, "
                  "say so with the attribute _FillValue");
    if (dataset->info.pixel_type == RONDO_PIXEL_UINT8 && image_exceeds(image, 0, UINT8_MAX))
        return REFUSE("a pixel is outside 0 to 255, but the model was trained on uint8; store this "
                      "data as the training data was");
    return RONDO_OK;
}

float sample_white(const rondo_dataset *dataset, struct decoding decoding)
{
    const bool to_floats = dataset->info.pixel_type == RONDO_PIXEL_FLOAT;
    return !to_floats || (decoding.bytes && !dataset->unscaled) ? UINT8_MAX : 1;
}

int64_t sample_fill_missing(const rondo_dataset *dataset, const struct transform *transform,
                            bool resampled, struct image image)
{
    const float *fill = dataset->fill ? dataset->fill : transform->fill;
    return image.shape.type == RONDO_PIXEL_FLOAT && (fill || resampled)
               ? image_fill_missing(image, fill)
               : 0;
}

/* The job's own image if nothing is left to do to the size, and otherwise room in `buffer`. */
static rondo_status find_room(const struct job *job, struct image_shape shape, bool last,
                              struct buffer *buffer, struct image *image)
{
    *image = job->out;
    return last && !resizes(job) ? RONDO_OK : image_in_buffer(buffer, shape, image);
}

static rondo_status decode_row(struct job *job, struct decoding decoding, struct image image)
{
    const struct shard *shard = job->place.shard;
    const bool as_is =
        !decoding.packing && convert_is_copy(decoding.number, shard->layout, image.shape);
    struct stored_sample stored;
    TRY(store_read(job->dataset->store, &job->reader->store, shard, job->place.row,
                   as_is ? image.pixels : NULL, &stored));
    if (stored.bytes != image.pixels)
        convert_image(stored.bytes, decoding.number, decoding.packing, shard->layout, image);
    const bool masked = sample_is_masked(job->dataset, decoding);
    if (sample_check_values(job->dataset, job->transform, image, masked) == RONDO_OK)
        return RONDO_OK;
    return REFUSE("%s:%s, row %" PRId64 ": %s", shard->text[SHARD_PATH],
                  shard->text[SHARD_PIXEL_ARRAY], job->place.row, rondo_error_message());
}

/* Gives a row the network's channels and type. */
static rondo_status convert_row(struct job *job, float white, struct image *image)
{
    const struct image from = *image;
    const struct image_shape shape = {from.shape.height, from.shape.width, job->out.shape.channels,
                                      job->out.shape.type};
    TRY(find_room(job, shape, true, &job->reader->converted, image));
    convert_pixels(from, white, *image);
    return RONDO_OK;
}

static rondo_status read_array(struct job *job)
{
    const struct decoding decoding =
        shard_decoding(job->place.shard, dataset_applies_cf(job->dataset));
    const float white = sample_white(job->dataset, decoding);
    const bool converts = sample_needs_converting(decoding, white, job->out.shape);
    struct image whole;
    TRY(find_room(job, decoding.shape, !converts, &job->reader->whole, &whole));
    TRY(decode_row(job, decoding, whole));
    if (converts)
        TRY(convert_row(job, white, &whole));
    job->reader->decoded = whole;
    job->reader->missing =
        sample_is_masked(job->dataset, decoding)
            ? sample_fill_missing(job->dataset, job->transform, resizes(job), whole)
            : 0;
    take_whole(job, whole);
    return RONDO_OK;
}

static rondo_status name_row(struct place place, rondo_status status)
{
    return status == RONDO_OK
               ? status
               : rondo_fail(status, "%s, row %" PRId64 ": %s", place.shard->text[SHARD_PATH],
                            place.row, rondo_error_message());
}

rondo_status sample_begin_photo(const rondo_dataset *dataset, struct sample_reader *reader,
                                struct place place, struct image_shape *shape)
{
    struct stored_sample file;
    TRY(store_read(dataset->store, &reader->store, place.shard, place.row, NULL, &file));
    TRY(name_row(place, decode_header(&reader->decoder, file.bytes, file.count, shape)));
    reader->decoder.cache = store_decoded_cache(dataset->store);
    reader->decoder.photo = place.shard->first + place.row;
    return RONDO_OK;
}

static rondo_status take_photo(struct job *job, struct image_shape shape, struct box box)
{
    struct fetched *fetched = job->fetched;
    fetched->source = (struct image){shape, NULL};
    fetched->box = box;
    if (!job->may_defer || !decode_suits_gpu(&job->reader->decoder))
        TRY(decode_part(&job->reader->decoder, job->out.shape, &fetched->box, &fetched->source));
    fetched->resized = part_needs_resizing(fetched->source.shape, fetched->box, job->out.shape);
    return RONDO_OK;
}

/* One that needs no resizing may yet be turned otherwise than when it was packed. */
static rondo_status read_photo(struct job *job)
{
    struct image_shape shape;
    TRY(sample_begin_photo(job->dataset, job->reader, job->place, &shape));
    const struct box box =
        resizes(job) ? choose_box(job, shape) : photo_fit_box(shape, job->out.shape);
    return name_row(job->place, take_photo(job, shape, box));
}

/* Each file is treated by itself, so that what it gives does not depend on the others. */
static rondo_status read_photo_file(struct job *job, const char *path)
{
    struct image_shape shape;
    TRY(decode_file_header(path, &job->reader->whole, &job->reader->decoder, &shape));
    const rondo_status status = take_photo(job, shape, photo_fit_box(shape, job->out.shape));
    return status == RONDO_OK ? status : rondo_fail(status, "%s: %s", path, rondo_error_message());
}

static rondo_status read_source(struct job *job, int64_t sample)
{
    const rondo_dataset *dataset = job->dataset;
    const struct image_shape shape = job->out.shape;
    if (dataset->image_files.count > 0)
        return read_photo_file(job, dataset->image_files.items[sample]);
    if (job->may_defer && !dataset->info.photos) {
        take_whole(job, (struct image){shape, NULL});
    } else if (dataset->store) {
        job->place = dataset_place(dataset, sample);
        return job->place.shard->photos ? read_photo(job) : read_array(job);
    } else if (dataset->images) {
        take_whole(job, (struct image){shape, dataset->images + sample * image_bytes(shape)});
    } else {
        synthesise_pixels(sample, job->out);
        job->fetched->source = job->out;
        job->fetched->resized = false;
    }
    return RONDO_OK;
}

static bool is_format_1(const rondo_dataset *dataset)
{
    return dataset->preprocessing.format == PREPROCESSING_FORMAT_1;
}

static struct photo_style style_of(const rondo_dataset *dataset, const struct transform *transform)
{
    return (struct photo_style){
        .upright = dataset_turns_upright(dataset),
        .unscaled = dataset->unscaled,
        .reduced = !dataset->by_region &&
                   (is_format_1(dataset) || transform->augment & RONDO_AUGMENT_RESIZED_CROP),
        .masks_nan = dataset->preprocessing.fill,
        .fill = dataset->fill ? dataset->fill : transform->fill,
    };
}

rondo_status sample_fetch(const rondo_dataset *dataset, struct sample_reader *reader,
                          int64_t sample, const struct transform *transform, bool may_defer,
                          struct image room, struct fetched *fetched)
{
    struct job job = {
        .dataset = dataset,
        .reader = reader,
        .transform = transform,
        .augment = transform->augment,
        .random = transform_random(transform, sample),
        .out = room,
        .may_defer = may_defer,
        .fetched = fetched,
    };
    reader->decoder.style = style_of(dataset, transform);
    TRY(read_source(&job, sample));
    augmentation_draw(room.shape, job.augment, transform->strengths, &job.random,
                      &fetched->augmentation);
    return RONDO_OK;
}

void sample_prefetch(const rondo_dataset *dataset, int64_t sample)
{
    if (dataset->store && !dataset->by_region)
        store_prefetch(dataset->store, dataset->members ? dataset->members[sample] : sample);
}

rondo_status sample_read(const rondo_dataset *dataset, struct sample_reader *reader, int64_t sample,
                         const struct transform *transform, void *pixels, int32_t *label)
{
    *label = dataset_label(dataset, sample);
    if (dataset->by_region) {
        reader->decoder.style = style_of(dataset, transform);
        return crop_read_pixels(dataset, reader, sample, transform, pixels);
    }
    const struct image out = {dataset_shape(dataset), pixels};
    struct fetched fetched;
    TRY(sample_fetch(dataset, reader, sample, transform, false, out, &fetched));
    if (fetched.resized)
        TRY(resize_image(fetched.source, fetched.box, out, &reader->scratch));
    else if (fetched.source.pixels != pixels)
        memcpy(pixels, fetched.source.pixels, (size_t)image_bytes(out.shape));
    return augmentation_apply(&fetched.augmentation, out, transform->fill,
                              is_format_1(dataset) ? NULL : transform->padding, &reader->scratch);
}

int64_t sample_pick(int64_t samples, int64_t picks, int64_t pick)
{
    struct random random = random_stream(0, RANDOM_SPLIT, 1, (uint64_t)pick);
    const int64_t spread = pick * (samples % picks) + random_below(&random, samples);
    return pick * (samples / picks) + spread / picks;
}

void sample_reader_free(struct sample_reader *reader)
{
    store_reader_free(&reader->store);
    image_decoder_free(&reader->decoder);
    free(reader->whole.data);
    free(reader->converted.data);
    free(reader->scratch.data);
    free(reader->fetched.data);
    free(reader->resampled.data);
    resampler_free(&reader->resampler);
}
