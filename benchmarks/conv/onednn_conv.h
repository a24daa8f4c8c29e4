/* One pass of a convolution in oneDNN, with operands that are already in its layout. */
#ifndef BENCHMARKS_CONV_ONEDNN_CONV_H
#define BENCHMARKS_CONV_ONEDNN_CONV_H

#include "benchmarks/conv/timing.h"

#include <oneapi/dnnl/dnnl.h>

/* Of the images. oneDNN always chooses the weights' layout. */
enum layout { LAYOUT_OWN_CHOICE, LAYOUT_NHWC, LAYOUT_COUNT };

struct onednn_conv {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t forward, backward;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t operands[4];
    void *buffers[4];
    struct device *device;
    double seconds; /* the best so far */
};

/* Takes a zeroed `conv`, which is to be closed even after a failure. */
rondo_status onednn_conv_open(struct onednn_conv *conv, const struct layer *layer, enum pass pass,
                              enum layout layout);
rondo_status onednn_conv_time(struct onednn_conv *conv);
void onednn_conv_close(struct onednn_conv *conv);

#endif
