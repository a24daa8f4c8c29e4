#include "report/axis.h"

#include <math.h>

enum { INTERVALS = 5 };
static const double slack = 1e-9;       /* for rounding, in intervals */
static const double label_width = 0.16; /* as a share of the narrowest plot */

bool axis_shows(const struct axis *axis, double value)
{
    return fabs(value) < 1e100 && (!axis->log || value > 1e-100);
}

/* The numbers ... 0.5, 1, 2, 5, 10 ..., of which number 0 is 1. */
static double round_number(double index)
{
    static const double digits[] = {1, 2, 5};
    const double decade = floor(index / 3);
    return digits[(int)(index - 3 * decade)] * pow(10, decade);
}

/* The index of the first round number that is at least `value`. */
static double round_index(double value)
{
    double index = 3 * floor(log10(value));
    while (round_number(index) < value * (1 - slack))
        index++;
    return index;
}

static void keep_tick(struct ruler *ruler, double value)
{
    const double margin = slack * (ruler->log ? value : ruler->high - ruler->low);
    if (value >= ruler->low - margin && value <= ruler->high + margin &&
        ruler->tick_count < MOST_TICKS)
        ruler->ticks[ruler->tick_count++] = value;
}

static void add_linear_ticks(struct ruler *ruler, enum unit unit, bool padded)
{
    /* Labels have three digits, so closer ticks would read the same. */
    const double finest = fmax(unit == UNIT_COUNT     ? 1
                               : unit == UNIT_PERCENT ? 1e-3
                                                      : 1e-100,
                               fmax(fabs(ruler->low), fabs(ruler->high)) / 100);
    const double step = round_number(
        round_index(fmax((ruler->high - ruler->low) / (INTERVALS + 2 * padded), finest)));
    const int first = (int)floor(ruler->low / step + slack);
    const int last = (int)fmax(ceil(ruler->high / step - slack), first + 1);
    if (padded) {
        ruler->low = first * step;
        ruler->high = last * step;
    }
    for (int i = first; i <= last; i++)
        keep_tick(ruler, i * step);
}

/* At 1, 2 and 5 over a short range, and otherwise at powers of ten. */
static void add_log_ticks(struct ruler *ruler, bool padded)
{
    const double first = round_index(ruler->low * (1 + 2 * slack)) - 1;
    const double last = fmax(round_index(ruler->high), first + 1);
    const double stride = last - first <= 7 ? 1 : 3 * ceil((last - first) / 3 / INTERVALS);
    if (padded) {
        ruler->low = round_number(first);
        ruler->high = round_number(last);
    }
    for (int i = (int)floor(first / stride); i <= (int)ceil(last / stride); i++)
        keep_tick(ruler, round_number(i * stride));
}

struct ruler ruler_make(const struct axis *axis, double low, double high, bool padded)
{
    struct ruler ruler = {.log = axis->log, .low = low, .high = high};
    if (axis->from_zero && !axis->log)
        ruler.low = fmin(low, 0);
    if (ruler.low == ruler.high && axis->log) {
        ruler.low /= 2;
        ruler.high *= 2;
    } else if (ruler.low == ruler.high) {
        ruler.low -= fabs(high) / 2;
        ruler.high += high == 0 ? 1 : fabs(high) / 2;
    }
    if (axis->at_points)
        return ruler;
    if (axis->log)
        add_log_ticks(&ruler, padded);
    else
        add_linear_ticks(&ruler, axis->unit, padded);
    return ruler;
}

void ruler_offer_tick(struct ruler *ruler, double value)
{
    for (int i = 0; i < ruler->tick_count; i++) {
        const double gap = fabs(ruler_place(ruler, value) - ruler_place(ruler, ruler->ticks[i]));
        if (gap < label_width)
            return;
    }
    keep_tick(ruler, value);
}

double ruler_place(const struct ruler *ruler, double value)
{
    const double place = ruler->log ? log(value / ruler->low) / log(ruler->high / ruler->low)
                                    : (value - ruler->low) / (ruler->high - ruler->low);
    return fmin(fmax(place, 0), 1);
}
