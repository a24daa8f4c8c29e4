/* What the tests of the public API share. RONDO_TEST_DEVICE is "cpu", "cuda-fp32" or "cuda-bf16".
 */
#ifndef TESTS_API_FIXTURE_H
#define TESTS_API_FIXTURE_H

#include "tests/support/test.h"
#include "util/numeric.h"

#include <rondo/rondo.h>

/* Open during each test of an api_case, on all ranks. */
extern rondo_context *context;

TCase *api_case(Suite *suite, const char *name);
rondo_context_options test_context_options(void);
bool on_gpu(void);
bool in_bf16(void);

int own_rank(void);

/* A context on this rank alone. */
rondo_context *lone_context(void);

rondo_graph *new_graph(void);

/* A network for training, with input gradients. Destroys the graph. */
rondo_network *new_network(rondo_context *where, rondo_graph *graph, int64_t batch);

/* Normal numbers that depend on `key` alone. */
void fill_normal(float *values, int64_t count, uint64_t key);

/* Equal within the device's rounding, measured against the largest wanted value. */
void check_near(const float *got, const float *want, int64_t count, const char *what);

/* Every parameter of two networks is that near, or with `exactly` has the same bits. */
void check_same_parameters(rondo_network *got, rondo_network *want, bool exactly);

/* y = x + sin(frequency x) by channel, as in examples/custom_layer.c, with kernels for both back
 * ends. Its config is a fault that the CPU's backward then has. */
enum fault {
    FAULT_NONE,
    FAULT_FACTOR_IN_INPUT_GRADIENT,
    FAULT_IN_LAST_ELEMENT,
    FAULT_SCALE_OF_PARAMETER_GRADIENT,
    FAULT_SCALE_OF_INPUT_GRADIENT,
    FAULT_IGNORES_ACCUMULATE,
    FAULT_OVERWRITES_PARAMETER_GRADIENT,
    FAULT_NAN,
    FAULT_FAILS,
};
rondo_layer_type ripple_type(void);
rondo_value add_ripple(rondo_graph *graph, const char *name, rondo_value x, enum fault fault);

/* 4x4x1 images whose label, one of 4, is their bright row. */
enum { ROW_SAMPLES = 24, ROW_SIDE = 4 };
struct rows {
    float images[ROW_SAMPLES][ROW_SIDE * ROW_SIDE];
    int32_t labels[ROW_SAMPLES];
};
const struct rows *rows(void);
rondo_array_options rows_as_arrays(void);

#endif
