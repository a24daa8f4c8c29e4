/* A model's latest metrics on one line: "loss 0.3012  top-1 89.20%  top-5 99.85%  F1 89.11%". */
#ifndef UTIL_METRICS_TEXT_H
#define UTIL_METRICS_TEXT_H

#include "util/text.h"

#include <rondo/model.h>

static inline struct short_text format_metrics(const rondo_model *model)
{
    struct short_text line = {""};
    const rondo_metric *metric;
    for (int i = 0; (metric = rondo_model_metric(model, i)); i++) {
        text_append(&line, metric->is_fraction ? "%s%s %.2f%%" : "%s%s %.5g", i ? "  " : "",
                    metric->label, metric->is_fraction ? 100 * metric->value : metric->value);
    }
    return line;
}

#endif
