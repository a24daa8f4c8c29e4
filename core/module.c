/* Loading the GPU back end at run time, so that one binary starts with and without CUDA. */
#include "core/device.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char module_name[] = "librondo-cuda.so";

/* Only the folder of the file that holds this code is trusted, never a search path. */
static rondo_status find_module(char path[static PATH_MAX + sizeof module_name])
{
    Dl_info info;
    struct link_map *map = NULL;
    if (!dladdr1(module_name, &info, (void **)&map, RTLD_DL_LINKMAP) ||
        !realpath(map->l_name[0] ? map->l_name : "/proc/self/exe", path))
        return FAIL(RONDO_ERROR_UNAVAILABLE, "cannot find librondo's folder: %s", strerror(errno));
    memcpy(strrchr(path, '/') + 1, module_name, sizeof module_name);
    if (access(path, F_OK) != 0)
        return FAIL(
            RONDO_ERROR_UNAVAILABLE,
            "rondo was built without CUDA (there is no %s); install CUDA 12 or 13 and NCCL, "
            "and build again",
            path);
    return RONDO_OK;
}

rondo_status cuda_device_open(int local_rank, rondo_precision precision, struct device **device)
{
    char path[PATH_MAX + sizeof module_name];
    TRY(find_module(path));
    /* Never unloaded: the CUDA runtime leaves threads and exit handlers behind. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct device_module *module = library ? dlsym(library, "rondo_cuda_module") : NULL;
    if (!module)
        return FAIL(RONDO_ERROR_UNAVAILABLE, "cannot load the CUDA back end: %s", dlerror());
    if (strcmp(module->version, rondo_version()) != 0)
        return FAIL(RONDO_ERROR_UNAVAILABLE, "%s is version %s, but librondo is %s; reinstall both",
                    path, module->version, rondo_version());
    return module->open(local_rank, precision, device);
}
