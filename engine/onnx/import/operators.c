/* The operators that rondo imports. docs/reference/onnx.md lists them, with their limits. */
#include "engine/onnx/import/import.h"

// clang-format off
#define ROW(name, call, operands, least_inputs) {#name, call, operands, least_inputs, NULL, 0, 0}
#define ACTIVATION(name, type, alpha, beta) {#name, import_activation, ON_FIRST, 1, &type##_layer, alpha, beta}
#define FOLDED(name, inputs) ROW(name, fold_elementwise, ON_CONSTANTS, inputs)

static const struct operator_row rows[] = {
    ROW(Conv, import_conv, ON_DATA, 2),
    ROW(ConvTranspose, import_conv, ON_DATA, 2),
    ROW(Gemm, import_gemm, ON_DATA, 2),
    ROW(MatMul, import_matmul, ON_DATA, 2),
    ROW(AveragePool, import_pool, ON_DATA, 1),
    ROW(MaxPool, import_pool, ON_DATA, 1),
    ROW(GlobalAveragePool, import_global_pool, ON_DATA, 1),
    ROW(GlobalMaxPool, import_global_pool, ON_DATA, 1),
    ROW(ReduceL2, import_reduce, ON_FIRST, 1),
    ROW(ReduceMax, import_reduce, ON_FIRST, 1),
    ROW(ReduceMean, import_reduce, ON_FIRST, 1),
    ROW(ReduceSum, import_reduce, ON_FIRST, 1),
    ROW(Softmax, import_softmax, ON_DATA, 1),
    ROW(LogSoftmax, import_softmax, ON_DATA, 1),

    ROW(BatchNormalization, import_batch_norm, ON_DATA, 5),
    ROW(GroupNormalization, import_group_norm, ON_DATA, 3),
    ROW(InstanceNormalization, import_instance_norm, ON_DATA, 3),
    ROW(LayerNormalization, import_layer_norm, ON_DATA, 2),
    ROW(Dropout, import_dropout, ON_DATA, 1),
    ROW(RandomUniformLike, import_random, ON_FIRST, 1),

    ACTIVATION(Abs, abs, 0, 0),
    ACTIVATION(Elu, elu, 1, 1),
    ACTIVATION(Erf, erf, 0, 0),
    ACTIVATION(Exp, exp, 0, 0),
    ACTIVATION(HardSigmoid, hard_sigmoid, 0.2, 0.5),
    ACTIVATION(HardSwish, hard_swish, 0, 0),
    ACTIVATION(LeakyRelu, leaky_relu, 0.01, 0),
    ACTIVATION(Log, log, 0, 0),
    ACTIVATION(Mish, mish, 0, 0),
    ACTIVATION(Neg, affine, -1, 0),
    ACTIVATION(Reciprocal, reciprocal, 0, 0),
    ACTIVATION(Relu, relu, 0, 0),
    ACTIVATION(Selu, elu, 1.6732632423543772, 1.0507009873554805),
    ACTIVATION(Sigmoid, sigmoid, 0, 0),
    ACTIVATION(Softplus, softplus, 0, 0),
    ACTIVATION(Sqrt, sqrt, 0, 0),
    ACTIVATION(Tanh, tanh, 0, 0),
    ROW(Clip, import_clip, ON_FIRST, 1),
    ROW(Gelu, import_gelu, ON_FIRST, 1),
    ROW(PRelu, import_prelu, ON_DATA, 2),
    ROW(Pow, import_power, ON_FIRST, 2),

    ROW(Add, import_add, ON_ANY, 2),
    ROW(Sum, import_add, ON_ANY, 1),
    ROW(Sub, import_subtract, ON_ANY, 2),
    ROW(Mul, import_multiply, ON_ANY, 2),
    ROW(Div, import_divide, ON_ANY, 2),
    ROW(Max, import_extreme, ON_ANY, 1),
    ROW(Min, import_extreme, ON_ANY, 1),
    ROW(Where, import_where, ON_ANY, 3),

    ROW(Identity, import_identity, ON_FIRST, 1),
    ROW(Cast, import_cast, ON_FIRST, 1),
    ROW(CastLike, import_cast, ON_FIRST, 2),
    ROW(Reshape, import_reshape, ON_FIRST, 2),
    ROW(AsStrided, import_as_strided, ON_DATA, 4),
    ROW(Flatten, import_flatten, ON_FIRST, 1),
    ROW(Squeeze, import_squeeze, ON_FIRST, 1),
    ROW(Unsqueeze, import_unsqueeze, ON_FIRST, 1),
    ROW(Transpose, import_transpose, ON_FIRST, 1),
    ROW(DepthToSpace, import_depth_to_space, ON_FIRST, 1),
    ROW(SpaceToDepth, import_space_to_depth, ON_FIRST, 1),
    ROW(Expand, import_expand, ON_FIRST, 2),
    ROW(Concat, import_concat, ON_ANY, 1),
    ROW(Slice, import_slice, ON_FIRST, 3),
    ROW(Split, import_split, ON_FIRST, 1),
    ROW(SplitToSequence, import_split, ON_FIRST, 1),
    ROW(SequenceAt, import_sequence_at, ON_FIRST, 2),
    ROW(Gather, import_gather, ON_FIRST, 2),
    ROW(GatherND, import_gather_nd, ON_FIRST, 2),
    ROW(Pad, import_pad, ON_DATA, 2),
    ROW(Resize, import_resize, ON_DATA, 1),

    ROW(Shape, import_shape, ON_FIRST, 1),
    ROW(Size, import_shape, ON_FIRST, 1),
    ROW(Constant, import_constant, ON_CONSTANTS, 0),
    ROW(ConstantOfShape, import_filled, ON_CONSTANTS, 1),
    ROW(Range, import_range, ON_CONSTANTS, 3),
    FOLDED(And, 2), FOLDED(Ceil, 1), FOLDED(Equal, 2), FOLDED(Floor, 1), FOLDED(Greater, 2),
    FOLDED(GreaterOrEqual, 2), FOLDED(Less, 2), FOLDED(LessOrEqual, 2), FOLDED(Mod, 2),
    FOLDED(Not, 1), FOLDED(Or, 2), FOLDED(Round, 1), FOLDED(Sign, 1), FOLDED(Xor, 2),
};
// clang-format on

const struct operator_row *operator_named(const Onnx__Node *node)
{
    for (int i = 0; is_standard_domain(node->domain) && i < COUNT_OF(rows); i++) {
        if (node_is(node, rows[i].name))
            return &rows[i];
    }
    return NULL;
}

bool operator_reads(const Onnx__Node *node, size_t input)
{
    static const char *const shape_only[] = {"Shape", "Size", "RandomUniformLike", NULL};
    return !is_among(node->operation, shape_only) && !(input == 1 && node_is(node, "CastLike"));
}
