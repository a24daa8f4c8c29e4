/* Layers of the caller's own, and a check of their gradients.
 *
 * A custom layer goes through the stages of a built-in one: describe, prepare, forward, backward
 * and release. It declares its parameters and scratch memory and owns none of them, so optimisers,
 * all-reduce, weights files and checkpoints work for it, in a rondo_network and in a rondo_model.
 * A callback fails by returning rondo_fail(...). */
#ifndef RONDO_LAYER_H
#define RONDO_LAYER_H

#include <rondo/context.h>
#include <rondo/graph.h>
#include <rondo/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    RONDO_LAYER_MAX_INPUTS = 4,
    RONDO_LAYER_MAX_PARAMETERS = 8,
    RONDO_LAYER_MAX_CONFIG_BYTES = 256,
};

/* One use of a layer type. Later versions may add fields at the end. */
typedef struct rondo_layer {
    const void *config; /* a copy of what rondo_custom was given */
    bool training;
    int input_count;
    const rondo_tensor *inputs; /* [input_count] types and shapes, with the largest batch */

    /* For describe to change. The output starts out like the first input, and only its height,
     * width and channels may change. Clearing a flag lets that memory be used again sooner. */
    rondo_tensor output;
    bool backward_reads_inputs, backward_reads_output;

    /* For prepare to set. */
    int64_t workspace_bytes; /* scratch for the length of one call */
    int64_t saved_bytes;     /* written by forward, and kept for its backward */
    void *plan;              /* the kernels' own state on the host */
} rondo_layer;

/* One call's operands. The arrays of pointers are on the host, and what they point to is in the
 * device's memory, aligned to 256 bytes. Later versions may add fields at the end. */
typedef struct rondo_layer_call {
    int64_t batch; /* from 1 to the largest */
    const void *const *inputs;
    void *output;
    const float *const *parameters; /* in the order of their declaration */
    void *workspace, *saved;
    void *stream; /* the cudaStream_t to queue all work on; NULL on the CPU */
    int threads;  /* that a CPU kernel may use */

    /* Backward only. */
    const void *output_gradient;
    void *const *input_gradients;      /* NULL for an input that needs none */
    const bool *accumulate;            /* add to this input's gradient; else overwrite it */
    float *const *parameter_gradients; /* always added to: the sum over the batch */
} rondo_layer_call;

/* One back end's code. Leave `forward` NULL if there is none, and `backward` for inference only. */
typedef struct rondo_layer_kernels {
    rondo_status (*prepare)(rondo_layer *layer); /* optional */
    rondo_status (*forward)(const rondo_layer *layer, const rondo_layer_call *call);
    rondo_status (*backward)(const rondo_layer *layer, const rondo_layer_call *call);
    void (*release)(rondo_layer *layer); /* optional: undoes a prepare that succeeded */
} rondo_layer_kernels;

typedef struct rondo_layer_type {
    size_t size;
    /* Optional. Checks the inputs, sets the output's shape and declares the parameters. It is
     * called several times, and those answers may depend only on the config and one sample's
     * shapes. */
    rondo_status (*describe)(rondo_layer *layer);
    rondo_layer_kernels cpu, cuda;
    size_t config_bytes;
    /* The CUDA kernels also take bf16. Otherwise rondo converts to fp32 and back around them. */
    bool bf16;
    /* The CUDA passes only queue work that follows from their arguments, with no allocation and no
     * wait. They are then captured in CUDA graphs, and not called again for every batch. */
    bool capturable;
} rondo_layer_type;

/* clang-format off */
#define RONDO_LAYER_TYPE_INIT {                  \
    sizeof(rondo_layer_type),                    \
    NULL,                     /* describe */     \
    {NULL, NULL, NULL, NULL}, /* cpu */          \
    {NULL, NULL, NULL, NULL}, /* cuda */         \
    0,                        /* config_bytes */ \
    false,                    /* bf16 */         \
    false                     /* capturable */   \
}
/* clang-format on */

typedef enum rondo_init {
    RONDO_INIT_CONSTANT = 0, /* `scale` everywhere */
    RONDO_INIT_NORMAL = 1,   /* with mean 0 and standard deviation `scale` */
    RONDO_INIT_UNIFORM = 2,  /* from -scale to scale */
} rondo_init;

/* For describe: declares the next trained parameter, of 1 to 4 dimensions. Its name, of up to 31
 * bytes, follows the layer's and a dot. A failure here fails the describe too. */
RONDO_API rondo_status rondo_layer_declare(rondo_layer *layer, const char *name, int rank,
                                           const int64_t *dims, rondo_init init, double scale);

/* Adds a custom layer that reads different values. The type and the config are copied. */
RONDO_API rondo_value rondo_custom(rondo_graph *graph, const char *name,
                                   const rondo_layer_type *type, const void *config,
                                   const rondo_value *inputs, int input_count);

typedef struct rondo_check_options {
    size_t size;
    int64_t batch;
    uint64_t seed;
    double tolerance; /* of a derivative, as a share of the largest in its tensor */
    int64_t probes;   /* elements of each tensor that are checked one by one */
} rondo_check_options;

#define RONDO_CHECK_OPTIONS_INIT                    \
    {                                               \
        sizeof(rondo_check_options), 3, 0, 0.01, 16 \
    }

/* Collective. Compares a small graph's backward with finite differences of its forward, for every
 * input and parameter, on random values and on the context's device, which must compute in fp32.
 * It also checks that gradients are added where they must be. A wrong one gives RONDO_ERROR_INPUT,
 * with a message that names the tensor and both numbers. */
RONDO_API rondo_status rondo_check_gradients(rondo_context *context, const rondo_graph *graph,
                                             const rondo_check_options *options);

#ifdef __cplusplus
}
#endif
#endif
