/* A chart's axis: its range, and where its ticks go. */
#ifndef REPORT_AXIS_H
#define REPORT_AXIS_H

#include "report/quantity.h"

#include <stdbool.h>

struct axis {
    const char *label; /* shown on the x axis only; a chart's title says what y is */
    enum unit unit;
    bool log;
    bool from_zero; /* if linear */
    bool at_points; /* x only: tick the data's own values, such as 1, 2 and 6 ranks */
};

enum { MOST_TICKS = 16 };

struct ruler {
    bool log;
    double low, high; /* the values at its ends */
    double ticks[MOST_TICKS];
    int tick_count;
};

/* Whether the value has a place on such an axis: NaN has none, nor has 0 on a logarithmic one. */
bool axis_shows(const struct axis *axis, double value);

/* For values from `low` to `high`, which the axis shows. If `padded`, its ends are round. */
struct ruler ruler_make(const struct axis *axis, double low, double high, bool padded);

/* Adds a tick unless its label would touch another's. */
void ruler_offer_tick(struct ruler *ruler, double value);

/* From 0 to 1. A value beyond an end is put on it. */
double ruler_place(const struct ruler *ruler, double value);

#endif
