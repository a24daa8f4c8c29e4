/* The sections on 'rondo bench allreduce' and 'rondo bench infer': a tile for each result, and
 * charts with a line for each. */
#include "report/report.h"

#include <math.h>

/* A chart with a line for each result, and a dashed one beside it if there is a second key. */
struct plot {
    const char *title, *note;
    struct axis y;
    const char *key, *dashed_key;
};

struct section {
    void (*write_tile)(FILE *out, const struct result *result);
    const char *x_key;
    struct axis x;
    struct plot plots[4]; /* up to one with no title */
};

static const json_t *points_of(const struct result *result)
{
    return json_object_get(result->json, result->kind->list);
}

static void add_line(struct chart *chart, const struct result *result, const char *x_key,
                     const char *key)
{
    const json_t *points = points_of(result);
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        const bool marked = member_number(point, "batch") == member_number(result->json, "knee") ||
                            member_number(point, "answered") < member_number(point, "requests");
        chart_add_point(chart, (struct chart_point){.x = member_number(point, x_key),
                                                    .y = member_number(point, key),
                                                    .hollow = marked});
    }
}

static rondo_status write_section(FILE *out, const struct section *section,
                                  const struct result *results, int count)
{
    markup(out, "<div class=\"tiles\">\n");
    for (int i = 0; i < count; i++)
        section->write_tile(out, &results[i]);
    markup(out, "</div>\n<div class=\"charts\">\n");
    for (const struct plot *plot = section->plots; plot->title; plot++) {
        struct chart chart = {plot->title, plot->note, section->x, .y = plot->y};
        for (int i = 0; i < count; i++) {
            chart_add_series(&chart, i, "%s", count > 1 ? results[i].name : "");
            add_line(&chart, &results[i], section->x_key, plot->key);
            if (plot->dashed_key) {
                chart_add_series(&chart, i, "%s", "")->dashed = true;
                add_line(&chart, &results[i], section->x_key, plot->dashed_key);
            }
        }
        TRY(chart_write(out, &chart));
    }
    markup(out, "</div>\n");
    return RONDO_OK;
}

static void write_knee(FILE *out, const struct result *result)
{
    const json_t *points = points_of(result), *knee = NULL;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        if (member_number(point, "batch") == member_number(result->json, "knee"))
            knee = point;
    }
    const struct short_text value = format_short(
        "%s images/s", quantity(member_number(knee, "images_per_second"), UNIT_NUMBER).text);
    const struct short_text detail =
        format_short("at the knee, a batch of %s, with a p95 of %s; %s on %s",
                     quantity(member_number(knee, "batch"), UNIT_COUNT).text,
                     quantity(member_number(knee, "p95_seconds"), UNIT_SECONDS).text,
                     member_text(result->json, "model"), member_text(result->json, "device"));
    page_tile(out, result->name, value.text, detail.text);
}

rondo_status write_latencies(FILE *out, const struct result *results, int count)
{
    static const struct section section = {
        write_knee,
        "batch",
        {"batch size", UNIT_COUNT, .log = true, .at_points = true},
        {{"Images a second",
          "A hollow marker is the knee",
          {.from_zero = true},
          .key = "images_per_second"},
         {"Latency of a batch",
          "The median, and dashed, the 95th percentile",
          {.unit = UNIT_SECONDS, .log = true},
          "p50_seconds",
          "p95_seconds"},
         {"Utilisation",
          "The share of the time in which the device worked",
          {.unit = UNIT_PERCENT, .from_zero = true},
          .key = "utilization"}}};
    return write_section(out, &section, results, count);
}

static void write_peak(FILE *out, const struct result *result)
{
    const json_t *points = points_of(result), *peak = NULL;
    double most = NAN;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const double answers = member_number(json_array_get(points, i), "answers_per_second");
        most = fmax(most, answers);
        if (answers == most)
            peak = json_array_get(points, i);
    }
    const struct short_text value = format_short("%s answers/s", quantity(most, UNIT_NUMBER).text);
    const struct short_text detail =
        format_short("at best, of %s offered, with a p95 of %s",
                     quantity(member_number(peak, "rate"), UNIT_NUMBER).text,
                     quantity(member_number(peak, "p95_seconds"), UNIT_SECONDS).text);
    page_tile(out, result->name, value.text, detail.text);
}

rondo_status write_loads(FILE *out, const struct result *results, int count)
{
    static const struct section section = {
        write_peak,
        "rate",
        {"requests offered a second", UNIT_NUMBER, .from_zero = true},
        {{"Latency of an answer",
          "The median, and dashed, the 95th percentile",
          {.unit = UNIT_SECONDS, .log = true},
          "p50_seconds",
          "p95_seconds"},
         {"Answers a second",
          "At a hollow marker, some requests were refused or lost",
          {.from_zero = true},
          .key = "answers_per_second"}}};
    return write_section(out, &section, results, count);
}

static void write_bandwidth(FILE *out, const struct result *result)
{
    const json_t *sizes = points_of(result);
    double peak = NAN, latency = NAN;
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        peak = fmax(peak, member_number(json_array_get(sizes, i), "bus_gb_per_second"));
        latency = fmin(latency, member_number(json_array_get(sizes, i), "seconds"));
    }
    const struct short_text value = format_short("%s GB/s", quantity(peak, UNIT_NUMBER).text);
    const struct short_text detail =
        format_short("at best, on %s ranks over %s; the quickest took %s",
                     quantity(member_number(result->json, "ranks"), UNIT_COUNT).text,
                     member_text(result->json, "transport"), quantity(latency, UNIT_SECONDS).text);
    page_tile(out, result->name, value.text, detail.text);
}

rondo_status write_allreduces(FILE *out, const struct result *results, int count)
{
    static const struct section section = {
        write_bandwidth,
        "bytes",
        {"message size", UNIT_BYTES, .log = true, .at_points = true},
        {{"Bus bandwidth in GB/s",
          "bytes / seconds × 2 (ranks − 1) / ranks",
          {.from_zero = true},
          .key = "bus_gb_per_second"},
         {"Time of one all-reduce",
          "Flat where latency decides it",
          {.unit = UNIT_SECONDS, .log = true},
          .key = "seconds"}}};
    return write_section(out, &section, results, count);
}
