/* Showing the scores of each class, and the confusion matrix. */
#ifndef CLI_OUTPUT_EVALUATION_H
#define CLI_OUTPUT_EVALUATION_H

#include "util/status.h"

#include <jansson.h>

#include <rondo/predict.h>

/* With few classes, the whole matrix. With many, the worst classes and the commonest mistakes. */
rondo_status evaluation_print(const rondo_model_info *model, const rondo_evaluation *evaluation);

/* Adds "per_class" and "confusion" to `result`, and returns it. */
json_t *evaluation_add_json(json_t *result, const rondo_model_info *model,
                            const rondo_evaluation *evaluation);

/* The same two for the labels of multi-label data and the classes of a segmentation, from the
 * model's latest evaluation. Other tasks get nothing. */
void class_scores_print(const rondo_model *model);
json_t *class_scores_add_json(json_t *result, const rondo_model *model);

#endif
