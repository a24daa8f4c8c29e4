#include "cli/commands/load/sweep.h"

#include "cli/commands/load/generator.h"
#include "cli/output/format.h"

#include <inttypes.h>

enum { FORMAT = 1, MOST_CHOSEN_RATES = 32 };

static const double FIRST_SHARE = 0.25; /* of the rate of requests sent one after another */
static const double RATE_STEP = 1.5;
static const double KEEPING_UP = 0.9; /* of the requests, answered in the time */

static json_t *seconds_to_json(const struct histogram *times, int percent)
{
    return json_from_float((float)histogram_percentile(times, percent));
}

static double answers_per_second(const struct load_result *result)
{
    return (double)result->answered.count / result->seconds;
}

static json_t *result_to_json(const struct load_result *result)
{
    /* clang-format off */
    return json_pack("{so so so so so so sI sI sI sI sI sI so so}",
        "rate", json_from_float((float)result->rate),
        "answers_per_second", json_from_float((float)answers_per_second(result)),
        "p50_seconds", seconds_to_json(&result->answered, 50),
        "p95_seconds", seconds_to_json(&result->answered, 95),
        "p99_seconds", seconds_to_json(&result->answered, 99),
        "max_seconds", seconds_to_json(&result->answered, 100),
        "requests", (json_int_t)result->requests,
        "answered", (json_int_t)result->answered.count,
        "unavailable", (json_int_t)result->unavailable.count,
        "other_status", (json_int_t)result->other_status,
        "broken", (json_int_t)result->broken,
        "unanswered", (json_int_t)result->unanswered,
        "unavailable_p95_seconds", seconds_to_json(&result->unavailable, 95),
        "lag_p95_seconds", seconds_to_json(&result->lags, 95));
    /* clang-format on */
}

static struct short_text milliseconds(const struct histogram *times, int percent)
{
    return times->count ? format_rate(1000 * histogram_percentile(times, percent))
                        : format_short("-");
}

#define ROW "%10s %10s %8s %8s %8s %10s %9s %9s"

static void print_result(const struct load_result *result, bool first)
{
    if (first)
        print_line(ROW, "offered/s", "answers/s", "p50 ms", "p95 ms", "p99 ms", "answered", "503",
                   "other");
    print_line(ROW, format_rate(result->rate).text, format_rate(answers_per_second(result)).text,
               milliseconds(&result->answered, 50).text, milliseconds(&result->answered, 95).text,
               milliseconds(&result->answered, 99).text, format_count(result->answered.count).text,
               format_count(result->unavailable.count).text,
               format_count(result->other_status + result->broken + result->unanswered).text);
}

static void warn(const struct load_settings *load, const struct load_result *result)
{
    const struct short_text rate = format_rate(result->rate);
    if (*result->first_fault.text)
        rondo_log(RONDO_LOG_WARNING, "at %s/s, %s requests failed; the first: %s", rate.text,
                  format_count(result->other_status + result->broken).text,
                  result->first_fault.text);
    if (result->unanswered)
        rondo_log(RONDO_LOG_WARNING, "at %s/s, %s requests had no reply within --timeout",
                  rate.text, format_count(result->unanswered).text);
    if (result->ran_out)
        rondo_log(RONDO_LOG_WARNING,
                  "at %s/s, requests waited for one of the %" PRId64 " --connections, which "
                  "counts in their latency",
                  rate.text, load->connections);
    else if (histogram_percentile(&result->lags, 95) >
             histogram_percentile(&result->answered, 95) / 2)
        rondo_log(RONDO_LOG_WARNING,
                  "at %s/s, the generator itself ran %s ms late at p95; give it a core of its own",
                  rate.text, milliseconds(&result->lags, 95).text);
}

static bool kept_up(const struct load_settings *load, const struct load_result *result)
{
    return answers_per_second(result) >= KEEPING_UP * (double)result->requests / load->seconds;
}

static rondo_status offer_rates(const struct settings *settings, const struct target *target,
                                json_t *points)
{
    const struct load_settings *load = &settings->load;
    const bool given = load->rates.count > 0;
    for (int64_t i = 0; i < (given ? load->rates.count : MOST_CHOSEN_RATES); i++) {
        const double rate = given ? load->rates.values[i]
                                  : FIRST_SHARE * pow(RATE_STEP, (double)i) / target->seconds_alone;
        struct load_result result;
        TRY(generate_load(settings, target, rate, &result));
        if (!settings->json)
            print_result(&result, i == 0);
        warn(load, &result);
        if (json_array_append_new(points, result_to_json(&result)) != 0)
            return OUT_OF_MEMORY();
        if (!given && !kept_up(load, &result))
            break;
    }
    return RONDO_OK;
}

static rondo_status print_sweep(const struct load_settings *load, const struct target *target,
                                json_t *points)
{
    /* clang-format off */
    return print_json(json_pack("{ss si ss so sI sI sf sf sI sO}",
        "kind", "load",
        "format", FORMAT,
        "url", load->url,
        "model", json_from_text(load->name),
        "batch_size", (json_int_t)target->images,
        "priority", (json_int_t)load->priority,
        "request_timeout", load->request_timeout,
        "seconds", load->seconds,
        "connections", (json_int_t)load->connections,
        "points", points));
    /* clang-format on */
}

rondo_status sweep_rates(const struct settings *settings)
{
    struct target target;
    json_t *points = json_array();
    rondo_status status = target_open(settings, &target);
    if (status == RONDO_OK)
        status = offer_rates(settings, &target, points);
    if (status == RONDO_OK && settings->json)
        status = print_sweep(&settings->load, &target, points);
    json_decref(points);
    target_close(&target);
    return status;
}
