/* One instruction set's kernels, by name. */
#include "core/device.h"

static const struct kernel_entry kernel_table[] __attribute__((used)) = {{NULL, NULL}};
