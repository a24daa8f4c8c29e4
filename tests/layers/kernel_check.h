/* Holding each algorithm of one back end to the reference, on one case at a time. */
#ifndef TESTS_LAYERS_KERNEL_CHECK_H
#define TESTS_LAYERS_KERNEL_CHECK_H

#include "layers/post_ops.h"
#include "tests/layers/reference.h"

enum { MAX_ALGORITHMS = 32 };

/* A fixture, for the back end that support/devices.h chooses. */
extern struct device *test_device;
void open_device(void);
void close_device(void);

/* Only these algorithms are checked; NULL stands for all. */
extern const char *checked_family;

/* How often each of a layer's algorithms has been given these things to do. */
extern struct coverage {
    int layers, passes[3], applies, fuses_drelu;
} coverage[MAX_ALGORITHMS];

const char *const *algorithms_of(const struct layer_type *type);

/* Fails if no algorithm takes the case. */
void check_case(const struct layer_case *row, struct usage usage);
void check_case_in_each_usage(const struct layer_case *row);

/* Runs the layer behind a batch norm with that epilogue, which offers it its fusions. */
void check_consumer(const struct layer_case *row, struct post_ops post_ops, struct usage usage);
void check_consumer_behind_each_norm(const struct layer_case *row);

/* Returns how many algorithms took the case. */
int check_nan_reaches_output(const struct layer_case *row);
void check_nan_reaches_consumers_output(const struct layer_case *row);

#endif
