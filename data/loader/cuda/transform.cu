/* One block takes a sample through every step, and its partner too if they are mixed, so that steps
 * need only a barrier between them. Sums are rounded as the host's are, so none is fused. */
#include "core/cuda/launch.cuh"

extern "C" {
#include "data/loader/cuda/nvjpeg.h"
}

#define DEVICE static __device__ __forceinline__

constexpr int THREADS = 512;

struct histograms {
    int32_t counts[EFFECT_MOST_CHANNELS][GREY_LEVELS];
    uint8_t tables[EFFECT_MOST_CHANNELS][GREY_LEVELS];
};

/* Calls visit(y, x, the pixel's offset) for this thread's pixels, which are always the same. */
template <typename Visit> DEVICE void for_each_pixel(const transform_batch &batch, Visit visit)
{
    for (int i = threadIdx.x; i < batch.height * batch.width; i += THREADS)
        visit(i / batch.width, i % batch.width, i * batch.channels);
}

DEVICE bool contains(const rectangle &box, int y, int x)
{
    return y >= box.top && y < box.bottom && x >= box.left && x < box.right;
}

DEVICE uint8_t rounded(float value)
{
    return (uint8_t)(int)__fadd_rn(value, 0.5F);
}

/* `source` is a channel's first value. */
DEVICE uint8_t resized(const transform_batch &batch, const transform_job &job,
                       const uint8_t *source, int y, int x)
{
    const int32_t *first = (const int32_t *)(batch.places[SOURCE_STAGED] + job.filters);
    const float *weights = (const float *)(first + batch.height + batch.width);
    const float *down = weights + y * job.row_taps;
    const float *across = weights + batch.height * job.row_taps + x * job.column_taps;
    source += first[y] * job.pitch + first[batch.height + x] * batch.channels;
    float sum = 0;
    for (int column = 0; column < job.column_taps; column++, source += batch.channels) {
        float blended = 0;
        for (int row = 0; row < job.row_taps; row++)
            blended = __fadd_rn(blended, __fmul_rn(down[row], source[row * job.pitch]));
        sum = __fadd_rn(sum, __fmul_rn(across[column], blended));
    }
    return rounded(sum);
}

/* Resizing, the crop and the flips, each undone in turn to find where a pixel comes from. */
DEVICE void gather(const transform_batch &batch, const transform_job &job, uint8_t *image)
{
    const uint8_t *place = job.place == SOURCE_STAGED     ? batch.places[SOURCE_STAGED]
                           : job.place == SOURCE_RESIDENT ? batch.places[SOURCE_RESIDENT]
                                                          : batch.places[SOURCE_DECODED];
    const uint8_t *source = place + job.source;
    for_each_pixel(batch, [&](int y, int x, int at) {
        const int row = job.upside_down ? batch.height - 1 - y : y;
        const int column = job.mirrored ? batch.width - 1 - x : x;
        y = (job.transposed ? column : row) + job.down;
        x = (job.transposed ? row : column) + job.right;
        const bool inside = contains({0, batch.height, 0, batch.width}, y, x);
        for (int c = 0; c < batch.channels; c++)
            image[at + c] = !inside        ? 0
                            : job.row_taps ? resized(batch, job, source + c, y, x)
                                           : source[y * job.pitch + x * batch.channels + c];
    });
}

DEVICE void map_values(const transform_batch &batch, const effect &effect, uint8_t *image,
                       histograms &shared)
{
    for (int i = threadIdx.x; i < batch.channels * GREY_LEVELS; i += THREADS)
        shared.counts[i / GREY_LEVELS][i % GREY_LEVELS] = 0;
    __syncthreads();
    if (effect_needs_histogram(&effect))
        for_each_pixel(batch, [&](int, int, int at) {
            for (int c = 0; c < batch.channels; c++)
                atomicAdd(&shared.counts[c][effect_bin(&effect, image + at, batch.channels, c)], 1);
        });
    __syncthreads();
    if ((int)threadIdx.x < batch.channels)
        effect_fill_table(&effect, shared.counts[threadIdx.x], shared.tables[threadIdx.x]);
    __syncthreads();
    for_each_pixel(batch, [&](int, int, int at) {
        for (int c = 0; c < batch.channels; c++)
            image[at + c] = shared.tables[c][image[at + c]];
    });
}

DEVICE void remake_pixels(const transform_batch &batch, const effect &effect, uint8_t *image,
                          uint8_t *copy)
{
    for_each_pixel(batch, [&](int, int, int at) {
        for (int c = 0; c < batch.channels; c++)
            copy[at + c] = image[at + c];
    });
    __syncthreads();
    const byte_image from = {copy, batch.height, batch.width, batch.channels};
    for_each_pixel(batch,
                   [&](int y, int x, int at) { effect_pixel(&effect, from, y, x, image + at); });
    __syncthreads();
}

DEVICE int64_t image_offset(const transform_batch &batch, int sample)
{
    return (int64_t)sample * batch.height * batch.width * batch.channels;
}

DEVICE void transform_sample(const transform_batch &batch, int sample, histograms &shared)
{
    const transform_job &job = batch.jobs[sample];
    uint8_t *image = batch.images + image_offset(batch, sample);
    gather(batch, job, image);
    for (int i = 0; i < job.effects.count; i++) {
        const effect &effect = job.effects.items[i];
        if (effect_has_table(&effect))
            map_values(batch, effect, image, shared);
        else
            remake_pixels(batch, effect, image, batch.scratch + image_offset(batch, sample));
    }
    if (job.erased.right > job.erased.left)
        for_each_pixel(batch, [&](int y, int x, int at) {
            for (int c = 0; contains(job.erased, y, x) && c < batch.channels; c++)
                image[at + c] = batch.erased_colour[c];
        });
}

DEVICE void mix(const transform_batch &batch, const transform_job &job, uint8_t *a, uint8_t *b)
{
    for_each_pixel(batch, [&](int y, int x, int at) {
        const float share = job.cuts ? contains(job.cut, y, x) : 1 - job.own_weight;
        for (int i = at; share != 0 && i < at + batch.channels; i++) {
            const float own = a[i], other = b[i], moved = __fmul_rn(share, other - own);
            a[i] = rounded(__fadd_rn(own, moved));
            b[i] = rounded(__fadd_rn(other, -moved));
        }
    });
}

static __global__ void __launch_bounds__(THREADS, 1) transform_images(const transform_batch batch)
{
    __shared__ histograms shared;
    const int sample = blockIdx.x, partner = batch.jobs[sample].partner;
    if (partner < sample)
        return;
    const int members = partner == sample ? 1 : 2;
#pragma unroll 1
    for (int i = 0; i < members; i++)
        transform_sample(batch, i ? partner : sample, shared);
    if (partner != sample)
        mix(batch, batch.jobs[sample], batch.images + image_offset(batch, sample),
            batch.images + image_offset(batch, partner));
}

static rondo_status transform(struct device *device, const struct transform_batch *batch)
{
    return LAUNCH(transform_images, batch->count, THREADS, 0,
                  cuda_device_of(device)->streams[STREAM_UPLOAD], *batch);
}

extern "C" const struct transform_kernels transform_cuda = {transform, nvjpeg_open, nvjpeg_decode,
                                                            nvjpeg_close};
