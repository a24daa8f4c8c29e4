/* The type conversion on the GPU. */
#include "layers/cuda/vector.cuh"

template <typename From, typename To>
static __global__ void convert(int64_t count, const From *from, To *to, bool accumulate)
{
    const int64_t at = thread_item();
    if (at < count)
        store_gradient(to + at, widen(from[at]), accumulate);
}

template <typename From, typename To>
static rondo_status launch(struct device *device, int64_t count, const void *from, void *to,
                           bool accumulate)
{
    return LAUNCH_ITEMS((convert<From, To>), device,
                        count * (sizeof(From) + stored_bytes(sizeof(To), accumulate)), count,
                        (const From *)from, (To *)to, accumulate);
}

static auto conversion(enum dtype from, enum dtype to)
{
    if (from == DTYPE_BF16)
        return launch<bf16x1, f32x1>;
    return to == DTYPE_BF16 ? launch<f32x1, bf16x1> : launch<f32x1, f32x1>;
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    return conversion(layer->inputs[0].type, layer->output.type)(
        layer->device, call->batch * shape_sample_elements(layer->output), call->inputs[0],
        call->output, false);
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    return conversion(layer->output.type, layer->inputs[0].type)(
        layer->device, call->batch * shape_sample_elements(layer->output), call->output_gradient,
        call->input_gradients[0], call->accumulate[0]);
}

extern "C" const struct layer_kernels convert_cuda = make_kernels(nullptr, forward, backward);
