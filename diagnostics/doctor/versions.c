#include "comm/mpi_version.h"
#include "data/hdf5/version.h"
#include "diagnostics/doctor/inventory.h"
#include "engine/context/context.h"
#include "util/numeric.h"

#include <stdio.h>
#include <string.h>

#include <rondo/doctor.h>

rondo_status rondo_component_version(const rondo_context *context, const char *component,
                                     char *text, size_t size)
{
    REQUIRE(context);
    REQUIRE(component);
    REQUIRE(text);
    char mpi[VERSION_BYTES], hdf5[VERSION_BYTES];
    mpi_version(mpi, sizeof mpi);
    h5_version(hdf5, sizeof hdf5);
    struct gpu_inventory gpu = {0};
    const struct inventory_ops *inventory = device_find_kernels(context->device, "inventory");
    if (inventory)
        TRY(inventory->take(context->device, &gpu));
    const char *const versions[][2] = {
        {"mpi", mpi},           {"hdf5", hdf5},     {"driver", gpu.driver}, {"cuda", gpu.cuda},
        {"cublas", gpu.cublas}, {"nccl", gpu.nccl}, {"cudnn", gpu.cudnn}};
    for (int i = 0; i < COUNT_OF(versions); i++) {
        if (strcmp(versions[i][0], component) == 0) {
            snprintf(text, size, "%s", versions[i][1]);
            return RONDO_OK;
        }
    }
    return REFUSE("rondo has no component \"%s\"", component);
}
