#include "tests/onnx/fixture.h"

#include "util/memory.h"

rondo_network *network_of(rondo_graph *graph, bool training)
{
    rondo_context_options settings = context_options();
    settings.precision = RONDO_PRECISION_FP32;
    rondo_context *context = NULL;
    ck_ok(rondo_context_open(&settings, NULL, &context));
    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(SAMPLES);
    options.training = training;
    rondo_network *network = NULL;
    ck_ok(rondo_network_create(context, graph, &options, &network));
    rondo_graph_destroy(graph);
    rondo_context_close(context);
    return network;
}

rondo_graph *import_file(const char *path)
{
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    rondo_onnx(graph, path, RONDO_NEW_INPUT);
    ck_ok(rondo_graph_status(graph));
    return graph;
}

static rondo_tensor allocated(const rondo_tensor *like)
{
    float *data = NULL;
    ck_ok(ALLOCATE(&data, SAMPLES * rondo_sample_size(like)));
    return rondo_floats(data, SAMPLES, like->height, like->width, like->channels);
}

rondo_tensor inputs_for(const rondo_network *network)
{
    const rondo_tensor x = allocated(rondo_network_input(network, 0));
    for (int64_t i = 0; i < SAMPLES * rondo_sample_size(&x); i++)
        ((float *)x.data)[i] = (float)(i * 37 % 251) / 64 - 2;
    return x;
}

rondo_tensor infer(rondo_network *network)
{
    const rondo_tensor inputs[2] = {inputs_for(network)};
    const rondo_tensor outputs[2] = {allocated(rondo_network_output(network, 0))};
    ck_ok(rondo_network_infer(network, inputs, rondo_network_input(network, 1) ? 2 : 1, outputs,
                              rondo_network_output(network, 1) ? 2 : 1));
    free(inputs[0].data);
    return outputs[0];
}

void check_same_output(rondo_tensor got, rondo_tensor wanted, double tolerance)
{
    ck_assert_int_eq(rondo_sample_size(&got), rondo_sample_size(&wanted));
    for (int64_t i = 0; i < SAMPLES * rondo_sample_size(&got); i++) {
        const float value = ((const float *)wanted.data)[i];
        ck_near(((const float *)got.data)[i], value, tolerance * (1 + fabsf(value)));
    }
    free(got.data);
}

int count_layers(const rondo_graph *graph, const char *type)
{
    int count = 0;
    for (rondo_value value = 0; value < rondo_graph_size(graph); value++) {
        rondo_layer_info layer = {.size = sizeof layer};
        ck_ok(rondo_graph_layer(graph, value, &layer));
        count += strcmp(layer.type, type) == 0;
    }
    return count;
}
