/* Finding and loading cuDNN. docs/internals/cudnn.md lists the places that are searched. */
#ifndef LAYERS_CONV_CUDA_CUDNN_LIBRARY_H
#define LAYERS_CONV_CUDA_CUDNN_LIBRARY_H

#include "layers/conv/cuda/cudnn/abi.h"
#include "util/status.h"

#define CUDNN_ENUMERATOR(name, value) name = (value),
enum { FOR_EACH_CUDNN_CONSTANT(CUDNN_ENUMERATOR) };
#undef CUDNN_ENUMERATOR

/* NOLINTNEXTLINE(bugprone-macro-parentheses): they are parts of a declaration */
#define CUDNN_POINTER(result, name, parameters) result(*name) parameters;
struct cudnn_library {
    FOR_EACH_CUDNN_FUNCTION(CUDNN_POINTER)
};
#undef CUDNN_POINTER

/* NULL if there is no cuDNN 9 to load. It is looked for once, and never unloaded. */
const struct cudnn_library *cudnn_library(void);

/* Such as 91900 for 9.19.0, or 0 if there is none. */
int64_t cudnn_version(void);

/* For a call into the loaded library. What it does not support is RONDO_ERROR_UNAVAILABLE, and any
 * other failure is RONDO_ERROR_DEVICE. */
#define CUDNN_CALL(function, ...) cudnn_status(cudnn_library()->function(__VA_ARGS__), #function)
rondo_status cudnn_status(unsigned status, const char *function);

#endif
