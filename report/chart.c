#include "report/chart.h"

#include "util/memory.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

enum { GRID = 4000 /* the units of a path, each way */, MOST_MARKERS = 40 };

struct frame {
    const struct chart *chart;
    struct ruler x, y;
};

void figure_begin(FILE *out, const char *title, const char *note)
{
    markup(out, "<figure><figcaption>%s<small>%s</small></figcaption>\n<div class=\"legend\">",
           title, note ? note : "");
}

void figure_end_legend(FILE *out)
{
    markup(out, "</div>\n");
}

void figure_end(FILE *out)
{
    markup(out, "</figure>\n");
}

struct chart_series *chart_add_series(struct chart *chart, int color, const char *name_format, ...)
{
    static _Thread_local struct chart_series unused;
    if (chart->status == RONDO_OK)
        chart->status = GROW(&chart->series, chart->series_count);
    if (chart->status != RONDO_OK)
        return &unused;
    struct chart_series *series = &chart->series[chart->series_count++];
    series->color = color;
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(series->name, sizeof series->name, name_format, arguments);
    va_end(arguments);
    return series;
}

void chart_add_point(struct chart *chart, struct chart_point point)
{
    if (chart->status != RONDO_OK)
        return;
    struct chart_series *series = &chart->series[chart->series_count - 1];
    chart->status = GROW(&series->points, series->count);
    if (chart->status != RONDO_OK)
        return;
    if (point.low == point.high || !axis_shows(&chart->y, point.low) ||
        !axis_shows(&chart->y, point.high))
        point.low = point.high = point.y;
    series->points[series->count++] = point;
}

static bool shows(const struct chart *chart, const struct chart_series *series, int64_t i)
{
    return i >= 0 && i < series->count && axis_shows(&chart->x, series->points[i].x) &&
           axis_shows(&chart->y, series->points[i].y);
}

/* Returns whether there is a measurement to show. */
static bool fit_frame(const struct chart *chart, struct frame *frame)
{
    double left = INFINITY, right = -INFINITY, bottom = INFINITY, top = -INFINITY;
    bool measured = false;
    for (int64_t s = 0; s < chart->series_count; s++) {
        const struct chart_series *series = &chart->series[s];
        for (int64_t i = 0; i < series->count; i++) {
            if (!shows(chart, series, i))
                continue;
            measured |= !series->guide;
            left = fmin(left, series->points[i].x);
            right = fmax(right, series->points[i].x);
            bottom = fmin(bottom, fmin(series->points[i].y, series->points[i].low));
            top = fmax(top, fmax(series->points[i].y, series->points[i].high));
        }
    }
    if (!measured)
        return false;
    *frame = (struct frame){chart, ruler_make(&chart->x, left, right, false),
                            ruler_make(&chart->y, bottom, top, true)};
    for (int64_t s = 0; chart->x.at_points && s < chart->series_count; s++) {
        for (int64_t i = chart->series[s].count - 1; i >= 0; i--) {
            if (shows(chart, &chart->series[s], i))
                ruler_offer_tick(&frame->x, chart->series[s].points[i].x);
        }
    }
    return true;
}

static void write_axes(FILE *out, const struct frame *frame)
{
    const struct chart *chart = frame->chart;
    for (int i = 0; i < frame->y.tick_count; i++) {
        const double y = 100 - 100 * ruler_place(&frame->y, frame->y.ticks[i]);
        markup(out,
               "<line class=\"grid\" x2=\"100%%\" y1=\"%f%%\" y2=\"%f%%\"/>"
               "<text class=\"end\" x=\"-8\" y=\"%f%%\" dy=\"4\">%s</text>\n",
               y, y, y, brief_quantity(frame->y.ticks[i], chart->y.unit).text);
    }
    for (int i = 0; i < frame->x.tick_count; i++) {
        const double x = 100 * ruler_place(&frame->x, frame->x.ticks[i]);
        markup(out,
               "<line class=\"grid\" x1=\"%f%%\" x2=\"%f%%\" y2=\"102%%\"/>"
               "<text class=\"middle\" x=\"%f%%\" y=\"100%%\" dy=\"19\">%s</text>\n",
               x, x, x, brief_quantity(frame->x.ticks[i], chart->x.unit).text);
    }
    markup(out, "<text class=\"middle\" x=\"50%%\" y=\"100%%\" dy=\"37\">%s</text>\n",
           chart->x.label);
}

static void write_vertex(FILE *out, const struct frame *frame, bool first, double x, double y)
{
    markup(out, "%s%d %d", first ? "M" : " ", (int)lround(GRID * ruler_place(&frame->x, x)),
           (int)lround(GRID * (1 - ruler_place(&frame->y, y))));
}

/* An unbroken stretch of a series. */
static void write_stretch(FILE *out, const struct frame *frame, const struct chart_point *points,
                          int64_t count, bool dashed)
{
    bool banded = false;
    for (int64_t i = 0; i < count; i++)
        banded |= points[i].low != points[i].high;
    if (banded) {
        markup(out, "<path class=\"band\" d=\"");
        for (int64_t i = 0; i < count; i++)
            write_vertex(out, frame, i == 0, points[i].x, points[i].high);
        for (int64_t i = count - 1; i >= 0; i--)
            write_vertex(out, frame, false, points[i].x, points[i].low);
        markup(out, "Z\"/>");
    }
    markup(out, "<path class=\"line%s\" d=\"", dashed ? " dashed" : "");
    for (int64_t i = 0; i < count; i++)
        write_vertex(out, frame, i == 0, points[i].x, points[i].y);
    markup(out, "\"/>");
}

static void begin_color(FILE *out, int color)
{
    if (color == COLOR_FAINT)
        markup(out, "<g class=\"faint\">");
    else
        markup(out, "<g class=\"c%d\">", color % PAGE_COLORS);
}

/* A crowded series has markers only where a point stands alone. */
static void write_markers(FILE *out, const struct frame *frame, const struct chart_series *series)
{
    const struct chart *chart = frame->chart;
    for (int64_t i = 0; i < series->count; i++) {
        const struct chart_point *point = &series->points[i];
        const bool alone = !shows(chart, series, i - 1) && !shows(chart, series, i + 1);
        if (shows(chart, series, i) && (series->count <= MOST_MARKERS || alone))
            markup(out,
                   "<circle%s cx=\"%f%%\" cy=\"%f%%\" r=\"%d\"><title>%s %s: %s</title></circle>\n",
                   point->hollow ? " class=hollow" : "", 100 * ruler_place(&frame->x, point->x),
                   100 - 100 * ruler_place(&frame->y, point->y), point->hollow ? 4 : 2,
                   chart->x.label, quantity(point->x, chart->x.unit).text,
                   quantity(point->y, chart->y.unit).text);
    }
}

static void write_dots(FILE *out, const struct frame *frame, const struct chart_series *series)
{
    markup(out, "<path class=\"line dots\" d=\"");
    for (int64_t i = 0; i < series->count; i++) {
        if (!shows(frame->chart, series, i))
            continue;
        write_vertex(out, frame, true, series->points[i].x, series->points[i].y);
        markup(out, "h.1");
    }
    markup(out, "\"/>");
}

static void write_series(FILE *out, const struct frame *frame, const struct chart_series *series)
{
    begin_color(out, series->color);
    markup(out, "<svg viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\">", GRID, GRID);
    if (series->dots)
        write_dots(out, frame, series);
    for (int64_t first = 0, end = 0; !series->dots && end <= series->count; end++) {
        if (shows(frame->chart, series, end))
            continue;
        if (end - first > 1)
            write_stretch(out, frame, series->points + first, end - first, series->dashed);
        first = end + 1;
    }
    markup(out, "</svg>\n");
    if (!series->guide && !series->dots)
        write_markers(out, frame, series);
    markup(out, "</g>\n");
}

static void write_legend_entry(FILE *out, const struct chart_series *series)
{
    markup(out, "<span><svg>");
    begin_color(out, series->color);
    markup(out, "<path class=\"line%s\" d=\"M0 5H18\"/></g></svg>%s</span>",
           series->dashed ? " dashed" : "", series->name);
}

static void write_figure(FILE *out, const struct frame *frame)
{
    const struct chart *chart = frame->chart;
    figure_begin(out, chart->title, chart->note);
    for (int64_t s = 0; s < chart->series_count; s++) {
        if (chart->series[s].name[0] && chart->series[s].count > 0)
            write_legend_entry(out, &chart->series[s]);
    }
    figure_end_legend(out);
    markup(out, "<div class=\"plot\"><svg role=\"img\" aria-label=\"%s\">\n", chart->title);
    write_axes(out, frame);
    for (int64_t s = 0; s < chart->series_count; s++)
        write_series(out, frame, &chart->series[s]);
    markup(out, "</svg></div>");
    figure_end(out);
}

rondo_status chart_write(FILE *out, struct chart *chart)
{
    struct frame frame;
    if (chart->status == RONDO_OK && fit_frame(chart, &frame))
        write_figure(out, &frame);
    for (int64_t s = 0; s < chart->series_count; s++)
        free(chart->series[s].points);
    free(chart->series);
    return chart->status;
}
