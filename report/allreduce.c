/* The section on results of 'rondo bench allreduce'. */
#include "report/report.h"

#include <math.h>

static rondo_status write_by_size(FILE *out, struct chart chart, const char *key,
                                  const struct result *results, int count)
{
    chart.x = (struct axis){"message size", UNIT_BYTES, .log = true, .at_points = true};
    for (int i = 0; i < count; i++) {
        const json_t *sizes = json_object_get(results[i].json, "sizes");
        chart_add_series(&chart, i, "%s", count > 1 ? results[i].name : "");
        for (size_t j = 0; j < json_array_size(sizes); j++) {
            const json_t *size = json_array_get(sizes, j);
            chart_add_point(&chart, (struct chart_point){.x = member_number(size, "bytes"),
                                                         .y = member_number(size, key)});
        }
    }
    return chart_write(out, &chart);
}

static void write_peak(FILE *out, const struct result *result)
{
    const json_t *sizes = json_object_get(result->json, "sizes");
    double peak = NAN, latency = NAN;
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        peak = fmax(peak, member_number(json_array_get(sizes, i), "bus_gb_per_second"));
        latency = fmin(latency, member_number(json_array_get(sizes, i), "seconds"));
    }
    char value[64], detail[256];
    snprintf(value, sizeof value, "%s GB/s", quantity(peak, UNIT_NUMBER).text);
    snprintf(detail, sizeof detail, "at best, on %s ranks over %s; the quickest took %s",
             quantity(member_number(result->json, "ranks"), UNIT_COUNT).text,
             member_text(result->json, "transport"), quantity(latency, UNIT_SECONDS).text);
    page_tile(out, result->name, value, detail);
}

rondo_status write_allreduces(FILE *out, const struct result *results, int count)
{
    const struct chart bandwidth = {.title = "Bus bandwidth in GB/s",
                                    .note = "bytes / seconds × 2 (ranks − 1) / ranks",
                                    .y = {.from_zero = true}};
    const struct chart time = {.title = "Time of one all-reduce",
                               .note = "Flat where latency decides it",
                               .y = {.unit = UNIT_SECONDS, .log = true}};
    markup(out, "<div class=\"tiles\">\n");
    for (int i = 0; i < count; i++)
        write_peak(out, &results[i]);
    markup(out, "</div>\n<div class=\"charts\">\n");
    TRY(write_by_size(out, bandwidth, "bus_gb_per_second", results, count));
    TRY(write_by_size(out, time, "seconds", results, count));
    markup(out, "</div>\n");
    return RONDO_OK;
}
