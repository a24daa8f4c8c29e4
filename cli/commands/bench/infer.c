#include "cli/commands/load/sweep.h"
#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/model_shape.h"

enum { FORMAT = 1 };

/* Flags that mean something only with --weights, and only with --url. */
static const char *const device_flags[] = {"model",  "mean",           "std",      "size",
                                           "device", "precision",      "threads",  "isa",
                                           "kernel", "no-cuda-graphs", "no-cudnn", NULL};
static const char *const load_flags[] = {"name",        "rate",    "priority", "request-timeout",
                                         "connections", "timeout", "seed",     NULL};

static rondo_status refuse_flags(const struct settings *settings, const char *const *flags,
                                 const char *needed)
{
    for (; *flags; flags++) {
        if (json_object_get(settings->given, *flags))
            return REFUSE("--%s applies only with %s; leave it out", *flags, needed);
    }
    return RONDO_OK;
}

static json_t *point_to_json(const rondo_latency_point *point)
{
    /* clang-format off */
    return json_pack("{sI sI so so so so so}",
        "batch", (json_int_t)point->batch,
        "runs", (json_int_t)point->runs,
        "images_per_second", json_from_float((float)point->images_per_second),
        "p50_seconds", json_from_float((float)point->p50),
        "p95_seconds", json_from_float((float)point->p95),
        "p99_seconds", json_from_float((float)point->p99),
        "utilization", json_from_float((float)point->utilization));
    /* clang-format on */
}

static json_t *curve_to_json(const struct session *session, const rondo_latency_curve *curve)
{
    json_t *points = json_array();
    for (int64_t i = 0; i < curve->count; i++)
        json_array_append_new(points, point_to_json(&curve->points[i]));
    const rondo_model_info *model = rondo_model_describe(session->model);
    const rondo_placement *placement = rondo_context_placement(session->context, 0);
    const rondo_precision precision = rondo_context_settings(session->context)->precision;
    /* clang-format off */
    return json_pack("{ss si so ss ss si ss sI so}",
        "kind", "latency",
        "format", FORMAT,
        "model", json_from_text(model->name),
        "shape", format_axes(model_input_axes(model), "x").text,
        "device", placement->device,
        "threads", placement->threads,
        "precision", rondo_precision_name(precision),
        "knee", (json_int_t)curve->knee->batch,
        "points", points);
    /* clang-format on */
}

#define ROW "%6s %10s %8s %8s %8s %12s %7s%s"

static void print_curve(const rondo_latency_curve *curve)
{
    print_line(ROW, "batch", "images/s", "p50 ms", "p95 ms", "p99 ms", "utilisation", "runs", "");
    for (const rondo_latency_point *point = curve->points; point < curve->points + curve->count;
         point++)
        print_line(ROW, format_count(point->batch).text, format_rate(point->images_per_second).text,
                   format_rate(1000 * point->p50).text, format_rate(1000 * point->p95).text,
                   format_rate(1000 * point->p99).text,
                   format_short("%.0f%%", 100 * point->utilization).text,
                   format_count(point->runs).text, point == curve->knee ? "  knee" : "");
}

static rondo_status report_curve(const struct session *session, const rondo_latency_curve *curve,
                                 int64_t largest)
{
    const rondo_latency_point *last = &curve->points[curve->count - 1];
    if (last->batch < largest)
        print_note("batches past %s were left out for time; --seconds allows more",
                   format_count(last->batch).text);
    else if (curve->knee == last && curve->count > 1)
        print_note("throughput was still rising; a larger --batch-size may find the knee");
    if (session->settings->json)
        return print_json(curve_to_json(session, curve));
    print_curve(curve);
    return RONDO_OK;
}

static rondo_status time_batches(struct session *session)
{
    const struct settings *settings = session->settings;
    TRY(session_open_model(session, false));
    rondo_predictor *predictor = NULL;
    rondo_latency_curve *curve = NULL;
    rondo_status status = rondo_group_agree(
        session->group, rondo_predictor_create(session->model, settings->eval_batch, &predictor));
    if (status == RONDO_OK)
        status = rondo_group_agree(
            session->group, rondo_predictor_measure(predictor, settings->load.seconds, &curve));
    if (status == RONDO_OK && curve)
        status = report_curve(session, curve, rondo_predictor_batch(predictor));
    rondo_latency_curve_destroy(curve);
    rondo_predictor_destroy(predictor);
    return status;
}

static rondo_status bench_infer(struct session *session)
{
    const struct settings *settings = session->settings;
    if (settings->weights) {
        TRY(refuse_flags(settings, load_flags, "--url"));
        return time_batches(session);
    }
    if (!settings->load.url)
        return REFUSE("'rondo bench infer' needs --weights FILE, or --url with a server's address");
    TRY(refuse_flags(settings, device_flags, "--weights"));
    if (rondo_group_size(session->group) > 1)
        return REFUSE("one process makes all the load for --url; start it without mpirun");
    return sweep_rates(settings);
}

const struct command bench_infer_command = {
    .name = "bench infer",
    .bit = COMMAND_BENCH_INFER,
    .summary = "time inference by batch size, or load a server",
    .usage = "--weights FILE [OPTION...]\n--url ADDRESS [--rate X,...] [OPTION...]",
    .description =
        "With --weights, times batches of each size on this device, from images in host memory to "
        "logits there, and marks the knee: the smallest batch whose throughput is within 5% of the "
        "best.\n"
        "With --url, sends a server requests at random times, however slowly it answers, and "
        "counts each one's latency from when it was due.\n"
        "  rondo bench infer --weights runs/a/model.safetensors\n"
        "  rondo bench infer --url http://127.0.0.1:8000 --rate 500,1000,2000",
    .run = bench_infer,
};
