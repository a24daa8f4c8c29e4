#ifndef ENGINE_NETWORK_NETWORK_H
#define ENGINE_NETWORK_NETWORK_H

#include "engine/program/program.h"
#include "engine/step/updater.h"

#include <rondo/network.h>

/* An input or an output. */
struct port {
    rondo_value value;
    rondo_tensor shape;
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
    bool *needed; /* [nodes] scratch */
    float *ones;  /* [batch], in staging memory */

    struct parameters parameters;
    rondo_parameter_info *listed;
    int listed_count;
    struct program training, inference; /* all zeros until compiled */

    struct rng_key rng_key; /* of the next forward */
    struct batch forwarded; /* that backward may follow; its count is 0 if there is none */

    /* The step so far. */
    int64_t forward_samples, backward_samples;
    bool reduced; /* the gradients and those counts are all ranks' */

    rondo_train_options recipe; /* of the latest update */
    struct updater updater;
    int64_t updates;
};

/* Compiles and allocates the network's program for training or for inference. */
rondo_status network_compile(rondo_network *network, bool training);

rondo_status network_list_parameters(rondo_network *network);

/* Collective. Gives the parameters their initial values. */
rondo_status network_initialize(rondo_network *network);

/* Clears the step after a failure, whose status and message it passes on. */
rondo_status network_abandon_step(rondo_network *network, rondo_status status);

/* Fails, naming the public call, if the network is for inference only. */
rondo_status network_require_training(const rondo_network *network, const char *call);

#endif
