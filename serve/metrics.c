#include "serve/metrics.h"

#include "serve/schedule/forecast.h"
#include "serve/server.h"

#include <inttypes.h>
#include <stdarg.h>

static const double bucket_bounds[LATENCY_BUCKETS] = {
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, INFINITY};

void metrics_count_answer(struct metrics *metrics, const struct queued_request *request,
                          const double times[STAGES + 1])
{
    metrics->images += request->images;
    for (int stage = 0; stage < STAGES; stage++)
        metrics->stage_seconds[stage] += times[stage + 1] - times[stage];
    const double seconds = times[STAGES] - times[0];
    int bucket = 0;
    while (seconds > bucket_bounds[bucket])
        bucket++;
    metrics->latency[request->priority].counts[bucket]++;
    metrics->latency[request->priority].sum += seconds;
}

struct page {
    FILE *out;
    const char *model, *family;
};

static void begin_family(struct page *page, const char *name, const char *type, const char *help)
{
    page->family = name;
    fprintf(page->out, "# HELP rondo_%s %s\n# TYPE rondo_%s %s\n", name, help, name, type);
}

/* `labels` follows the model's, so it is empty or starts with a comma. */
static void write_sample(const struct page *page, const char *suffix, double value,
                         const char *labels, ...)
{
    fprintf(page->out, "rondo_%s%s{model=\"", page->family, suffix);
    for (const char *at = page->model; *at; at++) {
        if (*at == '"' || *at == '\\' || *at == '\n')
            fputc('\\', page->out);
        fputc(*at == '\n' ? 'n' : *at, page->out);
    }
    fputc('"', page->out);
    va_list arguments;
    va_start(arguments, labels);
    vfprintf(page->out, labels, arguments);
    va_end(arguments);
    fprintf(page->out, "} %.15g\n", value);
}

static void write_single(struct page *page, const char *name, const char *type, const char *help,
                         int64_t value)
{
    begin_family(page, name, type, help);
    write_sample(page, "", (double)value, "");
}

static void write_requests(struct page *page, const struct server *server)
{
    static const char *const outcomes[REQUEST_OUTCOMES] = {"done", "expired", "cancelled",
                                                           "no_worker"};
    static const char *const stages[STAGES] = {"prepare", "queue", "compute", "reply"};
    static const char labels[] = ",priority=\"%d\",outcome=\"%s\"";
    const struct metrics *metrics = &server->metrics;
    begin_family(page, "requests_total", "counter", "Valid inference requests, by how they ended.");
    for (int priority = 0; priority < PRIORITIES; priority++) {
        for (int i = 0; i < REQUEST_OUTCOMES; i++)
            write_sample(page, "", metrics->outcomes[priority][i], labels, priority + 1,
                         outcomes[i]);
        write_sample(page, "", metrics->overflows[priority], labels, priority + 1, "queue_full");
    }
    begin_family(page, "requests_queued", "gauge", "Requests accepted and not yet answered.");
    for (int priority = 0; priority < PRIORITIES; priority++)
        write_sample(page, "", server->queued[priority], ",priority=\"%d\"", priority + 1);
    begin_family(page, "stage_seconds_total", "counter", "Where answered requests spent time.");
    for (int stage = 0; stage < STAGES; stage++)
        write_sample(page, "", metrics->stage_seconds[stage], ",stage=\"%s\"", stages[stage]);
    write_single(page, "images_total", "counter", "Images answered.", metrics->images);
    write_single(page, "images_moved_total", "counter", "Moves of a queued image between workers.",
                 server->scheduler.moves);
}

static void write_latency(struct page *page, const struct metrics *metrics)
{
    begin_family(page, "request_seconds", "histogram", "From a whole request to its reply.");
    for (int priority = 0; priority < PRIORITIES; priority++) {
        const struct histogram *histogram = &metrics->latency[priority];
        int64_t count = 0;
        for (int bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
            char bound[16] = "+Inf";
            if (isfinite(bucket_bounds[bucket]))
                snprintf(bound, sizeof bound, "%g", bucket_bounds[bucket]);
            count += histogram->counts[bucket];
            write_sample(page, "_bucket", count, ",priority=\"%d\",le=\"%s\"", priority + 1, bound);
        }
        write_sample(page, "_sum", histogram->sum, ",priority=\"%d\"", priority + 1);
        write_sample(page, "_count", count, ",priority=\"%d\"", priority + 1);
    }
}

struct reading {
    const char *name, *type, *help;
    double value;
};

struct readings {
    struct reading items[10];
};

static struct readings read_worker(const struct scheduler *scheduler, int index)
{
    const struct worker *worker = &scheduler->workers[index];
    return (struct readings){{
        {"worker_up", "gauge", "0 while it is stalled, or once it has failed.", !worker->stalled},
        {"worker_stalls_total", "counter", "Batches given up on.", worker->stalls},
        {"worker_images_total", "counter", "Images computed.", worker->images},
        {"worker_batches_total", "counter", "Batches computed.", worker->batches},
        {"worker_busy_seconds_total", "counter", "Time with a batch.", worker->busy_seconds},
        {"worker_load_seconds", "gauge", "Work held, weighted by priority.",
         forecast_load(scheduler, worker)},
        {"worker_load_integral_total", "counter", "The load over time; its rate is the mean load.",
         worker->load_integral},
        {"worker_slowdown", "gauge", "Recent batch times over those measured at the start.",
         worker->slowdown},
        {"worker_max_batch", "gauge", "Its largest batch.", worker->profile->max_batch},
        {"worker_max_wait_seconds", "gauge", "Its longest wait for a batch to fill.",
         worker->profile->max_wait},
    }};
}

static void write_workers(struct page *page, const struct scheduler *scheduler)
{
    const struct readings families = read_worker(scheduler, 0);
    for (int i = 0; i < COUNT_OF(families.items); i++) {
        begin_family(page, families.items[i].name, families.items[i].type, families.items[i].help);
        for (int worker = 0; worker < scheduler->worker_count; worker++)
            write_sample(page, "", read_worker(scheduler, worker).items[i].value, ",worker=\"%d\"",
                         worker);
    }
}

static void write_http(struct page *page, const struct http_counts *counts)
{
    begin_family(page, "http_replies_total", "counter", "Replies on any route, by status.");
    for (int status = 0; status < HTTP_STATUSES; status++) {
        if (counts->replies[status] > 0 || status == HTTP_OK || status == HTTP_UNAVAILABLE)
            write_sample(page, "", counts->replies[status], ",code=\"%d\"", status);
    }
    write_single(page, "connections", "gauge", "Open connections.", counts->connections);
    write_single(page, "request_memory_bytes", "gauge", "What counts against --max-memory.",
                 counts->memory_bytes);
}

void metrics_write_prometheus(const struct server *server, FILE *out)
{
    struct page page = {.out = out, .model = server->served.name};
    write_requests(&page, server);
    write_latency(&page, &server->metrics);
    write_workers(&page, &server->scheduler);
    write_http(&page, http_counts(server->http));
}

/* Triton's statistics extension, with every key that perf_analyzer reads. */
void metrics_write_statistics(const struct server *server, FILE *out)
{
    const struct metrics *metrics = &server->metrics;
    int64_t requests = 0, batches = 0;
    double seconds = 0;
    for (int priority = 0; priority < PRIORITIES; priority++) {
        for (int bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
            requests += metrics->latency[priority].counts[bucket];
        seconds += metrics->latency[priority].sum;
    }
    for (int i = 0; i < server->scheduler.worker_count; i++)
        batches += server->scheduler.workers[i].batches;
    const struct {
        const char *key;
        int64_t count;
        double seconds;
    } parts[] = {
        {"success", requests, seconds},
        {"queue", requests, metrics->stage_seconds[STAGE_QUEUE]},
        {"compute_input", requests, metrics->stage_seconds[STAGE_PREPARE]},
        {"compute_infer", requests, metrics->stage_seconds[STAGE_COMPUTE]},
        {"compute_output", requests, metrics->stage_seconds[STAGE_REPLY]},
        {"cache_hit", 0, 0},
        {"cache_miss", 0, 0},
    };
    fputs("{\"model_stats\":[{\"name\":", out);
    write_json_string(out, server->served.name);
    fprintf(out,
            ",\"version\":\"" MODEL_VERSION "\",\"inference_count\":%" PRId64
            ",\"execution_count\":%" PRId64 ",\"inference_stats\":{",
            metrics->images, batches);
    for (int i = 0; i < COUNT_OF(parts); i++)
        fprintf(out, "%s\"%s\":{\"count\":%" PRId64 ",\"ns\":%.0f}", i ? "," : "", parts[i].key,
                parts[i].count, 1e9 * parts[i].seconds);
    fputs("}}]}", out);
}
