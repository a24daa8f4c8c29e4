/* Where what was learnt about a GPU is kept between runs:
 * $XDG_CACHE_HOME/rondo/kernels-VERSION/MODEL-KEY/. */
#ifndef CORE_CUDA_CACHE_H
#define CORE_CUDA_CACHE_H

#include "core/cuda/device.h"

/* Changes with the GPU's model, the driver, the CUDA runtime, cuBLAS and this build of rondo. It
 * needs no CUDA context. */
uint64_t cuda_setup_key(const char *model);

/* Makes a subfolder of that folder, and gives the path of `name` in it, for the caller to free. */
rondo_status cuda_cache_path(const char *model, const char *subfolder, const char *name,
                             char **path);

#endif
