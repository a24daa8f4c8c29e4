/* Prediction and evaluation on three ranks, against one process's logits for images in memory. */
#include "data/dataset/sample.h"
#include "data/hdf5/output/output.h"
#include "tests/deploy/fixture.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

/* Batches of 3 make one whole round, and one in which a rank has a short batch and a rank none. */
enum { SAMPLES = 13, BATCH = 3, HEIGHT = 4, WIDTH = 5, CHANNELS = 3, CLASSES = 7, TOP = 3 };
enum { IMAGE_BYTES = HEIGHT * WIDTH * CHANNELS };

static struct bench bench;
static float *expected; /* [SAMPLES][CLASSES] */
static int64_t reported;

static bool is_root(void)
{
    return rondo_group_rank(test_group()) == 0;
}

static void set_up(void)
{
    bench_open(&bench, test_group(), RONDO_PRECISION_AUTO,
               write_images("data.h5", (struct images){SAMPLES, HEIGHT, WIDTH, CHANNELS, CLASSES}));
    rondo_graph *graph = bench.graph;
    const rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(8, 3, 1, 0);
    const rondo_value x =
        rondo_conv(graph, "conv", rondo_input(graph, HEIGHT, WIDTH, CHANNELS), &conv);
    rondo_linear(graph, "fc", rondo_relu(graph, x), CLASSES);
    const rondo_model_options options = bench_model_options(&bench);
    ck_ok(rondo_model_create(bench.context, &options, &bench.model));
    expected = logits_of(bench.model, SAMPLES, BATCH);
    reported = 0;
}

static void tear_down(void)
{
    free(expected);
    bench_close(&bench);
    ck_ok(rondo_group_agree(test_group(), RONDO_OK)); /* before the data is written again */
}

static double probability(int64_t sample, int64_t class)
{
    double sum = 0;
    for (int k = 0; k < CLASSES; k++)
        sum += exp((double)expected[sample * CLASSES + k] - expected[sample * CLASSES + class]);
    return 1 / sum;
}

static int place_of(int64_t sample, int64_t class)
{
    const float *logits = expected + sample * CLASSES;
    int place = 0;
    for (int k = 0; k < CLASSES; k++)
        place += logits[k] > logits[class] || (logits[k] == logits[class] && k < class);
    return place;
}

static rondo_status check_prediction(const rondo_prediction *prediction, void *user)
{
    ck_assert_int_eq(prediction->sample, reported++);
    ck_assert_mem_eq(prediction->logits, expected + prediction->sample * CLASSES,
                     CLASSES * sizeof(float));
    ck_assert_int_eq(prediction->count, TOP);
    for (int i = 0; i < TOP; i++) {
        ck_assert_int_eq(place_of(prediction->sample, prediction->classes[i]), i);
        ck_near(prediction->probabilities[i],
                probability(prediction->sample, prediction->classes[i]), 1e-6);
    }
    return user && reported == 2 ? rondo_fail(RONDO_ERROR_IO, "enough") : RONDO_OK;
}

static rondo_status predict(rondo_dataset *data, const char *logits_path, void *user)
{
    const rondo_predict_options options = {sizeof options,   BATCH, TOP, logits_path,
                                           check_prediction, user,  NULL};
    reported = 0;
    return rondo_predict(bench.model, data, &options);
}

static rondo_status read_logits(const char *path, float logits[SAMPLES * CLASSES])
{
    hid_t file = H5I_INVALID_HID, array = H5I_INVALID_HID;
    TRY(h5_open_file(path, &file));
    TRY(h5_open_object(file, path, "/logits", &array));
    hsize_t dims[H5S_MAX_RANK];
    ck_assert_int_eq(H5Sget_simple_extent_dims(h5_hold(H5Dget_space(array)), dims, NULL), 2);
    ck_assert(dims[0] == SAMPLES && dims[1] == CLASSES);
    ck_assert(H5Tequal(h5_hold(H5Dget_type(array)), H5T_IEEE_F32LE) > 0);
    ck_assert(H5Dread(array, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, logits) >= 0);
    return RONDO_OK;
}

START_TEST(predictions_come_in_order)
{
    const char *path = test_path("logits.h5");
    for (int pass = 0; pass < 2; pass++) /* the second replaces the file */
        ck_ok(predict(bench.data, path, NULL));
    ck_assert_int_eq(reported, is_root() ? SAMPLES : 0);
    float logits[SAMPLES * CLASSES] = {0};
    ck_ok(H5_SCOPE(read_logits(path, logits)));
    ck_assert_mem_eq(logits, expected, sizeof logits);

    ck_fails(predict(bench.data, NULL, &reported), RONDO_ERROR_IO, "enough");
    ck_fails(predict(bench.data, test_path("data.h5"), NULL), RONDO_ERROR_INPUT, "would replace");
    ck_fails(predict(bench.data, test_path("no/logits.h5"), NULL), RONDO_ERROR_INPUT,
             "cannot write");
    ck_assert_int_eq(reported, 0);
}
END_TEST

START_TEST(scores_and_confusion_follow_from_the_logits)
{
    int64_t matrix[CLASSES][CLASSES] = {{0}};
    double loss = 0, top1 = 0, top5 = 0;
    for (int64_t i = 0; i < SAMPLES; i++) {
        loss -= log(probability(i, i % CLASSES));
        top1 += place_of(i, i % CLASSES) < 1;
        top5 += place_of(i, i % CLASSES) < 5;
        for (int k = 0; k < CLASSES; k++)
            matrix[i % CLASSES][k] += place_of(i, k) == 0;
    }
    rondo_evaluation *evaluation = NULL;
    ck_ok(rondo_evaluate_classes(bench.model, bench.data, BATCH, &evaluation));
    ck_near(evaluation->scores.loss, loss / SAMPLES, 1e-7);
    ck_near(evaluation->scores.top1, top1 / SAMPLES, 0);
    ck_near(evaluation->scores.top5, top5 / SAMPLES, 0);
    const rondo_confusion_cell *cell = evaluation->cells;
    for (int label = 0; label < CLASSES; label++) {
        ck_assert_int_eq(evaluation->class_samples[label], label < SAMPLES - CLASSES ? 2 : 1);
        ck_assert_int_eq(evaluation->class_correct[label], matrix[label][label]);
        for (int k = 0; k < CLASSES; k++) {
            if (matrix[label][k] == 0)
                continue;
            ck_assert(cell->label == label && cell->predicted == k &&
                      cell->samples == matrix[label][k]);
            cell++;
        }
    }
    ck_assert_int_eq(cell - evaluation->cells, evaluation->cell_count);
    rondo_evaluation_destroy(evaluation);
}
END_TEST

static rondo_status write_only_images(hid_t file, const void *content)
{
    uint8_t pixels[SAMPLES * IMAGE_BYTES];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = pixel_at(i);
    const hsize_t dims[] = {SAMPLES, HEIGHT, WIDTH, CHANNELS};
    ck_assert(h5_write_array(file, "images", H5T_NATIVE_UINT8, 4, dims, pixels) >= 0);
    return RONDO_OK;
}

START_TEST(data_without_labels_is_predicted_but_not_scored)
{
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = test_path("unlabelled.h5");
    options.unlabelled = true;
    options.label_base = 1;
    int64_t bytes = 0;
    if (is_root())
        ck_ok(h5_write_file(options.path, write_only_images, NULL, &bytes));
    rondo_dataset *data = NULL;
    ck_ok(rondo_dataset_open(&options, test_group(), &data));
    ck_ok(predict(data, NULL, NULL));
    ck_assert_int_eq(reported, is_root() ? SAMPLES : 0);
    rondo_scores scores;
    ck_fails(rondo_evaluate(bench.model, data, 0, &scores), RONDO_ERROR_INPUT, "without labels");
    rondo_dataset_close(data);
}
END_TEST

static void write_png(const char *path, int64_t sample, int64_t height)
{
    uint8_t pixels[IMAGE_BYTES];
    for (int i = 0; i < IMAGE_BYTES; i++)
        pixels[i] = pixel_at(sample * IMAGE_BYTES + i);
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_ok(encode_image((struct image){{height, WIDTH, CHANNELS, RONDO_PIXEL_UINT8}, pixels},
                       UINT8_MAX, FILE_PNG, file));
    fclose(file);
}

START_TEST(image_files_are_predicted_in_the_order_given)
{
    const char *paths[SAMPLES + 1];
    for (int i = 0; i <= SAMPLES; i++) {
        paths[i] = test_path("%d.png", SAMPLES - i);
        if (is_root())
            write_png(paths[i], i, i < SAMPLES ? HEIGHT : HEIGHT - 1);
    }
    ck_ok(rondo_group_agree(test_group(), RONDO_OK));
    rondo_dataset *data = NULL;
    ck_ok(rondo_dataset_open_photos(paths, SAMPLES + 1, 0, 0, 3, test_group(), &data));
    ck_fails(predict(data, NULL, NULL), RONDO_ERROR_INPUT, "are 224x224x3");
    rondo_dataset_close(data);
    ck_ok(rondo_dataset_open_photos(paths, SAMPLES, 0, 0, 3, test_group(), &data));
    ck_ok(predict(data, NULL, NULL));
    ck_assert_int_eq(reported, is_root() ? SAMPLES : 0);
    rondo_dataset_close(data);

    paths[4] = test_path("data.h5");
    ck_ok(rondo_dataset_open_photos(paths, SAMPLES, HEIGHT, WIDTH, 3, test_group(), &data));
    ck_fails(predict(data, NULL, NULL), RONDO_ERROR_INPUT, "data.h5");
    rondo_dataset_close(data);
    paths[4] = test_path("absent.png");
    ck_fails(rondo_dataset_open_photos(paths, SAMPLES, HEIGHT, WIDTH, 3, test_group(), &data),
             RONDO_ERROR_INPUT, "absent.png");
    ck_fails(rondo_dataset_open_photos(paths + rondo_group_rank(test_group()), 1, HEIGHT, WIDTH, 3,
                                       test_group(), &data),
             RONDO_ERROR_INPUT, "file names");
}
END_TEST

START_TEST(a_photo_in_memory_is_decoded_as_its_file_is)
{
    const int64_t height = HEIGHT - _i; /* the second is resized */
    const char *path = test_path("photo-%d.png", rondo_group_rank(test_group()));
    write_png(path, 0, height);
    uint8_t image[IMAGE_BYTES];
    int64_t bytes = 0;
    uint8_t *file = read_file(path, &bytes);
    const int64_t area = height * WIDTH;
    ck_fails(rondo_model_decode(bench.model, file, bytes, area - 1, image), RONDO_ERROR_INPUT,
             "the limit is");
    ck_fails(rondo_model_decode(bench.model, file, bytes / 2, 0, image), RONDO_ERROR_INPUT, "PNG");
    ck_fails(rondo_model_decode(bench.model, NULL, 0, 0, image), RONDO_ERROR_INPUT, "empty");
    ck_fails(rondo_model_decode(bench.model, "text", 4, 0, image), RONDO_ERROR_INPUT, "not a JPEG");
    ck_ok(rondo_model_decode(bench.model, file, bytes, area, image));

    rondo_dataset *data = NULL;
    ck_ok(rondo_dataset_open_photos(&path, 1, HEIGHT, WIDTH, CHANNELS, NULL, &data));
    struct sample_reader reader = {0};
    uint8_t loaded[IMAGE_BYTES];
    ck_ok(sample_read(data, &reader, 0, &(struct transform){0}, loaded, &(int32_t){0}));
    ck_assert_mem_eq(image, loaded, IMAGE_BYTES);
    sample_reader_free(&reader);
    rondo_dataset_close(data);
    free(file);
}
END_TEST

START_TEST(a_predictor_refuses_misuse)
{
    rondo_predictor *predictor = NULL;
    ck_fails(rondo_predictor_create(bench.model, -1, &predictor), RONDO_ERROR_INPUT, "at least 1");
    ck_fails(rondo_predictor_create(bench.model, (int64_t)1 << 40, &predictor), RONDO_ERROR_MEMORY,
             "out of memory");
    ck_fails(rondo_predictor_run(predictor, "", 1, expected), RONDO_ERROR_INPUT, "NULL");
    ck_ok(rondo_predictor_create(bench.model, 1, &predictor));
    ck_fails(rondo_predictor_run(predictor, "", -1, expected), RONDO_ERROR_INPUT, "-1 images");
    rondo_predictor_destroy(predictor);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("predict");
    TCase *tests = test_case(suite, "ranks");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, predictions_come_in_order);
    tcase_add_test(tests, scores_and_confusion_follow_from_the_logits);
    if (!on_gpu()) {
        tcase_add_test(tests, data_without_labels_is_predicted_but_not_scored);
        tcase_add_test(tests, a_predictor_refuses_misuse);
        if (HAS_PNG) {
            tcase_add_test(tests, image_files_are_predicted_in_the_order_given);
            tcase_add_loop_test(tests, a_photo_in_memory_is_decoded_as_its_file_is, 0, 2);
        }
    }
    return suite;
}
