#include "layers/cuda/window.cuh"
#include "layers/normalize/cuda_pixels.cuh"

extern "C" {
#include "layers/conv/cuda/fold.h"
}

/* How a line of values, which is a row of an image or of a filter, is cut into folded pixels. */
struct folding {
    struct divisor pixels; /* folded ones, in a line */
    int run;               /* values in each, before the zeros */
    int channels;          /* of an unfolded pixel */
    int64_t line, padding; /* values in a line, and zeros before it */
};

static struct folding folding_of(const struct conv_problem *problem, int64_t pixels,
                                 int64_t folded_pixels, int64_t padding)
{
    const int64_t channels = problem->x.c;
    return {make_divisor(folded_pixels), (int)(problem->window.stride[1] * channels), (int)channels,
            pixels * channels, padding * channels};
}

static struct folding filter_folding(const struct conv_problem *problem)
{
    return folding_of(problem, problem->window.kernel[1], conv_folded(problem).window.kernel[1], 0);
}

/* Where a channel of a folded pixel lies in the unfolded tensor, or -1 if it is an added zero. */
static DEVICE int64_t unfolded_offset(const struct folding &folding, int pixel, int channel)
{
    const struct division at = divide(pixel, folding.pixels);
    const int64_t value = (int64_t)at.remainder * folding.run + channel - folding.padding;
    const bool real = channel < folding.run && value >= 0 && value < folding.line;
    return real ? at.quotient * folding.line + value : -1;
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
    fold(struct sweep sweep, struct folding folding, const Value *__restrict__ from,
         const pixel_norm *norms, bf16x8 *to)
{
    constexpr int N = bf16x8::N;
    const struct share share = my_share(sweep);
    pixel_norm norm[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        norm[i] = norms ? norms[(share.column * N + i) % folding.channels] : pixel_norm{0, 1};
    for (int pixel = share.first; pixel < share.end; pixel += share.step) {
        floats<N> values;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const int64_t at = unfolded_offset(folding, pixel, share.column * N + i);
            values[i] = at < 0 ? 0 : norm[i](value_of(from[at]));
        }
        to[(int64_t)pixel * sweep.columns + share.column] = narrow<bf16x8>(values);
    }
}

static __global__ void clear_folded(int64_t weights, float *gradient)
{
    if (thread_item() < weights)
        gradient[thread_item()] = 0;
}

static __global__ void add_unfolded(int64_t weights, struct folding folding,
                                    struct divisor channels, const float *gradient, float *sums)
{
    if (thread_item() >= weights)
        return;
    const struct division weight = divide((int)thread_item(), channels);
    const int64_t at = unfolded_offset(folding, weight.quotient, weight.remainder);
    if (at >= 0)
        sums[at] += gradient[thread_item()];
}

template <typename Value>
static rondo_status fold_tensor(struct device *device, struct shape folded, struct folding folding,
                                struct fold_source source, void *to)
{
    const struct sweep sweep =
        sweep_in_bands(device, shape_pixels(folded, folded.n), folded.c / bf16x8::N, 1);
    const int64_t values = folded.n * folded.h * folding.line;
    return LAUNCH_SWEEP(fold<Value>, device, values * sizeof(Value) + shape_bytes(folded), sweep,
                        folding, (const Value *)source.x,
                        (const pixel_norm *)source.normalizer_saved, (bf16x8 *)to);
}

rondo_status conv_fold_input(const struct conv_problem *problem, int64_t batch,
                             struct fold_source source, void *folded)
{
    struct shape x = conv_folded(problem).x;
    x.n = batch;
    const auto run = source.type == DTYPE_U8    ? fold_tensor<uint8_t>
                     : source.type == DTYPE_F32 ? fold_tensor<float>
                                                : fold_tensor<bf16x1>;
    return run(problem->device, x,
               folding_of(problem, problem->x.w, x.w, problem->window.padding[1]), source, folded);
}

rondo_status conv_fold_weights(const struct conv_problem *problem, const void *w, void *folded)
{
    const struct conv_problem after = conv_folded(problem);
    const struct shape filters = {DTYPE_BF16, after.y.c, after.window.kernel[0],
                                  after.window.kernel[1], after.x.c};
    return fold_tensor<bf16x1>(problem->device, filters, filter_folding(problem),
                               {w, DTYPE_BF16, nullptr}, folded);
}

rondo_status conv_clear_folded(const struct conv_problem *problem, float *gradient)
{
    const struct conv_problem folded = conv_folded(problem);
    const int64_t weights = folded.y.c * conv_patch(&folded);
    return LAUNCH_ITEMS(clear_folded, problem->device, float_bytes(weights), weights, gradient);
}

rondo_status conv_add_unfolded(const struct conv_problem *problem, const float *gradient,
                               float *sums)
{
    const struct conv_problem folded = conv_folded(problem);
    return LAUNCH_ITEMS(add_unfolded, problem->device,
                        3 * float_bytes(problem->y.c * conv_patch(problem)),
                        folded.y.c * conv_patch(&folded), filter_folding(problem),
                        make_divisor(folded.x.c), gradient, sums);
}
