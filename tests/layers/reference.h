/* A case's layer with seeded operands in double precision, and its reference's results. */
#ifndef TESTS_LAYERS_REFERENCE_H
#define TESTS_LAYERS_REFERENCE_H

#include "tests/layers/cases.h"

/* How the engine may call a layer. */
struct usage {
    bool short_batch; /* one sample fewer than was prepared */
    bool accumulate;  /* into the inputs' gradients */
    bool in_place;    /* wherever the layer allows it */
    bool stats;       /* wanted from the layer, and given to it */
    bool first_layer; /* inputs[0] needs no gradient; only for layers with something to train */
    bool twice;       /* behind a norm, backward runs again and adds, as a second consumer would */
};

/* `type` is what a kernel holds. Whole numbers are held as doubles too. */
struct operand {
    enum dtype type;
    int64_t count;
    double *values;
};

struct operands {
    int64_t batch;
    struct operand inputs[LAYER_MAX_INPUTS], output;
    struct operand parameters[LAYER_MAX_PARAMETERS], sums[LAYER_MAX_PARAMETERS];
    struct operand output_gradient, input_gradients[LAYER_MAX_INPUTS];
};

void case_layer(const struct layer_case *row, enum dtype activations, struct usage usage,
                struct layer *layer);

bool layer_has_backward(const struct layer *layer);

/* Random values that the layer's types hold exactly; the same ones each time. */
struct operands operands_make(const struct layer_case *row, const struct layer *layer,
                              struct usage usage);
void operands_free(struct operands *operands);

/* The values as an array of their type, to be released with free. */
void *operand_encode(const struct operand *operand);

/* Runs the reference's forward, and its backward if asked, on the operands. */
void reference_run(const struct layer *layer, struct usage usage, bool backward,
                   struct operands *operands);

/* The fp32 batch statistics of a tensor with this many channels. Release its values with free. */
struct operand operand_stats(const struct operand *tensor, int64_t channels);

/* Set for a device that rounds fp32 operands to bf16. */
extern bool operands_fit_bf16;

#endif
