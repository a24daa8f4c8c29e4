/* Using a trained model: scores by class, predictions for a data set, and logits for images in
 * memory. All run one forward pass, and none may overlap a training step. See
 * docs/how-to/use-weights.md. */
#ifndef RONDO_PREDICT_H
#define RONDO_PREDICT_H

#include <rondo/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_confusion_cell {
    int32_t label, predicted; /* among the model's classes */
    int64_t samples;
} rondo_confusion_cell;

/* Later versions may add fields at the end. */
typedef struct rondo_evaluation {
    rondo_scores scores;
    int64_t classes;
    int64_t *class_samples, *class_correct; /* [classes], by label */
    /* The confusion matrix's cells that are not 0, by label and then by prediction. */
    rondo_confusion_cell *cells;
    int64_t cell_count;
    int32_t *labels, *predictions; /* [scores.samples], among the model's classes; an ignored label
                                      is negative */
} rondo_evaluation;

/* Collective. As rondo_evaluate, and every rank also gets the scores of each class. Only for
 * classification. */
RONDO_API rondo_status rondo_evaluate_classes(rondo_model *model, rondo_dataset *data,
                                              int64_t batch, rondo_evaluation **evaluation);
RONDO_API void rondo_evaluation_destroy(rondo_evaluation *evaluation);

/* Valid during the call that reports it. Later versions may add fields at the end. */
typedef struct rondo_prediction {
    int64_t sample;
    const float *logits;        /* [the model's classes] */
    int64_t count;              /* 0 in a regression */
    const int32_t *classes;     /* [count], the likeliest first */
    const float *probabilities; /* [count] */
    /* [the model's classes]: a regression's values in the targets' units, or each label's
     * probability. NULL in a classification. */
    const float *values;
    /* Segment and field report a box of a sample at a time, which is all of it unless it is tiled.
     * `count` is 0, and `logits`, a field's `values` and `mask` hold those of each of its pixels.
     */
    int64_t origin[3], extents[3]; /* depth, height and width, after any resizing */
    const int32_t *mask;           /* a segmentation's classes, from 0 */
} rondo_prediction;

typedef struct rondo_predict_options {
    size_t size;
    int64_t batch; /* images at a time on each rank; 0: a size that fits */
    int64_t top;   /* the most classes in a prediction */
    /* An HDF5 file to get /logits, float32 [samples, classes]; may be NULL. A file that is already
     * there is replaced only if it holds logits. */
    const char *logits_path;
    /* Called on rank 0 for each sample, in order, or for each box, in any order; may be NULL. A
     * failure ends the work. */
    rondo_status (*report)(const rondo_prediction *prediction, void *user);
    void *user;
    /* An HDF5 file to get /predictions, and /names if the data has any; may be NULL. A file that is
     * already there is replaced only if it holds predictions. */
    const char *predictions_path;
} rondo_predict_options;

#define RONDO_PREDICT_OPTIONS_INIT                                  \
    {                                                               \
        sizeof(rondo_predict_options), 0, 5, NULL, NULL, NULL, NULL \
    }

/* Collective. The ranks share the work, and the data's labels are not used. */
RONDO_API rondo_status rondo_predict(rondo_model *model, rondo_dataset *data,
                                     const rondo_predict_options *options);

/* A model compiled for batches of images in host memory. Its calls are local. Use a context's
 * predictors from one thread at a time. */
typedef struct rondo_predictor rondo_predictor;

/* Allocates all that `batch` images at a time need; 0 asks for a size that fits. */
RONDO_API rondo_status rondo_predictor_create(rondo_model *model, int64_t batch,
                                              rondo_predictor **predictor);

/* Fills `logits`, [count, the model's outputs], for any number of images, [count, D, H, W, C] in
 * the model's pixel type and not normalised. A NaN among an image's pixels gives that image NaN
 * logits. A regression or a field gives its values, in the targets' units. */
RONDO_API rondo_status rondo_predictor_run(rondo_predictor *predictor, const void *images,
                                           int64_t count, float *logits);

/* The most images that it computes at a time. */
RONDO_API int64_t rondo_predictor_batch(const rondo_predictor *predictor);

RONDO_API void rondo_predictor_destroy(rondo_predictor *predictor);

/* One batch size's times, from images in host memory to logits in host memory. */
typedef struct rondo_latency_point {
    int64_t batch, runs;
    double images_per_second; /* at the median */
    double p50, p95, p99;     /* seconds */
    /* The share of that time in which the GPU ran the network, or the CPU's threads ran at all. */
    double utilization;
} rondo_latency_point;

/* Later versions may add fields at the end. */
typedef struct rondo_latency_curve {
    int64_t count;
    const rondo_latency_point *points; /* [count], for batches of 1, 2, 3, 4, 6, 8, 12, 16... */
    const rondo_latency_point *knee;   /* the first whose throughput is within 5% of the best */
    const double *expected; /* [rondo_predictor_batch + 1]: seconds for a batch of any size */
} rondo_latency_curve;

/* Times batches for about `seconds`, the sizes taking turns, and leaves each warmed up. Sizes past
 * 2 that would not get five turns in that time are left out, but a slow model may take three times
 * as long to reach a batch of 8. */
RONDO_API rondo_status rondo_predictor_measure(rondo_predictor *predictor, double seconds,
                                               rondo_latency_curve **curve);
RONDO_API void rondo_latency_curve_destroy(rondo_latency_curve *curve);

/* Fills `image`, uint8 [H, W, C], from the bytes of an image file, exactly as
 * rondo_dataset_open_photos would. A file of more than `max_pixels` is refused before it is
 * decoded; 0 leaves the library's limit. Any number of threads may call it, at any time. */
RONDO_API rondo_status rondo_model_decode(const rondo_model *model, const void *file, int64_t bytes,
                                          int64_t max_pixels, uint8_t *image);

#ifdef __cplusplus
}
#endif
#endif
