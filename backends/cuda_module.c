/* What librondo finds in librondo-cuda.so, and the back end's kernels by name. */
#include "comm/cuda_nccl.h"
#include "core/cuda/device.h"
#include "core/view.h"
#include "data/loader/transform.h"
#include "diagnostics/doctor/inventory.h"
#include "diagnostics/peak.h"
#include "layers/conv/cuda/hopper/qualify.h"
#include "layers/layer.h"
#include "layers/list.h"
#include "optim/kernels.h"

#define DECLARE(name) extern const struct layer_kernels name##_cuda;
FOR_EACH_LAYER(DECLARE)
extern const struct optimizer_kernels optimizer_cuda;
extern const struct peak_kernel peak_cuda;
extern const struct transform_kernels transform_cuda;
extern const struct view_kernels view_cuda;

#define ENTRY(name) {#name, &name##_cuda},
static const struct kernel_entry kernel_table[] = {
    {"collective", &nccl_collective},  {"inventory", &inventory_cuda},
    {"optimizer", &optimizer_cuda},    {"peak", &peak_cuda},
    {"transform", &transform_cuda},    {"view", &view_cuda},
    FOR_EACH_LAYER(ENTRY){NULL, NULL},
};

static rondo_status open_gpu(int local_rank, rondo_precision precision, struct device **device)
{
    char warning[MESSAGE_BYTES];
    const uint32_t disqualified = hopper_qualify(local_rank, precision, warning);
    TRY(cuda_device_create(local_rank, precision, kernel_table, device));
    (*device)->disqualified = disqualified;
    memcpy((*device)->warning, warning, sizeof warning);
    return RONDO_OK;
}

RONDO_API const struct device_module rondo_cuda_module = {RONDO_VERSION, open_gpu};
