/* The parts of a step's time, as metrics.jsonl and scaling.json give them under "split". */
#ifndef REPORT_SPLIT_H
#define REPORT_SPLIT_H

#include "report/chart.h"

enum { SPLIT_PARTS = 5 };

/* Returns whether `owner` has a split. Parts that it lacks are 0. */
bool split_read(const json_t *owner, double seconds[SPLIT_PARTS]);

/* A chart of splits as stacked bars is bars_begin, bars_add for each bar, and figure_end. */
void bars_begin(FILE *out, const char *title, const char *note);

/* `parts` share out a bar whose `length` is at most 1. Their sum is written beside the name. */
void bars_add(FILE *out, const char *name, const double *parts, double length);

#endif
