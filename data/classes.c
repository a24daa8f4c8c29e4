#include "data/classes.h"

#include "core/scoped.h"
#include "data/unicode.h"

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
    const char *why = "is not a whole number; for regression, give --task regress";
    if (!isfinite(value))
        why = "is not a class number; leave out the samples that have no label, or give --task "
              "regress";
    else if (value == floor(value) && value < 0)
        why = "is negative; number the classes from 0, give --ignore-label if it marks samples "
              "that have no label, or give --task regress";
    else if (value == floor(value))
        why = "is past the limit of 4194304 classes; number the classes from 0";
    return REFUSE("%s, row %" PRId64 ": the label %.*g %s", source, row,
                  value == floor(value) ? 19 : 7, value, why);
}

rondo_status class_name_check(const char *name, const char *source)
{
    json_auto_t *text = json_string(name);
    if (!text || strlen(name) > MAX_CLASS_NAME_BYTES)
        return REFUSE(
            "%s: the class name \"%.100s\" is not UTF-8 text of at most %d bytes; rename it",
            source, name, MAX_CLASS_NAME_BYTES);
    return RONDO_OK;
}

static rondo_status add_place(json_t *table, const char *name, int64_t place)
{
    SCOPED char *key = NULL;
    TRY(unicode_compose(name, &key));
    const int failed = json_object_set_new_nocheck(
        table, key, json_integer(json_object_get(table, key) ? -1 : place));
    return failed ? FAIL(RONDO_ERROR_MEMORY, "out of memory for class names") : RONDO_OK;
}

static rondo_status find_place(const json_t *table, const char *name, int32_t *place)
{
    SCOPED char *key = NULL;
    TRY(unicode_compose(name, &key));
    const json_t *found = json_object_get(table, key);
    *place = found ? (int32_t)json_integer_value(found) : -1;
    return RONDO_OK;
}

rondo_status class_names_match(const char *const *names, int64_t count, const char *const *others,
                               int64_t other_count, int32_t *places)
{
    json_auto_t *table = json_object();
    for (int64_t k = 0; k < other_count; k++)
        TRY(add_place(table, others[k], k));
    for (int64_t k = 0; k < count; k++) {
        places[k] = (int32_t)k;
        if (k >= other_count || strcmp(names[k], others[k]) != 0)
            TRY(find_place(table, names[k], &places[k]));
    }
    return RONDO_OK;
}
