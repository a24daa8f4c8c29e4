#include "layers/cuda/limits.h"

#include "util/numeric.h"

static rondo_status check_count(double count, const char *what, const char *remedy)
{
    if (count > CUDA_MAX_COUNT)
        return REFUSE("%.0f %s are past the GPU kernels' limit of %d; %s", count, what,
                      CUDA_MAX_COUNT, remedy);
    return RONDO_OK;
}

rondo_status cuda_check_counts(struct layer *layer)
{
    const struct shape in = layer->inputs[0], out = layer->output;
    TRY(check_count((double)max64(shape_pixels(in, in.n), shape_pixels(out, out.n)),
                    "pixels in a micro-batch", "use a smaller micro-batch"));
    return check_count((double)max64(in.c, out.c), "channels", "use fewer");
}

rondo_status cuda_check_window(struct layer *layer, const struct window *window)
{
    const struct shape in = layer->inputs[0], out = layer->output;
    TRY(cuda_check_counts(layer));
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t extent = max64(shape_extent(in, axis), shape_extent(out, axis));
        TRY(check_count((double)extent + window->before[axis] + window->after[axis] +
                            window->stride[axis],
                        "pixels of input, padding and stride", "use less padding or stride"));
    }
    /* A convolution has an image of one side's size for each plane of the other. */
    const double planes = (double)in.n * (double)max64(in.d, out.d);
    TRY(check_count(planes * (double)max64(in.h * in.w, out.h * out.w), "pixels in a micro-batch",
                    "use a smaller micro-batch"));
    return check_count((double)window_taps(window) * (double)max64(in.c, out.c),
                       "values under one window", "use a smaller kernel");
}
