/* The definitions and references of slices and permutations. */
#include "layers/rearrange/rearrange.h"

#include "layers/post_ops.h"

static void append_axis(struct strided *source, int64_t size, int64_t stride)
{
    if (size == 1)
        return;
    const int last = source->axes - 1;
    if (last >= 0 && source->strides[last] == size * stride)
        source->sizes[last] *= size;
    else
        source->sizes[source->axes++] = size;
    source->strides[source->axes - 1] = stride;
}

static void finish(struct layer *layer, struct strided source, const int64_t *output)
{
    const struct shape in = layer->inputs[0];
    if (source.axes == 0)
        source.sizes[0] = source.strides[0] = source.axes = 1;
    source.input_elements = shape_sample_elements(in);
    ((struct rearrange_config *)layer->config)->source = source;
    layer->output = (struct shape){in.type, in.n, output[0], output[1], output[2], output[3]};
}

static rondo_status describe_slice(struct layer *layer)
{
    const struct slice_config *slice = &((const struct rearrange_config *)layer->config)->slice;
    const struct shape in = layer->inputs[0];
    const int64_t sizes[SLICE_AXES] = {in.d, in.h, in.w, in.c};
    struct strided source = {0};
    int64_t stride = shape_sample_elements(in);
    for (int axis = 0; axis < SLICE_AXES; axis++) {
        const int64_t begin = slice->begin[axis], step = slice->step[axis], size = sizes[axis];
        if (begin < 0 || begin >= size || step < 1 || step > size || slice->count[axis] < 1 ||
            slice->count[axis] - 1 > (size - 1 - begin) / step)
            return REFUSE("it does not lie within its input of %s", format_sample(in).text);
        stride /= size;
        source.offset += begin * stride;
        append_axis(&source, slice->count[axis], step * stride);
    }
    finish(layer, source, slice->count);
    return RONDO_OK;
}

static bool multiply_to(const int64_t *sizes, int64_t count, int64_t product)
{
    for (int64_t i = 0; i < count; product /= sizes[i++]) {
        if (sizes[i] < 1 || product % sizes[i] != 0)
            return false;
    }
    return product == 1;
}

static rondo_status describe_permute(struct layer *layer)
{
    const struct permute_config *permute =
        &((const struct rearrange_config *)layer->config)->permute;
    const int64_t elements = shape_sample_elements(layer->inputs[0]);
    if (permute->axes < 0 || permute->axes > PERMUTE_AXES ||
        !multiply_to(permute->sizes, permute->axes, elements) ||
        !multiply_to(permute->output, SLICE_AXES, elements))
        return REFUSE("its sizes are not those of its input of %s",
                      format_sample(layer->inputs[0]).text);
    struct strided source = {0};
    bool taken[PERMUTE_AXES] = {false};
    for (int64_t i = 0; i < permute->axes; i++) {
        const int64_t axis = permute->order[i];
        if (axis < 0 || axis >= permute->axes || taken[axis])
            return REFUSE("its order does not name each axis once");
        taken[axis] = true;
        int64_t stride = 1;
        for (int64_t inner = axis + 1; inner < permute->axes; inner++)
            stride *= permute->sizes[inner];
        append_axis(&source, permute->sizes[axis], stride);
    }
    finish(layer, source, permute->output);
    return shape_is_possible(layer->output)
               ? RONDO_OK
               : REFUSE("its output cannot be %s", format_sample(layer->output).text);
}

static rondo_status reference_forward(const struct layer *layer, const struct layer_call *call)
{
    const struct strided *source = strided_of(layer);
    const double *x = call->inputs[0];
    double *y = call->output;
    for (int64_t i = 0; i < call->batch * shape_sample_elements(layer->output); i++)
        y[i] = x[strided_source(source, source->axes, i)];
    return RONDO_OK;
}

static rondo_status reference_backward(const struct layer *layer, const struct layer_call *call)
{
    const struct strided *source = strided_of(layer);
    const double *dy = call->output_gradient;
    double *dx = reference_gradient_to_add_to(layer, call, 0);
    for (int64_t i = 0; dx && i < call->batch * shape_sample_elements(layer->output); i++)
        dx[strided_source(source, source->axes, i)] += dy[i];
    return RONDO_OK;
}

#define REARRANGE_FIELDS                                                     \
    .kernels = "rearrange", .config_bytes = sizeof(struct rearrange_config), \
    .reference_forward = reference_forward, .reference_backward = reference_backward
const struct layer_type slice_layer = {"slice", REARRANGE_FIELDS, .describe = describe_slice};
const struct layer_type permute_layer = {"permute", REARRANGE_FIELDS, .describe = describe_permute};
