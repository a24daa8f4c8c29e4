/* SGD, AdamW and LARS, with clipping, over the tensors of one flat array. */
#ifndef OPTIM_OPTIMIZER_H
#define OPTIM_OPTIMIZER_H

#include "optim/kernels.h"

#include <rondo/network.h>
#include <rondo/options.h>

/* In the order of rondo_optimizer. Checkpoints store these names, so they never change. */
extern const rondo_choice optimizer_choices[];

/* A tensor's place in the flat arrays. It begins a line of TENSOR_ALIGNMENT bytes, and the rest of
 * its last line is zero. */
struct trained_tensor {
    int64_t begin, count;
    bool norm_or_bias;
};

/* What an optimiser works on. The arrays and the flag are in device memory. */
struct optimizer_subject {
    float *values, *gradients;
    int64_t floats;
    int32_t *found_inf;
    const struct trained_tensor *tensors;
    int tensor_count;
    uint16_t *bf16_copy; /* the values in bf16, or NULL */
};

struct optimizer {
    struct device *device;
    const struct optimizer_kernels *kernels;
    struct optimizer_arrays arrays;
};

rondo_status optimizer_check_options(const rondo_update_options *options);

/* How many arrays of the subject's size an optimiser allocates. */
int optimizer_state_arrays(rondo_optimizer rule);

/* Fixes the rule, weight_decay and decay_norm_bias. Close it also after a failure. */
rondo_status optimizer_open(struct device *device, const rondo_update_options *options,
                            const struct optimizer_subject *subject, struct optimizer *optimizer);

/* Whether a step reads all gradients for their norms, and so finds one that is not finite. */
bool optimizer_takes_norms(const rondo_update_options *options);

/* Queues update number `step`, counted from 1, from gradients that are sums over `samples`. */
rondo_status optimizer_step(const struct optimizer *optimizer, const rondo_update_options *options,
                            int64_t step, int64_t samples);

void optimizer_close(struct optimizer *optimizer);

#endif
