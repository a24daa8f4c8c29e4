#include "tests/support/devices.h"

#include "engine/context/isa.h"

#include <stdio.h>
#include <stdlib.h>

enum { EXIT_SKIPPED = 77 };

extern const struct kernel_entry kernel_table_wide[];

static rondo_status open_named(const char *name, struct device **device)
{
    if (strcmp(name, "cuda-fp32") == 0)
        return cuda_device_open(0, RONDO_PRECISION_FP32, device);
    if (strcmp(name, "cuda-bf16") == 0)
        return cuda_device_open(0, RONDO_PRECISION_BF16, device);
    char isa[16] = "";
    sscanf(name, "%15[^-]", isa);
    if (strcmp(isa, "wide") != 0)
        return cpu_backend_open(isa, strstr(name, "-bf16") != NULL, device);
    TRY(cpu_device_open(name, kernel_table_wide, device));
    (*device)->products = strstr(name, "-amx") ? PRODUCTS_AMX : PRODUCTS_FP32;
    return RONDO_OK;
}

struct device *test_device_open(void)
{
    const char *name = getenv("RONDO_TEST_DEVICE");
    struct device *device = NULL;
    const rondo_status status = open_named(name ? name : "portable", &device);
    if (status == RONDO_OK)
        return device;
    fprintf(stderr, "%s\n", rondo_error_message());
    /* The CUDA tests are only registered where they must run. */
    const bool optional = name && (strncmp(name, "avx", 3) == 0 || strncmp(name, "amx", 3) == 0);
    exit(status == RONDO_ERROR_UNAVAILABLE && optional ? EXIT_SKIPPED : EXIT_FAILURE);
}
