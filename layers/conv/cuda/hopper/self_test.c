/* The layers on which an algorithm is qualified. Between them they reach each of its kernels, and
 * each way in which those use TMA. */
#include "layers/conv/cuda/autotune/search.h"
#include "layers/conv/cuda/hopper/qualify.h"

enum { HEIGHT = 8, WIDTH = 8 };

static const struct sample_layer {
    int channels, kernel, stride;
    enum { AFTER_NORM, AFTER_ADD, INFERENCE } place;
} layers[] = {
    {64, 3, 1, AFTER_NORM},  {64, 3, 1, INFERENCE},  {160, 1, 1, AFTER_NORM},
    {160, 1, 1, INFERENCE},  {160, 1, 2, AFTER_ADD}, {136, 3, 1, AFTER_NORM},
    {136, 3, 2, AFTER_NORM},
};

/* The input outgrows L2, so on a real GPU every block goes round its ring many times. */
static struct conv_problem problem_of(struct device *device, struct sample_layer layer)
{
    const int padding = (layer.kernel - 1) / 2, sample_bytes = 2 * HEIGHT * WIDTH * layer.channels;
    const int64_t batch = 1 + cuda_device_of(device)->l2_bytes / sample_bytes;
    const bool inference = layer.place == INFERENCE;
    return (struct conv_problem){
        .device = device,
        .x = {DTYPE_BF16, batch, 1, HEIGHT, WIDTH, layer.channels},
        .y = {DTYPE_BF16, batch, 1, HEIGHT / layer.stride, WIDTH / layer.stride, layer.channels},
        .window = RONDO_WINDOW(layer.kernel, layer.stride, padding),
        .dilation = {1, 1},
        .groups = 1,
        .affine = inference,
        .post_ops = {inference, inference},
        .stats = !inference,
        .norm = {{layer.place == AFTER_NORM, !inference}, layer.place == AFTER_ADD, !inference},
    };
}

static rondo_status test_algorithm(struct device *device, int algorithm)
{
    int runs = 0;
    for (int i = 0; i < COUNT_OF(layers); i++) {
        struct conv_task task = {conv_algorithms, problem_of(device, layers[i]), CONV_FORWARD};
        for (; task.pass < (layers[i].place == INFERENCE ? CONV_DGRAD : CONV_PASSES); task.pass++)
            TRY(conv_verify(&task, algorithm, &runs));
    }
    return runs > 0 ? RONDO_OK : FAIL(RONDO_ERROR_DEVICE, "it takes none of the sample layers");
}

rondo_status rondo_cuda_self_test(int ordinal, const char *algorithm)
{
    int index = 0;
    while (conv_algorithms[index] && strcmp(conv_algorithms[index]->name, algorithm) != 0)
        index++;
    if (!conv_algorithms[index])
        return REFUSE("there is no kernel named %s", algorithm);
    struct device *device = NULL;
    if (cuda_device_create(ordinal, RONDO_PRECISION_BF16, NULL, &device) != RONDO_OK)
        return RONDO_ERROR_UNAVAILABLE;
    const rondo_status status = test_algorithm(device, index);
    device->ops->close(device);
    return status;
}
