/* The public calls' layers are PyTorch's, and refuse what has no meaning. */
#include "engine/graph/graph.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <math.h>

enum { BATCH = 2, MOST_VALUES = 4096 };

enum recording {
    LEAKY_RELU,
    GELU,
    GELU_TANH,
    TANH,
    HARD_SWISH,
    CLIP,
    HARD_SWISH_CORNERS,
    CLIP_CORNERS,
    LEAKY_RELU_CORNERS,
    ADD,
    MULTIPLY,
    NEAREST,
    NEAREST_ROUNDING,
    LINEAR,
    BILINEAR,
    TRILINEAR,
    GROUP_NORM,
    INSTANCE_NORM,
    LAYER_NORM,
    PAD_ZEROS,
    PAD_REFLECT,
    PAD_CIRCULAR
};

/* From PyTorch 2.10.0 in float64, on the waves that the test makes, laid out as NDHWC. Its nearest
 * pixels are those of float32. */
static const struct {
    int64_t x[4], other[4]; /* depth, height, width and channels */
    double checksums[4];    /* of the output, then of each input's and parameter's gradient */
    bool whole;             /* x is rounded, so that it meets the function's corners */
} recordings[] = {
    [LEAKY_RELU] = {{2, 3, 4, 6}, {0}, {4.234778754, 3.240033306}, false},
    [GELU] = {{2, 3, 4, 6}, {0}, {4.740717993, 3.19499486}, false},
    [GELU_TANH] = {{2, 3, 4, 6}, {0}, {4.741899817, 3.193029819}, false},
    [TANH] = {{2, 3, 4, 6}, {0}, {1.126453956, 0.2146221699}, false},
    [HARD_SWISH] = {{2, 3, 4, 6}, {0}, {4.238569705, 2.633724724}, false},
    [CLIP] = {{2, 3, 4, 6}, {0}, {2.953760953, 0.5874698261}, false},
    [HARD_SWISH_CORNERS] = {{2, 3, 4, 6}, {0}, {0.006428005469, 2.732103425}, true},
    [CLIP_CORNERS] = {{2, 3, 4, 6}, {0}, {1.823340391, 0.1385123359}, true},
    [LEAKY_RELU_CORNERS] = {{2, 3, 4, 6}, {0}, {1.349675909, 2.186471012}, true},
    [ADD] = {{2, 1, 4, 6}, {1, 3, 4, 1}, {30.77873214, -1.605018723, 0.06284430435}, false},
    [MULTIPLY] = {{2, 3, 4, 6}, {1, 1, 1, 6}, {32.32603324, -10.78689434, 2.000986409}, false},
    [NEAREST] = {{2, 3, 4, 6}, {0}, {-17.59570622, 2.824089087}, false},
    [NEAREST_ROUNDING] = {{1, 1, 26, 1}, {0}, {4.743522356, 0.7483946845}, false},
    [LINEAR] = {{1, 1, 11, 2}, {0}, {-1.959297985, -0.2404877047}, false},
    [BILINEAR] = {{1, 3, 4, 2}, {0}, {-1.942782535, 0.04082947759}, false},
    [TRILINEAR] = {{2, 3, 4, 6}, {0}, {-13.76646776, 0.472805143}, false},
    [GROUP_NORM] = {{2, 3, 4, 6},
                    {0},
                    {-2.691683918, 0.3765727414, 1.375080263, -7.195687409},
                    false},
    [INSTANCE_NORM] = {{2, 3, 4, 6}, {0}, {1.311678197, -0.05363338138}, false},
    [LAYER_NORM] = {{2, 3, 4, 6}, {0}, {-2.841770978, 0.13799259, 1.96026459, -7.195687409}, false},
    [PAD_ZEROS] = {{2, 3, 4, 6}, {0}, {4.50521241, 0.337843578}, false},
    [PAD_REFLECT] = {{2, 3, 4, 6}, {0}, {223.9861682, -0.04601633299}, false},
    [PAD_CIRCULAR] = {{2, 3, 4, 6}, {0}, {-17.57360819, 0.05548422186}, false},
};

static rondo_value add_recorded(rondo_graph *g, enum recording which, rondo_value x,
                                rondo_value other)
{
    static const int before[] = {1, 0, 3}, after[] = {1, 2, 1};
    rondo_norm_options norm = RONDO_NORM_OPTIONS_INIT;
    norm.epsilon = 1e-2;
    switch (which) {
    case LEAKY_RELU:
    case LEAKY_RELU_CORNERS:
        return rondo_leaky_relu(g, x, 0.1);
    case GELU:
        return rondo_gelu(g, x);
    case GELU_TANH:
        return rondo_gelu_tanh(g, x);
    case TANH:
        return rondo_tanh(g, x);
    case HARD_SWISH:
    case HARD_SWISH_CORNERS:
        return rondo_hard_swish(g, x);
    case CLIP:
    case CLIP_CORNERS:
        return rondo_clip(g, x, -1, 2);
    case ADD:
        return rondo_broadcast_add(g, x, other);
    case MULTIPLY:
        return rondo_multiply(g, x, other);
    case NEAREST:
        return rondo_resize(g, x, RONDO_RESIZE_NEAREST, 3, 2, 9);
    case NEAREST_ROUNDING:
        return rondo_resize(g, x, RONDO_RESIZE_NEAREST, 1, 1, 22);
    case LINEAR:
        return rondo_resize(g, x, RONDO_RESIZE_LINEAR, 1, 1, 4);
    case BILINEAR:
        return rondo_resize(g, x, RONDO_RESIZE_LINEAR, 1, 6, 8);
    case TRILINEAR:
        return rondo_resize(g, x, RONDO_RESIZE_LINEAR, 3, 2, 9);
    case GROUP_NORM:
        return rondo_group_norm(g, "norm", x, 2, NULL);
    case INSTANCE_NORM:
        return rondo_instance_norm(g, NULL, x, NULL);
    case LAYER_NORM:
        return rondo_layer_norm(g, "norm", x, &norm);
    case PAD_ZEROS:
        return rondo_pad(g, x, RONDO_PAD_ZEROS, before, after);
    case PAD_REFLECT:
        return rondo_pad(g, x, RONDO_PAD_REFLECT, before, after);
    case PAD_CIRCULAR:
        return rondo_pad(g, x, RONDO_PAD_CIRCULAR, before, after);
    }
    return -1;
}

static rondo_value add_input(rondo_graph *graph, const int64_t dims[4])
{
    const rondo_shape shape = RONDO_SHAPE_INIT(dims[0], dims[1], dims[2], dims[3]);
    return dims[0] ? rondo_shaped_input(graph, &shape) : -1;
}

static double *wave(double *values, double frequency, double amplitude)
{
    for (int i = 0; i < MOST_VALUES; i++)
        values[i] = amplitude * sin(frequency * (i + 1));
    return values;
}

static void check_sum(const double *values, int64_t count, double recorded)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i] * sin(0.9 * (double)(i + 1));
    ck_assert_msg(fabs(sum - recorded) <= 1e-9 * (1 + fabs(recorded)),
                  "the checksum is %.10g, but PyTorch's is %.10g", sum, recorded);
}

static void check_reference(const struct layer *layer, bool whole, const double *checksums)
{
    static double x[2][MOST_VALUES], dx[2][MOST_VALUES], y[MOST_VALUES], dy[MOST_VALUES],
        parameters[2][MOST_VALUES], gradients[2][MOST_VALUES];
    const struct layer_call call = {
        .batch = BATCH,
        .inputs = {wave(x[0], 1.3, 4), wave(x[1], 0.7, 4)},
        .output = y,
        .parameters = {wave(parameters[0], 0.4, 1), wave(parameters[1], 1.4, 1)},
        .gradients = {wave(gradients[0], 0, 0), wave(gradients[1], 0, 0)},
        .output_gradient = wave(dy, 2.1, 1),
        .input_gradients = {dx[0], dx[1]},
    };
    for (int i = 0; whole && i < MOST_VALUES; i++)
        x[0][i] = round(x[0][i]);
    ck_ok(layer->type->reference_forward(layer, &call));
    ck_ok(layer->type->reference_backward(layer, &call));
    check_sum(y, BATCH * shape_sample_elements(layer->output), *checksums++);
    for (int i = 0; i < layer->input_count; i++)
        check_sum(dx[i], BATCH * shape_sample_elements(layer->inputs[i]), *checksums++);
    for (int i = 0; i < layer->parameter_count; i++)
        check_sum(gradients[i], layer->output.c, *checksums++);
}

START_TEST(references_match_pytorch)
{
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    const rondo_value x = add_input(graph, recordings[_i].x);
    const rondo_value y = add_recorded(graph, _i, x, add_input(graph, recordings[_i].other));
    ck_ok(rondo_graph_status(graph));
    check_reference(&graph->nodes[y].layer, recordings[_i].whole, recordings[_i].checksums);
    rondo_graph_destroy(graph);
}
END_TEST

enum { MISTAKES = 13 };

/* Makes a mistake on an x of 3x4x6, and returns part of its message. */
static const char *make_mistake(rondo_graph *g, rondo_value x, int which)
{
    static const int none[3] = {0};
    rondo_norm_options norm = RONDO_NORM_OPTIONS_INIT;
    norm.epsilon = 0;
    switch (which) {
    case 0:
        return rondo_leaky_relu(g, x, NAN), "slope must be finite";
    case 1:
        return rondo_clip(g, x, 2, 1), "not 2 and 1";
    case 2:
        return rondo_multiply(g, x, rondo_input(g, 1, 2, 6)), "3x4x6 and 1x2x6";
    case 3:
        return rondo_resize(g, x, RONDO_RESIZE_LINEAR, 0, 2, 2), "cannot be 0x2x2x6";
    case 4:
        return rondo_resize(g, x, (rondo_resize_mode)2, 1, 2, 2), "not a rondo_resize_mode";
    case 5:
        return rondo_group_norm(g, "norm", x, 4, NULL), "6 channels do not divide into 4";
    case 6:
        return rondo_layer_norm(g, NULL, x, NULL), "needs a name";
    case 7:
        return rondo_instance_norm(g, "norm", x, &norm), "epsilon must be above 0";
    case 8:
        return rondo_pad(g, x, RONDO_PAD_REFLECT, none, (int[]){0, 3, 0}), "height of 3 by 0 to 2";
    case 9:
        return rondo_pad(g, x, RONDO_PAD_CIRCULAR, (int[]){0, 0, 5}, none), "width of 4 by 0 to 4";
    case 10:
        return rondo_pad(g, x, RONDO_PAD_ZEROS, (int[]){0, -1, 0}, none), "not by -1 and 0";
    case 11:
        return rondo_pad(g, x, (rondo_pad_mode)4, none, none), "not a rondo_pad_mode";
    default:
        return rondo_pad(g, x, RONDO_PAD_ZEROS, NULL, none), "not NULL";
    }
}

START_TEST(mistakes_are_refused)
{
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    const char *message = make_mistake(graph, rondo_input(graph, 3, 4, 6), _i);
    ck_fails(rondo_graph_status(graph), RONDO_ERROR_INPUT, message);
    rondo_graph_destroy(graph);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("definitions");
    TCase *tests = test_case(suite, "layers");
    tcase_add_loop_test(tests, references_match_pytorch, 0, COUNT_OF(recordings));
    tcase_add_loop_test(tests, mistakes_are_refused, 0, MISTAKES);
    return suite;
}
