/* A file of predictions: HDF5 with /logits, float32 [samples, classes]. */
#ifndef DATA_HDF5_OUTPUT_LOGITS_H
#define DATA_HDF5_OUTPUT_LOGITS_H

#include "util/status.h"

/* Fails, before the work is done, if the logits do not fit in memory, if the file cannot be made,
 * or if `path` is some other file, such as a photo that a shell's pattern put after --logits. */
rondo_status logits_check(const char *path, int64_t samples, int64_t classes);

rondo_status logits_write(const char *path, const float *logits, int64_t samples, int64_t classes);

#endif
