#include "data/loader/staging.h"

#include "data/image/resize.h"
#include "util/numeric.h"

#include <string.h>

/* Room for each sample of a batch, on average. ImageNet's photos need about half of each. */
enum { STAGED_IMAGES = 3, FILE_BYTES = 256 << 10, DECODED_BYTES = 1 << 20 };

enum { ALIGNMENT = 16, DECODED_ALIGNMENT = 256 };

bool staging_takes(const rondo_dataset *dataset)
{
    return !dataset->by_region && dataset->info.pixel_type == RONDO_PIXEL_UINT8;
}

rondo_status staging_check(const rondo_dataset *dataset)
{
    return staging_takes(dataset)
               ? RONDO_OK
               : REFUSE("--input-device gpu takes whole 2-D images of 8 bits, with one answer each "
                        "and no --crop, which %s does not give; leave it out",
                        dataset->info.path);
}

bool staging_may_reside(const rondo_dataset *dataset)
{
    return (dataset->store || dataset->images) && !dataset->info.photos && !dataset->resizes;
}

bool staging_may_decode(const rondo_dataset *dataset)
{
    return dataset->store && dataset->info.photos && dataset->info.channels == 3 &&
           !store_decoded_cache(dataset->store);
}

static int64_t jobs_bytes(int64_t count)
{
    return round_up(count * (int64_t)sizeof(struct transform_job), ALIGNMENT);
}

static int64_t least_bytes(const struct staging *staging)
{
    return round_up(staging->image_bytes, ALIGNMENT);
}

int64_t staging_bytes(const struct staging *staging)
{
    return jobs_bytes(staging->batch) + staging->batch * STAGED_IMAGES * least_bytes(staging);
}

int64_t staging_decoded_bytes(const struct staging *staging)
{
    return staging->batch * DECODED_BYTES;
}

struct staging staging_for(const rondo_dataset *dataset, int64_t batch, bool resident)
{
    return (struct staging){
        .batch = batch, .image_bytes = image_bytes(dataset_shape(dataset)), .resident = resident};
}

rondo_status staging_allow_jpegs(struct staging *staging)
{
    TRY(ALLOCATE(&staging->jpegs, staging->batch));
    return ALLOCATE(&staging->files, staging->batch * FILE_BYTES);
}

void staging_begin(struct staging *staging, int64_t count, bool decodes)
{
    staging->decodes = decodes;
    staging->used = jobs_bytes(count);
    staging->spare = staging_bytes(staging) - staging->used - count * least_bytes(staging);
    staging->jpeg_count = 0;
    staging->files_left = staging->batch * FILE_BYTES;
    staging->decoded_left = staging_decoded_bytes(staging);
}

/* A sample's one piece of `memory`, or -1. The size of an image is never refused. */
static int64_t reserve(struct staging *staging, int64_t bytes)
{
    bytes = round_up(bytes, ALIGNMENT);
    if (!allowance_spend(&staging->spare, max64(0, bytes - least_bytes(staging))))
        return -1;
    return atomic_fetch_add(&staging->used, bytes);
}

struct work {
    struct staging *staging;
    struct transform_job *job;
    struct sample_reader *reader;
    struct fetched fetched;
    struct image_shape shape; /* of the result */
    struct resizing resizing; /* without taps if there is none */
    int64_t filter_bytes;
};

static rondo_status plan_resize(struct work *work)
{
    const struct fetched *fetched = &work->fetched;
    work->resizing = (struct resizing){0};
    if (fetched->resized)
        TRY(resize_plan(fetched->source.shape, fetched->box, work->shape, &work->reader->scratch,
                        &work->resizing));
    work->filter_bytes = fetched->resized ? resize_filter_bytes(&work->resizing) : 0;
    return RONDO_OK;
}

/* Stages the filters, with `more` bytes of room after them. Returns where that is, or -1. */
static int64_t stage_filters(const struct work *work, int64_t more)
{
    const int64_t at = reserve(work->staging, work->filter_bytes + more);
    if (at < 0)
        return at;
    if (work->filter_bytes > 0)
        memcpy(work->staging->memory + at, work->resizing.down.first, (size_t)work->filter_bytes);
    work->job->filters = at;
    work->job->row_taps = (int)work->resizing.down.taps;
    work->job->column_taps = (int)work->resizing.across.taps;
    return at + work->filter_bytes;
}

/* For a source that the GPU has whole, from `start`. */
static bool refer_to(const struct work *work, enum source_place place, int64_t start)
{
    if (stage_filters(work, 0) < 0)
        return false;
    work->job->place = place;
    work->job->source = start + work->resizing.left * work->shape.channels;
    work->job->pitch = work->fetched.source.shape.width * work->shape.channels;
    return true;
}

static bool stage_jpeg(const struct work *work)
{
    struct staging *staging = work->staging;
    const struct image_decoder *decoder = &work->reader->decoder;
    const int64_t bytes = round_up(image_bytes(work->fetched.source.shape), DECODED_ALIGNMENT);
    const int64_t place = allowance_take(&staging->decoded_left, bytes);
    const int64_t file = place < 0 ? -1 : allowance_take(&staging->files_left, decoder->bytes);
    if (file < 0 || !refer_to(work, SOURCE_DECODED, place))
        return false;
    memcpy(staging->files + file, decoder->file, (size_t)decoder->bytes);
    staging->jpegs[staging->jpeg_count++] =
        (struct jpeg_job){staging->files + file, decoder->bytes, place, work->job->pitch};
    return true;
}

/* Only the rows and columns that are read. */
static bool stage_pixels(const struct work *work)
{
    const struct image source = work->fetched.source;
    const struct resizing *r = &work->resizing;
    const int64_t channels = work->shape.channels, height = work->shape.height;
    const int64_t top = r->down.taps ? r->down.first[0] : 0;
    const int64_t rows = r->down.taps ? r->down.first[height - 1] + r->down.taps - top : height;
    const int64_t pitch = (r->down.taps ? r->span : work->shape.width) * channels;
    const int64_t at = stage_filters(work, rows * pitch);
    if (at < 0)
        return false;
    for (int64_t y = 0; y < rows; y++)
        memcpy(work->staging->memory + at + y * pitch,
               (uint8_t *)source.pixels + ((top + y) * source.shape.width + r->left) * channels,
               (size_t)pitch);
    work->job->source = at - top * pitch;
    work->job->pitch = pitch;
    return true;
}

static rondo_status stage_resized(const struct work *work)
{
    work->job->source = reserve(work->staging, work->staging->image_bytes);
    work->job->pitch = work->shape.width * work->shape.channels;
    const struct image out = {work->shape, work->staging->memory + work->job->source};
    return resize_image(work->fetched.source, work->fetched.box, out, &work->reader->scratch);
}

static void describe(const struct augmentation *drawn, struct transform_job *job)
{
    const struct box erased = drawn->erased;
    job->down = (int)drawn->down;
    job->right = (int)drawn->right;
    job->transposed = drawn->flips.transposed;
    job->upside_down = drawn->flips.reversed[AXIS_HEIGHT];
    job->mirrored = drawn->flips.reversed[AXIS_WIDTH];
    job->effects = drawn->effects;
    job->erased = (struct rectangle){(int)erased.top, (int)(erased.top + erased.height),
                                     (int)erased.left, (int)(erased.left + erased.width)};
}

static rondo_status fetch(struct work *work, const rondo_dataset *dataset, int64_t sample,
                          const struct transform *transform, bool may_defer)
{
    struct image room;
    TRY(image_in_buffer(&work->reader->fetched, work->shape, &room));
    TRY(sample_fetch(dataset, work->reader, sample, transform, may_defer, room, &work->fetched));
    return plan_resize(work);
}

rondo_status staging_add(struct staging *staging, int64_t index, const rondo_dataset *dataset,
                         struct sample_reader *reader, int64_t sample,
                         const struct transform *transform)
{
    struct work work = {staging, &staging_jobs(staging)[index], reader,
                        .shape = dataset_shape(dataset)};
    *work.job = (struct transform_job){.partner = (int)index};
    TRY(fetch(&work, dataset, sample, transform, staging->resident || staging->decodes));
    describe(&work.fetched.augmentation, work.job);
    if (!work.fetched.source.pixels) {
        if (staging->resident ? refer_to(&work, SOURCE_RESIDENT, sample * staging->image_bytes)
                              : stage_jpeg(&work))
            return RONDO_OK;
        TRY(fetch(&work, dataset, sample, transform, false));
    }
    return stage_pixels(&work) ? RONDO_OK : stage_resized(&work);
}

void staging_free(struct staging *staging)
{
    free(staging->jpegs);
    free(staging->files);
    staging->jpegs = NULL;
    staging->files = NULL;
}
