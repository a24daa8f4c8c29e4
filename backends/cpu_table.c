/* One instruction set's kernels, by name. */
#include "core/simd.h"
#include "diagnostics/peak.h"
#include "layers/layer.h"
#include "layers/list.h"
#include "optim/kernels.h"

#define DECLARE(name) extern const struct layer_kernels PER_ISA(name##_cpu);
#define ENTRY(name) {#name, &PER_ISA(name##_cpu)},

FOR_EACH_LAYER(DECLARE)
extern const struct optimizer_kernels PER_ISA(optimizer_cpu);
extern const struct peak_kernel PER_ISA(peak_cpu);

const struct kernel_entry PER_ISA(kernel_table)[] = {
    {"optimizer", &PER_ISA(optimizer_cpu)},
    {"peak", &PER_ISA(peak_cpu)},
    FOR_EACH_LAYER(ENTRY){NULL, NULL},
};
