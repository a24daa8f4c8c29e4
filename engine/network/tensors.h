/* The caller's tensors. A program runs on them in place where it can. The others are copied to and
 * from its own buffers, so they may have any layout, type and alignment, and lie anywhere. */
#ifndef ENGINE_NETWORK_TENSORS_H
#define ENGINE_NETWORK_TENSORS_H

#include "engine/network/network.h"

/* A caller's tensors for the inputs or the outputs. */
struct tensors {
    rondo_network *network;
    const char *name; /* of one of them, for messages */
    struct ports *ports;
    const rondo_tensor *items;
    int count;
    bool gradients;
};

/* Notes each tensor in its port, for the calls below. The first sets *batch if that is 0, and all
 * must agree with it. */
rondo_status tensors_check(const struct tensors *tensors, int64_t *batch);

/* NULL for the gradient of an output that nothing trained leads to. */
void *tensors_buffer(const struct program *program, const struct tensors *tensors, int index);

/* Lends the program those of a call's tensors that it can use in place, from sample `first` on. */
void tensors_lend(struct program *program, const struct tensors *read,
                  const struct tensors *written, int64_t first);

/* These copy `count` samples of the others, from sample `first` on. What was left out is zero. */
rondo_status tensors_copy_in(const struct program *program, const struct tensors *tensors,
                             int64_t first, int64_t count);
rondo_status tensors_copy_out(const struct program *program, const struct tensors *tensors,
                              int64_t first, int64_t count);

#endif
