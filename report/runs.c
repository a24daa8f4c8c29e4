/* The section on training runs. One run gets a line for each measure, and several a line each. */
#include "report/report.h"

#include <math.h>
#include <string.h>

enum { MOST_LINES = 3 };

/* A curve whose highest value is this many times its lowest gets a logarithmic axis. */
static const double wide_range = 50;

static const struct plot {
    const char *title;
    struct axis y;
    bool may_be_log, only_to_compare;
    struct line {
        const char *name;
        enum measure measure;
    } lines[MOST_LINES]; /* runs are compared by the first */
} plots[] = {
    {"Loss",
     {.from_zero = true},
     .may_be_log = true,
     .lines = {{"training", MEASURE_LOSS}, {"validation", MEASURE_VALIDATION_LOSS}}},
    {"Validation loss",
     {.from_zero = true},
     .may_be_log = true,
     .only_to_compare = true,
     .lines = {{"", MEASURE_VALIDATION_LOSS}}},
    {"Validation accuracy",
     {.unit = UNIT_PERCENT},
     .lines = {{"top-1", MEASURE_TOP1},
               {"top-5", MEASURE_TOP5},
               {"top-1 of the moving average", MEASURE_AVERAGE_TOP1}}},
    {"Learning rate", {.from_zero = true}, .lines = {{"", MEASURE_LR}}},
    {"Images a second", {.from_zero = true}, .lines = {{"", MEASURE_SPEED}}},
};

struct range {
    double low, high;
    bool binned;
};

static void add_curve(struct chart *chart, const struct curve *curve, bool banded,
                      struct range *range)
{
    for (const struct bin *bin = curve->bins; bin < curve->bins + curve->used; bin++) {
        const double count = (double)bin->count;
        chart_add_point(chart,
                        (struct chart_point){bin->steps / count, bin->values / count,
                                             banded ? bin->low : 0, banded ? bin->high : 0, false});
        range->low = fmin(range->low, bin->low);
        range->high = fmax(range->high, bin->high);
    }
    range->binned |= curve->doublings > 0;
}

static rondo_status write_plot(FILE *out, const struct plot *plot, const struct result *results,
                               int count)
{
    struct chart chart = {
        .title = plot->title, .x = {"step", UNIT_COUNT, .from_zero = true}, .y = plot->y};
    struct range range = {INFINITY, 0, false};
    for (int i = 0; count == 1 && i < MOST_LINES && plot->lines[i].name; i++) {
        chart_add_series(&chart, i, "%s", plot->lines[i].name);
        add_curve(&chart, &results->history->curves[plot->lines[i].measure], true, &range);
    }
    for (int i = 0; count > 1 && i < count; i++) {
        chart_add_series(&chart, i, "%s", results[i].name)->dashed = i / PAGE_COLORS % 2;
        add_curve(&chart, &results[i].history->curves[plot->lines->measure], false, &range);
    }
    chart.y.log = plot->may_be_log && range.low > 0 && range.high > wide_range * range.low;
    if (count > 1)
        chart.note = plot->lines->name;
    else if (range.binned)
        chart.note = "Means of nearby records; the band spans them";
    return chart_write(out, &chart);
}

static double step_seconds(const struct history *history, double parts[SPLIT_PARTS])
{
    double sum = 0;
    for (int i = 0; i < SPLIT_PARTS; i++) {
        parts[i] = history->split_steps > 0 ? history->split[i] / history->split_steps : 0;
        sum += parts[i];
    }
    return sum;
}

static void write_splits(FILE *out, const struct result *results, int count)
{
    double parts[SPLIT_PARTS], longest = 0;
    for (int i = 0; i < count; i++)
        longest = fmax(longest, step_seconds(results[i].history, parts));
    if (longest == 0)
        return;
    const struct bars bars = split_bars("Where a step's time goes", "The mean of steps and ranks");
    bars_begin(out, &bars);
    for (int i = 0; i < count; i++) {
        const double seconds = step_seconds(results[i].history, parts);
        bars_add(out, &bars, results[i].name, parts, seconds / longest);
    }
    figure_end(out);
}

static double last_of(const struct history *history, enum measure measure)
{
    return history->curves[measure].used ? history->curves[measure].last : NAN;
}

static double best_top1(const struct history *history)
{
    return history->curves[MEASURE_TOP1].used ? history->curves[MEASURE_TOP1].best : NAN;
}

static const char *state_of(const struct history *history)
{
    const char *state = member_text(history->status, "state");
    return *state ? state : "unknown";
}

/* status.json is only as new as the last checkpoint, and the records as the last one logged. */
static double steps_taken(const struct history *history)
{
    return fmax(history->step, member_number(history->status, "step"));
}

static void write_notes(FILE *out, const struct result *result)
{
    const struct history *history = result->history;
    const char *reason = member_text(history->status, "reason");
    if (*reason)
        markup(out, "<p class=\"%s\">%s %s: %s</p>\n",
               strcmp(state_of(history), "failed") == 0 ? "bad" : "faint", result->name,
               state_of(history), reason);
    if (history->damaged_lines > 0)
        markup(out, "<p class=\"bad\">%s: damaged lines of metrics.jsonl are left out: %s</p>\n",
               result->name, quantity((double)history->damaged_lines, UNIT_COUNT).text);
}

static void write_tiles(FILE *out, const struct history *history)
{
    const json_t *config = history->config;
    if (*member_text(config, "model"))
        markup(out, "<p class=\"faint\">%s on %s, batch %s, %s, %s in %s</p>\n",
               member_text(config, "model"), member_text(config, "data"),
               quantity(member_number(config, "batch-size"), UNIT_COUNT).text,
               member_text(config, "optimizer"), member_text(config, "device"),
               member_text(config, "precision"));
    char detail[128];
    markup(out, "<div class=\"tiles\">\n");
    snprintf(detail, sizeof detail, "step %s, epoch %s",
             quantity(steps_taken(history), UNIT_COUNT).text,
             quantity(history->epoch, UNIT_COUNT).text);
    page_tile(out, "State", state_of(history), detail);
    page_tile(out, "Training loss", quantity(last_of(history, MEASURE_LOSS), UNIT_NUMBER).text,
              "at the latest record");
    snprintf(detail, sizeof detail, "the best was %s",
             quantity(best_top1(history), UNIT_PERCENT).text);
    if (history->curves[MEASURE_TOP1].used)
        page_tile(out, "Validation top-1",
                  quantity(last_of(history, MEASURE_TOP1), UNIT_PERCENT).text, detail);
    page_tile(out, "Images a second", quantity(history_speed(history), UNIT_NUMBER).text,
              "over the whole run");
    markup(out, "</div>\n");
}

static void write_summary(FILE *out, const struct result *results, int count)
{
    table_begin(out, (const char *[]){"run", "state", "steps", "loss", "top-1", "best top-1",
                                      "images/s", NULL});
    for (int i = 0; i < count; i++) {
        const struct history *history = results[i].history;
        markup(out, "\n<tr><td class=\"c%d\"><b>%s</b></td><td>%s</td>", i % PAGE_COLORS,
               results[i].name, state_of(history));
        table_number(out, steps_taken(history), UNIT_COUNT);
        table_number(out, last_of(history, MEASURE_LOSS), UNIT_NUMBER);
        table_number(out, last_of(history, MEASURE_TOP1), UNIT_PERCENT);
        table_number(out, best_top1(history), UNIT_PERCENT);
        table_number(out, history_speed(history), UNIT_NUMBER);
    }
    table_end(out);
}

static const json_t *option_of(const struct result *result, const char *key)
{
    return json_object_get(result->history->config, key);
}

/* An option is listed by the first run that has it. */
static bool lists_difference(const struct result *results, int count, int run, const char *key)
{
    bool differs = false;
    for (int i = 0; i < count; i++) {
        if (i < run && option_of(&results[i], key))
            return false;
        differs |= !json_equal(option_of(&results[run], key), option_of(&results[i], key));
    }
    return differs && strcmp(key, "out") != 0;
}

static void write_differences(FILE *out, const struct result *results, int count)
{
    const char *headings[MOST_RESULTS + 2] = {"options that differ"};
    for (int i = 0; i < count; i++)
        headings[i + 1] = results[i].name;
    int rows = 0;
    for (int run = 0; run < count; run++) {
        json_t *config = results[run].history->config;
        for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
            const char *key = json_object_iter_key(at);
            if (!lists_difference(results, count, run, key))
                continue;
            if (rows++ == 0)
                table_begin(out, headings);
            markup(out, "\n<tr><td class=\"number\">--%s</td>", key);
            for (int i = 0; i < count; i++)
                table_value(out, option_of(&results[i], key));
        }
    }
    if (rows > 0)
        table_end(out);
}

rondo_status write_runs(FILE *out, const struct result *results, int count)
{
    if (count == 1)
        write_tiles(out, results->history);
    else
        write_summary(out, results, count);
    for (int i = 0; i < count; i++)
        write_notes(out, &results[i]);
    markup(out, "<div class=\"charts\">\n");
    for (const struct plot *plot = plots; plot < plots + sizeof plots / sizeof *plots; plot++) {
        if (count > 1 || !plot->only_to_compare)
            TRY(write_plot(out, plot, results, count));
    }
    write_splits(out, results, count);
    markup(out, "</div>\n");
    if (count == 1)
        page_facts(out, "Options", results->history->config);
    else
        write_differences(out, results, count);
    return RONDO_OK;
}
