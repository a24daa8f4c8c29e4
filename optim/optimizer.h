/* SGD, AdamW and LARS, with clipping, over the tensors of one flat array. */
#ifndef OPTIM_OPTIMIZER_H
#define OPTIM_OPTIMIZER_H

#include "optim/kernels.h"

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
    int32_t *blocked;
    const struct trained_tensor *tensors;
    int tensor_count;
    uint16_t *rounded; /* the values in bf16, or NULL */
};

struct optimizer {
    struct device *device;
    const struct optimizer_kernels *kernels;
    const rondo_train_options *options;
    struct optimizer_arrays arrays;
};

/* How many arrays of the subject's size an optimiser allocates. */
int optimizer_state_arrays(const rondo_train_options *options);

/* The options must outlive the optimiser. Close it also after a failure. */
rondo_status optimizer_open(struct device *device, const rondo_train_options *options,
                            const struct optimizer_subject *subject, struct optimizer *optimizer);

/* Whether a step reads all gradients for their norms, and so finds for itself one that is not
 * finite. */
bool optimizer_takes_norms(const struct optimizer *optimizer);

/* Queues update number `step`, counted from 1, from gradients over `samples` samples. */
rondo_status optimizer_step(const struct optimizer *optimizer, int64_t step, double lr,
                            int64_t samples);

void optimizer_close(struct optimizer *optimizer);

#endif
