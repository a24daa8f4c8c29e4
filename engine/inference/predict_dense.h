/* rondo_predict for segment and field. */
#ifndef ENGINE_INFERENCE_PREDICT_DENSE_H
#define ENGINE_INFERENCE_PREDICT_DENSE_H

#include <rondo/predict.h>

/* Collective. The options have been adopted. */
rondo_status predict_dense(rondo_model *model, rondo_dataset *data,
                           const rondo_predict_options *options);

#endif
