/* The section on results of 'rondo scale', which has already worked out every figure. */
#include "report/report.h"

#include <math.h>
#include <string.h>

enum { MODES = 2 };
static const char *const modes[MODES] = {"weak", "strong"};

/* Bars are drawn to scale only if none is shorter, so that each can be read. */
static const double shortest_bar = 0.4;

/* One sweep's points of one mode. */
struct track {
    const json_t *points; /* of both modes */
    const char *mode;
    char name[160];
};

struct tracks {
    struct track items[MODES * MOST_RESULTS];
    int count;
    double fewest_ranks, most_ranks;
    bool oversubscribed;
};

static bool is_oversubscribed(const json_t *point)
{
    return member_is_true(point, "oversubscribed");
}

/* The track's next point with a measurement, from *index on, or NULL. */
static const json_t *next_point(const struct track *track, size_t *index)
{
    while (*index < json_array_size(track->points)) {
        const json_t *point = json_array_get(track->points, (*index)++);
        if (member_is(point, "mode", track->mode) && member_number(point, "images_per_second") > 0)
            return point;
    }
    return NULL;
}

static void find_tracks(const struct result *results, int count, struct tracks *tracks)
{
    *tracks = (struct tracks){.fewest_ranks = INFINITY};
    for (int i = 0; i < count * MODES; i++) {
        const struct result *result = &results[i / MODES];
        struct track *track = &tracks->items[tracks->count];
        *track = (struct track){json_object_get(result->json, "points"), modes[i % MODES], ""};
        snprintf(track->name, sizeof track->name, "%.140s%s%s", count > 1 ? result->name : "",
                 count > 1 ? ", " : "", track->mode);
        const json_t *point = NULL;
        for (size_t at = 0; (point = next_point(track, &at));) {
            tracks->fewest_ranks = fmin(tracks->fewest_ranks, member_number(point, "ranks"));
            tracks->most_ranks = fmax(tracks->most_ranks, member_number(point, "ranks"));
            tracks->oversubscribed |= is_oversubscribed(point);
        }
        tracks->count += next_point(track, &(size_t){0}) != NULL;
    }
}

/* The point of the most ranks, unless it is oversubscribed and a sound one can be compared. */
static const json_t *leading_point(const struct track *track)
{
    const json_t *point = NULL, *last = NULL, *last_sound = NULL;
    for (size_t at = 0; (point = next_point(track, &at)); last = point)
        last_sound = last && !is_oversubscribed(point) ? point : last_sound;
    return last_sound ? last_sound : last;
}

static struct short_text name_ranks(const json_t *point)
{
    const double ranks = member_number(point, "ranks");
    return format_short("%s rank%s", quantity(ranks, UNIT_COUNT).text, ranks == 1 ? "" : "s");
}

static void write_verdict(FILE *out, const struct track *track)
{
    const json_t *last = leading_point(track);
    const bool alone = last == next_point(track, &(size_t){0});
    markup(out, "<div><small>%s scaling at %s</small>", track->name, name_ranks(last).text);
    if (alone)
        markup(out, "<b>%s images/s</b><small>No other point to compare it with.</small></div>\n",
               quantity(member_number(last, "images_per_second"), UNIT_NUMBER).text);
    else
        markup(out,
               "<b>%s efficient</b><small>%s images/s, a speed-up of %s.</small><p>%s</p></div>\n",
               quantity(member_number(last, "efficiency"), UNIT_PERCENT).text,
               quantity(member_number(last, "images_per_second"), UNIT_NUMBER).text,
               quantity(member_number(last, "speedup"), UNIT_FACTOR).text,
               member_text(last, "explanation"));
}

struct plot {
    const char *title, *note;
    const char *group, *key; /* of a point's value; `group` is the member that holds it, or NULL */
    const char *dashed_key;  /* of a second value to set it against, or NULL */
    enum unit unit;
    bool grows;     /* in proportion to the ranks, ideally; it may then take a logarithmic axis */
    bool banded;    /* it is in proportion to the rate, so it has the repeats' spread */
    bool has_ideal; /* of 1 at the first point */
};

static const struct plot speedup = {
    "Speed-up",       "Over the fewest ranks; bands span the repeats",
    .key = "speedup", .unit = UNIT_FACTOR,
    .grows = true,    .banded = true,
    .has_ideal = true};

static const struct plot efficiency = {"Efficiency",        "Speed-up as a share of the ideal",
                                       .key = "efficiency", .unit = UNIT_PERCENT,
                                       .banded = true,      .has_ideal = true};

static const struct plot communication = {
    "Exposed communication",
    "In each step; dashed, the same all-reduce with nothing hidden",
    .group = "split",
    .key = "communication",
    .dashed_key = "allreduce_seconds",
    .unit = UNIT_SECONDS};

static const struct plot bandwidth = {"Bus bandwidth in GB/s",
                                      "Of an all-reduce by itself, measured in each job",
                                      .group = "link", .key = "bus_gb_per_second"};

static const struct plot throughput = {"Images a second", "The median of the repeats",
                                       .key = "images_per_second", .grows = true, .banded = true};

static void add_ideal(struct chart *chart, const struct plot *plot, const struct tracks *tracks)
{
    for (int i = 0; i < tracks->count; i++) {
        const double first = member_number(next_point(&tracks->items[i], &(size_t){0}), "ranks");
        struct chart_series *ideal = chart_add_series(chart, COLOR_FAINT, "%s", i ? "" : "ideal");
        ideal->dashed = ideal->guide = true;
        chart_add_point(chart, (struct chart_point){.x = first, .y = 1});
        chart_add_point(chart,
                        (struct chart_point){.x = tracks->most_ranks,
                                             .y = plot->grows ? tracks->most_ranks / first : 1});
    }
}

static struct chart_point plotted(const struct plot *plot, const json_t *point)
{
    const double y =
        member_number(plot->group ? json_object_get(point, plot->group) : point, plot->key);
    const double per_rate = plot->banded ? y / member_number(point, "images_per_second") : NAN;
    return (struct chart_point){
        member_number(point, "ranks"), y, per_rate * member_number(point, "min_images_per_second"),
        per_rate * member_number(point, "max_images_per_second"), is_oversubscribed(point)};
}

static void add_dashed(struct chart *chart, const char *key, const struct track *track, int color)
{
    chart_add_series(chart, color, "%s", "")->dashed = true;
    const json_t *point = NULL;
    for (size_t at = 0; (point = next_point(track, &at));) {
        struct chart_point mark = plotted(&(struct plot){.key = key}, point);
        mark.y = mark.x == 1 ? 0 : mark.y; /* a lone rank has no all-reduce to measure */
        chart_add_point(chart, mark);
    }
}

static rondo_status write_plot(FILE *out, const struct plot *plot, const struct tracks *tracks)
{
    const bool wide = tracks->most_ranks > 6 * tracks->fewest_ranks;
    struct chart chart = {.title = plot->title,
                          .note = plot->note,
                          .x = {"ranks", UNIT_COUNT, .log = wide, .at_points = true},
                          .y = {.unit = plot->unit, .log = wide && plot->grows, .from_zero = true}};
    if (plot->has_ideal)
        add_ideal(&chart, plot, tracks);
    for (int i = 0; i < tracks->count; i++) {
        if (plot->dashed_key)
            add_dashed(&chart, plot->dashed_key, &tracks->items[i], i);
        chart_add_series(&chart, i, "%s", tracks->items[i].name);
        const json_t *point = NULL;
        for (size_t at = 0; (point = next_point(&tracks->items[i], &at));)
            chart_add_point(&chart, plotted(plot, point));
    }
    return chart_write(out, &chart);
}

/* The time that all ranks together spend on an image. */
static double cost_of(const json_t *point)
{
    return member_number(point, "ranks") / member_number(point, "images_per_second");
}

static void write_split(FILE *out, const struct track *track)
{
    const json_t *point = NULL;
    double parts[SPLIT_PARTS], lowest = INFINITY, highest = 0;
    for (size_t at = 0; (point = next_point(track, &at));) {
        if (split_read(point, parts)) {
            lowest = fmin(lowest, cost_of(point));
            highest = fmax(highest, cost_of(point));
        }
    }
    if (highest == 0)
        return;
    const bool to_scale = lowest >= shortest_bar * highest;
    const struct short_text title = format_short("Where a step's time goes: %s", track->name);
    bars_begin(out, title.text,
               to_scale ? "Length is the ranks' time per image: perfect scaling keeps it level"
                        : "Each bar is one whole step");
    for (size_t at = 0; (point = next_point(track, &at));) {
        const struct short_text name =
            format_short("%s, batch %s%s", name_ranks(point).text,
                         quantity(member_number(point, "batch_size"), UNIT_COUNT).text,
                         is_oversubscribed(point) ? ", oversubscribed" : "");
        split_read(point, parts);
        bars_add(out, name.text, parts, to_scale ? cost_of(point) / highest : 1);
    }
    figure_end(out);
}

static rondo_status write_charts(FILE *out, const struct tracks *tracks, bool compares)
{
    markup(out, "<div class=\"charts\">\n");
    TRY(write_plot(out, &speedup, tracks));
    TRY(write_plot(out, &efficiency, tracks));
    for (int i = 0; i < tracks->count; i++)
        write_split(out, &tracks->items[i]);
    TRY(write_plot(out, &communication, tracks));
    TRY(write_plot(out, &bandwidth, tracks));
    if (compares)
        TRY(write_plot(out, &throughput, tracks));
    markup(out, "</div>\n");
    return RONDO_OK;
}

static void write_introduction(FILE *out, const struct result *result, bool named)
{
    const json_t *sweep = result->json, *points = json_object_get(sweep, "points");
    markup(out, "<p class=\"faint\">%s%s%s</p>\n", named ? result->name : "", named ? ": " : "",
           member_text(sweep, "description"));
    int unfinished = 0;
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        const char *state = member_text(point, "state");
        if (strcmp(state, "failed") == 0)
            markup(out, "<p class=\"bad\">The %s point at %s failed: %s</p>\n",
                   member_text(point, "mode"), name_ranks(point).text, member_text(point, "error"));
        else
            unfinished += strcmp(state, "done") != 0;
    }
    if (unfinished)
        markup(out, "<p class=\"bad\">Points still to be finished: %d of %d.</p>\n", unfinished,
               (int)json_array_size(points));
}

static void write_points(FILE *out, const json_t *points)
{
    table_begin(out, (const char *[]){"mode", "ranks", "hosts", "batch", "images/s", "spread",
                                      "speed-up", "efficiency", "all-reduce hidden",
                                      "cause of loss", "state", NULL});
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        markup(out, "\n<tr><td>%s</td>", member_text(point, "mode"));
        table_number(out, member_number(point, "ranks"), UNIT_COUNT);
        table_number(out, member_number(point, "hosts"), UNIT_COUNT);
        table_number(out, member_number(point, "batch_size"), UNIT_COUNT);
        table_number(out, member_number(point, "images_per_second"), UNIT_NUMBER);
        table_number(out, member_number(point, "spread"), UNIT_PERCENT);
        table_number(out, member_number(point, "speedup"), UNIT_FACTOR);
        table_number(out, member_number(point, "efficiency"), UNIT_PERCENT);
        table_number(out, member_number(point, "hidden"), UNIT_PERCENT);
        markup(out, "<td title=\"%s\">%s</td><td class=\"number\">%s%s</td>",
               member_text(point, "explanation"), member_text(point, "cause"),
               member_text(point, "state"), is_oversubscribed(point) ? ", oversubscribed" : "");
    }
    table_end(out);
}

rondo_status write_sweeps(FILE *out, const struct result *results, int count)
{
    struct tracks tracks;
    find_tracks(results, count, &tracks);
    for (int i = 0; i < count; i++)
        write_introduction(out, &results[i], count > 1);
    markup(out, "<div class=\"tiles wide\">\n");
    for (int i = 0; i < tracks.count; i++)
        write_verdict(out, &tracks.items[i]);
    markup(out, "</div>\n");
    if (tracks.oversubscribed)
        markup(out,
               "<p class=\"faint\">○ Hollow points are oversubscribed: their ranks share cores "
               "or GPUs, so they say nothing about scaling.</p>\n");
    TRY(write_charts(out, &tracks, count > 1));
    for (int i = 0; i < count; i++) {
        if (count > 1)
            markup(out, "<h2>%s</h2>\n", results[i].name);
        write_points(out, json_object_get(results[i].json, "points"));
        page_facts(out, "Hardware", json_object_get(results[i].json, "hardware"));
        page_facts(out, "Software", json_object_get(results[i].json, "software"));
        page_facts(out, "Options", json_object_get(results[i].json, "options"));
    }
    return RONDO_OK;
}
