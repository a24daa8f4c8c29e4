/* Parameters in a safetensors file, under PyTorch's names and in its layouts. */
#ifndef ENGINE_MODEL_STATE_DICT_H
#define ENGINE_MODEL_STATE_DICT_H

#include "engine/model/safetensors.h"
#include "engine/program/parameters.h"

/* The tensor of that name, perhaps behind a prefix of PyTorch's such as "module."; or NULL. */
const struct stored_tensor *state_dict_find(const struct safetensors *file, const char *name);

struct recipient {
    struct parameters *parameters;
    const char *name, *remedy;    /* for messages: the network, and what to do if it does not fit */
    int fresh_first, fresh_count; /* parameters that are not read, whatever the file has for them */
};

/* Checks that the file holds exactly the recipient's tensors, and sets its counters. With `host`, a
 * copy of the flat values, it also checks the checksum and reads the tensors into that. */
rondo_status state_dict_read(const struct safetensors *file, const struct recipient *recipient,
                             float *host);

/* Writes these flat values, after this many updates, in float32. Touches no device. `metadata` is
 * an object of strings. */
rondo_status state_dict_write(const struct parameters *parameters, const float *host, int64_t steps,
                              json_t *metadata, const char *path);

#endif
