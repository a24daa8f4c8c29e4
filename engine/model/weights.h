/* Weights files: a model's tensors in PyTorch's names and layouts, and its description. */
#ifndef ENGINE_MODEL_WEIGHTS_H
#define ENGINE_MODEL_WEIGHTS_H

#include "engine/model/model.h"
#include "engine/weights/state_dict.h"

struct weights {
    struct safetensors file;
    rondo_model_info info; /* what the file says of its model; the rest is 0 or NULL */
    int64_t format;        /* 0 for a file that rondo did not write */
    struct preprocessing preprocessing;
};

/* Close it also after a failure. */
rondo_status weights_open(const char *path, struct weights *weights);
void weights_close(struct weights *weights);

/* Whether the network is their graph, and not a built-in one of their name. */
bool weights_define_network(const struct weights *weights);

/* Checks that the file holds exactly the model's tensors, and sets the model's counters. With
 * `host`, a copy of the flat values, it reads the tensors into that. `adaptation` may be NULL. */
rondo_status weights_read(const struct weights *weights, rondo_model *model,
                          const struct adaptation *adaptation, float *host);

/* What a file says of its model, as a new object of strings; NULL if that cannot be made. */
json_t *weights_describe(const rondo_model_info *info);

/* Writes the model with these flat values, after this many updates. Touches no device. */
rondo_status weights_write(const rondo_model *model, const float *host, int64_t steps,
                           const char *path);

#endif
