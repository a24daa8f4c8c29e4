/* The sections on results of 'rondo bench infer': a device by batch size, and a server by rate. */
#include "report/report.h"
#include "util/numeric.h"

#include <math.h>

/* A chart with a line for each result, and a dashed one beside it if there is a second key. */
struct plot {
    struct chart chart;
    const char *key, *dashed_key;
};

static void add_line(struct chart *chart, const json_t *result, const char *x_key, const char *key)
{
    const json_t *points = json_object_get(result, "points");
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        const bool marked = member_number(point, "batch") == member_number(result, "knee") ||
                            member_number(point, "answered") < member_number(point, "requests");
        chart_add_point(chart, (struct chart_point){.x = member_number(point, x_key),
                                                    .y = member_number(point, key),
                                                    .hollow = marked});
    }
}

static rondo_status write_plots(FILE *out, const struct plot *plots, int plot_count,
                                const char *x_key, struct axis x, const struct result *results,
                                int count)
{
    markup(out, "<div class=\"charts\">\n");
    for (const struct plot *plot = plots; plot < plots + plot_count; plot++) {
        struct chart chart = plot->chart;
        chart.x = x;
        for (int i = 0; i < count; i++) {
            chart_add_series(&chart, i, "%s", count > 1 ? results[i].name : "");
            add_line(&chart, results[i].json, x_key, plot->key);
            if (plot->dashed_key) {
                chart_add_series(&chart, i, "%s", "")->dashed = true;
                add_line(&chart, results[i].json, x_key, plot->dashed_key);
            }
        }
        TRY(chart_write(out, &chart));
    }
    markup(out, "</div>\n");
    return RONDO_OK;
}

static void write_knee(FILE *out, const struct result *result)
{
    const json_t *points = json_object_get(result->json, "points"), *knee = NULL;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        if (member_number(point, "batch") == member_number(result->json, "knee"))
            knee = point;
    }
    char value[64], detail[512];
    snprintf(value, sizeof value, "%s images/s",
             quantity(member_number(knee, "images_per_second"), UNIT_NUMBER).text);
    snprintf(detail, sizeof detail, "at the knee, a batch of %s, with a p95 of %s; %s on %s",
             quantity(member_number(knee, "batch"), UNIT_COUNT).text,
             quantity(member_number(knee, "p95_seconds"), UNIT_SECONDS).text,
             member_text(result->json, "model"), member_text(result->json, "device"));
    page_tile(out, result->name, value, detail);
}

rondo_status write_latencies(FILE *out, const struct result *results, int count)
{
    static const struct plot plots[] = {
        {{"Images a second", "A hollow marker is the knee", .y = {.from_zero = true}},
         "images_per_second",
         NULL},
        {{"Latency of a batch", "The median, and dashed, the 95th percentile",
          .y = {.unit = UNIT_SECONDS, .log = true}},
         "p50_seconds",
         "p95_seconds"},
        {{"Utilisation", "The share of the time in which the device worked",
          .y = {.unit = UNIT_PERCENT, .from_zero = true}},
         "utilization",
         NULL},
    };
    markup(out, "<div class=\"tiles\">\n");
    for (int i = 0; i < count; i++)
        write_knee(out, &results[i]);
    markup(out, "</div>\n");
    const struct axis batch = {"batch size", UNIT_COUNT, .log = true, .at_points = true};
    return write_plots(out, plots, COUNT_OF(plots), "batch", batch, results, count);
}

static void write_peak(FILE *out, const struct result *result)
{
    const json_t *points = json_object_get(result->json, "points"), *peak = NULL;
    double most = NAN;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const double answers = member_number(json_array_get(points, i), "answers_per_second");
        most = fmax(most, answers);
        if (answers == most)
            peak = json_array_get(points, i);
    }
    char value[64], detail[512];
    snprintf(value, sizeof value, "%s answers/s", quantity(most, UNIT_NUMBER).text);
    snprintf(detail, sizeof detail, "at best, of %s offered, with a p95 of %s",
             quantity(member_number(peak, "rate"), UNIT_NUMBER).text,
             quantity(member_number(peak, "p95_seconds"), UNIT_SECONDS).text);
    page_tile(out, result->name, value, detail);
}

rondo_status write_loads(FILE *out, const struct result *results, int count)
{
    static const struct plot plots[] = {
        {{"Latency of an answer", "The median, and dashed, the 95th percentile",
          .y = {.unit = UNIT_SECONDS, .log = true}},
         "p50_seconds",
         "p95_seconds"},
        {{"Answers a second", "At a hollow marker, some requests were refused or lost",
          .y = {.from_zero = true}},
         "answers_per_second",
         NULL},
    };
    markup(out, "<div class=\"tiles\">\n");
    for (int i = 0; i < count; i++)
        write_peak(out, &results[i]);
    markup(out, "</div>\n");
    const struct axis rate = {"requests offered a second", UNIT_NUMBER, .from_zero = true};
    return write_plots(out, plots, COUNT_OF(plots), "rate", rate, results, count);
}
