/* Tensors in the caller's layout and type, and those that are used in place. */
#include "core/random.h"
#include "core/scoped.h"
#include "core/view.h"
#include "engine/context/context.h"
#include "tests/api/fixture.h"

#include <math.h>

enum { BATCH = 3, MAX_ALLOCATIONS = 16 };

static const double HALO = -777;

static void *allocations[MAX_ALLOCATIONS];
static int allocation_count;

/* A copy in the device's memory, until release_all. */
static void *upload(const void *host, int64_t bytes)
{
    struct device *device = context->device;
    ck_assert_int_lt(allocation_count, MAX_ALLOCATIONS);
    void **memory = &allocations[allocation_count++];
    ck_ok(device->ops->allocate(device, MEMORY_DEVICE, bytes, memory));
    ck_ok(device_copy_now(device, *memory, host, bytes));
    return *memory;
}

static void release_all(void)
{
    while (allocation_count > 0)
        context->device->ops->release(context->device, MEMORY_DEVICE,
                                      allocations[--allocation_count]);
}

/* A view into a larger array, whose other elements are HALO. */
struct field {
    rondo_view view;
    char *host, *memory; /* the array, and where rondo sees it */
    int64_t elements, origin;
};

static int64_t field_bytes(const struct field *field)
{
    return field->elements * view_element_bytes(&field->view);
}

static void field_store(struct field *field, int64_t at, double value)
{
    if (field->view.type == RONDO_TYPE_FP64)
        ((double *)field->host)[at] = value;
    else
        ((float *)field->host)[at] = (float)value;
}

static int64_t count_of(const rondo_view *view)
{
    return view->sizes[RONDO_AXIS_BATCH] * view->sizes[RONDO_AXIS_CHANNELS] *
           view_sample_pixels(view);
}

/* Of element `i` in NDHWC order. */
static int64_t field_index(const struct field *field, int64_t i)
{
    static const rondo_axis order[] = {RONDO_AXIS_CHANNELS, RONDO_AXIS_WIDTH, RONDO_AXIS_HEIGHT,
                                       RONDO_AXIS_DEPTH, RONDO_AXIS_BATCH};
    int64_t at = field->origin;
    for (int k = 0; k < RONDO_AXES; i /= field->view.sizes[order[k++]])
        at += i % field->view.sizes[order[k]] * field->view.strides[order[k]];
    return at;
}

/* With a random type, order, halo and memory, and perhaps reversed or every other along an axis. */
static struct field random_field(struct random *random, const rondo_shape *shape,
                                 const float *values)
{
    const rondo_view inner = rondo_channels_last(NULL, RONDO_TYPE_FP32, BATCH, shape);
    const int thinned = (int)random_below(random, 12), reversed = (int)random_below(random, 12);
    int64_t halos[RONDO_AXES], sizes[RONDO_AXES];
    for (int axis = 0; axis < RONDO_AXES; axis++) {
        halos[axis] = random_below(random, 3) == 0;
        sizes[axis] = inner.sizes[axis] * (axis == thinned ? 2 : 1) + 2 * halos[axis];
    }
    const rondo_type type = random_below(random, 2) ? RONDO_TYPE_FP64 : RONDO_TYPE_FP32;
    const rondo_shape outer = RONDO_SHAPE_INIT(sizes[2], sizes[3], sizes[4], sizes[1]);
    struct field field = {.view = (random_below(random, 2)
                                       ? rondo_channels_first
                                       : rondo_channels_last)(NULL, type, sizes[0], &outer)};
    field.elements = count_of(&field.view);
    ck_ok(ALLOCATE(&field.host, field_bytes(&field)));
    field.view.data = field.host;
    for (int axis = 0; axis < RONDO_AXES; axis++) {
        field.view = rondo_narrow(field.view, (rondo_axis)axis, halos[axis], inner.sizes[axis]);
        field.view.strides[axis] *= axis == thinned ? 2 : 1;
    }
    field.origin = ((char *)field.view.data - field.host) / view_element_bytes(&field.view);
    if (reversed < RONDO_AXES) {
        field.origin += (inner.sizes[reversed] - 1) * field.view.strides[reversed];
        field.view.strides[reversed] *= -1;
    }
    for (int64_t at = 0; at < field.elements; at++)
        field_store(&field, at, HALO);
    for (int64_t i = 0; values && i < count_of(&inner); i++)
        field_store(&field, field_index(&field, i), values[i]);
    field.memory = random_below(random, 3) ? upload(field.host, field_bytes(&field)) : field.host;
    field.view.data = field.memory + field.origin * view_element_bytes(&field.view);
    return field;
}

/* The field has exactly these values, and its halo is untouched. Frees it. */
static void check_field(struct field *field, const float *values)
{
    SCOPED char *got = NULL;
    ck_ok(ALLOCATE(&got, field_bytes(field)));
    ck_ok(device_copy_now(context->device, got, field->memory, field_bytes(field)));
    for (int64_t at = 0; at < field->elements; at++)
        field_store(field, at, HALO);
    for (int64_t i = 0; i < count_of(&field->view); i++)
        field_store(field, field_index(field, i), values[i]);
    ck_assert(memcmp(got, field->host, (size_t)field_bytes(field)) == 0);
    free(field->host);
}

static const rondo_shape shapes[] = {
    RONDO_SHAPE_INIT(1, 1, 1, 37), RONDO_SHAPE_INIT(1, 1, 700, 2), RONDO_SHAPE_INIT(1, 5, 7, 1),
    RONDO_SHAPE_INIT(1, 4, 3, 6),  RONDO_SHAPE_INIT(2, 3, 4, 3),   RONDO_SHAPE_INIT(1, 1, 65, 70),
};

/* y = x * gain, so that every tensor of forward and backward has a value that is known exactly. */
START_TEST(any_layout_gives_the_bits_of_dense_floats)
{
    const rondo_shape *shape = &shapes[_i % COUNT_OF(shapes)];
    const int64_t count = BATCH * shape->depth * shape->height * shape->width * shape->channels;
    struct random random = random_stream((uint64_t)_i, RANDOM_SYNTHETIC, 0, 0);
    SCOPED float *x = NULL;
    ck_ok(ALLOCATE(&x, 5 * count));
    float *gain = x + count, *dy = gain + count, *y = dy + count, *dx = y + count;
    for (int64_t i = 0; i < 3 * count; i++)
        x[i] = (float)(1 + random_below(&random, 15)); /* whose products bf16 holds */
    for (int64_t i = 0; i < count; i++) {
        y[i] = x[i] * gain[i];
        dx[i] = dy[i] * gain[i];
    }

    rondo_graph *g = new_graph();
    const rondo_value first = rondo_shaped_input(g, shape);
    rondo_multiply(g, first, rondo_shaped_input(g, shape));
    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(BATCH);
    options.input_gradients = true;
    options.sync_bn = _i % 5 == 0;
    options.micro_batch = options.sync_bn ? 2 : 0;
    rondo_network *network = NULL;
    ck_ok(rondo_network_create(context, g, &options, &network));
    rondo_graph_destroy(g);

    const float *before[] = {x, gain, dy, NULL, NULL}, *after[] = {x, gain, dy, y, dx};
    struct field fields[COUNT_OF(before)];
    rondo_tensor tensors[COUNT_OF(before) + 1] = {{0}};
    for (int i = 0; i < COUNT_OF(fields); i++) {
        fields[i] = random_field(&random, shape, before[i]);
        tensors[i] = rondo_viewed(&fields[i].view);
    }
    ck_ok(rondo_network_forward(network, tensors, 2, &tensors[3], 1));
    ck_ok(rondo_network_backward(network, &tensors[2], 1, &tensors[4], 2));
    for (int i = 0; i < COUNT_OF(fields); i++)
        check_field(&fields[i], after[i]);
    rondo_network_destroy(network);
    release_all();
}
END_TEST

START_TEST(dense_doubles_and_strided_labels)
{
    rondo_graph *g = new_graph();
    const rondo_value logits = rondo_input(g, 1, 1, 2);
    rondo_cross_entropy(g, logits, rondo_label_input(g));
    rondo_network *network = new_network(context, g, 2);
    double x[] = {0, 1, 0, 2}, losses[2];
    const int32_t labels[] = {1, 99, 0};
    rondo_view every_other = rondo_channels_last(upload(labels, sizeof labels), RONDO_TYPE_INT32, 2,
                                                 rondo_network_input_shape(network, 1));
    every_other.strides[RONDO_AXIS_BATCH] = 2;
    const rondo_tensor in[] = {{x, RONDO_TYPE_FP64, 2, 1, 1, 2}, rondo_viewed(&every_other)};
    ck_ok(rondo_network_infer(network, in, 2, &(rondo_tensor){losses, RONDO_TYPE_FP64, 2, 1, 1, 1},
                              1));
    check_near((float[]){(float)losses[0], (float)losses[1]},
               (float[]){log1pf(expf(-1)), log1pf(expf(2))}, 2, "losses");
    rondo_network_destroy(network);
    release_all();
}
END_TEST

START_TEST(packing_by_hand)
{
    double planes[2][3] = {{1, 2, 3}, {4, 5, 6}};
    float dense[4];
    const rondo_view view =
        rondo_narrow(rondo_channels_first(planes, RONDO_TYPE_FP64, 1,
                                          &(rondo_shape)RONDO_SHAPE_INIT(1, 1, 3, 2)),
                     RONDO_AXIS_WIDTH, 1, 2);
    ck_ok(rondo_view_pack(&view, dense));
    check_near(dense, (float[]){2, 5, 3, 6}, 4, "packed");
    ck_ok(rondo_view_unpack(&view, (float[]){7, 8, 9, 10}));
    ck_assert(planes[0][0] == 1 && planes[0][2] == 9 && planes[1][0] == 4 && planes[1][1] == 8);
}
END_TEST

/* ---- In place. */

enum { SIDE = 3, CHANNELS = 5, COUNT = BATCH * SIDE * SIDE * CHANNELS };

static const struct device_ops *real_ops;
static int copies;

static rondo_status counted_copy(struct device *device, enum stream stream, void *to,
                                 const void *from, int64_t bytes)
{
    copies++;
    return real_ops->copy(device, stream, to, from, bytes);
}

static void start_counting(void)
{
    static struct device_ops counting;
    real_ops = context->device->ops;
    counting = *real_ops;
    counting.copy = counted_copy;
    context->device->ops = &counting;
    copies = 0;
}

static int stop_counting(void)
{
    context->device->ops = real_ops;
    return copies;
}

static rondo_tensor image(const float *data)
{
    return rondo_floats(data, BATCH, SIDE, SIDE, CHANNELS);
}

/* Backward reads its input, and not its output. */
static rondo_network *new_convolutions(bool borrow_inputs)
{
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(CHANNELS, 3, 1, 1);
    rondo_graph *g = new_graph();
    const rondo_value x = rondo_conv(g, "a", rondo_input(g, SIDE, SIDE, CHANNELS), &conv);
    rondo_conv(g, "b", rondo_tanh(g, x), &conv);
    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(BATCH);
    options.input_gradients = true;
    options.borrow_inputs = borrow_inputs;
    rondo_network *network = NULL;
    ck_ok(rondo_network_create(context, g, &options, &network));
    rondo_graph_destroy(g);
    return network;
}

static void check_same_bits(const float *in_device, const double *want)
{
    float got[COUNT];
    ck_ok(device_copy_now(context->device, got, in_device, sizeof got));
    for (int i = 0; i < COUNT; i++)
        ck_assert(got[i] == want[i]);
}

/* Each round brings other addresses, which a CUDA graph must not have kept. */
START_TEST(dense_floats_are_used_in_place)
{
    const bool borrows = _i;
    rondo_network *network = new_convolutions(borrows), *copying = new_convolutions(false);
    for (uint64_t round = 0; round < 3; round++) {
        float values[2][COUNT];
        double wide[4][COUNT];
        rondo_tensor lent[4], copied[4]; /* x, dy, y, dx */
        for (int i = 0; i < 4; i++) {
            fill_normal(values[i % 2], COUNT, 4 * round + (uint64_t)i);
            for (int at = 0; at < COUNT; at++)
                wide[i][at] = values[i % 2][at];
            lent[i] = image(upload(values[i % 2], sizeof *values));
            copied[i] = (rondo_tensor){wide[i], RONDO_TYPE_FP64, BATCH, SIDE, SIDE, CHANNELS};
        }
        ck_ok(rondo_network_forward(copying, &copied[0], 1, &copied[2], 1));
        ck_ok(rondo_network_backward(copying, &copied[1], 1, &copied[3], 1));

        start_counting();
        ck_ok(rondo_network_forward(network, &lent[0], 1, &lent[2], 1));
        ck_assert_int_eq(stop_counting(), borrows || in_bf16() ? 0 : 1);
        if (!borrows)
            ck_ok(device_copy_now(context->device, lent[0].data, values, sizeof *values));
        start_counting();
        ck_ok(rondo_network_backward(network, &lent[1], 1, &lent[3], 1));
        ck_assert_int_eq(stop_counting(), 0);
        for (int i = !borrows; i < 4; i++)
            check_same_bits(lent[i].data, wide[i]);

        ck_ok(rondo_network_infer(copying, &copied[1], 1, &copied[2], 1));
        ck_ok(rondo_network_infer(network, &lent[0], 1, &lent[2], 1)); /* the first compiles */
        start_counting();
        ck_ok(rondo_network_infer(network, &lent[1], 1, &lent[2], 1));
        ck_assert_int_eq(stop_counting(), 0);
        check_same_bits(lent[2].data, wide[2]);
    }
    const rondo_update_options update = RONDO_UPDATE_OPTIONS_INIT(0.1);
    ck_ok(rondo_network_update(network, &update));
    ck_ok(rondo_network_update(copying, &update));
    check_same_parameters(network, copying, true);
    rondo_network_destroy(network);
    rondo_network_destroy(copying);
    release_all();
}
END_TEST

START_TEST(an_output_may_replace_its_input)
{
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(CHANNELS, 3, 1, 1);
    rondo_graph *g = new_graph();
    rondo_conv(g, "conv", rondo_input(g, SIDE, SIDE, CHANNELS), &conv);
    rondo_network *network = new_network(context, g, BATCH);
    float values[COUNT];
    double want[COUNT];
    fill_normal(values, COUNT, 1);
    const rondo_tensor u = image(upload(values, sizeof values));
    ck_ok(rondo_network_infer(
        network, &u, 1, &(rondo_tensor){want, RONDO_TYPE_FP64, BATCH, SIDE, SIDE, CHANNELS}, 1));
    ck_ok(rondo_network_infer(network, &u, 1, &u, 1));
    check_same_bits(u.data, want);
    rondo_network_destroy(network);
    release_all();
}
END_TEST

/* This backward reads the output, and works in the memory of the output's gradient. */
START_TEST(backward_neither_needs_the_output_nor_changes_its_gradient)
{
    rondo_graph *g = new_graph();
    const rondo_value input = rondo_input(g, 1, 1, 2);
    rondo_relu(g, rondo_add(g, rondo_relu(g, input), input));
    rondo_network *network = new_network(context, g, 1);
    float x[] = {1, -1}, dy[] = {3, 5}, got[2];
    const rondo_tensor in = rondo_floats(upload(x, sizeof x), 1, 1, 1, 2),
                       out = rondo_floats(upload(x, sizeof x), 1, 1, 1, 2),
                       given = rondo_floats(upload(dy, sizeof dy), 1, 1, 1, 2);
    ck_ok(rondo_network_forward(network, &in, 1, &out, 1));
    ck_ok(device_copy_now(context->device, out.data, (float[]){-1, 1}, sizeof x));
    ck_ok(rondo_network_backward(network, &given, 1, &out, 1));
    ck_ok(device_copy_now(context->device, got, out.data, sizeof got));
    check_near(got, (float[]){6, 0}, 2, "dx");
    ck_ok(device_copy_now(context->device, got, given.data, sizeof got));
    check_near(got, dy, 2, "dy");
    rondo_network_destroy(network);
    release_all();
}
END_TEST

/* ---- Misuse. */

static void check_refused(rondo_network *network, rondo_view output, const char *message)
{
    static const float x[COUNT];
    const rondo_tensor in = image(x), out = rondo_viewed(&output);
    ck_fails(rondo_network_infer(network, &in, 1, &out, 1), RONDO_ERROR_INPUT, message);
}

START_TEST(misuse_is_named)
{
    rondo_network *network = new_convolutions(false);
    const rondo_shape *shape = rondo_network_output_shape(network, 0);
    double y[COUNT + 1];
    const rondo_view good = rondo_channels_first(y, RONDO_TYPE_FP64, BATCH, shape);
    check_refused(network, rondo_narrow(good, RONDO_AXIS_WIDTH, 1, 2),
                  "output 0 is 5x1x3x2 of floats, but the network's is 5x1x3x3 of floats");
    check_refused(network, rondo_narrow(good, RONDO_AXIS_HEIGHT, 1, 3), "size 0 in its height");
    check_refused(network, rondo_narrow(good, RONDO_AXIS_BATCH, 1, 2), "but the batch has 3");
    check_refused(network, rondo_channels_first(y, RONDO_TYPE_INT32, BATCH, shape), "of labels");
    check_refused(network, rondo_channels_first(y, RONDO_TYPE_BF16, BATCH, shape), "none of FP32");
    check_refused(network, rondo_channels_first(y, RONDO_TYPE_FP64, BATCH, NULL), "size 0");
    check_refused(network, rondo_channels_first((char *)y + 4, RONDO_TYPE_FP64, BATCH, shape),
                  "not aligned");
    check_refused(network, (rondo_view){.data = y}, "`size` is not set");
    rondo_view view = good;
    view.strides[RONDO_AXIS_HEIGHT] = SIDE - 1;
    check_refused(network, view, "the stride 2 of its height makes its elements overlap");
    view.strides[RONDO_AXIS_HEIGHT] = INT64_MIN;
    check_refused(network, view, "no memory could hold");
    rondo_network_destroy(network);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("views");
    TCase *tests = api_case(suite, "views");
    tcase_add_loop_test(tests, any_layout_gives_the_bits_of_dense_floats, 0, on_gpu() ? 12 : 120);
    tcase_add_test(tests, dense_doubles_and_strided_labels);
    tcase_add_test(tests, packing_by_hand);
    tcase_add_loop_test(tests, dense_floats_are_used_in_place, 0, 2);
    tcase_add_test(tests, an_output_may_replace_its_input);
    tcase_add_test(tests, backward_neither_needs_the_output_nor_changes_its_gradient);
    tcase_add_test(tests, misuse_is_named);
    return suite;
}
