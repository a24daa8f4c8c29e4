/* Fails to compile unless rondo's declarations agree with cuDNN's header. */
#include "layers/conv/cuda/cudnn/abi.h"

#include <cudnn_graph.h>

/* An enum without negative values is compatible with unsigned. */
#define CHECK_FUNCTION(result, name, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
FOR_EACH_CUDNN_FUNCTION(CHECK_FUNCTION)

/* An older header lacks some of the names. */
#if CUDNN_VERSION >= 91100
#define CHECK_CONSTANT(name, value) _Static_assert((name) == (value), #name);
FOR_EACH_CUDNN_CONSTANT(CHECK_CONSTANT)
#endif
