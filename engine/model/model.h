#ifndef ENGINE_MODEL_MODEL_H
#define ENGINE_MODEL_MODEL_H

#include "data/preprocessing.h"
#include "engine/model/task.h"
#include "engine/program/parameters.h"
#include "util/model_shape.h"
#include "util/text.h"

#include <rondo/model.h>

struct rondo_model {
    rondo_context *context;
    rondo_model_info info;              /* its strings and arrays are the model's own */
    struct preprocessing preprocessing; /* of its training data */
    const struct task *task;
    float *class_weights;             /* [classes] for training, or NULL */
    struct scores scores;             /* of the latest evaluation */
    rondo_class_counts *class_counts; /* [classes] of the same, or NULL */
    /* The images, their normalisation, the network, the targets, and last the loss. */
    rondo_graph *graph;
    char *graph_text;             /* of the network alone, for the weights to store */
    unsigned long graph_checksum; /* of that, if the network came from a file; else 0 */
    bool built_in;
    struct parameters parameters;
    bool has_given_weights; /* from a file, not drawn from a seed */
    bool zero_init_residual;
    bool deterministic; /* a reproducible trainer has had it, so its scores must be too */
    int users;          /* trainers and predictors, each of which destroys it once more */
};

/* Where the loss adds its ACCUMULATOR_ sums, in device memory. */
static inline float *model_accumulator(const rondo_model *model)
{
    return model->parameters.gradients + model->parameters.region[PARAMETER_ACCUMULATOR];
}

/* The value that the loss reads. The layer that makes it is the model's head. */
static inline rondo_value model_logits(const rondo_model *model)
{
    return model->graph->nodes[model->graph->node_count - 1].inputs[0];
}

/* A view of the graph that ends at the logits. It owns nothing. */
static inline rondo_graph model_network(const rondo_model *model)
{
    rondo_graph network = *model->graph;
    network.node_count = model_logits(model) + 1;
    return network;
}

static inline enum dtype model_pixel_type(const rondo_model *model)
{
    return model->info.pixel_type == RONDO_PIXEL_UINT8 ? DTYPE_U8 : DTYPE_F32;
}

/* The shape of a sample's targets, if it has so many of them, or each of its pixels has. */
static inline struct shape model_target_extents(const rondo_model_info *model, enum dtype type,
                                                int64_t columns)
{
    return model_is_dense(model)
               ? (struct shape){type, 1, model->depth, model->height, model->width, columns}
               : (struct shape){type, 1, 1, 1, 1, columns};
}

/* Where one of the loss's parameters lies in the flat arrays, or -1 if it has no such parameter. */
static inline int64_t model_loss_offset(const rondo_model *model, int parameter)
{
    const struct node *loss = &model->graph->nodes[model->graph->node_count - 1];
    return parameter < loss->layer.parameter_count
               ? model->parameters.items[loss->first_parameter + parameter].offset
               : -1;
}

static inline int64_t model_target_bytes(const rondo_model *model)
{
    return shape_bytes(model->task->target_shape(&model->info));
}

/* Collective. Checks that the model can take the data's images, and inspects some. */
rondo_status model_accept_images(const rondo_model *model, rondo_dataset *data);

/* Collective. Checks that the model can take this data, and makes the targets the model's. */
rondo_status model_accept_data(const rondo_model *model, rondo_dataset *data);

/* Fails unless a network can normalise its input by these, [channels]. */
rondo_status normalization_check(const float *mean, const float *std, int64_t channels);

/* What follows the model's name where ranks or runs are compared. Empty for plain classification.
 */
struct short_text model_objective_text(const rondo_model *model);

/* Frees the strings and arrays of a description that owns them. */
void model_info_free(rondo_model_info *info);

#endif
