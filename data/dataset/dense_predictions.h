/* The file that `rondo predict --out` writes for a dense task, one tile at a time. Local. */
#ifndef DATA_DATASET_DENSE_PREDICTIONS_H
#define DATA_DATASET_DENSE_PREDICTIONS_H

#include "data/dataset/dataset.h"

struct dense_predictions;

/* `columns` is a field's, or 0 for masks. Fails now if the file will not fit on the disk, or would
 * replace anything but predictions. Free the result even then. */
rondo_status dense_predictions_open(const char *path, rondo_dataset *dataset, int64_t columns,
                                    struct dense_predictions **result);

/* The model's answer for one of the data set's samples, in any order: int32 classes [D,H,W], or
 * floats [D,H,W,K]. */
rondo_status dense_predictions_put(struct dense_predictions *predictions, int64_t sample,
                                   const void *values);

/* Gives the file its name. */
rondo_status dense_predictions_finish(struct dense_predictions *predictions);

/* Removes an unfinished file. Accepts NULL. */
void dense_predictions_free(struct dense_predictions *predictions);

#endif
