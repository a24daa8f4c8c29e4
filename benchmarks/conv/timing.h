/* Timing the passes of a ResNet's convolutions, for conv_bench and onednn_bench. */
#ifndef BENCHMARKS_CONV_TIMING_H
#define BENCHMARKS_CONV_TIMING_H

#include "engine/graph/graph.h"
#include "layers/conv/conv.h"

enum pass { FORWARD, DATA_GRADIENT, WEIGHT_GRADIENT, PASS_COUNT };
enum { ROUNDS = 5, MAX_BUFFERS = 12 };

/* One distinct convolution, ready to run. */
struct conv_timing {
    struct layer layer;
    int count;  /* of the network's layers that have this shape */
    bool first; /* in the network, so it has no data gradient */
    struct layer_call call;
    void *buffers[MAX_BUFFERS];
    int buffer_count;
    double forward, weight_gradient, both_gradients; /* the best seconds so far */
};

/* Runs each pass once more. */
rondo_status conv_timing_round(struct conv_timing *timing);

/* A layer makes both gradients in one call, so the data gradient's time is a difference. */
double conv_timing_seconds(const struct conv_timing *timing, enum pass pass);

double conv_timing_gigaflop(const struct conv_timing *timing);

/* The first columns of a table with a row for each convolution. */
#define CONV_SHAPE_HEADING "#count   n    h    w    c    k kernel stride pad"
void conv_timing_print_shape(const struct conv_timing *timing);

/* Calls `visit` for each distinct convolution of the network that MODEL HxWxC BATCH describe. */
typedef rondo_status conv_visitor(struct conv_timing *timing, void *state);
rondo_status conv_timing_each(char *const words[3], struct device *device, conv_visitor *visit,
                              void *state);

/* Runs a program that opens a device, prints its failure, and returns its exit status. */
int conv_timing_main(rondo_status (*run)(int argc, char **argv, struct device **device), int argc,
                     char **argv);

#endif
