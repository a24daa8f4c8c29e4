#include "layers/conv/cuda/cudnn/graph.h"

/* Every step at once takes this many. */
enum { MAX_OPERATIONS = 12 };
/* What tensor cores' engines need. Parameters and the arena's buffers have at least this. */
enum { OPERAND_ALIGNMENT = 16 };
/* In place of an operand, for a tensor that is never stored. */
enum { VIRTUAL = -1 };

struct builder {
    struct cudnn_descriptors *owner;
    const struct cudnn_convolution *convolution;
    struct cudnn_graph *graph;
    void *operations[MAX_OPERATIONS];
    int operation_count, virtual_count;
};

struct cudnn_convolution cudnn_convolution_of(const struct conv_problem *problem,
                                              enum conv_pass pass, int64_t batch, unsigned steps)
{
    const struct shape x = problem->x, y = problem->y;
    const rondo_window *window = &problem->window;
    return (struct cudnn_convolution){
        .x = {batch, x.c, x.h, x.w},
        .w = {y.c, x.c / problem->groups, window->kernel[0], window->kernel[1]},
        .y = {batch, y.c, y.h, y.w},
        .padding = {window->padding[0], window->padding[1]},
        .stride = {window->stride[0], window->stride[1]},
        .dilation = {problem->dilation[0], problem->dilation[1]},
        .pass = pass,
        .type = x.type,
        .steps = steps,
        .tensor_cores = x.type == DTYPE_BF16 || problem->device->tf32,
    };
}

static void *tensor(struct builder *builder, int operand, const int64_t dims[4], enum dtype type)
{
    struct cudnn_graph *graph = builder->graph;
    const int64_t id = operand == VIRTUAL ? OPERAND_COUNT + builder->virtual_count++ : operand;
    if (operand != VIRTUAL)
        graph->operands[graph->operand_count++] = id;
    const int64_t strides[] = {dims[2] * dims[3] * dims[1], 1, dims[3] * dims[1], dims[1]};
    const struct cudnn_attribute attributes[] = {
        INT64_ATTRIBUTE(CUDNN_ATTR_TENSOR_UNIQUE_ID, id),
        BOOL_ATTRIBUTE(CUDNN_ATTR_TENSOR_IS_VIRTUAL, operand == VIRTUAL),
        ENUM_ATTRIBUTE(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                       type == DTYPE_BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT),
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, COUNT_OF(strides), dims},
        ARRAY_ATTRIBUTE(CUDNN_ATTR_TENSOR_STRIDES, strides),
        INT64_ATTRIBUTE(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, OPERAND_ALIGNMENT),
    };
    return CUDNN_DESCRIBE(builder->owner, CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes);
}

/* One value for each channel of a tensor with these dimensions. */
static void *per_channel(struct builder *builder, enum cudnn_operand operand, const int64_t dims[4])
{
    return tensor(builder, operand, (int64_t[]){1, dims[1], 1, 1}, DTYPE_F32);
}

#define ADD_OPERATION(builder, kind, attributes)           \
    ((builder)->operations[(builder)->operation_count++] = \
         CUDNN_DESCRIBE((builder)->owner, kind, attributes))

/* y = mode(x, b), where b may be NULL. */
static void add_pointwise(struct builder *builder, unsigned mode, void *x, void *b, void *y)
{
    const struct cudnn_attribute arithmetic[] = {
        ENUM_ATTRIBUTE(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode),
        ENUM_ATTRIBUTE(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT),
        {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
         mode == CUDNN_POINTWISE_RELU_FWD, &(unsigned){CUDNN_PROPAGATE_NAN}},
    };
    void *how = CUDNN_DESCRIBE(builder->owner, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, arithmetic);
    const struct cudnn_attribute attributes[] = {
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how),
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x),
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b),
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y),
    };
    ADD_OPERATION(builder, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, attributes);
}

/* Pointwise operations, each on the result of the one before. */
struct chain {
    struct fused {
        unsigned mode;
        void *operand;
    } links[4];
    int count;
};

static void extend(struct chain *chain, unsigned mode, void *operand)
{
    chain->links[chain->count++] = (struct fused){mode, operand};
}

/* What passes between the links is fp32, so only `last` is rounded. */
static void add_chain(struct builder *builder, const struct chain *chain, const int64_t dims[4],
                      void *first, void *last)
{
    void *from = first;
    for (int i = 0; i < chain->count; i++) {
        void *to = i + 1 < chain->count ? tensor(builder, VIRTUAL, dims, DTYPE_F32) : last;
        add_pointwise(builder, chain->links[i].mode, from, chain->links[i].operand, to);
        from = to;
    }
}

/* Returns the normalised x. */
static void *add_norm(struct builder *builder, void *x)
{
    const struct cudnn_convolution *convolution = builder->convolution;
    struct chain chain = {0};
    extend(&chain, CUDNN_POINTWISE_SUB, per_channel(builder, OPERAND_NORM_MEAN, convolution->x));
    extend(&chain, CUDNN_POINTWISE_MUL, per_channel(builder, OPERAND_NORM_SCALE, convolution->x));
    extend(&chain, CUDNN_POINTWISE_ADD, per_channel(builder, OPERAND_NORM_BIAS, convolution->x));
    if (convolution->steps & STEP_NORM_RELU)
        extend(&chain, CUDNN_POINTWISE_RELU_FWD, NULL);
    void *normalized = tensor(builder, VIRTUAL, convolution->x, convolution->type);
    add_chain(builder, &chain, convolution->x, x, normalized);
    return normalized;
}

static struct chain epilogue_of(struct builder *builder)
{
    const struct cudnn_convolution *convolution = builder->convolution;
    struct chain chain = {0};
    if (convolution->steps & STEP_AFFINE) {
        extend(&chain, CUDNN_POINTWISE_MUL, per_channel(builder, OPERAND_SCALE, convolution->y));
        extend(&chain, CUDNN_POINTWISE_ADD, per_channel(builder, OPERAND_SHIFT, convolution->y));
    }
    if (convolution->steps & STEP_RESIDUAL)
        extend(&chain, CUDNN_POINTWISE_ADD,
               tensor(builder, OPERAND_RESIDUAL, convolution->y, convolution->type));
    if (convolution->steps & STEP_RELU)
        extend(&chain, CUDNN_POINTWISE_RELU_FWD, NULL);
    return chain;
}

/* cuDNN before 9.11 refuses the last attribute. */
static void add_channel_sums(struct builder *builder, void *x, enum cudnn_operand operand)
{
    const struct cudnn_attribute arithmetic[] = {
        ENUM_ATTRIBUTE(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
                       CUDNN_REDUCE_TENSOR_ADD),
        ENUM_ATTRIBUTE(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT),
        BOOL_ATTRIBUTE(CUDNN_ATTR_REDUCTION_IS_DETERMINISTIC, true),
    };
    void *how = CUDNN_DESCRIBE(builder->owner, CUDNN_BACKEND_REDUCTION_DESCRIPTOR, arithmetic);
    void *sums = per_channel(builder, operand, builder->convolution->y);
    const struct cudnn_attribute attributes[] = {
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_OPERATION_REDUCTION_DESC, how),
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x),
        DESCRIPTOR_ATTRIBUTE(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, sums),
    };
    ADD_OPERATION(builder, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, attributes);
}

/* Not with GenStats, which has no deterministic form, and whose engines carry no note to say so. */
static void add_statistics(struct builder *builder, void *y)
{
    void *squares = tensor(builder, VIRTUAL, builder->convolution->y, DTYPE_F32);
    add_channel_sums(builder, y, OPERAND_SUMS);
    add_pointwise(builder, CUDNN_POINTWISE_MUL, y, y, squares);
    add_channel_sums(builder, squares, OPERAND_SQUARES);
}

/* cuDNN finds the number of groups from the channels of x and w. */
static void *describe_window(struct builder *builder)
{
    const struct cudnn_convolution *convolution = builder->convolution;
    const struct cudnn_attribute attributes[] = {
        INT64_ATTRIBUTE(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2),
        ENUM_ATTRIBUTE(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT),
        ENUM_ATTRIBUTE(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                       CUDNN_CROSS_CORRELATION),
        ARRAY_ATTRIBUTE(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, convolution->padding),
        ARRAY_ATTRIBUTE(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, convolution->padding),
        ARRAY_ATTRIBUTE(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, convolution->stride),
        ARRAY_ATTRIBUTE(CUDNN_ATTR_CONVOLUTION_DILATIONS, convolution->dilation),
    };
    return CUDNN_DESCRIBE(builder->owner, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes);
}

/* Each pass has its own names for the same attributes. */
static const struct pass_names {
    unsigned kind, window, alpha, beta, x, w, y;
} pass_names[CONV_PASSES] = {
#define NAMES(kind, stem, x, w, y)                                                              \
    {                                                                                           \
        (kind), stem##_CONV_DESC, stem##_ALPHA, stem##_BETA, stem##_##x, stem##_##w, stem##_##y \
    }
    [CONV_FORWARD] = NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD, X, W, Y),
    [CONV_DGRAD] = NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
    [CONV_WGRAD] = NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
#undef NAMES
};

static void add_convolution(struct builder *builder, void *x, void *w, void *y)
{
    const struct pass_names *names = &pass_names[builder->convolution->pass];
    void *window = describe_window(builder);
    const struct cudnn_attribute attributes[] = {
        DESCRIPTOR_ATTRIBUTE(names->window, window),
        DESCRIPTOR_ATTRIBUTE(names->x, x),
        DESCRIPTOR_ATTRIBUTE(names->w, w),
        DESCRIPTOR_ATTRIBUTE(names->y, y),
        FLOAT_ATTRIBUTE(names->alpha, 1),
        FLOAT_ATTRIBUTE(names->beta, builder->convolution->steps & STEP_ACCUMULATE ? 1 : 0),
    };
    ADD_OPERATION(builder, names->kind, attributes);
}

static void add_operations(struct builder *builder)
{
    const struct cudnn_convolution *convolution = builder->convolution;
    void *x = tensor(builder, OPERAND_X, convolution->x, convolution->type);
    void *w = tensor(builder, OPERAND_W, convolution->w, convolution->type);
    void *y = tensor(builder, OPERAND_Y, convolution->y, convolution->type);
    if (convolution->steps & STEP_NORM)
        x = add_norm(builder, x);
    const struct chain epilogue = epilogue_of(builder);
    void *sums = epilogue.count > 0 ? tensor(builder, VIRTUAL, convolution->y, DTYPE_F32) : y;
    add_convolution(builder, x, w, sums);
    add_chain(builder, &epilogue, convolution->y, sums, y);
    if (convolution->steps & STEP_STATISTICS)
        add_statistics(builder, y);
}

rondo_status cudnn_describe_graph(struct cudnn_descriptors *owner, struct cudnnContext *handle,
                                  const struct cudnn_convolution *convolution,
                                  struct cudnn_graph *graph)
{
    struct builder builder = {.owner = owner, .convolution = convolution, .graph = graph};
    *graph = (struct cudnn_graph){0};
    add_operations(&builder);
    const struct cudnn_attribute attributes[] = {
        POINTER_ATTRIBUTE(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle),
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, builder.operation_count,
         builder.operations},
    };
    graph->descriptor = CUDNN_DESCRIBE(owner, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, attributes);
    return owner->status;
}
