/* The interface that every layer implements.
 *
 * A layer's *type* is its mathematics: shapes, parameters, what backward reads, what it can fuse
 * with, and a double-precision reference. Its *kernels* are one back end's code for it. Layers own
 * no tensors: they declare what they need, and each call is handed pointers. */
#ifndef LAYERS_LAYER_H
#define LAYERS_LAYER_H

#include "core/device.h"

enum { LAYER_MAX_INPUTS = 4, LAYER_MAX_PARAMETERS = 8 };

/* Every parameter has an fp32 value and, beside it, a gradient of the same shape. Layers only add
 * to it, so it accumulates over micro-batches. Statistics and the loss use that place too, so that
 * one all-reduce carries everything. */
enum parameter_role {
    PARAMETER_TRAINED,     /* backward adds the gradient */
    PARAMETER_STATISTIC,   /* a training forward adds batch x the statistic */
    PARAMETER_ACCUMULATOR, /* any forward adds to it; its value is unused, and it is not saved */
    PARAMETER_CONSTANT,    /* set by the model, and not saved as a tensor */
    PARAMETER_COUNTER,     /* a saved int64 count of steps, which kernels never see */
};

/* The accumulator of a loss that a trainer uses. */
enum { ACCUMULATOR_LOSS, ACCUMULATOR_COUNT };

enum initializer { INIT_CONSTANT, INIT_NORMAL, INIT_UNIFORM };

struct parameter_spec {
    const char *name; /* follows the layer's name and a dot */
    enum parameter_role role;
    int rank;
    int64_t dims[5]; /* PyTorch's */
    /* Above 1, PyTorch's [dims[0]][channels][taps] is held as [dims[0]][taps][channels]. At
     * rank 5, the taps are then in the order [height][width][depth]. */
    int64_t taps;
    enum initializer init;
    double init_scale; /* the constant, the standard deviation, or the bound */
    double momentum;   /* of a statistic: the weight of each step in its value */
};

/* In training, a batch norm offers two fusions to a layer that reads its output. Each spares passes
 * over memory, and each back end takes those that its kernels can do. */
struct norm_fusions {
    /* The consumer is given the norm's input, and normalises it as it loads it, in both passes.
     * Padding stays zero. The norm's forward has no output then, and only fills `saved`. */
    bool prologue;
    /* The consumer's backward ends with ReLU's backward (dReLU), which masks the gradient, and with
     * the two sums over it that batch norm's backward needs. */
    bool epilogue;
};

struct norm_offer {
    struct norm_fusions fusions; /* a norm that adds a residual never offers the prologue */
    bool residual, relu;         /* the norm's epilogue */
};

struct layer {
    /* Set by the graph. Shapes carry the largest batch that a call may bring. */
    const struct layer_type *type;
    const char *name;
    void *config; /* the type's own struct */
    bool training;
    enum dtype activations;
    int input_count;
    struct shape inputs[LAYER_MAX_INPUTS];
    bool needs_gradient[LAYER_MAX_INPUTS];
    bool accumulates[LAYER_MAX_INPUTS]; /* a later consumer writes that gradient first */
    bool stats_wanted;                  /* the output's consumer would use its batch statistics */
    struct norm_offer offered[LAYER_MAX_INPUTS];
    /* The input's normalisation, if this is its only consumer, which may then apply it in its
     * prologue. */
    const struct layer *normalizer;
    /* Unless 0, the output and its gradient are channels of a concatenation, and their pixels lie
     * so many elements apart. */
    int64_t output_pitch;
    bool norm_unpools; /* a max pool with no backward pass; see struct pooled_gradient */

    /* Set by describe. */
    struct shape output;
    double multiply_adds; /* in forward's matrix products, for one sample */
    int parameter_count;
    struct parameter_spec parameters[LAYER_MAX_PARAMETERS];
    bool backward_reads_input[LAYER_MAX_INPUTS];
    bool backward_reads_output;
    /* Unless it accumulates, this input's gradient may be given the output gradient's memory. */
    bool gradient_in_place[LAYER_MAX_INPUTS];
    bool takes_pitch;      /* its kernels, but not its reference, can be given an output_pitch */
    bool uses_batch_stats; /* of inputs[0], if their producer gives them */
    bool sparse_gradient;  /* adding to the gradient of inputs[0] leaves some pixels untouched */
    bool never_captured;   /* its passes read call->rng_key, or may not be fit for a CUDA graph */

    /* Set by prepare. */
    struct device *device;
    const struct layer_kernels *kernels;
    const char *algorithm;   /* the kernel chosen, where there is a choice */
    void *plan;              /* the kernels' own host state, released with free */
    int64_t workspace_bytes; /* scratch for the length of one call */
    int64_t saved_bytes;     /* written by a training forward for its backward */
    int64_t cache_bytes;     /* written by prepack, and kept */
    bool gives_stats;
    struct norm_fusions taken[LAYER_MAX_INPUTS];
};

/* What a batch's random numbers depend on. Its sample i is sample first + i of the run's `step`. */
struct rng_key {
    uint64_t seed;
    int64_t step, first;
};

/* Lets a layer that uses batch statistics treat several calls, on any ranks, as one batch. Each
 * pass is then made twice. The first time it measures: it writes its own row of the table, and
 * backward also adds the parameters' gradients. The second time, all rows are there, and it does
 * the rest. */
struct synced_stats {
    bool measuring;
    float *table; /* [count][2][channels] of means over each call's samples */
    int64_t count, index;
    int64_t each, samples; /* in each call but the last, and in all */
    const int32_t *sizes;  /* [count] on the device, in place of `each`; or NULL */
};

/* For the fusions that a layer took from the batch norm before one of its inputs. */
struct norm_operands {
    const void *x, *saved; /* the norm's own */
    void *gradient_sums;   /* for a dReLU to fill */
    bool drelu_done; /* an earlier dReLU has been over the gradient so far, and left its sums */
};

/* A batch norm whose only consumer is a max pool can do the pool's backward as it reads the
 * gradient, which is then never stored at the norm's own size. Its output_gradient and
 * gradient_sums are those of the pool's output. The pool passes the norm's fusions on to its own
 * consumers, for which its `saved` stands in for the norm's x: it begins with the x of each
 * window's maximum. */
struct pooled_gradient {
    const struct layer *pool; /* NULL for any other call */
    const void *saved;        /* the pool's */
};

/* One call's operands, all in device memory. For a reference, every real number is a double. */
struct layer_call {
    int64_t batch; /* from 1 to the batch that was prepared */
    struct rng_key rng_key;
    const void *inputs[LAYER_MAX_INPUTS];
    void *output;
    const void *parameters[LAYER_MAX_PARAMETERS];
    const void *bf16_copy[LAYER_MAX_PARAMETERS]; /* the trained ones in bf16, if activations are */
    void *gradients[LAYER_MAX_PARAMETERS];
    void *workspace, *saved, *cache;

    /* Batch statistics are fp32 [2][channels]: the mean, then the biased variance, over batch and
     * pixels. */
    void *output_stats;                /* to fill, if gives_stats */
    const void *input_stats;           /* NULL if the layer must take them itself */
    const struct synced_stats *shares; /* NULL if the call stands alone, as for any reference */
    struct norm_operands norms[LAYER_MAX_INPUTS];

    /* Backward only. Inputs and output that it did not say it reads are NULL. */
    const void *output_gradient;
    /* For a batch norm whose gradient g has been masked: fp32 [2][channels], the sums of g and of
     * g (x - mean). Otherwise NULL. */
    const void *gradient_sums;
    struct pooled_gradient pooled;
    void *input_gradients[LAYER_MAX_INPUTS]; /* NULL unless needs_gradient */
    bool accumulate[LAYER_MAX_INPUTS];       /* add to the input's gradient; else overwrite it */
};

typedef rondo_status layer_pass(const struct layer *layer, const struct layer_call *call);

/* Passes queue their work on the compute stream. They allocate nothing and never wait, so they can
 * be captured, and the same operands give the same bits on any number of threads. A NaN in an input
 * reaches the output, so that divergence is seen. */
struct layer_kernels {
    const char *const *algorithms; /* optional: their names, ending with NULL */
    /* Optional, and collective. Times the algorithms for many layers ahead of their prepare, with
     * the work shared among the ranks. Each layer has its device and its offers. */
    rondo_status (*autotune)(struct layer *const *layers, int count, rondo_group *group);
    rondo_status (*prepare)(struct layer *layer); /* optional */
    layer_pass
        *prepack; /* optional: derives the cache from the parameters, whenever they changed */
    layer_pass *forward;
    layer_pass *backward;
    void (*release)(struct layer *layer); /* optional: for what `plan` points to */
};

/* Whether `name` is an algorithm's own or its family's, as "mma" is that of mma_128x64. */
static inline bool kernel_has_name(const char *algorithm, const char *name)
{
    const size_t length = strlen(name);
    return strncmp(algorithm, name, length) == 0 &&
           (algorithm[length] == '\0' || algorithm[length] == '_');
}

/* What a layer becomes in the epilogue of the layer before it. */
enum post_op { POST_OP_NONE, POST_OP_ADD, POST_OP_RELU, POST_OP_AVERAGE };

struct layer_type {
    const char *name;
    const char *kernels; /* the name under which back ends list their code for it */
    const struct layer_kernels *own_kernels; /* or its code for every back end */
    size_t config_bytes;
    enum post_op as_post_op;
    /* Optional. The type in which it takes real inputs, if not the activations'. */
    enum dtype (*input_type)(const struct layer *layer);
    rondo_status (*describe)(struct layer *layer);
    /* Optional. Takes over the work of `next`, the only consumer of this layer's output, by
     * changing the config, or returns false. Next's other inputs and its parameters are appended to
     * these. */
    bool (*fuse)(struct layer *layer, const struct layer *next);
    layer_pass *reference_forward;
    layer_pass *reference_backward;
};

/* Starts a layer with its own copy of `config`, for which NULL stands for all zeros. */
rondo_status layer_init(struct layer *layer, const struct layer_type *type, const void *config);

/* Checks the inputs and fills in the layer's description; repeat it after any change to them. */
rondo_status layer_describe(struct layer *layer);

rondo_status layer_prepare(struct layer *layer, struct device *device);
void layer_destroy(struct layer *layer);

/* Returns `status`, having put the layer's name before the message if it is a failure. */
rondo_status layer_name_in_error(const struct layer *layer, rondo_status status);

/* "28x28x1", or a volume's "8x28x28x1", for messages: printf("%s", format_sample(shape).text). */
struct sample_text {
    char text[96];
};
struct sample_text format_sample(struct shape shape);

/* For describe: fails unless the first two inputs have one shape. */
rondo_status layer_check_inputs_alike(const struct layer *layer);

/* For a describe that counts the elements of a shape that it made: fails if they could overflow. */
rondo_status layer_check_size(struct shape shape);

/* For the describe of a layer that knows no depth axis. */
rondo_status layer_require_image(struct shape input);

/* The type in which a layer takes real inputs. */
static inline enum dtype layer_input_type(const struct layer *layer)
{
    return layer->type->input_type ? layer->type->input_type(layer) : layer->activations;
}

static inline int64_t layer_pitch(const struct layer *layer)
{
    return layer->output_pitch ? layer->output_pitch : layer->output.c;
}

/* For describe: declares the next parameter. */
void layer_declare(struct layer *layer, struct parameter_spec spec);

/* A parameter of one dimension that starts out as `value` everywhere. */
struct parameter_spec vector_parameter(const char *name, enum parameter_role role, int64_t length,
                                       double value);

static inline int64_t parameter_elements(const struct parameter_spec *spec)
{
    int64_t elements = 1;
    for (int i = 0; i < spec->rank; i++)
        elements *= spec->dims[i];
    return elements;
}

#endif
