/* The parts of a step's time, as metrics.jsonl and scaling.json give them under "split". */
#ifndef REPORT_SPLIT_H
#define REPORT_SPLIT_H

#include "report/chart.h"

enum { SPLIT_PARTS = 5 };

/* Returns whether `owner` has a split. Parts that it lacks are 0. */
bool split_read(const json_t *owner, double seconds[SPLIT_PARTS]);

struct bars split_bars(const char *title, const char *note);

#endif
