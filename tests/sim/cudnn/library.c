/* Where a simulated host has cuDNN and nvJPEG, and cuDNN's handle. */
#include "tests/sim/cudnn/cudnn.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char file_name[] = "libcudnn_graph.so.9";

/* The system has it unless RONDO_SIM_CUDNN is 0. Elsewhere an empty file stands for it, so that a
 * real one is never loaded. */
static bool is_installed_at(const char *path)
{
    struct stat file;
    if (!strchr(path, '/'))
        return sim_setting("CUDNN", 1) != 0;
    return stat(path, &file) == 0 && file.st_size == 0;
}

void *__real_dlopen(const char *path, int flags);
void *__wrap_dlopen(const char *path, int flags);

void *__wrap_dlopen(const char *path, int flags)
{
    Dl_info module;
    const bool nvjpeg = path && strstr(path, "libnvjpeg.so");
    if (!nvjpeg && (!path || !strstr(path, file_name)))
        return __real_dlopen(path, flags);
    const bool found = (nvjpeg ? sim_setting("NVJPEG", 1) != 0 : is_installed_at(path)) &&
                       dladdr(file_name, &module);
    return __real_dlopen(found ? module.dli_fname : "/simulated/host/without/it", flags);
}

size_t cudnnGetVersion(void)
{
    return 91900;
}

const char *cudnnGetErrorString(unsigned status)
{
    return status == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM"
                                            : "CUDNN_STATUS_NOT_SUPPORTED";
}

unsigned cudnnCreate(struct cudnnContext **handle)
{
    if (capture_forbid() != cudaSuccess || sim_setting("CUDNN_STARTS", 1) == 0)
        return CUDNN_STATUS_NOT_SUPPORTED;
    *handle = sim_new(sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

unsigned cudnnDestroy(struct cudnnContext *handle)
{
    cudaDeviceSynchronize();
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

unsigned cudnnSetStream(struct cudnnContext *handle, cudaStream_t stream)
{
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}
