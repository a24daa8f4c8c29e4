/* A graph's parameters, in two flat fp32 arrays on the device: the values, and their gradients.
 *
 * The arrays are cut into one region for each role, in the roles' order. Trained parameters lie in
 * the order in which backward finishes them, so a bucket is a slice; statistics and accumulators
 * follow, so they ride along in the last bucket. Every parameter is aligned, and the gaps stay
 * zero. */
#ifndef ENGINE_PROGRAM_PARAMETERS_H
#define ENGINE_PROGRAM_PARAMETERS_H

#include "engine/context/context.h"
#include "engine/graph/graph.h"

enum { STATUS_FLAG_FLOATS = 512 }; /* a multiple of the alignment */

struct parameter {
    char *name; /* such as "layer1.0.bn1.weight" */
    struct parameter_spec spec;
    int64_t offset; /* in floats; a counter has none */
    int64_t count;  /* a counter's value when `steps` was 0, or while it is frozen */
    bool frozen;    /* by a trainer; see freeze.h */
    bool fixed;     /* frozen for good */
    /* As files and callers see it, which is the spec's shape unless an imported graph had its own.
     */
    int rank;
    int64_t dims[5];
    bool transposed;
};

struct parameters {
    struct device *device;
    struct parameter *items; /* in the graph's order */
    int item_count;
    int64_t region[PARAMETER_COUNTER + 1]; /* role r spans region[r] to region[r + 1] */
    int64_t status_flags; /* where the trainer's floats begin, last in the accumulators' region */
    float *values, *gradients;
    bool gradients_leaked; /* an abandoned all-reduce may still read them */
    int64_t steps;         /* updates applied */
    int64_t version;       /* rises whenever the values may have changed */
    /* On a device that computes in bf16, the trained values in that type, as they were at one
     * version. All programs share this copy. */
    uint16_t *bf16_copy;
    int64_t bf16_version;
};

/* Lays the parameters out and allocates them. The gradients are zero, and the values unset. */
rondo_status parameters_create(const rondo_context *context, const rondo_graph *graph,
                               struct parameters *parameters);
void parameters_destroy(struct parameters *parameters);

static inline int64_t parameters_floats(const struct parameters *parameters)
{
    return parameters->region[PARAMETER_COUNTER];
}

static inline int64_t parameters_trained_floats(const struct parameters *parameters)
{
    return parameters->region[PARAMETER_TRAINED + 1];
}

/* Queues a pass that brings the bf16 copy up to date, if there is one and it is behind. */
rondo_status parameters_round(struct parameters *parameters);

/* Queues zeros for the gradients of this role and of the later ones. */
rondo_status parameters_zero_gradients(const struct parameters *parameters,
                                       enum parameter_role first);

static inline int64_t parameter_counter(const struct parameter *parameter, int64_t steps)
{
    return parameter->count + (parameter->frozen ? 0 : steps);
}

/* Whether a weights file holds this parameter. */
bool parameter_is_saved(const struct parameter *parameter);

/* Where element `index` of PyTorch's tensor lies in the flat arrays. */
int64_t parameter_position(const struct parameter *parameter, int64_t index);

/* Sets a parameter's initial values in `host`, a copy of the flat array. They depend on the seed
 * and the parameter's name alone. */
void parameter_initialize(const struct parameter *parameter, uint64_t seed, float *host);

/* Puts the starting values that the graph has, if any, in their place in `host`. */
void parameters_take_given(const struct parameters *parameters, const rondo_graph *graph,
                           float *host);

rondo_status parameters_upload(struct parameters *parameters, const float *host);

/* Collective. If every rank's `status` is RONDO_OK, all take rank 0's `host` as their values, so
 * they are equal even where hosts' maths libraries differ. Frees `host` in any case. */
rondo_status parameters_broadcast(const rondo_context *context, rondo_status status, float *host,
                                  struct parameters *parameters);

/* Points *host at a new copy of the values, to be released with free. */
rondo_status parameters_download(const struct parameters *parameters, float **host);

#endif
