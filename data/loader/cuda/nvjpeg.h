/* Decoding JPEGs with nvJPEG, which is loaded at run time. rondo builds without its header, so the
 * little that it uses is declared here. */
#ifndef DATA_LOADER_CUDA_NVJPEG_H
#define DATA_LOADER_CUDA_NVJPEG_H

#include "data/loader/transform.h"

#include <cuda_runtime_api.h>

enum { NVJPEG_SUCCESS = 0, NVJPEG_GPU_HYBRID = 2, NVJPEG_HARDWARE = 3, NVJPEG_INTERLEAVED_RGB = 5 };

struct nvjpegHandle;
struct nvjpegJpegState;

struct nvjpeg_image {
    unsigned char *channel[4];
    size_t pitch[4];
};

/* X(name, parameters). Each returns a status. */
/* clang-format off */
#define FOR_EACH_NVJPEG_FUNCTION(X) \
    X(nvjpegCreateEx, (unsigned backend, void *device_allocator, void *pinned_allocator, \
                       unsigned flags, struct nvjpegHandle **handle)) \
    X(nvjpegDestroy, (struct nvjpegHandle *handle)) \
    X(nvjpegJpegStateCreate, (struct nvjpegHandle *handle, struct nvjpegJpegState **state)) \
    X(nvjpegJpegStateDestroy, (struct nvjpegJpegState *state)) \
    X(nvjpegDecodeBatchedInitialize, (struct nvjpegHandle *handle, struct nvjpegJpegState *state, \
                                      int count, int threads, unsigned format)) \
    X(nvjpegDecodeBatched, (struct nvjpegHandle *handle, struct nvjpegJpegState *state, \
                            const unsigned char *const *files, const size_t *lengths, \
                            struct nvjpeg_image *images, cudaStream_t stream))
/* clang-format on */

/* As in struct transform_kernels. */
rondo_status nvjpeg_open(struct device *device, struct gpu_decoder **result, bool *in_hardware);
rondo_status nvjpeg_decode(struct gpu_decoder *decoder, const struct jpeg_job *jobs, int count,
                           uint8_t *decoded);
void nvjpeg_close(struct gpu_decoder *decoder);

#endif
