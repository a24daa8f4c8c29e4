/* A graph: an append-only list of nodes, each of which makes one value from earlier ones. A value
 * is its node's index. */
#ifndef ENGINE_GRAPH_GRAPH_H
#define ENGINE_GRAPH_GRAPH_H

#include "layers/conv/conv.h"

#include <rondo/graph.h>

/* Of a graph from a file. */
enum { MOST_LOADED_LAYERS = 10000, MOST_NAME_BYTES = 255 };

/* What a file says of one of a layer's parameters. */
struct given_tensor {
    char *name;    /* NULL: the layer's name and the parameter's */
    float *values; /* to start from, in the file's layout; or NULL */
    bool fixed;    /* it is never trained */
    bool reshaped; /* it is saved with these dims, and not with the layer's */
    bool transposed;
    int rank;
    int64_t dims[5];
};

struct node {
    /* Described for one sample. An input's layer has no type, only an output shape. */
    struct layer layer;
    rondo_value inputs[LAYER_MAX_INPUTS];
    int first_parameter; /* counted through the graph */
    int dimensions;      /* spatial ones, 1 to 3: an input's own, or the most of its inputs' */
    struct given_tensor *tensors; /* [layer.parameter_count], or NULL */
};

struct rondo_graph {
    struct node *nodes;
    int node_count, parameter_count;
    rondo_value *outputs; /* those marked by rondo_output */
    int output_count;
    enum dtype activations;  /* fp32, unless the graph was made for one device */
    struct kept_error error; /* the first */
};

/* The outputs are the marked values, or else the last one. */
static inline int graph_output_count(const rondo_graph *graph)
{
    return graph->output_count ? graph->output_count : 1;
}

static inline rondo_value graph_output(const rondo_graph *graph, int index)
{
    return graph->output_count ? graph->outputs[index] : graph->node_count - 1;
}

/* With 0 dimensions, or without them, it has 3 if its depth is above 1 and else 2. */
rondo_value graph_add_input_nd(rondo_graph *graph, struct shape sample, int dimensions);
rondo_value graph_add_input(rondo_graph *graph, struct shape sample);

/* `name` may be "" for a layer with no tensor to save. */
rondo_value graph_add_layer(rondo_graph *graph, const struct layer_type *type, const void *config,
                            const char *name, int input_count, const rondo_value *inputs);

/* The same for a layer that cannot read labels. */
rondo_value add_layer_on_reals(rondo_graph *graph, const struct layer_type *type,
                               const void *config, const char *name, int input_count,
                               const rondo_value *inputs);

/* A layer with tensors must have a name to save them under. */
static inline const char *required(const char *name)
{
    return name && name[0] ? name : NULL;
}

/* A convolution, whose `config` holds what the options cannot say. */
rondo_value graph_add_conv(rondo_graph *graph, const char *name, rondo_value x,
                           const rondo_conv_nd_options *options, struct conv_config config);

/* Copies the tensor's name, and takes its values over, also after a failure. */
rondo_status graph_give_tensor(rondo_graph *graph, rondo_value value, int index,
                               struct given_tensor tensor);
void node_free_tensors(struct node *node);

/* Frees the starting values, once the parameters have them. */
void graph_drop_values(rondo_graph *graph);

/* The first output, or if that is a loss, what the loss reads. */
rondo_value graph_prediction(const rondo_graph *graph);

/* Points *needed at a new array that says of each value whether `output` depends on it. */
rondo_status graph_find_needed(const rondo_graph *graph, rondo_value output, bool **needed);

/* For SCOPED_BY. */
static inline void graph_release(rondo_graph **graph)
{
    rondo_graph_destroy(*graph);
}

/* Fails unless the graph is finished: it has no error, and every value leads to an output. */
rondo_status graph_check(const rondo_graph *graph);

/* Makes a copy for a device with these activations, whose inputs and outputs stay fp32. Destroy it
 * also after a failure. */
rondo_status graph_copy(const rondo_graph *other, enum dtype activations, rondo_graph **graph);

/* Makes a copy of only what `output` depends on. Destroy it also after a failure. */
rondo_status graph_cut(const rondo_graph *other, rondo_value output, rondo_graph **graph);

/* Appends a copy of `other`, whose one input becomes `x`, and returns the copy's output. */
rondo_value graph_add_graph(rondo_graph *graph, const rondo_graph *other, rondo_value x);

/* Records this thread's message as the graph's error unless it has one, and returns a bad value. */
rondo_value graph_fail(rondo_graph *graph, rondo_status status);

/* The shape of one sample of a value, or all zeros if there is no such value. */
struct shape graph_shape(const rondo_graph *graph, rondo_value value);

/* A value's spatial dimensions, or 2 if there is no such value. */
int graph_dimensions(const rondo_graph *graph, rondo_value value);

#endif
