/* Charts as inline SVG. Put them inside <div class="charts">. All their text is escaped. */
#ifndef REPORT_CHART_H
#define REPORT_CHART_H

#include "report/axis.h"
#include "report/page.h"
#include "util/status.h"

enum { COLOR_FAINT = -1 }; /* other colours count from 0, and repeat after PAGE_COLORS */

struct chart_point {
    double x, y;      /* a point that the axes cannot show leaves a gap in its line */
    double low, high; /* of a band around y, unless they are equal */
    bool hollow;      /* its marker */
};

struct chart_series {
    char name[160]; /* for the legend, which leaves out "" */
    int color;
    bool dashed;
    bool dots;  /* each point stands alone, as in a scatter plot */
    bool guide; /* no measurement, so it has no markers */
    struct chart_point *points;
    int64_t count;
};

/* A chart of lines. Set the first fields, add series and points, and write it. Like a graph, it
 * remembers its first failure, so only chart_write needs checking. */
struct chart {
    const char *title, *note; /* the note may be NULL */
    struct axis x, y;

    struct chart_series *series;
    int64_t series_count;
    rondo_status status;
};

/* Begins a series, to which the points that follow belong. It is valid until the next one. */
struct chart_series *chart_add_series(struct chart *chart, int color, const char *name_format, ...)
    RONDO_PRINTF(3);

/* In the order of the line. */
void chart_add_point(struct chart *chart, struct chart_point point);

/* Writes the chart, unless it has no point to show, and frees what it holds. */
rondo_status chart_write(FILE *out, struct chart *chart);

/* A figure around any chart. The legend's entries come between the first two. */
void figure_begin(FILE *out, const char *title, const char *note);
void figure_end_legend(FILE *out);
void figure_end(FILE *out);

#endif
