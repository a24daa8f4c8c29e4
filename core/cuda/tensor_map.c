#include "core/cuda/tensor_map.h"

#include "core/cuda/wgmma.h"

#include <cudaTypedefs.h>

enum { RANK = 4, VALUE_BYTES = 2 };

struct dimensions {
    cuuint64_t size[RANK], pitch_bytes[RANK - 1];
};

struct tensor_view dense_view(const void *base, int64_t n, int64_t h, int64_t w, int64_t c)
{
    return (struct tensor_view){base, {c, w, h, n}, {c, w * c, h * w * c}};
}

static struct dimensions dimensions_of(struct tensor_view view)
{
    struct dimensions dimensions;
    for (int i = 0; i < RANK; i++)
        dimensions.size[i] = (cuuint64_t)view.size[i];
    for (int i = 0; i < RANK - 1; i++)
        dimensions.pitch_bytes[i] = (cuuint64_t)view.pitch[i] * VALUE_BYTES;
    return dimensions;
}

/* Through the runtime, so that the back end loads where there is no libcuda. */
static rondo_status find_encoder(const char *name, void *function)
{
    enum cudaDriverEntryPointQueryResult found = cudaDriverEntryPointSymbolNotFound;
#if CUDART_VERSION >= 12050
    TRY(CUDA_CALL(
        cudaGetDriverEntryPointByVersion(name, function, 12000, cudaEnableDefault, &found)));
#else
    TRY(CUDA_CALL(cudaGetDriverEntryPoint(name, function, cudaEnableDefault, &found)));
#endif
    return found == cudaDriverEntryPointSuccess
               ? RONDO_OK
               : FAIL(RONDO_ERROR_DEVICE, "the NVIDIA driver has no %s", name);
}

/* Drivers up to CUDA 13.1 set a bit that is wrong for a tensor under 128 KiB. NVIDIA's CUTLASS
 * clears it likewise. */
static rondo_status finish(CUresult encoded, struct tensor_view view, CUtensorMap *map)
{
    if (encoded != CUDA_SUCCESS)
        return FAIL(RONDO_ERROR_DEVICE, "the driver refused a tensor map, with CUresult %d",
                    (int)encoded);
    int driver = 0;
    int64_t span = view.size[0];
    for (int i = 1; i < RANK; i++)
        span += (view.size[i] - 1) * view.pitch[i - 1];
    TRY(CUDA_CALL(cudaDriverGetVersion(&driver)));
    if (driver <= 13010 && span * VALUE_BYTES < 128 << 10)
        map->opaque[1] &= ~((cuuint64_t)1 << 21);
    return RONDO_OK;
}

rondo_status tensor_map_tiled(struct tensor_view view, int box_w, int box_h, CUtensorMap *map)
{
    PFN_cuTensorMapEncodeTiled_v12000 encode = NULL;
    TRY(find_encoder("cuTensorMapEncodeTiled", &encode));
    const struct dimensions dimensions = dimensions_of(view);
    const cuuint32_t box[RANK] = {ROW_VALUES, (cuuint32_t)box_w, (cuuint32_t)box_h, 1};
    const cuuint32_t steps[RANK] = {1, 1, 1, 1};
    return finish(encode(map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, RANK, (void *)view.base,
                         dimensions.size, dimensions.pitch_bytes, box, steps,
                         CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                         CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                  view, map);
}

rondo_status tensor_map_im2col(struct tensor_view view, struct pixel_walk walk, int box_pixels,
                               CUtensorMap *map)
{
    PFN_cuTensorMapEncodeIm2col_v12000 encode = NULL;
    TRY(find_encoder("cuTensorMapEncodeIm2col", &encode));
    const struct dimensions dimensions = dimensions_of(view);
    int upper[2]; /* where the walk ends, counted from the image's end */
    for (int i = 0; i < 2; i++)
        upper[i] = walk.first[i] + walk.count[i] * walk.stride[i] - (int)view.size[i + 1];
    const cuuint32_t steps[RANK] = {1, (cuuint32_t)walk.stride[0], (cuuint32_t)walk.stride[1], 1};
    return finish(encode(map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, RANK, (void *)view.base,
                         dimensions.size, dimensions.pitch_bytes, walk.first, upper, ROW_VALUES,
                         (cuuint32_t)box_pixels, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                         CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                  view, map);
}
