/* The part of cuDNN 9's binary interface that rondo uses, so that a build needs no cuDNN and still
 * finds one at run time. tests/cudnn/check_abi.c holds every row to cuDNN's own header. */
#ifndef LAYERS_CONV_CUDA_CUDNN_ABI_H
#define LAYERS_CONV_CUDA_CUDNN_ABI_H

#include <cuda_runtime_api.h>
#include <stdint.h>

struct cudnnContext; /* a handle */

/* ROW(result, name, parameters). An `unsigned` stands for one of the enums. */
#define FOR_EACH_CUDNN_FUNCTION(ROW)                                                         \
    ROW(size_t, cudnnGetVersion, (void))                                                     \
    ROW(const char *, cudnnGetErrorString, (unsigned status))                                \
    ROW(unsigned, cudnnCreate, (struct cudnnContext * *handle))                              \
    ROW(unsigned, cudnnDestroy, (struct cudnnContext * handle))                              \
    ROW(unsigned, cudnnSetStream, (struct cudnnContext * handle, cudaStream_t stream))       \
    ROW(unsigned, cudnnBackendCreateDescriptor, (unsigned kind, void **descriptor))          \
    ROW(unsigned, cudnnBackendDestroyDescriptor, (void *descriptor))                         \
    ROW(unsigned, cudnnBackendFinalize, (void *descriptor))                                  \
    ROW(unsigned, cudnnBackendSetAttribute,                                                  \
        (void *descriptor, unsigned name, unsigned type, int64_t count, const void *values)) \
    ROW(unsigned, cudnnBackendGetAttribute,                                                  \
        (void *descriptor, unsigned name, unsigned type, int64_t room, int64_t *count,       \
         void *values))                                                                      \
    ROW(unsigned, cudnnBackendExecute,                                                       \
        (struct cudnnContext * handle, void *plan, void *variant_pack))

/* ROW(name, value) */
#define FOR_EACH_CUDNN_CONSTANT(ROW)                                        \
    ROW(CUDNN_STATUS_SUCCESS, 0)                                            \
    ROW(CUDNN_STATUS_BAD_PARAM, 2000)                                       \
    ROW(CUDNN_STATUS_NOT_SUPPORTED, 3000)                                   \
    ROW(CUDNN_DATA_FLOAT, 0)                                                \
    ROW(CUDNN_DATA_BFLOAT16, 9)                                             \
    ROW(CUDNN_CROSS_CORRELATION, 1)                                         \
    ROW(CUDNN_PROPAGATE_NAN, 1)                                             \
    ROW(CUDNN_REDUCE_TENSOR_ADD, 0)                                         \
    ROW(CUDNN_HEUR_MODE_A, 3)                                               \
    ROW(CUDNN_HEUR_MODE_FALLBACK, 2)                                        \
    ROW(CUDNN_POINTWISE_ADD, 0)                                             \
    ROW(CUDNN_POINTWISE_MUL, 1)                                             \
    ROW(CUDNN_POINTWISE_SUB, 9)                                             \
    ROW(CUDNN_POINTWISE_RELU_FWD, 100)                                      \
    ROW(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, 0)                                \
    ROW(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                        \
    ROW(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2)                \
    ROW(CUDNN_NUMERICAL_NOTE_FFT, 3)                                        \
    ROW(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, 4)                           \
    ROW(CUDNN_NUMERICAL_NOTE_WINOGRAD, 5)                                   \
    ROW(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION, 0)                         \
    ROW(CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY, 4)                         \
    ROW(CUDNN_TYPE_HANDLE, 0)                                               \
    ROW(CUDNN_TYPE_DATA_TYPE, 1)                                            \
    ROW(CUDNN_TYPE_BOOLEAN, 2)                                              \
    ROW(CUDNN_TYPE_INT64, 3)                                                \
    ROW(CUDNN_TYPE_FLOAT, 4)                                                \
    ROW(CUDNN_TYPE_VOID_PTR, 6)                                             \
    ROW(CUDNN_TYPE_CONVOLUTION_MODE, 7)                                     \
    ROW(CUDNN_TYPE_HEUR_MODE, 8)                                            \
    ROW(CUDNN_TYPE_NAN_PROPOGATION, 10)                                     \
    ROW(CUDNN_TYPE_NUMERICAL_NOTE, 11)                                      \
    ROW(CUDNN_TYPE_POINTWISE_MODE, 14)                                      \
    ROW(CUDNN_TYPE_BACKEND_DESCRIPTOR, 15)                                  \
    ROW(CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 18)                             \
    ROW(CUDNN_TYPE_BEHAVIOR_NOTE, 19)                                       \
    ROW(CUDNN_TYPE_CHAR, 24)                                                \
    ROW(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, 0)                              \
    ROW(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, 1)                            \
    ROW(CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2)                                 \
    ROW(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3)                              \
    ROW(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                             \
    ROW(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                         \
    ROW(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10)         \
    ROW(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 11) \
    ROW(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 12)   \
    ROW(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, 13)                   \
    ROW(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                        \
    ROW(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                          \
    ROW(CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17)                                \
    ROW(CUDNN_BACKEND_REDUCTION_DESCRIPTOR, 21)                             \
    ROW(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, 22)                   \
    ROW(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, 38)                            \
    ROW(CUDNN_ATTR_POINTWISE_MODE, 0)                                       \
    ROW(CUDNN_ATTR_POINTWISE_MATH_PREC, 1)                                  \
    ROW(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, 2)                            \
    ROW(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, 100)                              \
    ROW(CUDNN_ATTR_CONVOLUTION_CONV_MODE, 101)                              \
    ROW(CUDNN_ATTR_CONVOLUTION_DILATIONS, 102)                              \
    ROW(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 103)                         \
    ROW(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 104)                          \
    ROW(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 105)                           \
    ROW(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                           \
    ROW(CUDNN_ATTR_ENGINEHEUR_MODE, 200)                                    \
    ROW(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                         \
    ROW(CUDNN_ATTR_ENGINEHEUR_RESULTS, 202)                                 \
    ROW(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, 204)                              \
    ROW(CUDNN_ATTR_ENGINECFG_ENGINE, 300)                                   \
    ROW(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400)                              \
    ROW(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                       \
    ROW(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                      \
    ROW(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, 407)                          \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)                \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)                 \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)            \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)                    \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)                    \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)                    \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 706)               \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 707)                \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 708)           \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, 709)                   \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, 710)                  \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, 711)                  \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, 712)             \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, 713)              \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, 714)         \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, 715)                \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, 716)                 \
    ROW(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, 717)                \
    ROW(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, 750)                  \
    ROW(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, 751)                          \
    ROW(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, 752)                          \
    ROW(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, 753)                          \
    ROW(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800)                              \
    ROW(CUDNN_ATTR_OPERATIONGRAPH_OPS, 801)                                 \
    ROW(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900)                              \
    ROW(CUDNN_ATTR_TENSOR_DATA_TYPE, 901)                                   \
    ROW(CUDNN_ATTR_TENSOR_DIMENSIONS, 902)                                  \
    ROW(CUDNN_ATTR_TENSOR_STRIDES, 903)                                     \
    ROW(CUDNN_ATTR_TENSOR_UNIQUE_ID, 906)                                   \
    ROW(CUDNN_ATTR_TENSOR_IS_VIRTUAL, 907)                                  \
    ROW(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                           \
    ROW(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                        \
    ROW(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)                            \
    ROW(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303)                             \
    ROW(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, 1305)                              \
    ROW(CUDNN_ATTR_REDUCTION_OPERATOR, 1600)                                \
    ROW(CUDNN_ATTR_REDUCTION_COMP_TYPE, 1601)                               \
    ROW(CUDNN_ATTR_REDUCTION_IS_DETERMINISTIC, 1602)                        \
    ROW(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, 1610)                         \
    ROW(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, 1611)                         \
    ROW(CUDNN_ATTR_OPERATION_REDUCTION_DESC, 1612)                          \
    ROW(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, 2702)

#endif
