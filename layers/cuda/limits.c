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

rondo_status cuda_check_window(struct layer *layer, const rondo_window *window)
{
    const struct shape in = layer->inputs[0];
    TRY(cuda_check_counts(layer));
    for (int axis = 0; axis < 2; axis++) {
        TRY(check_count((double)(axis == 0 ? in.h : in.w) + 2.0 * window->padding[axis] +
                            window->stride[axis],
                        "pixels of input, padding and stride", "use less padding or stride"));
    }
    return check_count((double)window_taps(window) * (double)in.c, "values under one window",
                       "use a smaller kernel");
}
