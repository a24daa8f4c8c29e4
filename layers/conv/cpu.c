#include "core/simd.h"
#include "layers/conv/conv.h"

const struct layer_kernels PER_ISA(conv_cpu) = {0};
