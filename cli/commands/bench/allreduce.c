#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/memory.h"

#include <math.h>

enum { SMALLEST_BYTES = 1 << 10, MOST_SIZES = 64 };

/* A bucket should be as small as it can be, to start early, while it still gets this share of the
 * best bandwidth. */
static const double good_share = 0.9;

struct sweep {
    int count;
    int64_t bytes[MOST_SIZES];
    rondo_allreduce_time times[MOST_SIZES];
};

static int64_t advised_bucket_bytes(const struct sweep *sweep)
{
    double best = 0;
    for (int i = 0; i < sweep->count; i++)
        best = fmax(best, sweep->times[i].bus_gb_per_second);
    int first = 0;
    while (sweep->times[first].bus_gb_per_second < good_share * best)
        first++;
    return sweep->bytes[first];
}

static rondo_status print_as_json(const struct session *session, const struct sweep *sweep)
{
    json_t *sizes = json_array();
    for (int i = 0; i < sweep->count; i++)
        json_array_append_new(sizes,
                              json_pack("{sI sf sf}", "bytes", (json_int_t)sweep->bytes[i],
                                        "seconds", sweep->times[i].seconds, "bus_gb_per_second",
                                        sweep->times[i].bus_gb_per_second));
    json_t *result =
        json_pack("{ss si si ss ss sO}", "kind", "allreduce", "format", 1, "ranks",
                  rondo_group_size(session->group), "transport", sweep->times[0].transport,
                  "device", rondo_context_placement(session->context, 0)->device, "sizes", sizes);
    if (sweep->count == 1)
        json_object_update(result, json_array_get(sizes, 0));
    else
        json_object_set_new(result, "bucket_bytes", json_integer(advised_bucket_bytes(sweep)));
    json_decref(sizes);
    return print_json(result);
}

static rondo_status measure_size(const struct session *session, int64_t bytes, struct sweep *sweep)
{
    rondo_allreduce_options options = session->settings->allreduce;
    options.bytes = sweep->bytes[sweep->count] = bytes;
    rondo_allreduce_time *time = &sweep->times[sweep->count++];
    TRY(rondo_measure_allreduce(session->context, &options, time));
    if (session->settings->json || rondo_group_size(session->group) == 1)
        return RONDO_OK;
    if (sweep->count == 1)
        print_line("%12s %14s %12s %12s", "size", "time, us", "GB/s", "bus GB/s");
    print_line("%12s %14.1f %12.4g %12.4g", format_bytes(bytes).text, 1e6 * time->seconds,
               1e-9 * (double)bytes / time->seconds, time->bus_gb_per_second);
    return RONDO_OK;
}

static rondo_status bench_allreduce(struct session *session)
{
    const struct settings *settings = session->settings;
    TRY(session_open_context(session));
    struct sweep sweep = {0};
    const int64_t only = settings->allreduce.bytes, largest = only ? only : settings->max_bytes;
    for (int64_t bytes = only ? only : SMALLEST_BYTES; bytes <= largest; bytes *= 2)
        TRY(measure_size(session, bytes, &sweep));
    const bool alone = rondo_group_size(session->group) == 1;
    if (alone)
        rondo_log(RONDO_LOG_WARNING,
                  "one rank has nothing to exchange; start two or more, with mpirun -np N or srun");
    if (settings->json)
        return print_as_json(session, &sweep);
    if (alone)
        return RONDO_OK;
    print_line("every sum over %s on %d ranks was right", sweep.times[0].transport,
               rondo_group_size(session->group));
    if (sweep.count > 1)
        print_line("--bucket-bytes %lld is the smallest size with %.0f%% of the best bandwidth",
                   (long long)advised_bucket_bytes(&sweep), 100 * good_share);
    return RONDO_OK;
}

const struct command bench_allreduce_command = {
    .name = "bench allreduce",
    .bit = COMMAND_BENCH_ALLREDUCE,
    .summary = "time the all-reduce by message size",
    .usage = "[--bytes N] [OPTION...]",
    .description = "Sums arrays of floats over the ranks as training does, checks the sums, and "
                   "prints the time and the bus bandwidth of each size, as nccl-tests defines it.\n"
                   "  mpirun -np 8 rondo bench allreduce --max-bytes 1G",
    .run = bench_allreduce,
};
