/* Tensor maps, with the limits that cuda.h gives them, and TMA's copies. Only what rondo uses is
 * here: 4-D bf16 tensors, boxes 64 channels deep, the 128-byte swizzle, and zeros out of bounds. */
#include "tests/sim/hopper/proxy.h"
#include "tests/sim/memory.h"
#include "tests/sim/shared.h"
#include "tests/sim/sim.h"

#include <cudaTypedefs.h>
#include <string.h>

enum { RANK = 4, CHUNK_BYTES = 16, MAP_ALIGNMENT = 64, SWIZZLE_BYTES = 8 * ROW_BYTES };
static const uint64_t MAP_MAGIC = 0x70616d726f736e65U;

/* What a CUtensorMap holds here. */
struct map {
    uint64_t magic, drivers_own; /* rondo may clear a bit in the second word */
    char *base;
    uint64_t pitch[RANK - 1];
    int64_t size[RANK];
    int16_t box[RANK - 1];                         /* tiled */
    int16_t pixels, lower[2], upper[2], stride[2]; /* im2col */
};
_Static_assert(sizeof(struct map) <= sizeof(CUtensorMap), "a map must fit");

/* Each warp's stores, which one thread must issue, commit and wait for. */
static struct stores {
    const struct thread *owner;
    uint32_t committed, newest; /* groups */
} stores[MAX_WARPS];

static bool describe(struct map *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
                     const cuuint64_t *size, const cuuint64_t *pitch, cuuint32_t channels)
{
    if (type != CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 || rank != RANK || channels != ROW_VALUES)
        sim_fault("the simulator has no such tensor map");
    *map = (struct map){.magic = MAP_MAGIC, .base = base};
    bool valid = base && (uintptr_t)base % CHUNK_BYTES == 0;
    for (int i = 0; i < RANK; i++) {
        map->size[i] = (int64_t)size[i];
        valid &= size[i] - 1 < (uint64_t)1 << 32;
    }
    for (int i = 0; i < RANK - 1; i++) {
        map->pitch[i] = pitch[i];
        valid &= pitch[i] % CHUNK_BYTES == 0 && pitch[i] < (uint64_t)1 << 40 &&
                 pitch[i] >= size[i] * (i ? pitch[i - 1] : 2);
    }
    return valid;
}

static CUresult publish(CUtensorMap *to, const struct map *map, bool valid,
                        CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzled,
                        CUtensorMapFloatOOBfill fill)
{
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || swizzled != CU_TENSOR_MAP_SWIZZLE_128B ||
        fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
        sim_fault("the simulator has no such tensor map");
    if (!valid || (uintptr_t)to % MAP_ALIGNMENT != 0)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(to, map, sizeof *map);
    return CUDA_SUCCESS;
}

static CUresult encode_tiled(CUtensorMap *to, CUtensorMapDataType type, cuuint32_t rank, void *base,
                             const cuuint64_t *size, const cuuint64_t *pitch, const cuuint32_t *box,
                             const cuuint32_t *steps, CUtensorMapInterleave interleave,
                             CUtensorMapSwizzle swizzled, CUtensorMapL2promotion promotion,
                             CUtensorMapFloatOOBfill fill)
{
    struct map map;
    bool valid = describe(&map, type, rank, base, size, pitch, box[0]);
    for (int i = 1; i < RANK; i++) {
        map.box[i - 1] = (int16_t)box[i];
        valid &= box[i] - 1 < 256 && steps[i] == 1;
    }
    return publish(to, &map, valid, interleave, swizzled, fill);
}

static CUresult encode_im2col(CUtensorMap *to, CUtensorMapDataType type, cuuint32_t rank,
                              void *base, const cuuint64_t *size, const cuuint64_t *pitch,
                              const int *lower, const int *upper, cuuint32_t channels,
                              cuuint32_t pixels, const cuuint32_t *steps,
                              CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzled,
                              CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill)
{
    struct map map;
    bool valid = describe(&map, type, rank, base, size, pitch, channels) && pixels - 1 < 1024;
    map.pixels = (int16_t)pixels;
    for (int i = 0; i < 2; i++) {
        map.lower[i] = (int16_t)lower[i];
        map.upper[i] = (int16_t)upper[i];
        map.stride[i] = (int16_t)steps[i + 1];
        valid &= lower[i] == (int8_t)lower[i] && upper[i] == (int8_t)upper[i] &&
                 steps[i + 1] - 1 < 8 && lower[i] < map.size[i + 1] + upper[i];
    }
    return publish(to, &map, valid, interleave, swizzled, fill);
}

static cudaError_t find_entry(const char *symbol, void **function,
                              enum cudaDriverEntryPointQueryResult *found)
{
    const PFN_cuTensorMapEncodeTiled_v12000 tiled = encode_tiled;
    const PFN_cuTensorMapEncodeIm2col_v12000 im2col = encode_im2col;
    *found = cudaDriverEntryPointSuccess;
    if (strcmp(symbol, "cuTensorMapEncodeTiled") == 0)
        memcpy(function, &tiled, sizeof tiled);
    else if (strcmp(symbol, "cuTensorMapEncodeIm2col") == 0)
        memcpy(function, &im2col, sizeof im2col);
    else
        *found = cudaDriverEntryPointSymbolNotFound;
    return cudaSuccess;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned cudaVersion, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus)
#else
cudaError_t cudaGetDriverEntryPoint(const char *symbol, void **funcPtr, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *driverStatus)
#endif
{
    return find_entry(symbol, funcPtr, driverStatus);
}

static struct map read_map(const CUtensorMap *encoded, uint32_t shared, struct sim_box box)
{
    hopper_require("TMA");
    struct map map;
    memcpy(&map, encoded, sizeof map);
    require_aligned(encoded, MAP_ALIGNMENT, "a tensor map");
    require_aligned(shared_pointer(shared), SWIZZLE_BYTES, "TMA");
    if (map.magic != MAP_MAGIC || box.im2col != (map.pixels > 0))
        sim_fault("TMA was given a tensor map that was not encoded for this instruction");
    if (box.c * 2 % CHUNK_BYTES != 0 || (unsigned)box.dw > UINT8_MAX ||
        (unsigned)box.dh > UINT8_MAX)
        sim_fault("TMA cannot start at channel %d, with offsets %d and %d", box.c, box.dw, box.dh);
    if (box.im2col &&
        (box.w < map.lower[0] || box.w >= map.size[1] + map.upper[0] || box.h < map.lower[1] ||
         box.h >= map.size[2] + map.upper[1] || box.n < 0 || box.n >= map.size[3]))
        sim_fault("out of bounds: an im2col box starts outside its bounding box");
    return map;
}

static int rows_of(const struct map *map)
{
    return map->pixels ? map->pixels : map->box[0] * map->box[1] * map->box[2];
}

/* Moves to the box's next row. An im2col box runs through its bounding box, and on into the next
 * image. */
static void advance(const struct map *map, const struct sim_box *start, struct sim_box *at)
{
    const bool tiled = !map->pixels;
    at->w += tiled ? 1 : map->stride[0];
    if (at->w < (tiled ? start->w + map->box[0] : map->size[1] + map->upper[0]))
        return;
    at->w = tiled ? start->w : map->lower[0];
    at->h += tiled ? 1 : map->stride[1];
    if (at->h < (tiled ? start->h + map->box[1] : map->size[2] + map->upper[1]))
        return;
    at->h = tiled ? start->h : map->lower[1];
    at->n++;
}

/* Gives the bytes of a row that are in bounds, and where they begin. */
static size_t global_row(const struct map *map, const struct sim_box *at, char **row)
{
    const int64_t place[RANK] = {at->c, at->w + at->dw, at->h + at->dh, at->n};
    *row = map->base;
    for (int i = 0; i < RANK; i++) {
        if (place[i] < 0 || place[i] >= map->size[i])
            return 0;
        *row += (uint64_t)place[i] * (i ? map->pitch[i - 1] : 2);
    }
    return 2 * (size_t)min64(ROW_VALUES, map->size[0] - at->c);
}

void sim_tma_load(uint32_t to, const CUtensorMap *encoded, uint32_t barrier, struct sim_box box)
{
    const struct map map = read_map(encoded, to, box);
    const struct arrival arrival = mbarrier_next_arrival(barrier);
    struct sim_box at = box;
    for (int i = 0; i < rows_of(&map); i++, to += ROW_BYTES, advance(&map, &box, &at)) {
        char values[ROW_BYTES] = {0}, *row = NULL;
        const size_t bytes = global_row(&map, &at, &row);
        if (bytes > 0) {
            memory_access(row, bytes, ACCESS_READ);
            memcpy(values, row, bytes);
        }
        proxy_note_load(to, arrival);
        for (uint32_t offset = 0; offset < ROW_BYTES; offset += CHUNK_BYTES)
            memcpy(shared_pointer(swizzle(to + offset)), values + offset, CHUNK_BYTES);
    }
    mbarrier_deliver(barrier, rows_of(&map) * ROW_BYTES);
}

void sim_tma_store(const CUtensorMap *encoded, uint32_t from, struct sim_box box)
{
    const struct map map = read_map(encoded, from, box);
    struct stores *mine = &stores[my_warp()];
    if (mine->owner && mine->owner != running_thread)
        sim_fault("the simulator lets only one thread of each warp issue TMA stores");
    mine->owner = running_thread;
    mine->newest = mine->committed + 1;
    struct sim_box at = box;
    for (int i = 0; i < rows_of(&map); i++, from += ROW_BYTES, advance(&map, &box, &at)) {
        char values[ROW_BYTES], *row = NULL;
        proxy_note_store(from, mine->newest);
        for (uint32_t offset = 0; offset < ROW_BYTES; offset += CHUNK_BYTES)
            memcpy(values + offset, shared_pointer(swizzle(from + offset)), CHUNK_BYTES);
        const size_t bytes = global_row(&map, &at, &row);
        if (bytes > 0) {
            memory_access(row, bytes, ACCESS_WRITE);
            memcpy(row, values, bytes);
        }
    }
}

void sim_tma_commit(void)
{
    hopper_require("TMA");
    stores[my_warp()].committed += stores[my_warp()].owner == running_thread;
}

void sim_tma_wait_read(int pending)
{
    hopper_require("TMA");
    const struct stores *mine = &stores[my_warp()];
    uint32_t *finished = &clock_of_warp(my_warp())->stores[my_warp()];
    if (mine->owner == running_thread)
        *finished = (uint32_t)max64(*finished, (int64_t)mine->committed - pending);
}

void tma_begin_block(void)
{
    memset(stores, 0, sizeof stores);
}

void tma_end_block(void)
{
    for (int warp = 0; warp < MAX_WARPS; warp++) {
        if (clock_of_warp(warp)->stores[warp] < stores[warp].newest)
            sim_fault("released early: the block ended while a TMA store may still be reading");
    }
}
