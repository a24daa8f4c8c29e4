/* Timing a predictor by batch size. The sizes take turns, so that a change in the clock rate or a
 * busy neighbour falls on all of them alike and leaves the knee where it is. */
#include "core/random.h"
#include "engine/inference/latency.h"
#include "engine/inference/predictor.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_SIZES = 2,
    FEWEST_TURNS = 5,
    /* Throughput rises fastest up to this size, so reaching it may take some times longer. */
    STEEP_BATCH = 8,
    STEEP_OVERTIME = 3,
    MOST_REPEATS = 8, /* in one turn */
    MOST_RUNS = 1 << 16,
};

struct measuring {
    rondo_predictor *predictor;
    struct device *device;
    struct event *begun, *ended;
    void *images; /* [the predictor's batch] */
    struct timings *sizes;
    int count;
};

/* Noise, because a processor draws less power on zeros, and so may run faster. */
static rondo_status make_images(struct measuring *job)
{
    const rondo_predictor *predictor = job->predictor;
    const int64_t bytes = rondo_predictor_batch(predictor) * predictor->image_bytes;
    TRY(allocate_zeroed(&job->images, bytes, 1));
    struct random random = random_stream(0, RANDOM_SYNTHETIC, 0, 0);
    if (model_pixel_type(predictor->inference.model) == DTYPE_U8) {
        for (int64_t i = 0; i < bytes; i++)
            ((uint8_t *)job->images)[i] = (uint8_t)random_next(&random);
    } else {
        for (int64_t i = 0; i < bytes / (int64_t)sizeof(float); i++)
            ((float *)job->images)[i] = (float)random_uniform(&random);
    }
    return RONDO_OK;
}

static double process_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static rondo_status run(struct measuring *job, int64_t batch, double *seconds, double *busy)
{
    struct device *device = job->device;
    const double used = process_seconds(), start = clock_seconds();
    TRY(predictor_compute(job->predictor, job->images, batch, job->begun, job->ended));
    *seconds = clock_seconds() - start;
    *busy = (process_seconds() - used) / device->threads;
    if (device->kind == RONDO_DEVICE_CPU)
        return RONDO_OK;
    TRY(device->ops->synchronize(device, STREAM_COMPUTE));
    return device->ops->seconds_between(device, job->begun, job->ended, busy);
}

/* Climbs while all turns would still fit in `seconds`. A size's first run touches its memory, and
 * on a GPU its second makes the CUDA graph. */
static rondo_status warm_sizes(struct measuring *job, double seconds)
{
    const rondo_predictor *predictor = job->predictor;
    const int warm_runs = predictor->inference.program.replays ? 3 : 1;
    double turn = 0, an_image = INFINITY;
    for (int64_t batch = 0; batch < rondo_predictor_batch(predictor);) {
        batch = predictor_round_up(predictor, batch + 1);
        const double next_turn = turn + an_image * (double)batch;
        const double allowed = batch <= STEEP_BATCH ? STEEP_OVERTIME * seconds : seconds;
        if (job->count >= FEWEST_SIZES && next_turn * (warm_runs + FEWEST_TURNS) > allowed)
            break;
        double latest = 0, busy = 0;
        for (int i = 0; i < warm_runs + (batch == 1); i++) /* the very first also sets up weights */
            TRY(run(job, batch, &latest, &busy));
        an_image = fmin(an_image, latest / (double)batch);
        turn += an_image * (double)batch;
        TRY(GROW(&job->sizes, job->count));
        job->sizes[job->count++].batch = batch;
    }
    return RONDO_OK;
}

/* Small batches are cheap to repeat, and their percentiles gain by it. */
static rondo_status take_turn(struct measuring *job, struct timings *size)
{
    const int64_t largest = job->sizes[job->count - 1].batch;
    const int64_t repeats = min64(MOST_REPEATS, ceil_div(largest, 8 * size->batch));
    for (int64_t i = 0; i < repeats; i++) {
        double busy = 0;
        TRY(GROW(&size->seconds, size->runs));
        TRY(run(job, size->batch, &size->seconds[size->runs++], &busy));
        size->busy += busy;
    }
    return RONDO_OK;
}

static rondo_status time_sizes(struct measuring *job, double seconds)
{
    const double end = clock_seconds() + seconds;
    TRY(job->device->ops->timing_event_create(job->device, &job->begun));
    TRY(job->device->ops->timing_event_create(job->device, &job->ended));
    TRY(make_images(job));
    TRY(warm_sizes(job, seconds));
    for (int turn = 0;
         turn < FEWEST_TURNS || (clock_seconds() < end && job->sizes[0].runs < MOST_RUNS); turn++) {
        for (int i = 0; i < job->count; i++)
            TRY(take_turn(job, &job->sizes[i]));
    }
    return RONDO_OK;
}

static rondo_status make_curve(struct measuring *job, rondo_latency_curve **curve)
{
    const int64_t largest = rondo_predictor_batch(job->predictor);
    TRY(latency_curve_create(job->sizes, job->count, largest, curve));
    double *expected = (double *)(*curve)->expected;
    for (int64_t batch = 1; batch <= largest; batch++)
        expected[batch] = expected[predictor_padded(job->predictor, batch)];
    return RONDO_OK;
}

rondo_status rondo_predictor_measure(rondo_predictor *predictor, double seconds,
                                     rondo_latency_curve **curve)
{
    REQUIRE(predictor);
    REQUIRE(curve);
    *curve = NULL;
    if (!(seconds >= 0) || isinf(seconds))
        return REFUSE("cannot measure for %g seconds", seconds);
    struct device *device = predictor->inference.program.device;
    struct measuring job = {.predictor = predictor, .device = device};
    rondo_status status = time_sizes(&job, seconds);
    if (status == RONDO_OK)
        status = make_curve(&job, curve);
    device->ops->event_destroy(device, job.begun);
    device->ops->event_destroy(device, job.ended);
    for (int i = 0; i < job.count; i++)
        free(job.sizes[i].seconds);
    free(job.sizes);
    free(job.images);
    return status;
}
