/* Reading an operation graph out of its descriptors, and checking it. */
#include "tests/sim/cudnn/cudnn.h"

#include <string.h>

static bool is_dense_nhwc(const struct sim_tensor *tensor, const int64_t *strides)
{
    const int64_t row = tensor->w * tensor->c;
    const int64_t dense[] = {tensor->h * row, 1, row, tensor->c};
    return tensor_elements(tensor) > 0 && memcmp(strides, dense, sizeof dense) == 0;
}

static bool same_shape(const struct sim_tensor *a, const struct sim_tensor *b)
{
    return a->n == b->n && a->c == b->c && a->h == b->h && a->w == b->w;
}

static bool is_per_channel_of(const struct sim_tensor *vector, const struct sim_tensor *tensor)
{
    return vector->c == tensor->c && tensor_elements(vector) == tensor->c;
}

/* The index of the operation's tensor, which is added if its id is new; or NO_TENSOR. */
static int tensor_in(struct sim_graph *graph, const struct sim_descriptor *operation, unsigned name)
{
    const struct sim_descriptor *descriptor = descriptor_in(operation, name);
    if (!descriptor)
        return NO_TENSOR;
    const int64_t *dims = attribute_of(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS)->integers;
    const struct sim_tensor tensor = {
        .id = attribute_of(descriptor, CUDNN_ATTR_TENSOR_UNIQUE_ID)->integers[0],
        .alignment = attribute_of(descriptor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)->integers[0],
        .n = dims[0],
        .c = dims[1],
        .h = dims[2],
        .w = dims[3],
        .bf16 = attribute_of(descriptor, CUDNN_ATTR_TENSOR_DATA_TYPE)->enumerator ==
                CUDNN_DATA_BFLOAT16,
        .is_virtual = attribute_of(descriptor, CUDNN_ATTR_TENSOR_IS_VIRTUAL)->flag,
    };
    if (!is_dense_nhwc(&tensor, attribute_of(descriptor, CUDNN_ATTR_TENSOR_STRIDES)->integers))
        sim_fault("cuDNN's tensor %lld is not dense NHWC", (long long)tensor.id);
    int index = 0;
    while (index < graph->tensor_count && graph->tensors[index].id != tensor.id)
        index++;
    if (index == MAX_TENSORS)
        sim_fault("a cuDNN graph has more than %d tensors", MAX_TENSORS);
    if (index == graph->tensor_count)
        graph->tensors[graph->tensor_count++] = tensor;
    else if (!same_shape(&graph->tensors[index], &tensor))
        sim_fault("two of cuDNN's tensors have the id %lld", (long long)tensor.id);
    return index;
}

static bool has_output_size(const struct sim_operation *operation, int axis, int64_t input,
                            int64_t taps, int64_t output)
{
    const int64_t extent = (taps - 1) * operation->dilation[axis] + 1;
    return output == (input + 2 * operation->padding[axis] - extent) / operation->stride[axis] + 1;
}

static bool read_window(const struct sim_descriptor *window, struct sim_operation *operation)
{
    const size_t bytes = sizeof operation->padding;
    memcpy(operation->padding, attribute_of(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)->integers,
           bytes);
    memcpy(operation->stride, attribute_of(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)->integers,
           bytes);
    memcpy(operation->dilation, attribute_of(window, CUDNN_ATTR_CONVOLUTION_DILATIONS)->integers,
           bytes);
    const int64_t *after = attribute_of(window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)->integers;
    return memcmp(operation->padding, after, bytes) == 0 &&
           attribute_of(window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS)->integers[0] == 2 &&
           attribute_of(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)->enumerator == CUDNN_DATA_FLOAT &&
           attribute_of(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE)->enumerator ==
               CUDNN_CROSS_CORRELATION;
}

struct convolution_names {
    unsigned alpha, beta, window, x, w, y;
};
#define NAMES(stem, x, w, y)                                                            \
    (struct convolution_names)                                                          \
    {                                                                                   \
        stem##_ALPHA, stem##_BETA, stem##_CONV_DESC, stem##_##x, stem##_##w, stem##_##y \
    }

static bool read_convolution(struct sim_graph *graph, const struct sim_descriptor *descriptor,
                             struct convolution_names names, struct sim_operation *operation)
{
    operation->alpha = attribute_of(descriptor, names.alpha)->real;
    operation->beta = attribute_of(descriptor, names.beta)->real;
    operation->x = tensor_in(graph, descriptor, names.x);
    operation->w = tensor_in(graph, descriptor, names.w);
    operation->y = tensor_in(graph, descriptor, names.y);
    const bool dgrad =
        operation->kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
    const bool wgrad =
        operation->kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
    operation->inputs[0] = dgrad ? operation->y : operation->x;
    operation->inputs[1] = wgrad ? operation->y : operation->w;
    operation->output = dgrad ? operation->x : wgrad ? operation->w : operation->y;

    const struct sim_tensor *x = &graph->tensors[operation->x], *w = &graph->tensors[operation->w],
                            *y = &graph->tensors[operation->y];
    return read_window(descriptor_in(descriptor, names.window), operation) && x->n == y->n &&
           w->n == y->c && x->c % w->c == 0 && y->c % (x->c / w->c) == 0 && x->bf16 == w->bf16 &&
           (y->is_virtual || y->bf16 == x->bf16) &&
           has_output_size(operation, 0, x->h, w->h, y->h) &&
           has_output_size(operation, 1, x->w, w->w, y->w);
}

static bool read_pointwise(struct sim_graph *graph, const struct sim_descriptor *descriptor,
                           struct sim_operation *operation)
{
    const struct sim_descriptor *how =
        descriptor_in(descriptor, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    operation->mode = attribute_of(how, CUDNN_ATTR_POINTWISE_MODE)->enumerator;
    operation->propagates_nan =
        attribute_of(how, CUDNN_ATTR_POINTWISE_NAN_PROPAGATION)->enumerator == CUDNN_PROPAGATE_NAN;
    operation->inputs[0] = tensor_in(graph, descriptor, CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
    operation->inputs[1] = tensor_in(graph, descriptor, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    operation->output = tensor_in(graph, descriptor, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    const struct sim_tensor *x = &graph->tensors[operation->inputs[0]];
    if (!same_shape(x, &graph->tensors[operation->output]) ||
        attribute_of(how, CUDNN_ATTR_POINTWISE_MATH_PREC)->enumerator != CUDNN_DATA_FLOAT)
        return false;
    if (operation->inputs[1] == NO_TENSOR)
        return operation->mode == CUDNN_POINTWISE_RELU_FWD;
    const struct sim_tensor *b = &graph->tensors[operation->inputs[1]];
    return operation->mode != CUDNN_POINTWISE_RELU_FWD &&
           (same_shape(b, x) || is_per_channel_of(b, x));
}

static bool read_reduction(struct sim_graph *graph, const struct sim_descriptor *descriptor,
                           struct sim_operation *operation)
{
    const struct sim_descriptor *how =
        descriptor_in(descriptor, CUDNN_ATTR_OPERATION_REDUCTION_DESC);
    if (!attribute_of(how, CUDNN_ATTR_REDUCTION_IS_DETERMINISTIC)->flag)
        sim_fault("a cuDNN reduction would add with atomics");
    operation->inputs[0] = tensor_in(graph, descriptor, CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
    operation->inputs[1] = NO_TENSOR;
    operation->output = tensor_in(graph, descriptor, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    return attribute_of(how, CUDNN_ATTR_REDUCTION_OPERATOR)->enumerator ==
               CUDNN_REDUCE_TENSOR_ADD &&
           is_per_channel_of(&graph->tensors[operation->output],
                             &graph->tensors[operation->inputs[0]]);
}

static bool read_operation(struct sim_graph *graph, const struct sim_descriptor *descriptor)
{
    struct sim_operation *operation = &graph->operations[graph->operation_count++];
    operation->kind = descriptor->kind;
    switch (descriptor->kind) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return read_convolution(
            graph, descriptor, NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD, X, W, Y), operation);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return read_convolution(graph, descriptor,
                                NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
                                operation);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return read_convolution(graph, descriptor,
                                NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
                                operation);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return read_pointwise(graph, descriptor, operation);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return read_reduction(graph, descriptor, operation);
    default:
        return false;
    }
}

bool graph_gather(struct sim_descriptor *descriptor)
{
    const struct sim_attribute *operations =
        attribute_of(descriptor, CUDNN_ATTR_OPERATIONGRAPH_OPS);
    for (int64_t i = 0; i < operations->count; i++) {
        if (!read_operation(&descriptor->graph, operations->pointers[i]))
            return false;
    }
    return true;
}
