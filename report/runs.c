/* The section on training runs. One run gets a line for each measure, and several a line each. */
#include "report/report.h"
#include "util/numeric.h"

#include <math.h>
#include <string.h>

/* A curve whose highest value is this many times its lowest gets a logarithmic axis. */
static const double wide_range = 50;

struct plot {
    const char *title;
    struct axis y;
    bool may_be_log;
    struct line {
        const char *name;
        int measure;
    } lines[MAX_METRICS + 1]; /* up to one with no name; runs are compared by the first */
};

static const struct plot loss_plot = {
    "Loss",
    {.from_zero = true},
    true,
    {{"training", MEASURE_LOSS}, {"validation", MEASURE_METRICS + METRIC_LOSS}}};
static const struct plot lr_plot = {
    "Learning rate", {.from_zero = true}, false, {{"", MEASURE_LR}}};
static const struct plot speed_plot = {
    "Images a second", {.from_zero = true}, false, {{"", MEASURE_SPEED}}};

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
    for (int i = 0; count == 1 && i <= MAX_METRICS && plot->lines[i].name; i++) {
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
    bars_begin(out, "Where a step's time goes", "The mean of steps and ranks");
    for (int i = 0; i < count; i++) {
        const double seconds = step_seconds(results[i].history, parts);
        bars_add(out, results[i].name, parts, seconds / longest);
    }
    figure_end(out);
}

static double last_of(const struct history *history, int measure)
{
    return history->curves[measure].used ? history->curves[measure].last : NAN;
}

static bool any_has(const struct result *results, int count, int measure)
{
    bool used = false;
    for (int i = 0; i < count; i++)
        used |= results[i].history->curves[measure].used != 0;
    return used;
}

/* The metric that sums a run up: the first in its records besides the loss. */
static int main_metric(const struct history *history)
{
    for (int i = METRIC_LOSS + 1; i < metric_count; i++) {
        if (history->curves[MEASURE_METRICS + i].used)
            return i;
    }
    return METRIC_LOSS + 1;
}

static enum unit unit_of(int metric)
{
    return metrics[metric].about.is_fraction ? UNIT_PERCENT : UNIT_NUMBER;
}

static double best_of(const struct history *history, int metric)
{
    const struct curve *curve = &history->curves[MEASURE_METRICS + metric];
    return !curve->used ? NAN : metrics[metric].about.higher_is_better ? curve->high : curve->low;
}

/* Fractions share a chart. Any other metric has its own, but one run's loss has been shown. */
static rondo_status write_metrics(FILE *out, const struct result *results, int count)
{
    const int first = main_metric(results->history);
    struct plot fractions = {"Validation accuracy", .y.unit = UNIT_PERCENT};
    struct line *next = fractions.lines;
    char text[96];
    for (int i = count > 1 ? METRIC_LOSS : METRIC_LOSS + 1; i < metric_count; i++) {
        snprintf(text, sizeof text, "Validation %s", metrics[i].about.label);
        const struct plot own = {text,
                                 {.from_zero = !metrics[i].about.higher_is_better},
                                 true,
                                 {{"", MEASURE_METRICS + i}}};
        if (!metrics[i].about.is_fraction && any_has(results, count, MEASURE_METRICS + i))
            TRY(write_plot(out, &own, results, count));
        else if (metrics[i].about.is_fraction &&
                 (i == first || results->history->curves[MEASURE_METRICS + i].used))
            *next++ = (struct line){metrics[i].about.label, MEASURE_METRICS + i};
    }
    snprintf(text, sizeof text, "%s of the moving average", metrics[first].about.label);
    if (metrics[first].about.is_fraction)
        *next = (struct line){text, MEASURE_AVERAGED + first};
    return next > fractions.lines ? write_plot(out, &fractions, results, count) : RONDO_OK;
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

/* A kind of failure that a run has outlived, with its keys in status.json. */
struct failure_kind {
    const char *title, *count, *seconds, *latest;
};

static const struct failure_kind failure_kinds[] = {
    {"Restarts", "restarts", "restart_seconds", "latest_restarts"},
    {"Lost ranks", "lost_ranks", "loss_seconds", "latest_losses"}};

static void write_failures(FILE *out, const struct result *result, const struct failure_kind *kind)
{
    const json_t *status = result->history->status;
    const json_t *latest = json_object_get(status, kind->latest);
    if (json_array_size(latest) == 0)
        return;
    markup(out, "<h2>%s</h2>\n<p>%s: %s in all, which cost %s.</p>\n", kind->title, result->name,
           quantity(member_number(status, kind->count), UNIT_COUNT).text,
           quantity(member_number(status, kind->seconds), UNIT_SECONDS).text);
    table_begin(out, (const char *[]){"reason", "resumed after step", "cost", NULL});
    for (size_t i = 0; i < json_array_size(latest); i++) {
        const json_t *failure = json_array_get(latest, i);
        markup(out, "<tr><td>%s</td>", member_text(failure, "reason"));
        table_number(out, member_number(failure, "step"), UNIT_COUNT);
        table_number(out, member_number(failure, "seconds"), UNIT_SECONDS);
        markup(out, "</tr>\n");
    }
    table_end(out);
}

static void write_best_epoch(FILE *out, const struct history *history)
{
    const int metric = history->best_metric;
    const struct short_text detail =
        format_short("with %s %s", metrics[metric].about.label,
                     quantity(history->best_score, unit_of(metric)).text);
    if (history->best_epoch > 0)
        page_tile(out, "Best epoch", quantity(history->best_epoch, UNIT_COUNT).text, detail.text);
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

    markup(out, "<div class=\"tiles\">\n");
    const struct short_text place =
        format_short("step %s, epoch %s", quantity(steps_taken(history), UNIT_COUNT).text,
                     quantity(history->epoch, UNIT_COUNT).text);
    page_tile(out, "State", state_of(history), place.text);
    page_tile(out, "Training loss", quantity(last_of(history, MEASURE_LOSS), UNIT_NUMBER).text,
              "at the latest record");
    const int metric = main_metric(history);
    const double latest = last_of(history, MEASURE_METRICS + metric);
    const struct short_text title = format_short("Validation %s", metrics[metric].about.label);
    const struct short_text detail =
        format_short("the best was %s", quantity(best_of(history, metric), unit_of(metric)).text);
    if (!isnan(latest))
        page_tile(out, title.text, quantity(latest, unit_of(metric)).text, detail.text);
    write_best_epoch(out, history);
    if (history->ranks > 0)
        page_tile(out, "Ranks", quantity(history->ranks, UNIT_COUNT).text, "at the latest record");
    page_tile(out, "Images a second", quantity(history_speed(history), UNIT_NUMBER).text,
              "over the whole run");
    markup(out, "</div>\n");
}

static void write_summary(FILE *out, const struct result *results, int count)
{
    const int metric = main_metric(results->history);
    const char *label = metrics[metric].about.label;

    const struct short_text best = format_short("best %s", label);
    table_begin(
        out, (const char *[]){"run", "state", "steps", "loss", label, best.text, "images/s", NULL});
    for (int i = 0; i < count; i++) {
        const struct history *history = results[i].history;
        markup(out, "\n<tr><td class=\"c%d\"><b>%s</b></td><td>%s</td>", i % PAGE_COLORS,
               results[i].name, state_of(history));
        table_number(out, steps_taken(history), UNIT_COUNT);
        table_number(out, last_of(history, MEASURE_LOSS), UNIT_NUMBER);
        table_number(out, last_of(history, MEASURE_METRICS + metric), unit_of(metric));
        table_number(out, best_of(history, metric), unit_of(metric));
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
    TRY(write_plot(out, &loss_plot, results, count));
    TRY(write_metrics(out, results, count));
    TRY(write_plot(out, &lr_plot, results, count));
    TRY(write_plot(out, &speed_plot, results, count));
    write_splits(out, results, count);
    markup(out, "</div>\n");
    if (count == 1)
        TRY(write_examples(out, results->history->evaluation));
    for (int i = 0; i < count; i++) {
        for (int kind = 0; kind < COUNT_OF(failure_kinds); kind++)
            write_failures(out, &results[i], &failure_kinds[kind]);
    }
    if (count == 1)
        page_facts(out, "Options", results->history->config);
    else
        write_differences(out, results, count);
    return RONDO_OK;
}
