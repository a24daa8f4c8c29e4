/* Numbers as a page shows them. */
#ifndef REPORT_QUANTITY_H
#define REPORT_QUANTITY_H

#include "util/json.h"
#include "util/text.h"

enum unit {
    UNIT_NUMBER,  /* 0.0312, 7,010 */
    UNIT_COUNT,   /* the same, but an axis has only whole ticks */
    UNIT_PERCENT, /* of a fraction: 96.2% */
    UNIT_FACTOR,  /* 1.93× */
    UNIT_SECONDS, /* 310 µs, 12.5 ms, 2 s */
    UNIT_BYTES,   /* 64 KiB */
};

/* To about three digits; a dash if the value is NaN, or absurdly large. */
struct short_text quantity(double value, enum unit unit);

/* The same in less room, for an axis: 250k. */
struct short_text brief_quantity(double value, enum unit unit);

#endif
