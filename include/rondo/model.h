/* A model: a network, its task, its weights on a device, and how its input is normalised. */
#ifndef RONDO_MODEL_H
#define RONDO_MODEL_H

#include <rondo/context.h>
#include <rondo/data.h>
#include <rondo/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_model rondo_model;

/* What is left unset comes from the weights' metadata, and failing that from the data. */
typedef struct rondo_model_options {
    size_t size;
    const char *name;         /* a built-in network or an ONNX file; with `graph`, only a label */
    const rondo_graph *graph; /* a network of the caller's, with one input and logits as output */
    const char *weights;      /* a safetensors file; NULL: initial values drawn from `seed` */
    uint64_t seed;
    rondo_dataset
        *data;         /* gives the input's shape and type, and the classes; NULL: the weights do */
    bool for_training; /* `data` is the training set, so a mean and std may be measured on it */
    const float *mean; /* one value, or one a channel */
    int64_t mean_count;
    const float *std;
    int64_t std_count;
    /* A batch norm that is the first operand of an add starts with weight 0. */
    bool zero_init_residual;
    const char *const *class_names; /* one for each class, in UTF-8; may be NULL */
    int64_t class_name_count;
    int64_t height, width; /* of the input, without `data`; 0: the graph's, the weights' or 224 */

    const char *loss; /* a rondo_loss_name; NULL: the task's first, or to score, the weights' own */
    /* Standardise a regression's or a field's targets: one value, or one a column. NULL: measured
     * on training data, or else the weights' own. */
    const float *target_mean;
    int64_t target_mean_count;
    const float *target_std;
    int64_t target_std_count;
    /* For training, one a class: PyTorch's `weight`, or in multi-label data its `pos_weight`. */
    const float *class_weights;
    int64_t class_weight_count; /* or RONDO_BALANCED, to derive them from the data's counts */
    rondo_task task;            /* needed only for weights that do not store theirs */

    int64_t depth; /* of a volume, as `height` and `width` are */
    const char
        *encoder; /* of the network "unet": a ResNet's name; NULL: the weights' or resnet18 */
} rondo_model_options;

enum { RONDO_BALANCED = -1 };

/* The losses of all tasks, from index 0. NULL past the last. */
RONDO_API const char *rondo_loss_name(int index);

/* clang-format off */
#define RONDO_MODEL_OPTIONS_INIT {  \
    sizeof(rondo_model_options),    \
    NULL,  /* name */               \
    NULL,  /* graph */              \
    NULL,  /* weights */            \
    0,     /* seed */               \
    NULL,  /* data */               \
    true,  /* for_training */       \
    NULL,  /* mean */               \
    0,     /* mean_count */         \
    NULL,  /* std */                \
    0,     /* std_count */          \
    false, /* zero_init_residual */ \
    NULL,  /* class_names */        \
    0,     /* class_name_count */   \
    0,     /* height */             \
    0,     /* width */              \
    NULL,  /* loss */               \
    NULL,  /* target_mean */        \
    0,     /* target_mean_count */  \
    NULL,  /* target_std */         \
    0,     /* target_std_count */   \
    NULL,  /* class_weights */      \
    0,     /* class_weight_count */ \
    RONDO_TASK_AUTO, /* task */     \
    0,     /* depth */              \
    NULL   /* encoder */            \
}
/* clang-format on */

/* Owned by its model. Later versions may add fields at the end. */
typedef struct rondo_model_info {
    const char *name;
    int64_t height, width, channels;
    rondo_pixel_type pixel_type;
    int64_t classes;
    const char *const *class_names; /* [classes], or NULL */
    const float *mean, *std;        /* [channels] */
    int64_t parameters;             /* trainable numbers */
    rondo_task task;                /* never AUTO; a regression's `classes` are its columns */
    const char *loss;
    const float *target_mean, *target_std; /* [classes] for regress and field, and otherwise NULL */
    int64_t depth;                         /* 1 but for a volume; a signal's height is 1 too */
    int64_t spatial_dims;                  /* 1 for signals, 2 for images, 3 for volumes */
    int64_t outputs; /* numbers for one sample: `classes`, in segment and field for each pixel */
    const char *encoder; /* of the network "unet", and otherwise NULL */
    const int32_t
        *mask_values; /* [classes] in a segmentation: what the masks hold for each class */
} rondo_model_info;

/* Collective. Every rank gets the same weights. */
RONDO_API rondo_status rondo_model_create(rondo_context *context,
                                          const rondo_model_options *options, rondo_model **model);

RONDO_API const rondo_model_info *rondo_model_describe(const rondo_model *model);

/* Collective; rank 0 writes. Replaces `path` in one step, so a reader never sees half a file, and
 * refuses weights that are not finite. */
RONDO_API rondo_status rondo_model_save(rondo_model *model, const char *path);

/* The input that a weights file was trained on. PyTorch's files give only the channels, and 0 for
 * the height and width. */
RONDO_API rondo_status rondo_weights_input_size(const char *path, int64_t *height, int64_t *width,
                                                int64_t *channels);

/* How to read data for these weights; see rondo_dataset_options.preprocessing. For training, the
 * data keeps its own pixel type and an array its channels, and the model adapts to them. */
RONDO_API rondo_status rondo_weights_preprocessing(const char *path, bool for_training,
                                                   rondo_preprocessing *preprocessing);

/* Collective; rank 0 writes. Replaces `path` with an ONNX model (opset 13) from `images`, float32
 * [N,C,H,W] and scaled but not normalised, to `logits`, or in a regression to `predictions` in the
 * targets' units. A custom layer is refused, and a build
 * without protobuf-c fails with RONDO_ERROR_UNAVAILABLE. */
RONDO_API rondo_status rondo_model_export(rondo_model *model, const char *path);

/* rondo_model_metric has these and the other metrics. */
typedef struct rondo_scores {
    int64_t samples;
    double loss;       /* the mean, without class weights */
    double top1, top5; /* fractions; NaN unless the task is classification */
} rondo_scores;

/* Collective. Scores every sample exactly once, `batch` at a time on each rank (0: a size that
 * fits). Every rank gets the scores. */
RONDO_API rondo_status rondo_evaluate(rondo_model *model, rondo_dataset *data, int64_t batch,
                                      rondo_scores *scores);

/* Owned by its model. Later versions may add fields at the end. */
typedef struct rondo_metric {
    const char *name;  /* its key in JSON and in TensorBoard: "top1" */
    const char *label; /* for people: "top-1" */
    bool is_fraction;  /* shown as a percentage */
    bool higher_is_better;
    double value;
} rondo_metric;

/* The metrics of the model's latest evaluation, from index 0, which is the loss. NULL past the
 * last, and before any evaluation. A run's `report` finds here those that go with its scores. Later
 * versions may add metrics, so look for one by its name. */
RONDO_API const rondo_metric *rondo_model_metric(const rondo_model *model, int index);

/* Samples, or in a segmentation pixels. Later versions may add fields at the end. */
typedef struct rondo_class_counts {
    int64_t labelled, predicted, correct;
} rondo_class_counts;

/* Of a class in the model's latest evaluation, and owned by the model. NULL past the last class,
 * before any evaluation, and for regress and field. */
RONDO_API const rondo_class_counts *rondo_model_class_counts(const rondo_model *model,
                                                             int64_t index);

RONDO_API void rondo_model_destroy(rondo_model *model);

#ifdef __cplusplus
}
#endif
#endif
