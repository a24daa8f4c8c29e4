/* The caller's tensors. They are copied to and from a program's own buffers, so they may lie
 * anywhere with any alignment, and one CUDA graph serves them all. */
#ifndef ENGINE_NETWORK_TENSORS_H
#define ENGINE_NETWORK_TENSORS_H

#include "engine/network/network.h"

/* A caller's tensors for the inputs or the outputs. */
struct tensors {
    const char *name; /* of one of them, for messages */
    const struct ports *ports;
    const rondo_tensor *items;
    int count;
    bool gradients;
};

/* The first tensor sets *batch if that is 0, and all must agree with it. */
rondo_status tensors_check(const struct tensors *tensors, int64_t *batch);

/* NULL for the gradient of an output that nothing trained leads to. */
void *tensors_buffer(const struct program *program, const struct tensors *tensors, int index);

/* These copy `count` samples, from the caller's sample `first` on. What was left out is zero. */
rondo_status tensors_copy_in(const struct program *program, const struct tensors *tensors,
                             int64_t first, int64_t count);
rondo_status tensors_copy_out(const struct program *program, const struct tensors *tensors,
                              int64_t first, int64_t count);

#endif
