/* How wgmma is told where an operand lies in shared memory. rondo uses one layout, which is also
 * what TMA writes: rows of 64 bf16 values, with the 128-byte swizzle. */
#ifndef CORE_CUDA_WGMMA_H
#define CORE_CUDA_WGMMA_H

#include <stdint.h>

enum { ROW_VALUES = 64, ROW_BYTES = 128 };

/* The dimension along which an operand's rows run. */
enum major { K_MAJOR, MN_MAJOR };

/* All in bytes. `stride` separates groups of 8 rows. In an MN-major operand, `leading` separates
 * each 64 of M or N; a K-major one ignores it. Adding bytes / 16 moves the address. */
#define WGMMA_DESCRIPTOR(address, leading, stride)                             \
    ((uint64_t)(((address)&0x3ffff) >> 4) | (uint64_t)((leading) >> 4) << 16 | \
     (uint64_t)((stride) >> 4) << 32 | (uint64_t)1 << 62)

#endif
