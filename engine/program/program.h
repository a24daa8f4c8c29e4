/* A graph compiled for one device and one purpose: a list of passes, each a layer's pass with its
 * operands, over memory that was planned ahead. It runs any batch up to the one it was compiled
 * for.
 *
 * A model's inputs are the images and the targets, which each run is pointed at. Training seeds the
 * last value's gradient with ones, so it adds the gradient of the *sum* of the losses to the
 * parameters' gradients. An *open* program has any inputs and no seed: its user fills the inputs'
 * buffers before each forward, and those of the outputs' gradients before each backward. In both
 * kinds, the outputs can be read between forward and backward. */
#ifndef ENGINE_PROGRAM_PROGRAM_H
#define ENGINE_PROGRAM_PROGRAM_H

#include "core/planner.h"
#include "engine/program/fusion.h"
#include "engine/program/parameters.h"

enum { NO_BUFFER = -1, PROGRAM_INPUTS = 2 };

/* The buffers of a struct norm_operands. */
struct pass_norm {
    int x, saved, gradient_sums;
    bool drelu_done;
};

/* Operands are indices of the program's buffers. The graph's inputs are the first of those. */
struct pass {
    const struct operation *operation;
    layer_pass *run;
    int inputs[LAYER_MAX_INPUTS], output;
    int workspace, saved, cache;
    int input_stats, output_stats;
    struct pass_norm norms[LAYER_MAX_INPUTS];
    int output_gradient, gradient_sums, input_gradients[LAYER_MAX_INPUTS];
    bool accumulate[LAYER_MAX_INPUTS];
    const struct layer *pool; /* with the next, a struct pooled_gradient */
    int pool_saved;
    int frozen_table;        /* for frozen_norm_run */
    int64_t gradients_ready; /* so many of the flat gradients are final after it */
};

/* The buffers that belong to one operation's value. */
struct slots {
    int value, gradient, stats, gradient_sums, saved, cache;
    int appliers;     /* of a norm: the consumers that apply it. If all do, it stores no value */
    rondo_value pool; /* the consumer whose backward this batch norm does, or 0 */
};

/* The operands of one run, in device memory. */
struct batch {
    const void *inputs[PROGRAM_INPUTS]; /* images, targets */
    int64_t count;
    struct rng_key rng_key;
    const struct synced_stats *shares; /* for a program that does not replay; usually NULL */
};

/* Passes that were captured once, with one batch's operands, and can be replayed. */
struct replay {
    int first, end;
    struct batch batch;
    struct cuda_graph *cuda_graph; /* NULL for the run that warmed these passes up */
    int64_t bytes_moved;
};

/* Called after each pass is queued, with its index. Passes that it watches are never replayed. */
struct observer {
    rondo_status (*after_pass)(void *user, int pass);
    void *user;
};

struct program {
    struct device *device;
    struct parameters *parameters;
    struct program_options options;
    struct operation *operations;
    struct slots *slots; /* [operations] */
    int operation_count;

    struct pass *passes; /* the prepack passes, then forward, then backward */
    int forward_begin, backward_begin, pass_count;

    struct arena_buffer *buffers;
    int buffer_count;
    int initial_gradient; /* the buffer of ones */
    int64_t arena_bytes;
    char *arena;
    void **borrowed; /* [buffer_count] memory that stands in for a buffer, or NULL; see borrow.h */

    int64_t prepacked_version; /* of the parameters */
    bool replays;              /* whether passes are captured */
    struct replay *replay_list;
    int replay_count;
    struct observer observer; /* all zero for none */
    struct buckets *buckets;  /* whose all-reduces its launches may lie behind, or NULL */
};

/* Fuses, prepares the kernels and plans the arena, without allocating it. The graph and the
 * parameters must outlive the program. Destroy it also after a failure. */
rondo_status program_compile(const rondo_context *context, const rondo_graph *graph,
                             struct parameters *parameters, struct program_options options,
                             struct program *program);

/* Collective. Has the ranks share the autotuning that compiling would leave each to do alone. A
 * rank with a NULL graph only keeps in step with the others. */
rondo_status program_autotune(const rondo_context *context, const rondo_graph *graph,
                              struct program_options options, rondo_group *group);

/* The bytes of a program's tensors, which need no kernel to be known: a floor under its arena. */
rondo_status program_tensor_bytes(const rondo_context *context, const rondo_graph *graph,
                                  struct parameters *parameters, struct program_options options,
                                  int64_t *bytes);

rondo_status program_allocate(struct program *program);

/* The first batch norm that sees one value a channel in a batch of 1, or NULL. */
const struct layer *program_find_1x1_norm(const struct program *program);

/* Where a buffer lies; NULL for NO_BUFFER. */
void *program_address(const struct program *program, int buffer);

/* Queues passes [first, end), which are forward's or backward's. Prepack passes come first when the
 * parameters have changed. */
rondo_status program_run(struct program *program, int first, int end, const struct batch *batch);

void program_destroy(struct program *program);

#endif
