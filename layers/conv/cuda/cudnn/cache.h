/* A GPU's cuDNN handle and plans. They last as long as the device, since layers of one shape share
 * plans, and since a plan that the autotuner has compiled is wanted again. */
#ifndef LAYERS_CONV_CUDA_CUDNN_CACHE_H
#define LAYERS_CONV_CUDA_CUDNN_CACHE_H

#include "layers/conv/cuda/cudnn/plan.h"

/* Whether cuDNN is allowed, is installed, and starts on this GPU. */
bool cudnn_runs_on(struct device *device);

/* These are for a device on which it does. The handle is bound to the compute stream. */
struct cudnnContext *cudnn_handle_of(struct device *device);

/* As cudnn_plan_build, which it calls only for new arguments; those must not come within a
 * capture. A fused graph is RONDO_ERROR_UNAVAILABLE after any failure, and also once the process
 * has spent its time for compiling. */
rondo_status cudnn_cached_plan(struct device *device, const struct cudnn_convolution *convolution,
                               int rank, int64_t most_workspace_bytes,
                               const struct cudnn_plan **plan);

#endif
