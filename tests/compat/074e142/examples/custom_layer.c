/* A custom layer, and the check of its gradients: y = x + sin(a x), with one trained frequency `a`
 * for each channel. Its CUDA kernels are in custom_layer.cu. */
#include <math.h>
#include <stdio.h>

#include <rondo/rondo.h>

rondo_status ripple_forward_cuda(const rondo_layer *layer, const rondo_layer_call *call);
rondo_status ripple_backward_cuda(const rondo_layer *layer, const rondo_layer_call *call);

static rondo_status describe(rondo_layer *layer)
{
    layer->backward_reads_output = false;
    return rondo_layer_declare(layer, "frequency", 1, &layer->output.channels, RONDO_INIT_CONSTANT,
                               1);
}

static rondo_status forward(const rondo_layer *layer, const rondo_layer_call *call)
{
    const float *x = call->inputs[0], *a = call->parameters[0];
    float *y = call->output;
    for (int64_t i = 0; i < call->batch * rondo_sample_size(&layer->output); i++)
        y[i] = x[i] + sinf(a[i % layer->output.channels] * x[i]);
    return RONDO_OK;
}

static rondo_status backward(const rondo_layer *layer, const rondo_layer_call *call)
{
    const float *x = call->inputs[0], *a = call->parameters[0], *dy = call->output_gradient;
    float *dx = call->input_gradients[0], *da = call->parameter_gradients[0];
    for (int64_t i = 0; i < call->batch * rondo_sample_size(&layer->output); i++) {
        const int64_t c = i % layer->output.channels;
        const float wave = dy[i] * cosf(a[c] * x[i]);
        da[c] += wave * x[i];
        if (dx)
            dx[i] = (call->accumulate[0] ? dx[i] : 0) + dy[i] + wave * a[c];
    }
    return RONDO_OK;
}

int main(void)
{
    rondo_layer_type ripple = RONDO_LAYER_TYPE_INIT;
    ripple.describe = describe;
    ripple.cpu.forward = forward;
    ripple.cpu.backward = backward;
    rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    where.precision = RONDO_PRECISION_FP32;
#ifdef WITH_CUDA
    ripple.cuda.forward = ripple_forward_cuda;
    ripple.cuda.backward = ripple_backward_cuda;
    ripple.capturable = true;
#else
    where.device = RONDO_DEVICE_CPU;
#endif

    rondo_graph *graph = NULL;
    rondo_graph_create(&graph);
    const rondo_value x = rondo_input(graph, 3, 2, 5);
    rondo_custom(graph, "ripple", &ripple, NULL, &x, 1);

    const rondo_check_options check = RONDO_CHECK_OPTIONS_INIT;
    rondo_context *context = NULL;
    const bool failed =
        rondo_context_open(&where, NULL, &context) || rondo_check_gradients(context, graph, &check);
    if (failed)
        fprintf(stderr, "%s\n", rondo_error_message());
    else
        printf("the gradients are right on %s\n", rondo_context_placement(context, 0)->device);
    rondo_context_close(context);
    rondo_graph_destroy(graph);
    return failed;
}
