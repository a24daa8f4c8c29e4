#include "data/dataset/crop.h"

#include "data/dataset/fetch.h"

#include <string.h>

struct job {
    const rondo_dataset *dataset;
    struct sample_reader *reader;
    const struct transform *transform;
    int64_t whole; /* the sample that is cut */
    struct region input;
    struct crop crop;
};

/* Each step writes straight to `out` if it is the last that has anything to do. */
struct stages {
    struct image fetched, resampled, out;
};

static rondo_status make_room(const struct job *job, struct image out, struct stages *stages)
{
    const struct resampling *r = &job->crop.resampling;
    *stages = (struct stages){out, out, out};
    if (!region_same_size(r->to, job->input))
        TRY(image_in_buffer(&job->reader->resampled, region_shape(r->to, out.shape),
                            &stages->resampled));
    stages->fetched = stages->resampled;
    if (resampling_is_copy(r))
        return RONDO_OK;
    TRY(region_check(r->from, out.shape.channels, job->dataset->info.path));
    return image_in_buffer(&job->reader->fetched, region_shape(r->from, out.shape),
                           &stages->fetched);
}

/* Pixels outside `kept` become `blank`. */
static rondo_status apply(const struct job *job, struct stages stages,
                          enum interpolation interpolation, struct region kept, const void *blank)
{
    const struct resampling *r = &job->crop.resampling;
    if (region_pixels(r->to) > 0 && stages.fetched.pixels != stages.resampled.pixels)
        TRY(resample(&job->reader->resampler, r, interpolation, stages.fetched, stages.resampled));
    if (region_pixels(r->to) > 0 && stages.resampled.pixels != stages.out.pixels)
        region_paste(stages.resampled, r->to, job->input, stages.out);
    if (!region_same_size(kept, job->input))
        region_fill_around(stages.out, job->input, kept, blank);
    flips_apply(job->crop.flips, stages.out, job->input.size[AXIS_DEPTH]);
    return RONDO_OK;
}

/* Padding is the mean. Without one, floats are NaN, so that measuring passes over them. */
static rondo_status read_pixels(const struct job *job, struct image out)
{
    const struct resampling *r = &job->crop.resampling;
    const float *fill = job->transform->fill;
    struct stages stages;
    TRY(make_room(job, out, &stages));
    if (region_pixels(r->to) > 0)
        TRY(fetch_pixels(job->dataset, job->reader, job->whole, r->from, job->transform,
                         !resampling_is_copy(r), stages.fetched));
    job->reader->decoded = stages.fetched;
    TRY(buffer_reserve(&job->reader->scratch, image_pixel_bytes(out.shape)));
    uint8_t *blank = job->reader->scratch.data;
    pixel_from_colour(out.shape, fill, NAN, blank);
    TRY(apply(job, stages, INTERPOLATE_LINEAR, r->to, blank));
    TRY(effects_apply(&job->crop.effects, out, &job->reader->scratch));
    erasure_apply(job->crop.erased, out, job->input.size[AXIS_DEPTH], fill);
    return RONDO_OK;
}

static rondo_status read_targets(const struct job *job, struct image out)
{
    const struct resampling *r = &job->crop.resampling;
    const bool mask = job->dataset->info.task == RONDO_TASK_SEGMENT;
    struct stages stages;
    TRY(make_room(job, out, &stages));
    if (region_pixels(r->to) > 0) {
        TRY(fetch_targets(job->dataset, job->reader, job->whole, r->from, stages.fetched));
        if (mask)
            TRY(dataset_number_mask(job->dataset, job->whole, stages.fetched));
    }
    TRY(buffer_reserve(&job->reader->scratch, image_pixel_bytes(out.shape)));
    uint8_t *blank = job->reader->scratch.data;
    pixel_from_colour(out.shape, NULL, NAN, blank);
    if (mask)
        memcpy(blank, &(int32_t){LABEL_IGNORED}, sizeof(int32_t));
    return apply(job, stages, mask ? INTERPOLATE_NEAREST : INTERPOLATE_KNOWN, job->crop.scored,
                 blank);
}

static struct job begin(const rondo_dataset *dataset, struct sample_reader *reader, int64_t sample,
                        const struct transform *transform)
{
    return (struct job){.dataset = dataset,
                        .reader = reader,
                        .transform = transform,
                        .whole = dataset_tile(dataset, sample).whole,
                        .input = input_region(&dataset->info)};
}

rondo_status crop_read_pixels(const rondo_dataset *dataset, struct sample_reader *reader,
                              int64_t sample, const struct transform *transform, void *pixels)
{
    struct job job = begin(dataset, reader, sample, transform);
    struct region stored = dataset_stored_region(dataset, job.whole);
    if (dataset->info.photos)
        TRY(fetch_photo_header(dataset, reader, job.whole, &stored));
    job.crop = crop_draw(dataset, sample, stored, transform);
    return read_pixels(&job, (struct image){dataset_shape(dataset), pixels});
}

rondo_status crop_read_targets(const rondo_dataset *dataset, struct sample_reader *reader,
                               int64_t sample, const struct transform *transform, void *targets)
{
    struct job job = begin(dataset, reader, sample, transform);
    job.crop = crop_draw(dataset, sample, dataset_stored_region(dataset, job.whole), transform);
    return read_targets(&job, (struct image){dataset_target_shape(dataset, job.input), targets});
}
