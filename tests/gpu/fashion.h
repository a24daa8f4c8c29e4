/* The first images of Fashion-MNIST's test set, from Debian's package dataset-fashion-mnist. */
#ifndef TESTS_GPU_FASHION_H
#define TESTS_GPU_FASHION_H

#include <rondo/base.h>

enum { FASHION_SIDE = 28, FASHION_CLASSES = 10, FASHION_SAMPLES = 24 };

bool fashion_is_installed(void);

rondo_status fashion_write(const char *path);

#endif
