#include "cli/commands/bench/profile.h"

#include "cli/output/format.h"

#include <math.h>
#include <string.h>

/* The link's bandwidth is measured at the size of the gradients, within these bounds. */
enum { FEWEST_LINK_BYTES = 1 << 20, MOST_LINK_BYTES = 64 << 20 };

rondo_time_split split_mean(const rondo_time_split *before, const rondo_time_split *after)
{
    const double steps = (double)(after->steps - before->steps);
    return (rondo_time_split){
        .steps = 1,
        .compute = (after->compute - before->compute) / steps,
        .communication = (after->communication - before->communication) / steps,
        .waiting = (after->waiting - before->waiting) / steps,
        .input = (after->input - before->input) / steps,
        .optimizer = (after->optimizer - before->optimizer) / steps,
        .borrowed = (after->borrowed - before->borrowed) / steps,
    };
}

json_t *split_to_json(const rondo_time_split *mean)
{
    return json_pack("{sf sf sf sf sf}", "compute", mean->compute, "communication",
                     mean->communication, "waiting", mean->waiting, "input", mean->input,
                     "optimizer", mean->optimizer);
}

double split_seconds(const rondo_time_split *split)
{
    return split->compute + split->communication + split->waiting + split->input + split->optimizer;
}

struct short_text format_split(const rondo_time_split *split)
{
    const double percent = 100 / split_seconds(split);
    return format_short(
        "compute %.1f%%, exposed communication %.1f%%, waiting for a slower rank %.1f%%, "
        "input %.1f%%, optimiser %.1f%%",
        percent * split->compute, percent * split->communication, percent * split->waiting,
        percent * split->input, percent * split->optimizer);
}

/* The trainer may have left little memory. All ranks get the same status. */
static rondo_status measure_what_fits(rondo_context *context, rondo_allreduce_options options,
                                      rondo_allreduce_time *time)
{
    rondo_status status = rondo_measure_allreduce(context, &options, time);
    if (status != RONDO_ERROR_MEMORY)
        return status;
    options.bytes = FEWEST_LINK_BYTES;
    return rondo_measure_allreduce(context, &options, time);
}

/* See struct link. The first host's ranks stand for every host's. */
static int64_t local_ranks(const struct session *session)
{
    const int ranks = rondo_group_size(session->group);
    if (strcmp(rondo_trainer_describe(session->trainer)->transport, "MPI") != 0)
        return 0;
    int local = 1;
    for (int rank = 1; rank < ranks; rank++)
        local += strcmp(rondo_context_placement(session->context, rank)->host,
                        rondo_context_placement(session->context, 0)->host) == 0;
    return local < ranks && ranks % local == 0 ? local : 1;
}

/* A float for each rank spends nearly all its time on the hops. */
static rondo_status measure_link(const struct session *session, struct machine_limits *limits)
{
    const int ranks = rondo_group_size(session->group);
    rondo_allreduce_options options = RONDO_ALLREDUCE_OPTIONS_INIT;
    rondo_allreduce_time small, large;
    options.timeout = session->settings->train.timeout;
    options.bytes = ranks * (int64_t)sizeof(float);
    TRY(rondo_measure_allreduce(session->context, &options, &small));

    double bytes = 0;
    const rondo_bucket_time *bucket = NULL;
    for (int64_t i = 0; (bucket = rondo_trainer_bucket_time(session->trainer, i)); i++)
        bytes += (double)bucket->bytes;
    options.bytes = (int64_t)fmin(fmax(bytes, FEWEST_LINK_BYTES), MOST_LINK_BYTES);
    TRY(measure_what_fits(session->context, options, &large));
    limits->bus_gb_per_second = large.bus_gb_per_second;
    const double measured_bytes =
        1e9 * large.bus_gb_per_second * large.seconds / ring_factor(ranks);
    limits->link =
        link_from_times(ranks, local_ranks(session), small.seconds, large.seconds, measured_bytes);
    return RONDO_OK;
}

rondo_status measure_limits(const struct session *session, struct machine_limits *limits)
{
    *limits = (struct machine_limits){0};
    TRY(rondo_measure_peak(session->context, &limits->peak_gflops));
    return rondo_group_size(session->group) > 1 ? measure_link(session, limits) : RONDO_OK;
}

/* Milliseconds, then GFLOP/s and the share of the peak if the pass has matrix products. */
static struct short_text format_pass(double seconds, double flop, double peak_gflops)
{
    const double gflops = seconds > 0 ? 1e-9 * flop / seconds : 0;
    if (gflops == 0)
        return format_short("%10.3f %8s %5s", 1e3 * seconds, "", "");
    return format_short("%10.3f %8.1f %4.0f%%", 1e3 * seconds, gflops, 100 * gflops / peak_gflops);
}

/* MB and GB/s of each pass, and the kernel's whole name, which on a GPU is long. */
static struct short_text format_traffic(const rondo_layer_time *layer)
{
    const double forward = layer->forward_bytes, backward = layer->backward_bytes;
    return format_short(" %10.1f %6.0f %8.1f %6.0f  %s", 1e-6 * forward,
                        layer->forward_seconds > 0 ? 1e-9 * forward / layer->forward_seconds : 0,
                        1e-6 * backward,
                        layer->backward_seconds > 0 ? 1e-9 * backward / layer->backward_seconds : 0,
                        layer->kernel ? layer->kernel : "");
}

static void print_layer(const rondo_layer_time *layer, double step_seconds, double peak_gflops,
                        bool with_traffic)
{
    const double seconds =
        layer->prepare_seconds + layer->forward_seconds + layer->backward_seconds;

    print_line("%-22s %-13.13s %5.1f%% %s %s %10.3f%s", layer->name,
               layer->kernel && !with_traffic ? layer->kernel : layer->type,
               100 * seconds / step_seconds,
               format_pass(layer->forward_seconds, layer->forward_flop, peak_gflops).text,
               format_pass(layer->backward_seconds, layer->backward_flop, peak_gflops).text,
               1e3 * layer->prepare_seconds, with_traffic ? format_traffic(layer).text : "");
}

void print_layer_table(const rondo_trainer *trainer, const struct machine_limits *limits)
{
    rondo_layer_time all = {.name = "all layers", .type = ""};
    const rondo_layer_time *layer = NULL;
    for (int i = 0; (layer = rondo_trainer_layer_time(trainer, i)); i++) {
        all.prepare_seconds += layer->prepare_seconds;
        all.forward_seconds += layer->forward_seconds;
        all.backward_seconds += layer->backward_seconds;
        all.forward_flop += layer->forward_flop;
        all.backward_flop += layer->backward_flop;
        all.forward_bytes += layer->forward_bytes;
        all.backward_bytes += layer->backward_bytes;
    }
    const double seconds = all.prepare_seconds + all.forward_seconds + all.backward_seconds;
    const bool with_traffic = all.forward_bytes > 0;
    print_line("%-22s %-13s %6s %10s %8s %5s %10s %8s %5s %10s%s", "layer",
               with_traffic ? "type" : "kernel", "time", "forward ms", "GFLOP/s", "peak", "back ms",
               "GFLOP/s", "peak", "weights ms",
               with_traffic ? " forward MB   GB/s  back MB   GB/s  kernel" : "");
    for (int i = 0; (layer = rondo_trainer_layer_time(trainer, i)); i++)
        print_layer(layer, seconds, limits->peak_gflops, with_traffic);
    print_layer(&all, seconds, limits->peak_gflops, with_traffic);
    print_line("on rank 0, whose measured peak is %s GFLOP/s; Winograd can pass it, since it is "
               "counted as the plain product",
               format_rate(limits->peak_gflops).text);
    if (limits->bus_gb_per_second > 0)
        print_line("all-reduce: bus bandwidth %.3g GB/s, latency %.1f us a hop",
                   limits->bus_gb_per_second, 1e6 * limits->link.latency_seconds);
}

static json_t *layer_to_json(const rondo_layer_time *layer)
{
    /* clang-format off */
    return json_pack("{ss ss ss* sf sf sf sf sf sf sf}",
        "name", layer->name,
        "type", layer->type,
        "kernel", layer->kernel,
        "prepare_seconds", layer->prepare_seconds,
        "forward_seconds", layer->forward_seconds,
        "backward_seconds", layer->backward_seconds,
        "forward_flop", layer->forward_flop,
        "backward_flop", layer->backward_flop,
        "forward_bytes", layer->forward_bytes,
        "backward_bytes", layer->backward_bytes);
    /* clang-format on */
}

rondo_status add_profile_to_json(const rondo_trainer *trainer, const struct machine_limits *limits,
                                 json_t *result)
{
    json_t *layers = json_array(), *buckets = json_array();
    int failed = json_object_set_new(result, "peak_gflops", json_real(limits->peak_gflops));
    const rondo_layer_time *layer = NULL;
    for (int i = 0; (layer = rondo_trainer_layer_time(trainer, i)); i++)
        failed |= json_array_append_new(layers, layer_to_json(layer));
    const rondo_bucket_time *bucket = NULL;
    for (int64_t i = 0; (bucket = rondo_trainer_bucket_time(trainer, i)); i++)
        failed |=
            json_array_append_new(buckets, json_pack("{sI sf}", "bytes", (json_int_t)bucket->bytes,
                                                     "lead", bucket->lead));
    failed |= json_object_set_new(result, "layers", layers);
    failed |= json_object_set_new(result, "buckets", buckets);
    if (limits->bus_gb_per_second > 0)
        failed |= json_object_set_new(result, "link",
                                      json_pack("{sf sf sf sI}", "latency_seconds",
                                                limits->link.latency_seconds, "bus_gb_per_second",
                                                limits->bus_gb_per_second, "bytes_per_second",
                                                limits->link.bytes_per_second, "local_ranks",
                                                (json_int_t)limits->link.local_ranks));
    return failed ? OUT_OF_MEMORY() : RONDO_OK;
}
