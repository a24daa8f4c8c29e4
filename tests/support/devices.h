/* The back end that a kernel test runs on. */
#ifndef TESTS_SUPPORT_DEVICES_H
#define TESTS_SUPPORT_DEVICES_H

#include "core/device.h"

/* Opens the device that RONDO_TEST_DEVICE names: "portable" (the default), "avx2", "avx512", "wide"
 * (AVX-512's 16 lanes, compiled for any processor), "cuda-fp32" or "cuda-bf16". An instruction set
 * may end in "-bf16", and "wide-amx" emulates AMX. Ends the program as skipped if this machine
 * cannot run it. */
struct device *test_device_open(void);

#endif
