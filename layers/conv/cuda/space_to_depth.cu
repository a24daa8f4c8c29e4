#include "layers/cuda/window.cuh"
#include "layers/normalize/cuda_pixels.cuh"

extern "C" {
#include "layers/conv/cuda/space_to_depth.h"
}

/* How a line of values, which is a row of an image or of a filter, is cut into rearranged
 * pixels. */
struct space_to_depth {
    struct divisor pixels; /* rearranged ones, in a line */
    int run;               /* values in each, before the zeros */
    int channels;          /* of an original pixel */
    int64_t line, padding; /* values in a line, and zeros before it */
};

static struct space_to_depth space_to_depth_of(const struct conv_problem *problem, int64_t pixels,
                                               int64_t rearranged_pixels, int64_t padding)
{
    const int64_t channels = problem->x.c;
    return {make_divisor(rearranged_pixels), (int)(problem->window.stride[1] * channels),
            (int)channels, pixels * channels, padding * channels};
}

static struct space_to_depth filter_space_to_depth(const struct conv_problem *problem)
{
    return space_to_depth_of(problem, problem->window.kernel[1],
                             conv_space_to_depth(problem).window.kernel[1], 0);
}

/* Where a channel of a rearranged pixel lies in the original tensor, or -1 if it is an added
 * zero. */
static DEVICE int64_t original_offset(const struct space_to_depth &space_to_depth, int pixel,
                                      int channel)
{
    const struct division at = divide(pixel, space_to_depth.pixels);
    const int64_t value =
        (int64_t)at.remainder * space_to_depth.run + channel - space_to_depth.padding;
    const bool real = channel < space_to_depth.run && value >= 0 && value < space_to_depth.line;
    return real ? at.quotient * space_to_depth.line + value : -1;
}

template <typename Value> static DEVICE float value_of(Value value)
{
    return (float)value;
}

static DEVICE float value_of(bf16x1 value)
{
    return widen(value)[0];
}

/* `norms` may be NULL. */
template <typename Value>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    rearrange(struct grid_2d grid, struct space_to_depth space_to_depth,
              const Value *__restrict__ from, const pixel_norm *norms, bf16x8 *to)
{
    constexpr int N = bf16x8::N;
    const struct share share = my_share(grid);
    pixel_norm norm[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        norm[i] =
            norms ? norms[(share.column * N + i) % space_to_depth.channels] : pixel_norm{0, 1};
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        floats<N> values;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const int64_t at = original_offset(space_to_depth, pixel, share.column * N + i);
            values[i] = at < 0 ? 0 : norm[i](value_of(from[at]));
        }
        to[(int64_t)pixel * grid.columns + share.column] = narrow<bf16x8>(values);
    }
}

static __global__ void clear_rearranged(int64_t weights, float *gradient)
{
    if (thread_item() < weights)
        gradient[thread_item()] = 0;
}

static __global__ void add_original(int64_t weights, struct space_to_depth space_to_depth,
                                    struct divisor channels, const float *gradient, float *sums)
{
    if (thread_item() >= weights)
        return;
    const struct division weight = divide((int)thread_item(), channels);
    const int64_t at = original_offset(space_to_depth, weight.quotient, weight.remainder);
    if (at >= 0)
        sums[at] += gradient[thread_item()];
}

template <typename Value>
static rondo_status rearrange_tensor(struct device *device, struct shape rearranged,
                                     struct space_to_depth space_to_depth,
                                     struct space_to_depth_source source, void *to)
{
    const struct grid_2d grid =
        grid_in_bands(device, shape_pixels(rearranged, rearranged.n), rearranged.c / bf16x8::N, 1);
    const int64_t values = rearranged.n * rearranged.h * space_to_depth.line;
    return LAUNCH_2D(rearrange<Value>, device, values * sizeof(Value) + shape_bytes(rearranged),
                     grid, space_to_depth, (const Value *)source.x,
                     (const pixel_norm *)source.normalizer_saved, (bf16x8 *)to);
}

rondo_status space_to_depth_input(const struct conv_problem *problem, int64_t batch,
                                  struct space_to_depth_source source, void *rearranged)
{
    struct shape x = conv_space_to_depth(problem).x;
    x.n = batch;
    const auto run = source.type == DTYPE_U8    ? rearrange_tensor<uint8_t>
                     : source.type == DTYPE_F32 ? rearrange_tensor<float>
                                                : rearrange_tensor<bf16x1>;
    return run(problem->device, x,
               space_to_depth_of(problem, problem->x.w, x.w, problem->window.padding[1]), source,
               rearranged);
}

rondo_status space_to_depth_weights(const struct conv_problem *problem, const void *w,
                                    void *rearranged)
{
    const struct conv_problem after = conv_space_to_depth(problem);
    const struct shape filters = {
        DTYPE_BF16, after.y.c, 1, after.window.kernel[0], after.window.kernel[1], after.x.c};
    return rearrange_tensor<bf16x1>(problem->device, filters, filter_space_to_depth(problem),
                                    {w, DTYPE_BF16, nullptr}, rearranged);
}

rondo_status space_to_depth_clear(const struct conv_problem *problem, float *gradient)
{
    const struct conv_problem rearranged = conv_space_to_depth(problem);
    const int64_t weights = rearranged.y.c * conv_patch(&rearranged);
    return LAUNCH_ITEMS(clear_rearranged, problem->device, float_bytes(weights), weights, gradient);
}

rondo_status space_to_depth_add_back(const struct conv_problem *problem, const float *gradient,
                                     float *sums)
{
    const struct conv_problem rearranged = conv_space_to_depth(problem);
    return LAUNCH_ITEMS(add_original, problem->device,
                        3 * float_bytes(problem->y.c * conv_patch(problem)),
                        rearranged.y.c * conv_patch(&rearranged), filter_space_to_depth(problem),
                        make_divisor(rearranged.x.c), gradient, sums);
}
