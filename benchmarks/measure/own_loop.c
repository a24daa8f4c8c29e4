/* How much of the all-reduce rondo_network_last_backward hides. overlap.py runs it on a slowed
 * link. Usage: mpirun ... own_loop_bench BATCH_ON_A_RANK ROUNDS Each round times a step of resnet18
 * both ways, and rank 0 prints {"rounds": [[bare, overlapped], ...]}, where each is a struct
 * step_seconds. */
#include "engine/network/network.h"
#include "engine/trainer/time_split.h"
#include "util/clock.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>

#include <rondo/mpi.h>
#include <rondo/rondo.h>

enum { SIDE = 224, CLASSES = 1000 };

struct bench {
    rondo_group *group;
    rondo_context *context;
    rondo_network *network;
    rondo_tensor inputs[2];
    struct stopwatch watch;
};

struct step_seconds {
    double backward;      /* with the all-reduce, by the clock */
    double communication; /* of those, as rondo_time_split defines it */
};

static rondo_status open_bench(int64_t batch, struct bench *bench)
{
    rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    where.device = RONDO_DEVICE_CPU;
    where.threads = 1;
    TRY(rondo_group_open_mpi(MPI_COMM_WORLD, &bench->group));
    TRY(rondo_context_open(&where, bench->group, &bench->context));
    bench->inputs[0] = rondo_floats(NULL, batch, SIDE, SIDE, 3);
    bench->inputs[1] = rondo_labels(NULL, batch);
    const int64_t values = batch * rondo_sample_size(&bench->inputs[0]);
    TRY(allocate_zeroed(&bench->inputs[0].data, values, sizeof(float)));
    TRY(allocate_zeroed(&bench->inputs[1].data, batch, sizeof(int32_t)));
    for (int64_t i = 0; i < values; i++)
        ((float *)bench->inputs[0].data)[i] = (float)(i * 7919 % 255) / 128 - 1;
    rondo_graph *g = NULL;
    TRY(rondo_graph_create(&g));
    const rondo_value logits = rondo_resnet(g, "resnet18", rondo_input(g, SIDE, SIDE, 3), CLASSES);
    rondo_cross_entropy(g, logits, rondo_label_input(g));
    const rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(batch);
    const rondo_status status = rondo_network_create(bench->context, g, &options, &bench->network);
    rondo_graph_destroy(g);
    return status;
}

static rondo_status read_communication(const struct bench *bench, double overhead, double *seconds)
{
    struct step_times own = {.progress_overhead = (float)overhead};
    struct shared_times all;
    rondo_time_split split = {0};
    TRY(stopwatch_read(&bench->watch, own.spent));
    TRY(times_exchange(bench->group, own, 0, &all));
    split_add_step(&split, &all, rondo_group_size(bench->group));
    *seconds = split.communication;
    return RONDO_OK;
}

static rondo_status time_step(struct bench *bench, bool overlaps, struct step_seconds *seconds)
{
    rondo_network *network = bench->network;
    const bool spare_core = bench->context->has_spare_core;
    TRY(rondo_network_forward(network, bench->inputs, 2, &(rondo_tensor){0}, 1));
    MPI_Barrier(MPI_COMM_WORLD);
    bench->watch.device = bench->context->device;
    network->step.watch = &bench->watch;
    TRY(stopwatch_start(&bench->watch));
    const double start = clock_seconds();
    const double before = buckets_progress_overhead(&network->step.buckets, spare_core);
    TRY((overlaps ? rondo_network_last_backward : rondo_network_backward)(network, NULL, 0, NULL,
                                                                          0));
    const double overhead = buckets_progress_overhead(&network->step.buckets, spare_core) - before;
    TRY(rondo_network_all_reduce(network, NULL));
    seconds->backward = clock_seconds() - start;
    TRY(read_communication(bench, overhead, &seconds->communication));
    return rondo_network_update(network, &(rondo_update_options)RONDO_UPDATE_OPTIONS_INIT(0));
}

static rondo_status run(struct bench *bench, int64_t batch, long rounds)
{
    TRY(open_bench(batch, bench));
    const bool prints = rondo_group_rank(bench->group) == 0;
    for (long round = 0; round <= rounds; round++) {
        struct step_seconds bare, overlapped;
        TRY(time_step(bench, false, &bare));
        TRY(time_step(bench, true, &overlapped));
        if (prints && round > 0) /* the first warms up */
            printf("%s[[%g, %g], [%g, %g]]%s", round == 1 ? "{\"rounds\": [" : ", ",
                   bare.communication, bare.backward, overlapped.communication, overlapped.backward,
                   round == rounds ? "]}\n" : "");
    }
    return RONDO_OK;
}

int main(int argc, char **argv)
{
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    static struct bench bench;
    if (argc != 3 ||
        run(&bench, strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10)) != RONDO_OK) {
        fprintf(stderr, "%s\n",
                argc != 3 ? "usage: own_loop_bench BATCH ROUNDS" : rondo_error_message());
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    stopwatch_close(&bench.watch);
    rondo_network_destroy(bench.network);
    rondo_context_close(bench.context);
    rondo_group_close(bench.group);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
