/* One table of cases a layer. The same rows test the reference by finite differences, and every
 * kernel of every back end against the reference. */
#ifndef TESTS_LAYERS_CASES_H
#define TESTS_LAYERS_CASES_H

#include "layers/layer.h"

struct layer_case {
    const char *name;
    const struct layer_type *type;
    const void *config;
    struct {
        int64_t n, h, w, c;
    } input;
    int64_t depth;           /* of the input; 0 means 1 */
    bool second_input;       /* of the output's shape; a loss always has its labels */
    int64_t second_channels; /* or else of the first's height and width, with these channels */
    struct {
        int64_t d, h, w, c;
    } second;    /* or else of this shape */
    int repeats; /* the last input is there so many more times */
    bool inference;
    bool gpu_only; /* a fusion that the CPU never makes */
    bool bytes;    /* the input is uint8 */
    bool ties;     /* inputs are whole numbers, so that many are equal */
    double offset; /* inputs are normal, with this mean */
    double spread; /* and this standard deviation; 0 means 1 */
};

struct case_table {
    const char *name;
    const struct layer_case *cases;
    int count;
};

extern const struct case_table case_tables[];
extern const int case_table_count;

/* Layers to run behind a batch norm, which feeds their last input and offers them its fusions. */
extern const struct case_table consumer_table;

#endif
