#include "data/classes.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

rondo_status label_from_number(double value, const char *source, int64_t row, int32_t *label)
{
    if (value >= 0 && value < MAX_CLASSES && value == floor(value)) {
        *label = (int32_t)value;
        return RONDO_OK;
    }
    const char *why = "is not a whole number; rondo trains classifiers, and these look like "
                      "targets for regression";
    if (!isfinite(value))
        why = "is not a class number; leave out the samples that have no label";
    else if (value == floor(value) && value < 0)
        why = "is negative; number the classes from 0, and leave out samples that have no label";
    else if (value == floor(value))
        why = "is past the limit of 4194304 classes; number the classes from 0";
    return FAIL(RONDO_ERROR_INPUT, "%s, row %" PRId64 ": the label %.*g %s", source, row,
                value == floor(value) ? 19 : 7, value, why);
}

rondo_status class_name_check(const char *name, const char *source)
{
    json_t *text = json_string(name);
    json_decref(text);
    if (!text || strlen(name) > MAX_CLASS_NAME_BYTES)
        return FAIL(
            RONDO_ERROR_INPUT,
            "%s: the class name \"%.100s\" is not UTF-8 text of at most %d bytes; rename it",
            source, name, MAX_CLASS_NAME_BYTES);
    return RONDO_OK;
}
