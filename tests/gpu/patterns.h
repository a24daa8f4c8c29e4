/* Made-up images that a small network learns quickly: noisy stripes, classed by direction and by
 * the channel that is brightest. */
#ifndef TESTS_GPU_PATTERNS_H
#define TESTS_GPU_PATTERNS_H

#include <rondo/base.h>

enum { PATTERN_CHANNELS = 3, PATTERN_CLASSES = 9 };

rondo_status patterns_write(const char *path, int64_t samples, int64_t height, int64_t width,
                            uint64_t seed);

#endif
