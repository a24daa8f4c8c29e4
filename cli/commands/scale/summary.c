/* What a sweep leaves for people and programs: scaling.json, and the CSV file, page and table that
 * are made from it. */
#include "cli/commands/scale/sweep.h"
#include "util/numeric.h"

#include <string.h>
#include <time.h>

enum { FORMAT = 1 };

/* A result of the most ranks, which saw the most hardware; NULL if there is none. */
static const json_t *largest_run(const struct sweep *sweep)
{
    const json_t *run = NULL;
    for (int i = sweep->trial_count - 1; i >= 0 && !run; i--)
        run = json_array_get(sweep->trials[i].runs, 0);
    return run;
}

static json_t *describe(const struct sweep *sweep, const json_t *run)
{
    const struct settings *settings = &sweep->settings;
    const json_t *options = sweep->options;
    const bool real = settings->data.path;
    const int threads = settings->context.threads;
    return json_sprintf("%s on %s%s%s%s%s%s%s, %d thread%s a rank, %s repeat%s", settings->model,
                        real ? "" : "random ", member_text(options, real ? "data" : "shape"),
                        real ? "" : " images", run ? ", " : "", member_text(run, "device"),
                        run ? " in " : "", member_text(run, "precision"), threads, plural(threads),
                        format_count(settings->scale.repeats).text,
                        plural(settings->scale.repeats));
}

static json_t *summarize(const struct sweep *sweep)
{
    char now[32] = "";
    struct tm fields;
    strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &fields));
    const json_t *run = largest_run(sweep);
    /* clang-format off */
    return json_pack("{ss si ss so ss sI sO* sO* sO so}",
        "kind", "scaling",
        "format", FORMAT,
        "written", now,
        "description", describe(sweep, run),
        "model", sweep->settings.model,
        "batch_size", (json_int_t)sweep->settings.train.batch_size,
        "hardware", json_object_get(run, "hardware"),
        "software", json_object_get(run, "software"),
        "options", sweep->options,
        "points", sweep_points(sweep));
    /* clang-format on */
}

static const struct column {
    const char *name;
    const char *group, *key; /* of a value that is not the point's own member `name` */
} columns[] = {
    {.name = "mode"},
    {.name = "ranks"},
    {.name = "hosts"},
    {.name = "batch_size"},
    {.name = "micro_batch"},
    {.name = "state"},
    {.name = "oversubscribed"},
    {.name = "images_per_second"},
    {.name = "min_images_per_second"},
    {.name = "max_images_per_second"},
    {.name = "spread"},
    {.name = "speedup"},
    {.name = "efficiency"},
    {.name = "seconds_per_step"},
    {"compute_seconds", "split", "compute"},
    {"communication_seconds", "split", "communication"},
    {"waiting_seconds", "split", "waiting"},
    {"input_seconds", "split", "input"},
    {"optimizer_seconds", "split", "optimizer"},
    {"bus_gb_per_second", "link", "bus_gb_per_second"},
    {"latency_seconds", "link", "latency_seconds"},
    {.name = "allreduce_seconds"},
    {.name = "hidden"},
    {.name = "cause"},
    {.name = "error"},
};
enum { COLUMNS = COUNT_OF(columns) };

/* An apostrophe keeps a spreadsheet from taking the text for a formula. */
static void write_text_cell(FILE *out, const char *text)
{
    const bool formula = *text && strchr("=+-@\t\r", *text);
    const bool quoted = formula || strpbrk(text, ",;\"\r\n");
    fputs(formula ? "\"'" : quoted ? "\"" : "", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs(quoted ? "\"" : "", out);
}

static void write_cell(FILE *out, const json_t *value)
{
    if (json_is_string(value))
        write_text_cell(out, json_string_value(value));
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "true" : "false", out);
    else if (json_is_number(value))
        fprintf(out, "%.10g", json_number_value(value));
}

static rondo_status write_csv(FILE *out, const void *points)
{
    for (int i = 0; i < COLUMNS; i++)
        fprintf(out, "%s%c", columns[i].name, i + 1 < COLUMNS ? ',' : '\n');
    for (size_t row = 0; row < json_array_size(points); row++) {
        const json_t *point = json_array_get(points, row);
        for (int i = 0; i < COLUMNS; i++) {
            const struct column *column = &columns[i];
            write_cell(out, column->group ? json_object_get(json_object_get(point, column->group),
                                                            column->key)
                                          : json_object_get(point, column->name));
            fputc(i + 1 < COLUMNS ? ',' : '\n', out);
        }
    }
    return RONDO_OK;
}

rondo_status summary_write(struct sweep *sweep)
{
    json_decref(sweep->summary);
    sweep->summary = summarize(sweep);
    if (!sweep->summary)
        return OUT_OF_MEMORY();
    TRY(replace_with_json(path_in(sweep->folder, "scaling.json").text,
                          json_incref(sweep->summary)));
    TRY(file_replace(path_in(sweep->folder, "scaling.csv").text, write_csv,
                     json_object_get(sweep->summary, "points")));
    return rondo_report_write(&sweep->folder, 1, path_in(sweep->folder, "report.html").text);
}

static struct short_text format_member(const json_t *point, const char *key, double factor,
                                       const char *format)
{
    return json_object_get(point, key) ? format_short(format, factor * number_in(point, key))
                                       : format_short("-");
}

static void print_row(const json_t *point)
{
    const double rate = number_in(point, "images_per_second");
    const char *state = member_text(point, "state");
    print_line("%-6s %6.0f %8.0f %10s %7s %9s %11s  %s", member_text(point, "mode"),
               number_in(point, "ranks"), number_in(point, "batch_size"),
               rate > 0 ? format_rate(rate).text : "-",
               format_member(point, "spread", 100, "%.1f%%").text,
               format_member(point, "speedup", 1, "%.2f").text,
               format_member(point, "efficiency", 100, "%.1f%%").text,
               strcmp(state, "done") == 0 ? member_text(point, "cause")
                                          : format_short("(%s)", state).text);
}

void summary_print(const json_t *summary)
{
    const json_t *points = json_object_get(summary, "points");
    print_line("mode    ranks    batch   images/s  spread  speed-up  efficiency  cause of loss");
    for (size_t i = 0; i < json_array_size(points); i++)
        print_row(json_array_get(points, i));
    const json_t *last = NULL; /* of its mode's points with an explanation, a sound one if any */
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i), *next = json_array_get(points, i + 1);
        const bool crowded = member_is_true(point, "oversubscribed");
        last = *member_text(point, "explanation") && !(last && crowded) ? point : last;
        if (last && strcmp(member_text(point, "mode"), member_text(next, "mode")) != 0) {
            print_line("%s, %.0f ranks: %s", member_text(last, "mode"), number_in(last, "ranks"),
                       member_text(last, "explanation"));
            last = NULL;
        }
    }
}
