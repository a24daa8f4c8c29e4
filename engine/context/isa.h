/* Choosing among the instruction sets that the CPU kernels were compiled for. */
#ifndef ENGINE_CONTEXT_ISA_H
#define ENGINE_CONTEXT_ISA_H

#include "core/device.h"

/* The name of the widest set that this processor runs. */
const char *cpu_backend_best(void);

rondo_status cpu_backend_open(const char *isa, struct device **device);

#endif
