/* nvJPEG's double, on libjpeg. Like the real one, it gives pixels a little unlike the host's, and
 * makes some up for a damaged scan. It holds its caller to what the hardware decoder takes. */
#include "data/loader/cuda/nvjpeg.h"
#include "tests/sim/sim.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): they are parts of a declaration */
#define EXPORT(name, list) __attribute__((visibility("default"))) unsigned name list;
FOR_EACH_NVJPEG_FUNCTION(EXPORT)

enum { INVALID_PARAMETER = 2, BAD_JPEG = 3, NOT_SUPPORTED = 4, ARCH_MISMATCH = 7 };

struct nvjpegHandle {
    unsigned backend;
};

struct nvjpegJpegState {
    int count; /* 0 until it is initialised, and after a failure */
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    jmp_buf exit;
    unsigned char *row;
};

unsigned nvjpegCreateEx(unsigned backend, void *device_allocator, void *pinned_allocator,
                        unsigned flags, struct nvjpegHandle **handle)
{
    if (backend == NVJPEG_HARDWARE && !sim_setting("NVJPEG_HARDWARE", 1))
        return ARCH_MISMATCH;
    *handle = calloc(1, sizeof **handle);
    (*handle)->backend = backend;
    return NVJPEG_SUCCESS;
}

unsigned nvjpegDestroy(struct nvjpegHandle *handle)
{
    free(handle);
    return NVJPEG_SUCCESS;
}

static void leave(j_common_ptr jpeg)
{
    longjmp(((struct nvjpegJpegState *)jpeg->client_data)->exit, 1);
}

static void ignore(j_common_ptr jpeg, int level)
{
}

unsigned nvjpegJpegStateCreate(struct nvjpegHandle *handle, struct nvjpegJpegState **result)
{
    struct nvjpegJpegState *state = *result = calloc(1, sizeof *state);
    state->jpeg.err = jpeg_std_error(&state->errors);
    state->errors.error_exit = leave;
    state->errors.emit_message = ignore;
    state->jpeg.client_data = state;
    state->row = malloc(3 * JPEG_MAX_DIMENSION);
    jpeg_create_decompress(&state->jpeg);
    return NVJPEG_SUCCESS;
}

unsigned nvjpegJpegStateDestroy(struct nvjpegJpegState *state)
{
    jpeg_destroy_decompress(&state->jpeg);
    free(state->row);
    free(state);
    return NVJPEG_SUCCESS;
}

unsigned nvjpegDecodeBatchedInitialize(struct nvjpegHandle *handle, struct nvjpegJpegState *state,
                                       int count, int threads, unsigned format)
{
    state->count = count;
    return count > 0 && threads > 0 && format == NVJPEG_INTERLEAVED_RGB ? NVJPEG_SUCCESS
                                                                        : INVALID_PARAMETER;
}

static unsigned decode(struct nvjpegJpegState *state, const unsigned char *file, size_t length,
                       const struct nvjpeg_image *image, cudaStream_t stream)
{
    struct jpeg_decompress_struct *jpeg = &state->jpeg;
    if (setjmp(state->exit))
        return BAD_JPEG;
    jpeg_abort_decompress(jpeg);
    jpeg_mem_src(jpeg, file, length);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->progressive_mode || jpeg->num_components != 3)
        sim_fault("nvJPEG was given a file that the hardware decoder does not take");
    jpeg->dct_method = JDCT_FLOAT;
    jpeg_start_decompress(jpeg);
    for (size_t y = 0; y < jpeg->output_height; y++) {
        jpeg_read_scanlines(jpeg, &state->row, 1);
        if (cudaMemcpyAsync(image->channel[0] + y * image->pitch[0], state->row,
                            3 * (size_t)jpeg->output_width, cudaMemcpyHostToDevice,
                            stream) != cudaSuccess)
            sim_fault("nvJPEG's output does not lie in the GPU's memory");
    }
    return NVJPEG_SUCCESS;
}

unsigned nvjpegDecodeBatched(struct nvjpegHandle *handle, struct nvjpegJpegState *state,
                             const unsigned char *const *files, const size_t *lengths,
                             struct nvjpeg_image *images, cudaStream_t stream)
{
    if (state->count == 0)
        sim_fault("nvjpegDecodeBatched needs nvjpegDecodeBatchedInitialize, also after a failure");
    unsigned status = sim_setting("NVJPEG_FAILS", 0) ? NOT_SUPPORTED : NVJPEG_SUCCESS;
    for (int i = 0; i < state->count && status == NVJPEG_SUCCESS; i++)
        status = decode(state, files[i], lengths[i], &images[i], stream);
    if (status != NVJPEG_SUCCESS)
        state->count = 0;
    return status;
}
