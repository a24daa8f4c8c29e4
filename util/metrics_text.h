/* A model's latest metrics on one line: "loss 0.3012  top-1 89.20%  top-5 99.85%  F1 89.11%". */
#ifndef UTIL_METRICS_TEXT_H
#define UTIL_METRICS_TEXT_H

#include <stdio.h>
#include <string.h>

#include <rondo/model.h>

struct metrics_text {
    char text[512];
};

static inline struct metrics_text format_metrics(const rondo_model *model)
{
    struct metrics_text line = {""};
    const rondo_metric *metric;
    for (int i = 0; (metric = rondo_model_metric(model, i)); i++) {
        const size_t used = strlen(line.text);
        snprintf(line.text + used, sizeof line.text - used,
                 metric->is_fraction ? "%s%s %.2f%%" : "%s%s %.5g", i ? "  " : "", metric->label,
                 metric->is_fraction ? 100 * metric->value : metric->value);
    }
    return line;
}

#endif
