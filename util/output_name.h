#ifndef UTIL_OUTPUT_NAME_H
#define UTIL_OUTPUT_NAME_H

#include "util/model_shape.h"

/* What an exported or served model calls its output. */
static inline const char *output_name(const rondo_model_info *model)
{
    return model_regresses(model) ? "predictions" : "logits";
}

#endif
