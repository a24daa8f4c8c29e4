/* The dense tasks through the API: tiles against a blend that is worked out pixel by pixel, the
 * precision of sums over many pixels, and the loader's targets. */
#include "engine/inference/tiles.h"
#include "tests/api/fixture.h"
#include "tests/data/arrays.h"
#include "util/memory.h"

#include <math.h>
#include <stdlib.h>

enum { DEPTH = 5, HEIGHT = 17, WIDTH = 19, VOXELS = DEPTH * HEIGHT * WIDTH };
enum { SIDE = 4, TILE = SIDE * SIDE * SIDE, CLASSES = 3 };

static rondo_dataset *data;
static rondo_model *model;
static float volume[VOXELS];
static double expected[VOXELS][CLASSES];

static void open_model(rondo_graph *graph, const char *loss, const float *class_weights)
{
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.graph = graph;
    options.data = data;
    options.loss = loss;
    options.mean = (const float[]){0};
    options.std = (const float[]){1};
    options.mean_count = options.std_count = 1;
    options.class_weights = class_weights;
    options.class_weight_count = class_weights ? 2 : 0;
    ck_ok(rondo_model_create(context, &options, &model));
    rondo_graph_destroy(graph);
}

static void close_model(void)
{
    rondo_model_destroy(model);
    rondo_dataset_close(data);
}

/* One volume, labelled 0, 1, 2 in turn, and a convolution whose padding makes the tiles differ. */
static void open_volume(void)
{
    static double values[VOXELS];
    fill_normal(volume, VOXELS, 1);
    for (int i = 0; i < VOXELS; i++)
        values[i] = volume[i];
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = test_path("volume.h5");
    if (own_rank() == 0) {
        remove(options.path);
        put_array(options.path,
                  (struct test_array){
                      .path = "images", "<f4", {1, DEPTH, HEIGHT, WIDTH, 1}, .values = values});
        put_array(options.path,
                  (struct test_array){.path = "labels", "u1", {1, DEPTH, HEIGHT, WIDTH}});
    }
    ck_ok(rondo_group_agree(test_group(), RONDO_OK));
    options.task = RONDO_TASK_SEGMENT;
    options.layout = RONDO_LAYOUT_NDHWC;
    options.crop[0] = options.crop[1] = options.crop[2] = SIDE;
    ck_ok(rondo_dataset_open(&options, test_group(), &data));
    rondo_graph *g = new_graph();
    rondo_conv_nd(g, "head", rondo_input_nd(g, 3, (const int64_t[]){SIDE, SIDE, SIDE}, 1),
                  &(rondo_conv_nd_options)RONDO_CONV_ND_OPTIONS_INIT(CLASSES, 3, 1, 1));
    open_model(g, "cross-entropy+dice", NULL);
}

static int64_t voxel_of(const int64_t *origin, const int64_t *size, int64_t i)
{
    return ((origin[0] + i / size[2] / size[1]) * HEIGHT + origin[1] + i / size[2] % size[1]) *
               WIDTH +
           origin[2] + i % size[2];
}

static void blend_by_pixel(void)
{
    static const double tent[SIDE] = {1, 2, 2, 1};
    double sums[VOXELS] = {0};
    memset(expected, 0, sizeof expected);
    rondo_predictor *predictor = NULL;
    ck_ok(rondo_predictor_create(model, 1, &predictor));
    for (int64_t number = 0; number < rondo_dataset_describe(data)->samples; number++) {
        const struct region box = dataset_tile(data, number).input;
        float input[TILE], logits[TILE][CLASSES];
        for (int i = 0; i < TILE; i++)
            input[i] = volume[voxel_of(box.start, box.size, i)];
        ck_ok(rondo_predictor_run(predictor, input, 1, (float *)logits));
        for (int i = 0; i < TILE; i++) {
            const double weight = tent[i / SIDE / SIDE] * tent[i / SIDE % SIDE] * tent[i % SIDE];
            sums[voxel_of(box.start, box.size, i)] += weight;
            for (int k = 0; k < CLASSES; k++)
                expected[voxel_of(box.start, box.size, i)][k] += weight * logits[i][k];
        }
    }
    for (int i = 0; i < VOXELS * CLASSES; i++)
        expected[i / CLASSES][i % CLASSES] /= sums[i / CLASSES];
    rondo_predictor_destroy(predictor);
}

static void check_logits(const float *logits, int64_t voxel)
{
    for (int k = 0; k < CLASSES; k++) {
        if (!(fabs(logits[k] - expected[voxel][k]) < 1e-5))
            ck_abort_msg("voxel %d has %g, not %g", (int)voxel, logits[k], expected[voxel][k]);
    }
}

static rondo_status check_box(const rondo_prediction *box, void *visits)
{
    for (int64_t i = 0; i < box->extents[0] * box->extents[1] * box->extents[2]; i++) {
        const int64_t voxel = voxel_of(box->origin, box->extents, i);
        check_logits(box->logits + i * CLASSES, voxel);
        if (box->mask[i] == logits_top_class(box->logits + i * CLASSES, CLASSES))
            ((int *)visits)[voxel]++;
    }
    return RONDO_OK;
}

static double expected_loss(void)
{
    double loss = 0, overlap[CLASSES] = {0}, both[CLASSES] = {0};
    for (int i = 0; i < VOXELS; i++) {
        const double total = exp(expected[i][0]) + exp(expected[i][1]) + exp(expected[i][2]);
        loss += (log(total) - expected[i][i % CLASSES]) / VOXELS;
        overlap[i % CLASSES] += exp(expected[i][i % CLASSES]) / total;
        for (int k = 0; k < CLASSES; k++)
            both[k] += exp(expected[i][k]) / total + (k == i % CLASSES);
    }
    for (int k = 0; k < CLASSES; k++)
        loss += (1 - (2 * overlap[k] + 1e-5) / (both[k] + 1e-5)) / CLASSES;
    return loss;
}

START_TEST(ranks_share_a_volume_in_blended_tiles)
{
    open_volume();
    blend_by_pixel();
    int visits[VOXELS] = {0};
    rondo_predict_options options = RONDO_PREDICT_OPTIONS_INIT;
    options.batch = 5;
    options.report = check_box;
    options.user = visits;
    ck_ok(rondo_predict(model, data, &options));
    for (int i = 0; i < VOXELS; i++)
        ck_assert_int_eq(visits[i], own_rank() == 0);

    rondo_scores scores;
    ck_ok(rondo_evaluate(model, data, 7, &scores));
    ck_assert_int_eq(scores.samples, 1);
    ck_assert_double_eq_tol(scores.loss, expected_loss(), 1e-6);
    ck_assert_int_eq(rondo_model_class_counts(model, 2)->labelled, VOXELS / CLASSES);
    ck_assert_ptr_null(rondo_model_class_counts(model, CLASSES));
    close_model();
}
END_TEST

START_TEST(a_small_ring_gives_the_same_blend)
{
    open_volume();
    blend_by_pixel();
    struct scan scan;
    struct tiler tiler;
    ck_ok(scan_open(model, data, 3, false, &scan));
    ck_ok(tiler_open(&scan, 0, &tiler));
    double totals[] = {(double)tiler.block_count, 0};
    for (struct scanned next;;) {
        ck_ok(tiler_next(&tiler, &next));
        if (next.sample < 0)
            break;
        totals[1]++;
        const struct region box = dataset_tile(data, next.sample).input;
        for (int64_t i = 0; i < TILE; i++)
            check_logits(next.outputs + i * CLASSES, voxel_of(box.start, box.size, i));
    }
    ck_ok(group_all_reduce(test_group(), totals, 2));
    ck_assert_double_eq(totals[0], 4);
    ck_assert_double_eq(totals[1], (double)rondo_dataset_describe(data)->samples);
    tiler_close(&tiler);
    scan_close(&scan);
    close_model();
}
END_TEST

/* Blank images and no bias give logits of 0, so a million terms of log 2 must average to that. */
START_TEST(a_million_pixels_keep_the_loss_precise)
{
    enum { LENGTH = 1 << 19 };
    rondo_array_options arrays = RONDO_ARRAY_OPTIONS_INIT;
    ck_ok(ALLOCATE((uint8_t **)&arrays.images, 2 * (int64_t)LENGTH));
    ck_ok(ALLOCATE((int32_t **)&arrays.labels, 2 * (int64_t)LENGTH));
    for (int i = 0; i < 2 * LENGTH; i++)
        ((int32_t *)arrays.labels)[i] = i % 7 == 0 ? 1 : i > LENGTH && i % 3 == 0 ? 255 : 0;
    arrays.task = RONDO_TASK_SEGMENT;
    arrays.samples = arrays.classes = 2;
    arrays.height = 512;
    arrays.width = LENGTH / 512;
    arrays.channels = 1;
    arrays.ignores_label = true;
    arrays.ignore_label = 255;
    ck_ok(rondo_dataset_from_arrays(&arrays, test_group(), &data));
    rondo_graph *g = new_graph();
    rondo_conv(g, "head", rondo_input(g, arrays.height, arrays.width, 1),
               &(rondo_conv_options)RONDO_CONV_OPTIONS_INIT(2, 1, 1, 0));
    open_model(g, NULL, (const float[]){0.3F, 7});
    rondo_train_options options = RONDO_TRAIN_OPTIONS_INIT;
    options.batch_size = 2;
    options.micro_batch = 1;
    options.reproducible = true;
    rondo_trainer *trainer = NULL;
    ck_ok(rondo_trainer_create(model, data, &options, &trainer));
    ck_ok(rondo_trainer_step(trainer));
    ck_assert_double_eq_tol(rondo_trainer_progress(trainer)->loss, M_LN2, 3e-7);
    rondo_trainer_destroy(trainer);
    free((void *)arrays.images);
    free((void *)arrays.labels);
    close_model();
}
END_TEST

/* Two signals of two values, with a target for each value or for each signal. */
START_TEST(the_loader_gives_float_targets)
{
    static const float signals[] = {1, 2, 3, 4}, targets[] = {10, 20, 30, NAN};
    const bool dense = _i == 1;
    rondo_array_options arrays = RONDO_ARRAY_OPTIONS_INIT;
    arrays.images = signals;
    arrays.pixel_type = RONDO_PIXEL_FLOAT;
    arrays.targets = targets;
    arrays.task = dense ? RONDO_TASK_FIELD : RONDO_TASK_REGRESS;
    arrays.samples = arrays.width = 2;
    arrays.height = arrays.channels = arrays.spatial_dims = 1;
    arrays.classes = dense ? 1 : 2;
    ck_ok(rondo_dataset_from_arrays(&arrays, test_group(), &data));
    rondo_train_options options = RONDO_TRAIN_OPTIONS_INIT;
    options.batch_size = options.micro_batch = 2;
    rondo_loader *loader = NULL;
    const rondo_batch *batch = NULL;
    ck_ok(rondo_loader_open(context, data, &options, (const float[]){0}, (const float[]){1},
                            &loader));
    ck_ok(rondo_loader_next(loader, &batch));
    ck_assert_int_eq(batch->samples, own_rank() == 0 ? 2 : 0);
    ck_assert(batch->targets.type == RONDO_TYPE_FP32 && batch->targets.width == (dense ? 2 : 1));
    for (int64_t i = 0; i < 2 * batch->samples; i++) {
        const float x = ((float *)batch->images.data)[i], y = ((float *)batch->targets.data)[i];
        ck_assert(x == 4 ? isnan(y) : y == 10 * x);
    }
    rondo_loader_close(loader);
    rondo_dataset_close(data);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("dense");
    TCase *tests = api_case(suite, "dense");
    tcase_add_test(tests, ranks_share_a_volume_in_blended_tiles);
    tcase_add_test(tests, a_small_ring_gives_the_same_blend);
    tcase_add_test(tests, a_million_pixels_keep_the_loss_precise);
    tcase_add_loop_test(tests, the_loader_gives_float_targets, 0, 2);
    return suite;
}
