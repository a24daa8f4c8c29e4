#include "benchmarks/conv/onednn_conv.h"

#include "core/random.h"
#include "util/clock.h"
#include "util/numeric.h"

#include <math.h>

static rondo_status checked(dnnl_status_t status, const char *call)
{
    return status == dnnl_success
               ? RONDO_OK
               : FAIL(RONDO_ERROR_INPUT, "oneDNN gave status %d for %s", (int)status, call);
}

#define TRY_DNNL(call) TRY(checked(call, #call))

static rondo_status describe_image(dnnl_memory_desc_t *image, struct shape shape,
                                   enum layout layout)
{
    TRY_DNNL(dnnl_memory_desc_init_by_tag(
        image, 4, (dnnl_dims_t){shape.n, shape.c, shape.h, shape.w}, dnnl_f32,
        layout == LAYOUT_NHWC ? dnnl_nhwc : dnnl_format_tag_any));
    return RONDO_OK;
}

static rondo_status describe(struct onednn_conv *conv, const struct layer *layer, enum pass pass,
                             enum layout layout)
{
    const struct window *window = &((const struct conv_config *)layer->config)->window;
    const dnnl_dims_t stride = {window->stride[1], window->stride[2]},
                      padding = {window->before[1], window->before[2]},
                      weights = {layer->output.c, layer->inputs[0].c, window->kernel[1],
                                 window->kernel[2]};
    dnnl_memory_desc_t x, w, y;
    TRY(describe_image(&x, layer->inputs[0], layout));
    TRY(describe_image(&y, layer->output, layout));
    TRY_DNNL(dnnl_memory_desc_init_by_tag(&w, 4, weights, dnnl_f32, dnnl_format_tag_any));

    const dnnl_alg_kind_t algorithm = dnnl_convolution_auto;
    dnnl_convolution_desc_t job;
    TRY_DNNL(dnnl_convolution_forward_desc_init(&job, dnnl_forward_training, algorithm, &x, &w,
                                                NULL, &y, stride, padding, padding));
    TRY_DNNL(
        dnnl_primitive_desc_create(&conv->forward, &job, conv->attributes, conv->engine, NULL));
    if (pass == FORWARD)
        return RONDO_OK;
    if (pass == DATA_GRADIENT)
        TRY_DNNL(dnnl_convolution_backward_data_desc_init(&job, algorithm, &x, &w, &y, stride,
                                                          padding, padding));
    else
        TRY_DNNL(dnnl_convolution_backward_weights_desc_init(&job, algorithm, &x, &w, NULL, &y,
                                                             stride, padding, padding));
    TRY_DNNL(dnnl_primitive_desc_create(&conv->backward, &job, conv->attributes, conv->engine,
                                        conv->forward));
    return RONDO_OK;
}

/* The memory is rondo's, so that both contenders get the same huge pages. */
static rondo_status add_operand(struct onednn_conv *conv, const_dnnl_primitive_desc_t description,
                                int index, int argument)
{
    const dnnl_memory_desc_t *layout =
        dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, argument);
    const int64_t bytes = (int64_t)dnnl_memory_desc_get_size(layout);
    TRY(conv->device->ops->allocate(conv->device, MEMORY_DEVICE, bytes, &conv->buffers[index]));
    struct random random = {1};
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(float); i++)
        ((float *)conv->buffers[index])[i] = (float)random_uniform(&random) - 0.5F;
    conv->operands[index].arg = argument;
    TRY_DNNL(dnnl_memory_create(&conv->operands[index].memory, layout, conv->engine,
                                conv->buffers[index]));
    return RONDO_OK;
}

rondo_status onednn_conv_open(struct onednn_conv *conv, const struct layer *layer, enum pass pass,
                              enum layout layout)
{
    static const int arguments[PASS_COUNT][COUNT_OF(conv->operands)] = {
        [FORWARD] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD},
        [DATA_GRADIENT] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST,
                           DNNL_ARG_SCRATCHPAD},
        [WEIGHT_GRADIENT] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST,
                             DNNL_ARG_SCRATCHPAD},
    };
    conv->device = layer->device;
    conv->seconds = INFINITY;
    TRY_DNNL(dnnl_engine_create(&conv->engine, dnnl_cpu, 0));
    TRY_DNNL(dnnl_stream_create(&conv->stream, conv->engine, dnnl_stream_default_flags));
    TRY_DNNL(dnnl_primitive_attr_create(&conv->attributes));
    TRY_DNNL(dnnl_primitive_attr_set_scratchpad_mode(conv->attributes, dnnl_scratchpad_mode_user));
    TRY(describe(conv, layer, pass, layout));
    const_dnnl_primitive_desc_t description = pass == FORWARD ? conv->forward : conv->backward;
    TRY_DNNL(dnnl_primitive_create(&conv->primitive, description));
    for (int i = 0; i < COUNT_OF(conv->operands); i++)
        TRY(add_operand(conv, description, i, arguments[pass][i]));
    return RONDO_OK;
}

rondo_status onednn_conv_time(struct onednn_conv *conv)
{
    const double start = clock_seconds();
    TRY_DNNL(dnnl_primitive_execute(conv->primitive, conv->stream, COUNT_OF(conv->operands),
                                    conv->operands));
    TRY_DNNL(dnnl_stream_wait(conv->stream));
    conv->seconds = fmin(conv->seconds, clock_seconds() - start);
    return RONDO_OK;
}

void onednn_conv_close(struct onednn_conv *conv)
{
    for (int i = 0; i < COUNT_OF(conv->operands); i++) {
        dnnl_memory_destroy(conv->operands[i].memory);
        if (conv->buffers[i])
            conv->device->ops->release(conv->device, MEMORY_DEVICE, conv->buffers[i]);
    }
    dnnl_primitive_destroy(conv->primitive);
    dnnl_primitive_desc_destroy(conv->backward);
    dnnl_primitive_desc_destroy(conv->forward);
    dnnl_primitive_attr_destroy(conv->attributes);
    dnnl_stream_destroy(conv->stream);
    dnnl_engine_destroy(conv->engine);
}
