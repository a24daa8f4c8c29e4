/* rondo's own all-reduce under SimGrid's SMPI, in a step whose computing is a wait. With "plain",
 * the all-reduce is one ring of all ranks. Rank 0 prints a line of figures, and writes the step as
 * the scaling.json of a sweep, for 'rondo plan'. benchmarks/simgrid/run is the way to start it. */
#include "cli/commands/ring.h"
#include "comm/mpi_ring.h"
#include "util/clock.h"
#include "util/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 4, BUCKET_FLOATS = 1 << 20, SMALL_FLOATS = 1024, RANK_BATCH = 32 };

/* Backward is two thirds of a step. The progress thread naps this long between turns. */
static const double compute_seconds = 0.012, backward_share = 2.0 / 3, nap_seconds = 250e-6;

struct bench {
    rondo_group *group;
    struct ring ring;
    float *values; /* one bucket, which stands for all, so that a thousand ranks fit one machine */
};

/* Not through the group, since SMPI's non-blocking collectives send between all pairs of ranks. */
static rondo_status slowest_since(double start, double *seconds)
{
    const double own = clock_seconds() - start;
    return CALL_MPI(MPI_Allreduce, &own, seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

static rondo_status finish(struct ring *ring)
{
    while (ring->reduced < ring->added)
        TRY(ring_advance(ring));
    ring_clear(ring);
    return RONDO_OK;
}

static rondo_status time_all_reduce(struct bench *bench, int64_t floats, double *seconds)
{
    const int ranks = bench->group->size;
    for (int64_t i = 0; i < floats; i++)
        bench->values[i] = (float)(i % 7 + bench->group->rank);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = clock_seconds();
    ring_add(&bench->ring, bench->values, floats, DTYPE_F32);
    TRY(finish(&bench->ring));
    TRY(slowest_since(start, seconds));
    for (int64_t i = 0; i < floats; i++) {
        if (bench->values[i] != (float)ranks * ((float)(i % 7) + (float)(ranks - 1) / 2))
            return FAIL(RONDO_ERROR_COMM, "a sum is wrong");
    }
    return RONDO_OK;
}

/* The share of a step that is left when a bucket is ready. */
static double lead_of(int bucket)
{
    return backward_share * (BUCKETS - 1 - bucket) / BUCKETS;
}

/* The last bucket is an eighth of the others, as in training. */
static int floats_of(int bucket)
{
    return bucket + 1 < BUCKETS ? BUCKET_FLOATS : BUCKET_FLOATS / 8;
}

static rondo_status time_step(struct bench *bench, double *seconds)
{
    memset(bench->values, 0, BUCKET_FLOATS * sizeof *bench->values);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = clock_seconds();
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        const double ready = start + compute_seconds * (1 - lead_of(bucket));
        while (clock_seconds() < ready) {
            TRY(ring_advance(&bench->ring));
            clock_sleep(fmax(1e-6, fmin(nap_seconds, ready - clock_seconds())));
        }
        ring_add(&bench->ring, bench->values, floats_of(bucket), DTYPE_F32);
    }
    TRY(finish(&bench->ring));
    return slowest_since(start, seconds);
}

static rondo_status write_sweep(const char *path, int ranks, double step, struct link link)
{
    FILE *out = fopen(path, "we");
    if (!out)
        return FAIL(RONDO_ERROR_IO, "cannot write %s", path);
    const int batch = ranks * RANK_BATCH;
    fprintf(out,
            "{\"kind\":\"scaling\",\"format\":1,\"batch_size\":%d,\"points\":[{\"state\":\"done\","
            "\"ranks\":%d,\"batch_size\":%d,\"micro_batch\":%d,\"images_per_second\":%g,"
            "\"runs\":[{\"images_per_second\":%g,\"borrowed_seconds\":0,\"split\":{\"compute\":%g,"
            "\"communication\":%g,\"waiting\":0,\"input\":0,\"optimizer\":0},\"link\":{"
            "\"latency_seconds\":%g,\"bytes_per_second\":%g,\"local_ranks\":%d},\"buckets\":[",
            batch, ranks, batch, RANK_BATCH, batch / step, batch / step, compute_seconds,
            step - compute_seconds, link.latency_seconds, link.bytes_per_second,
            (int)link.local_ranks);
    for (int i = 0; i < BUCKETS; i++)
        fprintf(out, "%s{\"bytes\":%d,\"lead\":%g}", i ? "," : "", 4 * floats_of(i), lead_of(i));
    fputs("]}]}]}\n", out);
    return fclose(out) == 0 ? RONDO_OK : FAIL(RONDO_ERROR_IO, "cannot write %s", path);
}

static rondo_status run(struct bench *bench, bool plain, const char *sweep)
{
    double small = 0, large = 0, step = 0;
    TRY(rondo_group_open_mpi(MPI_COMM_WORLD, &bench->group));
    TRY(ALLOCATE(&bench->values, BUCKET_FLOATS));
    TRY(ring_open(bench->group, BUCKETS, BUCKET_FLOATS * (int64_t)sizeof(float), &bench->ring));
    if (plain) {
        bench->ring.topology.local = 1;
        bench->ring.topology.never_halves = true;
    }
    TRY(time_all_reduce(bench, SMALL_FLOATS, &small));
    TRY(time_all_reduce(bench, BUCKET_FLOATS, &large));
    TRY(time_step(bench, &step));
    const int ranks = bench->group->size;
    if (bench->group->rank > 0)
        return RONDO_OK;
    printf("%.3f %.3f %.0f\n", 1e3 * small, 1e3 * large, ranks * RANK_BATCH / step);
    return write_sweep(sweep, ranks, step,
                       link_from_times(ranks, plain ? 0 : bench->ring.topology.local, small, large,
                                       BUCKET_FLOATS * sizeof(float)));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    struct bench bench = {0};
    if ((argc == 3 ? run(&bench, strcmp(argv[1], "plain") == 0, argv[2])
                   : REFUSE("usage: step plain|rondo SCALING_JSON")) != RONDO_OK) {
        fprintf(stderr, "%s\n", rondo_error_message());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    ring_close(&bench.ring);
    free(bench.values);
    rondo_group_close(bench.group);
    return MPI_Finalize();
}
