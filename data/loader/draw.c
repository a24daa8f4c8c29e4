/* Timing the loader alone: batches are asked for as a trainer asks, and dropped once ready. */
#include "data/loader/draw.h"

#include "data/loader/staging.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

enum { DEPTH = 3 };

rondo_status draw_adopt(const rondo_draw_options *given, rondo_draw_options *options,
                        struct loader_options *loading)
{
    *options = (rondo_draw_options)RONDO_DRAW_OPTIONS_INIT;
    TRY(options_adopt(options, given, "rondo_draw_options"));
    if (options->samples < 1 || options->batch_size < 1 || options->threads < 1)
        return REFUSE("--samples, --batch-size and --threads must be at least 1");
    if (!(options->erase_probability >= 0 && options->erase_probability <= 1 &&
          options->jitter >= 0 && options->jitter <= 1 && options->hue_jitter >= 0 &&
          options->hue_jitter <= 0.5))
        return REFUSE("--erase-probability, --jitter or --hue-jitter is out of range");
    *loading = (struct loader_options){.training = true,
                                       .shuffle = options->shuffle,
                                       .augment = options->augment,
                                       .seed = options->seed,
                                       .threads = (int)min64(options->threads, INT32_MAX),
                                       .depth = DEPTH,
                                       .strengths = AUGMENT_STRENGTHS_OF(options)};
    return RONDO_OK;
}

struct timing {
    rondo_dataset *dataset;
    rondo_draw_options options;
    struct loader *loader;
    int64_t local_batch; /* the most samples of a batch that this rank reads */
    uint8_t *images;     /* [DEPTH][local_batch] */
    int32_t *labels;
    float *targets;                 /* if they are dense */
    struct staging stagings[DEPTH]; /* if only the host's part for a GPU is timed */
};

static rondo_status prepare(struct timing *t, const rondo_draw_options *given)
{
    struct loader_options loading;
    TRY(draw_adopt(given, &t->options, &loading));
    const int64_t batch =
        min64(t->options.batch_size, min64(t->options.samples, t->dataset->info.samples));
    const size_t bytes = (size_t)image_bytes(dataset_shape(t->dataset));
    t->local_batch = ceil_div(batch, rondo_group_size(t->dataset->group));
    TRY(allocate_zeroed((void **)&t->images, DEPTH * t->local_batch, bytes));
    TRY(ALLOCATE(&t->labels, DEPTH * t->local_batch));
    if (task_is_dense(t->dataset->info.task))
        TRY(allocate_zeroed((void **)&t->targets, DEPTH * t->local_batch,
                            (size_t)dense_target_values(&t->dataset->info) * sizeof(float)));
    for (int i = 0; t->options.input_device == RONDO_INPUT_GPU && i < DEPTH; i++) {
        TRY(staging_check(t->dataset));
        t->stagings[i] = staging_for(t->dataset, t->local_batch, false);
        TRY(ALLOCATE(&t->stagings[i].memory, staging_bytes(&t->stagings[i])));
    }
    return loader_open(t->dataset, &loading, &t->loader);
}

static rondo_status draw_batches(struct timing *t, int64_t total)
{
    const int rank = rondo_group_rank(t->dataset->group),
              ranks = rondo_group_size(t->dataset->group);
    const int64_t samples = t->dataset->info.samples,
                  bytes = image_bytes(dataset_shape(t->dataset));
    int64_t submitted = 0;
    for (int64_t drawn = 0; drawn < total; submitted++) {
        if (submitted >= DEPTH)
            TRY(loader_wait(t->loader));
        const int64_t place = drawn % samples, slot = submitted % DEPTH * t->local_batch;
        const int64_t batch = min64(t->options.batch_size, min64(samples - place, total - drawn));
        const int64_t begin = share_begin(batch, ranks, rank);
        float *targets =
            t->targets ? t->targets + slot * dense_target_values(&t->dataset->info) : NULL;
        struct loader_request request = {.epoch = drawn / samples,
                                         .first = place + begin,
                                         .count = share_begin(batch, ranks, rank + 1) - begin,
                                         .labels = t->labels + slot,
                                         .targets = targets};
        if (t->stagings->memory) {
            request.staging = &t->stagings[submitted % DEPTH];
            staging_begin(request.staging, request.count, false);
        } else {
            request.images = t->images + slot * bytes;
        }
        loader_submit(t->loader, request);
        drawn += batch;
    }
    for (int64_t left = min64(DEPTH, submitted); left > 0; left--)
        TRY(loader_wait(t->loader));
    return RONDO_OK;
}

rondo_status rondo_dataset_time_loader(rondo_dataset *dataset, const rondo_draw_options *options,
                                       double *seconds)
{
    REQUIRE(dataset);
    REQUIRE(seconds);
    struct timing timing = {.dataset = dataset};
    rondo_status status = rondo_group_agree(dataset->group, prepare(&timing, options));
    if (status == RONDO_OK && dataset->store && store_decoded_cache(dataset->store))
        status =
            rondo_group_agree(/* to warm it */
                              dataset->group, draw_batches(&timing, min64(timing.options.samples,
                                                                          dataset->info.samples)));
    const double start = clock_seconds();
    if (status == RONDO_OK)
        status = rondo_group_agree(dataset->group, draw_batches(&timing, timing.options.samples));
    *seconds = clock_seconds() - start;
    loader_close(timing.loader);
    for (int i = 0; i < DEPTH; i++)
        free(timing.stagings[i].memory);
    free(timing.images);
    free(timing.labels);
    free(timing.targets);
    return status == RONDO_OK ? group_broadcast(dataset->group, seconds, sizeof *seconds, 0)
                              : status;
}
