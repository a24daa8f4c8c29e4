/* A graph with its parameters on a device, run on the caller's own batches in the caller's own
 * loop. docs/how-to/library.md is the guide.
 *
 * A step is any number of forward and backward pairs, which accumulate gradients, and then one
 * update, which all-reduces them and divides by the samples of all ranks. So ranks may bring
 * batches of different sizes, or none. One thread at a time may use a context and its networks. */
#ifndef RONDO_NETWORK_H
#define RONDO_NETWORK_H

#include <rondo/context.h>
#include <rondo/graph.h>
#include <rondo/tensor.h>
#include <rondo/train.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_network rondo_network;

typedef struct rondo_network_options {
    size_t size;
    int64_t batch;        /* the most samples that one call will bring on this rank */
    uint64_t seed;        /* of the initial values and of dropout */
    bool training;        /* without it, only rondo_network_infer runs */
    bool input_gradients; /* backward also gives the gradients of the inputs */

    int64_t bucket_bytes; /* of gradients in one all-reduce; 0: a size that suits the transport */
    double ema;           /* the decay, each update, of a moving average of the weights; 0: none */
    /* An update has the same bits on any number of ranks and threads, provided that its samples
     * come in the same batches, and with the same rondo_network_seek. It needs `batch_size`. */
    bool reproducible;
    /* Batch norm takes its statistics over all ranks, as PyTorch's SyncBatchNorm does. Forward and
     * backward become collective; a rank with no samples gives them NULL and 0 for every array. */
    bool sync_bn;
    int64_t batch_size; /* the most samples of one update, on all ranks together */
    /* With sync_bn, a batch is computed in pieces of this size, and `reproducible` then needs only
     * the pieces to be the same. 0: in one piece. */
    int64_t micro_batch;
    /* The caller leaves a forward's inputs unchanged until its backward is done, as PyTorch asks.
     * Those that backward reads are then used in place too. */
    bool borrow_inputs;
} rondo_network_options;

/* clang-format off */
#define RONDO_NETWORK_OPTIONS_INIT(batch) {     \
    sizeof(rondo_network_options),              \
    (batch),                                    \
    0,     /* seed */                           \
    true,  /* training */                       \
    false, /* input_gradients */                \
    0,     /* bucket_bytes */                   \
    0,     /* ema */                            \
    false, /* reproducible */                   \
    false, /* sync_bn */                        \
    0,     /* batch_size */                     \
    0,     /* micro_batch */                    \
    false  /* borrow_inputs */                  \
}
/* clang-format on */

/* Collective. Every rank gets the same initial values. The graph may be destroyed afterwards. */
RONDO_API rondo_status rondo_network_create(rondo_context *context, const rondo_graph *graph,
                                            const rondo_network_options *options,
                                            rondo_network **network);
RONDO_API void rondo_network_destroy(rondo_network *network);

/* The type and largest shape of an input or output, with no data; NULL past the last. Both are in
 * the order in which the graph declared them. */
RONDO_API const rondo_tensor *rondo_network_input(const rondo_network *network, int index);
RONDO_API const rondo_tensor *rondo_network_output(const rondo_network *network, int index);

/* The same for one sample, with the depth apart from the height. The network owns these. */
RONDO_API const rondo_shape *rondo_network_input_shape(const rondo_network *network, int index);
RONDO_API const rondo_shape *rondo_network_output_shape(const rondo_network *network, int index);

/* ---- Running. Each array has one tensor for each input or output, all of one batch size. A tensor
 * whose data is NULL is left out. rondo_context_set_stream says when a GPU's results are ready.
 *
 * A tensor may be fp64, or stand for a rondo_view. One that is dense fp32 with its channels last is
 * used in place where that is safe; docs/how-to/library.md says where. */

/* With running statistics and no dropout. An input may be left out if no output that is asked for
 * depends on it. In a network for training, the first call plans and allocates its memory. */
RONDO_API rondo_status rondo_network_infer(rondo_network *network, const rondo_tensor *inputs,
                                           int input_count, const rondo_tensor *outputs,
                                           int output_count);

/* With this batch's statistics and dropout. Keeps all that backward needs, inputs included, unless
 * the network has `borrow_inputs`. */
RONDO_API rondo_status rondo_network_forward(rondo_network *network, const rondo_tensor *inputs,
                                             int input_count, const rondo_tensor *outputs,
                                             int output_count);

/* Once after a forward. Adds to the parameters' gradients, and overwrites `input_gradients`, which
 * may be NULL and 0. Give gradients of the *sum* of the samples' losses; those left out are zero.
 * With NULL and 0 for `output_gradients`, the last output is the loss, one number a sample. */
RONDO_API rondo_status rondo_network_backward(rondo_network *network,
                                              const rondo_tensor *output_gradients,
                                              int output_count, const rondo_tensor *input_gradients,
                                              int input_count);

/* Collective. For a rank's last backward of a step: rondo_network_backward and then
 * rondo_network_all_reduce, but each bucket's all-reduce overlaps the rest of backward, as in
 * PyTorch's DistributedDataParallel. A rank with no batch calls rondo_network_all_reduce or
 * rondo_network_update instead. */
RONDO_API rondo_status rondo_network_last_backward(rondo_network *network,
                                                   const rondo_tensor *output_gradients,
                                                   int output_count,
                                                   const rondo_tensor *input_gradients,
                                                   int input_count);

/* Dropout's masks depend on the seed, a step and a sample's number. This sets the step of the next
 * forward, and the number of its first sample. Otherwise each forward is one step later than the
 * last, and no two ranks have the same samples. */
RONDO_API rondo_status rondo_network_seek(rondo_network *network, int64_t step, int64_t sample);

/* ---- Ending a step. */

/* As the fields of rondo_train_options that have these names. A network keeps the optimizer,
 * weight_decay and decay_norm_bias of its first update; the others may change at every step. */
typedef struct rondo_update_options {
    size_t size;
    rondo_optimizer optimizer;
    bool nesterov, decay_norm_bias;
    double lr, momentum, weight_decay, clip_norm, trust_coefficient;
} rondo_update_options;

/* clang-format off */
#define RONDO_UPDATE_OPTIONS_INIT(lr) {          \
    sizeof(rondo_update_options),                \
    RONDO_OPTIMIZER_SGD, /* optimizer */         \
    false,               /* nesterov */          \
    true,                /* decay_norm_bias */   \
    (lr),                /* lr */                \
    0.9,                 /* momentum */          \
    0,                   /* weight_decay */      \
    0,                   /* clip_norm */         \
    0.001                /* trust_coefficient */ \
}
/* clang-format on */

/* Collective. All-reduces the gradients unless that was done, takes one optimiser step on
 * their mean, moves the running statistics, clears the gradients, and waits. If a gradient is not
 * finite, it only clears them and gives RONDO_ERROR_DIVERGED; training may go on. A caller with an
 * optimiser of its own sets the parameters, and ends the step with an lr of 0. */
RONDO_API rondo_status rondo_network_update(rondo_network *network,
                                            const rondo_update_options *options);

/* Collective. Only the first part of an update, so that the gradients can be read or changed. Sets
 * *samples, unless that is NULL, to the number that went through backward on all ranks. */
RONDO_API rondo_status rondo_network_all_reduce(rondo_network *network, int64_t *samples);

/* Forgets the gradients and statistics gathered since the last update. So does a forward or
 * backward in which a kernel fails. */
RONDO_API rondo_status rondo_network_clear(rondo_network *network);

/* Between steps. Exchanges the weights with their moving average, so that the average can be run
 * and saved. Exchange them back before the next step. Needs the option `ema`. */
RONDO_API rondo_status rondo_network_swap_average(rondo_network *network);

/* The updates that have been applied, counting those before a loaded checkpoint. */
RONDO_API int64_t rondo_network_updates(const rondo_network *network);

/* ---- Parameters, under PyTorch's names and in its layouts. */

/* Owned by its network. Later versions may add fields at the end. */
typedef struct rondo_parameter_info {
    const char *name; /* such as "conv1.weight" */
    int rank;
    const int64_t *dims; /* [rank] */
    int64_t count;       /* their product */
    bool trained;        /* otherwise it is a running statistic, and has no gradient */
} rondo_parameter_info;

/* From index 0, in the graph's order; NULL past the last. */
RONDO_API const rondo_parameter_info *rondo_network_parameter(const rondo_network *network,
                                                              int index);

/* These copy all `count` numbers of one parameter, from or to host or device memory, and wait. They
 * are local: set the same values on every rank. A gradient is a sum over samples, not a mean. */
RONDO_API rondo_status rondo_network_get(rondo_network *network, const char *name, float *values,
                                         int64_t count);
RONDO_API rondo_status rondo_network_set(rondo_network *network, const char *name,
                                         const float *values, int64_t count);
RONDO_API rondo_status rondo_network_get_gradient(rondo_network *network, const char *name,
                                                  float *values, int64_t count);
RONDO_API rondo_status rondo_network_set_gradient(rondo_network *network, const char *name,
                                                  const float *values, int64_t count);

/* Collective; rank 0 writes and reads a safetensors file. Loading needs exactly the network's
 * tensors, and changes nothing if it fails. The optimiser's state is not in the file. */
RONDO_API rondo_status rondo_network_save(rondo_network *network, const char *path);
RONDO_API rondo_status rondo_network_load(rondo_network *network, const char *path);

/* Collective, between steps; rank 0 writes and reads. A checkpoint holds the weights, the
 * optimiser's state, the moving average and the count of updates, in the format of a run's
 * checkpoints. It loads on any number of ranks, and loading changes nothing if it fails. */
RONDO_API rondo_status rondo_network_save_checkpoint(rondo_network *network, const char *path);
RONDO_API rondo_status rondo_network_load_checkpoint(rondo_network *network, const char *path);

#ifdef __cplusplus
}
#endif
#endif
