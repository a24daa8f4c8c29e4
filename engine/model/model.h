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
    float *class_weights; /* [classes] for training, or NULL */
    struct scores scores; /* of the latest evaluation */
    /* The images, their normalisation, the network, the targets, and last the loss. */
    rondo_graph *graph;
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

static inline int64_t model_target_bytes(const rondo_model *model)
{
    return shape_bytes(model->task->target_shape(&model->info));
}

/* Collective. Checks that the model can take the data's images, and inspects some. */
rondo_status model_accept_images(const rondo_model *model, rondo_dataset *data);

/* Collective. Checks that the model can take this data, and makes the targets the model's. */
rondo_status model_accept_data(const rondo_model *model, rondo_dataset *data);

/* What follows the model's name where ranks or runs are compared. Empty for plain classification.
 */
struct short_text model_objective_text(const rondo_model *model);

/* Frees the strings and arrays of a description that owns them. */
void model_info_free(rondo_model_info *info);

#endif
