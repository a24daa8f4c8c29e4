#include "data/loader/cuda/nvjpeg.h"

#include "core/cuda/device.h"
#include "core/scoped.h"

#include <dlfcn.h>
#include <stdio.h>

struct gpu_decoder {
    struct device *device;
#define DECLARE(name, parameters) unsigned(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    FOR_EACH_NVJPEG_FUNCTION(DECLARE)
#undef DECLARE
    struct nvjpegHandle *handle;
    struct nvjpegJpegState *state;
    int count; /* that the state is set up for */
};

/* This module's run path has the toolkit's folder. The library is never unloaded. */
static rondo_status load(struct gpu_decoder *decoder)
{
    char name[32];
    snprintf(name, sizeof name, "libnvjpeg.so.%d", CUDART_VERSION / 1000);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    bool found = library != NULL;
#define FIND(name, parameters) \
    found = found && (*(void **)&decoder->name = dlsym(library, #name)) != NULL;
    FOR_EACH_NVJPEG_FUNCTION(FIND)
#undef FIND
    return found ? RONDO_OK : FAIL(RONDO_ERROR_UNAVAILABLE, "nvJPEG was not found (%s)", dlerror());
}

static bool start(struct gpu_decoder *decoder, unsigned backend)
{
    struct nvjpegHandle *handle = NULL;
    if (decoder->nvjpegCreateEx(backend, NULL, NULL, 0, &handle) == NVJPEG_SUCCESS)
        decoder->handle = handle;
    return decoder->handle != NULL;
}

rondo_status nvjpeg_open(struct device *device, struct gpu_decoder **result, bool *in_hardware)
{
    TRY(ALLOCATE(result, 1));
    struct gpu_decoder *decoder = *result;
    decoder->device = &cuda_device_of(device)->base;
    TRY(load(decoder));
    *in_hardware = start(decoder, NVJPEG_HARDWARE);
    if ((!*in_hardware && !start(decoder, NVJPEG_GPU_HYBRID)) ||
        decoder->nvjpegJpegStateCreate(decoder->handle, &decoder->state) != NVJPEG_SUCCESS)
        return FAIL(RONDO_ERROR_UNAVAILABLE, "nvJPEG does not start on %s", device->name);
    return RONDO_OK;
}

rondo_status nvjpeg_decode(struct gpu_decoder *decoder, const struct jpeg_job *jobs, int count,
                           uint8_t *decoded)
{
    SCOPED const unsigned char **files = NULL;
    SCOPED size_t *lengths = NULL;
    SCOPED struct nvjpeg_image *images = NULL;
    TRY(ALLOCATE(&files, count));
    TRY(ALLOCATE(&lengths, count));
    TRY(ALLOCATE(&images, count));
    for (int i = 0; i < count; i++) {
        files[i] = jobs[i].file;
        lengths[i] = (size_t)jobs[i].bytes;
        images[i] = (struct nvjpeg_image){{decoded + jobs[i].place}, {(size_t)jobs[i].pitch}};
    }
    cudaStream_t stream = cuda_device_of(decoder->device)->streams[STREAM_UPLOAD];
    unsigned status = NVJPEG_SUCCESS;
    if (count != decoder->count)
        status = decoder->nvjpegDecodeBatchedInitialize(decoder->handle, decoder->state, count, 1,
                                                        NVJPEG_INTERLEAVED_RGB);
    if (status == NVJPEG_SUCCESS)
        status = decoder->nvjpegDecodeBatched(decoder->handle, decoder->state, files, lengths,
                                              images, stream);
    decoder->count = status == NVJPEG_SUCCESS ? count : 0; /* a failure calls for a new set-up */
    return status == NVJPEG_SUCCESS ? RONDO_OK : REFUSE("nvJPEG failed with status %u", status);
}

void nvjpeg_close(struct gpu_decoder *decoder)
{
    if (decoder && decoder->state)
        decoder->nvjpegJpegStateDestroy(decoder->state);
    if (decoder && decoder->handle)
        decoder->nvjpegDestroy(decoder->handle);
    free(decoder);
}
