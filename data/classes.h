/* What counts as a label, and as the name of a class. */
#ifndef DATA_CLASSES_H
#define DATA_CLASSES_H

#include "util/status.h"

enum { MAX_CLASSES = 1 << 22, MAX_CLASS_NAME_BYTES = 4096 };

/* Fails, naming `source`, the row and the value, unless the value is a class number. */
rondo_status label_from_number(double value, const char *source, int64_t row, int32_t *label);

/* Names go into JSON, so they must be UTF-8. */
rondo_status class_name_check(const char *name, const char *source);

/* Sets places[i] to where names[i] is in `others`, or to -1. Names are compared in one Unicode
 * form. One that `others` has twice, as ImageNet has "crane", matches only in its own place. */
rondo_status class_names_match(const char *const *names, int64_t count, const char *const *others,
                               int64_t other_count, int32_t *places);

#endif
