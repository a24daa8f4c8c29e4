/* Descriptors, and the attributes that each kind takes. */
#include "tests/sim/cudnn/cudnn.h"

#include <stdlib.h>
#include <string.h>

/* A `least` of 0 makes an attribute optional. */
static const struct rule {
    unsigned kind, name, type;
    int64_t least, most;
} rules[] = {
#define RULE(kind, name, type, least, most)                                                      \
    {                                                                                            \
        CUDNN_BACKEND_##kind##_DESCRIPTOR, CUDNN_ATTR_##name, CUDNN_TYPE_##type, (least), (most) \
    }
#define ONE(kind, name, type) RULE(kind, kind##_##name, type, 1, 1)
#define PASS(kind, stem, x, w, y)                                                \
    RULE(kind, stem##_ALPHA, FLOAT, 1, 1), RULE(kind, stem##_BETA, FLOAT, 1, 1), \
        RULE(kind, stem##_CONV_DESC, BACKEND_DESCRIPTOR, 1, 1),                  \
        RULE(kind, stem##_##x, BACKEND_DESCRIPTOR, 1, 1),                        \
        RULE(kind, stem##_##w, BACKEND_DESCRIPTOR, 1, 1),                        \
        RULE(kind, stem##_##y, BACKEND_DESCRIPTOR, 1, 1)
    ONE(TENSOR, UNIQUE_ID, INT64),
    ONE(TENSOR, DATA_TYPE, DATA_TYPE),
    ONE(TENSOR, BYTE_ALIGNMENT, INT64),
    RULE(TENSOR, TENSOR_DIMENSIONS, INT64, 4, 4),
    RULE(TENSOR, TENSOR_STRIDES, INT64, 4, 4),
    RULE(TENSOR, TENSOR_IS_VIRTUAL, BOOLEAN, 0, 1),
    ONE(CONVOLUTION, SPATIAL_DIMS, INT64),
    ONE(CONVOLUTION, COMP_TYPE, DATA_TYPE),
    ONE(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE),
    RULE(CONVOLUTION, CONVOLUTION_PRE_PADDINGS, INT64, 2, 2),
    RULE(CONVOLUTION, CONVOLUTION_POST_PADDINGS, INT64, 2, 2),
    RULE(CONVOLUTION, CONVOLUTION_FILTER_STRIDES, INT64, 2, 2),
    RULE(CONVOLUTION, CONVOLUTION_DILATIONS, INT64, 2, 2),
    PASS(OPERATION_CONVOLUTION_FORWARD, OPERATION_CONVOLUTION_FORWARD, X, W, Y),
    PASS(OPERATION_CONVOLUTION_BACKWARD_DATA, OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
    PASS(OPERATION_CONVOLUTION_BACKWARD_FILTER, OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
    ONE(POINTWISE, MODE, POINTWISE_MODE),
    ONE(POINTWISE, MATH_PREC, DATA_TYPE),
    RULE(POINTWISE, POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, 0, 1),
    ONE(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR),
    ONE(OPERATION_POINTWISE, XDESC, BACKEND_DESCRIPTOR),
    ONE(OPERATION_POINTWISE, YDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_POINTWISE, OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, 0, 1),
    ONE(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE),
    ONE(REDUCTION, COMP_TYPE, DATA_TYPE),
    RULE(REDUCTION, REDUCTION_IS_DETERMINISTIC, BOOLEAN, 0, 1),
    ONE(OPERATION_REDUCTION, DESC, BACKEND_DESCRIPTOR),
    ONE(OPERATION_REDUCTION, XDESC, BACKEND_DESCRIPTOR),
    ONE(OPERATION_REDUCTION, YDESC, BACKEND_DESCRIPTOR),
    ONE(OPERATIONGRAPH, HANDLE, HANDLE),
    RULE(OPERATIONGRAPH, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 1, MAX_OPERATIONS),
    ONE(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    ONE(ENGINEHEUR, MODE, HEUR_MODE),
    ONE(EXECUTION_PLAN, HANDLE, HANDLE),
    ONE(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR),
    RULE(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, INT64, 1, MAX_TENSORS),
    RULE(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, VOID_PTR, 1, MAX_TENSORS),
    ONE(VARIANT_PACK, WORKSPACE, VOID_PTR),
};

static size_t bytes_of_type(unsigned type)
{
    switch (type) {
    case CUDNN_TYPE_BOOLEAN:
        return sizeof(bool);
    case CUDNN_TYPE_INT64:
        return sizeof(int64_t);
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        return sizeof(void *);
    default: /* a float or an enum */
        return sizeof(unsigned);
    }
}

const struct sim_attribute *attribute_of(const struct sim_descriptor *descriptor, unsigned name)
{
    static const struct sim_attribute unset;
    for (int i = 0; i < descriptor->attribute_count; i++) {
        if (descriptor->attributes[i].name == name)
            return &descriptor->attributes[i];
    }
    return &unset;
}

unsigned cudnnBackendCreateDescriptor(unsigned kind, void **descriptor)
{
    struct sim_descriptor *made = sim_new(sizeof *made);
    made->kind = kind;
    *descriptor = made;
    return CUDNN_STATUS_SUCCESS;
}

unsigned cudnnBackendDestroyDescriptor(void *descriptor)
{
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

static bool takes(unsigned kind, unsigned name, unsigned type, int64_t count)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (rule->kind == kind && rule->name == name)
            return rule->type == type && count >= max64(1, rule->least) && count <= rule->most;
    }
    return false;
}

unsigned cudnnBackendSetAttribute(void *descriptor, unsigned name, unsigned type, int64_t count,
                                  const void *values)
{
    struct sim_descriptor *target = descriptor;
    if (target->finalized || !takes(target->kind, name, type, count) ||
        attribute_of(target, name)->count > 0)
        return CUDNN_STATUS_BAD_PARAM;
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        if (!((struct sim_descriptor *const *)values)[i]->finalized)
            return CUDNN_STATUS_BAD_PARAM;
    }
    struct sim_attribute *attribute = &target->attributes[target->attribute_count++];
    attribute->name = name;
    attribute->count = count;
    memcpy(attribute->integers, values, (size_t)count * bytes_of_type(type));
    return CUDNN_STATUS_SUCCESS;
}

static bool is_complete(const struct sim_descriptor *descriptor)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (rule->kind == descriptor->kind &&
            attribute_of(descriptor, rule->name)->count < rule->least)
            return false;
    }
    return true;
}

static void inherit(struct sim_descriptor *descriptor, unsigned name)
{
    descriptor->graph = descriptor_in(descriptor, name)->graph;
    descriptor->engine = descriptor_in(descriptor, name)->engine;
}

unsigned cudnnBackendFinalize(void *descriptor)
{
    struct sim_descriptor *target = descriptor;
    if (!is_complete(target) ||
        (target->kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && !graph_gather(target)))
        return CUDNN_STATUS_BAD_PARAM;
    if (target->kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        inherit(target, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    if (target->kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        if (capture_forbid() != cudaSuccess)
            sim_fault("a cuDNN plan is built during a capture");
        inherit(target, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    }
    target->finalized = true;
    return CUDNN_STATUS_SUCCESS;
}
