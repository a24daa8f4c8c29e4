/* Parameters in a safetensors file, under PyTorch's names and in its layouts. */
#ifndef ENGINE_WEIGHTS_STATE_DICT_H
#define ENGINE_WEIGHTS_STATE_DICT_H

#include "engine/program/parameters.h"
#include "engine/weights/safetensors.h"

/* The tensor of that name, perhaps behind a prefix of PyTorch's such as "module.", or else of that
 * alias; or NULL. */
const struct stored_tensor *state_dict_find(const struct safetensors *file, const char *name);

/* For messages: the first few names in a file, but for those in `skipped`, which may be NULL. */
struct tensor_list {
    char text[640];
};
struct tensor_list tensor_list(const struct safetensors *file, const bool *skipped);

/* How fine-tuning departs from the file. */
struct adaptation {
    bool trains;        /* so layers that lie beside the network may be left out */
    bool allows_rest;   /* the file may have any other tensors */
    bool new_channels;  /* conv1 is adapted to the input's */
    bool encoder_only;  /* the file is a ResNet's, and starts a U-Net's encoder */
    bool new_head;      /* the last layer is not read, whatever the file has for it */
    int32_t *head_rows; /* [classes]: each one's row in the file, or -1 for none; NULL: its own */
    int64_t classes, stored_classes; /* with those */
};

struct recipient {
    struct parameters *parameters;
    const char *name, *remedy; /* for messages: the network, and what to do if it does not fit */
    struct adaptation adaptation;
    bool has_given_values;      /* so the file may lack a fixed tensor, as PyTorch's do */
    int head_first, head_count; /* the last layer's parameters */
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
