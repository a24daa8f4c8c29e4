#ifndef ENGINE_NETWORK_NETWORK_H
#define ENGINE_NETWORK_NETWORK_H

#include "core/view.h"
#include "engine/step/step.h"
#include "util/memory.h"

#include <rondo/network.h>

/* An input or an output. */
struct port {
    rondo_value value;
    rondo_tensor shape;
    rondo_shape sample;
    /* Of the call in progress. The data is NULL if the tensor was left out. */
    rondo_view given;
    enum memory_owner owner;
};

struct ports {
    struct port *items;
    int count;
};

struct rondo_network {
    rondo_context *context;
    rondo_network_options options;
    rondo_graph *graph; /* made for the device, with fp32 inputs and outputs */
    struct ports inputs, outputs;
    bool *needed;         /* [nodes] scratch */
    float *ones;          /* [batch], in staging memory */
    struct buffer packed; /* a view of host memory on its way to or from a GPU */

    struct parameters parameters;
    rondo_parameter_info *listed;
    int listed_count;
    struct step step;         /* all zeros without `training` */
    struct program inference; /* all zeros until compiled */

    struct rng_key rng_key; /* of the next forward */
    bool has_dropout;
    bool sought; /* since the last forward */

    /* The latest forward. Without sync_bn it has one batch. */
    struct batch *batches; /* [step.program_count] */
    struct synced_batches forwarded;
    bool awaits_backward;
    int32_t *sizes, *device_sizes; /* for forwarded.shares: of every rank's micro-batches */

    /* The step so far. */
    int64_t forward_samples, backward_samples;
    bool reduced; /* the gradients and those counts are all ranks' */

    rondo_update_options optimizer; /* of the latest update */
    int64_t updates;
};

/* What the ranks tell each other before an all-reduce or an update, in one exchange. */
struct rank_state {
    int64_t forward_samples, backward_samples;
    int64_t failed, reduced, overlapping, updating; /* 0 or 1; summed, they count ranks */
    uint64_t options;                               /* a digest of an update's */
};

rondo_status network_compile_inference(rondo_network *network);

/* Of the parameters' names and sizes. */
uint64_t network_digest(const rondo_network *network);

rondo_status network_list_parameters(rondo_network *network);

/* Collective. Gives the parameters their initial values. */
rondo_status network_initialize(rondo_network *network);

/* Collective. Tells all ranks that this one will add `samples` in a backward that overlaps the
 * all-reduce, unless some rank's `status` is a failure. network_finish_all_reduce must follow. */
rondo_status network_begin_overlap(rondo_network *network, rondo_status status, int64_t samples,
                                   struct rank_state *total);

/* Collective. `backward` is the status of this rank's overlapped backward, if it had one. */
rondo_status network_finish_all_reduce(rondo_network *network, const struct rank_state *total,
                                       rondo_status backward);

/* Fails, naming the public call, while gradients wait for an update. */
rondo_status network_require_between_steps(const rondo_network *network, const char *call);

/* Clears the step after a failure, whose status and message it passes on. */
rondo_status network_abandon_step(rondo_network *network, rondo_status status);

/* Fails, naming the public call, if the network is for inference only or has lost its ranks. */
rondo_status network_require_training(const rondo_network *network, const char *call);

#endif
