/* What a server needs of a predictor: batches of any size, and its latency curve. */
#include "engine/inference/latency.h"
#include "engine/inference/predictor.h"
#include "tests/deploy/fixture.h"

#include <stdlib.h>

enum { HEIGHT = 4, WIDTH = 5, CHANNELS = 3, CLASSES = 3, BATCH = 14 };
enum { IMAGE_BYTES = HEIGHT * WIDTH * CHANNELS };
enum { SIZES = 8, RUNS = 20 };

static const int64_t BATCHES[SIZES] = {1, 2, 3, 4, 6, 8, 12, BATCH};

static struct bench bench;
static rondo_predictor *predictor;

static void set_up(void)
{
    bench_open(&bench, NULL, RONDO_PRECISION_FP32,
               write_images("data.h5", (struct images){CLASSES, HEIGHT, WIDTH, CHANNELS, CLASSES}));
    rondo_graph *graph = bench.graph;
    rondo_linear(graph, "fc", rondo_input(graph, HEIGHT, WIDTH, CHANNELS), CLASSES);
    const rondo_model_options options = bench_model_options(&bench);
    ck_ok(rondo_model_create(bench.context, &options, &bench.model));
    ck_ok(rondo_predictor_create(bench.model, BATCH, &predictor));
}

static void tear_down(void)
{
    rondo_predictor_destroy(predictor);
    bench_close(&bench);
}

START_TEST(every_batch_size_gives_the_same_logits_from_a_few_cuda_graphs)
{
    uint8_t images[BATCH * IMAGE_BYTES];
    for (int i = 0; i < BATCH * IMAGE_BYTES; i++)
        images[i] = pixel_at(i);
    float *expected = logits_of(bench.model, BATCH, 1);
    for (int run = 0; run < 3 * BATCH; run++) {
        const int64_t first = run % BATCH, count = BATCH - first;
        float logits[BATCH * CLASSES + 1];
        logits[count * CLASSES] = 7;
        ck_ok(rondo_predictor_run(predictor, images + first * IMAGE_BYTES, count, logits));
        for (int i = 0; i < count * CLASSES; i++)
            ck_near(logits[i], expected[first * CLASSES + i], 1e-5);
        ck_near(logits[count * CLASSES], 7, 0);
    }
    int cuda_graphs = 0;
    for (int i = 0; i < predictor->inference.program.replay_count; i++)
        cuda_graphs += predictor->inference.program.replay_list[i].cuda_graph != NULL;
    ck_assert_int_eq(cuda_graphs, on_gpu() ? SIZES : 0);
    free(expected);
}
END_TEST

START_TEST(a_measurement_without_time_takes_two_sizes)
{
    rondo_latency_curve *curve = NULL;
    ck_fails(rondo_predictor_measure(predictor, NAN, &curve), RONDO_ERROR_INPUT, "seconds");
    ck_ok(rondo_predictor_measure(predictor, 0, &curve));
    ck_assert_int_eq(curve->count, 2);
    for (int i = 0; i < curve->count; i++) {
        const rondo_latency_point *point = &curve->points[i];
        ck_assert_int_eq(point->batch, BATCHES[i]);
        ck_assert_int_eq(point->runs, 5);
        ck_assert(0 < point->p50 && point->p50 <= point->p95 && point->p95 <= point->p99);
        ck_assert(0 <= point->utilization && point->utilization <= 1);
    }
    ck_near(curve->expected[BATCH], curve->expected[2] * BATCH / 2, 1e-12);
    ck_assert_int_eq(curve->expected[9] == curve->expected[12], on_gpu());
    rondo_latency_curve_destroy(curve);
}
END_TEST

/* A device that takes `fixed` + 1 s an image. The first `disturbed` runs of batches of 6 and 8 take
 * three times as long, and one run of the largest takes half. */
static rondo_latency_curve *curve_of(double fixed, int disturbed)
{
    double seconds[SIZES][RUNS];
    struct timings sizes[SIZES];
    for (int i = 0; i < SIZES; i++) {
        const double usual = fixed + (double)BATCHES[i];
        for (int run = 0; run < RUNS; run++)
            seconds[i][run] = (i == 4 || i == 5) && run < disturbed ? 3 * usual : usual;
        sizes[i] = (struct timings){BATCHES[i], RUNS, seconds[i], usual * RUNS / 2};
    }
    seconds[SIZES - 1][3] /= 2;
    rondo_latency_curve *curve = NULL;
    ck_ok(latency_curve_create(sizes, SIZES, 2 * (int64_t)BATCH, &curve));
    return curve;
}

START_TEST(the_knee_is_where_throughput_comes_within_5_percent_of_the_best)
{
    const struct {
        double fixed;
        int disturbed, knee;
    } cases[] = {{0, 0, 1}, {0.1, 0, 2}, {0.5, 0, 6}, {0.5, 9, 6}, {100, 0, BATCH}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rondo_latency_curve *curve = curve_of(cases[i].fixed, cases[i].disturbed);
        ck_assert_int_eq(curve->knee->batch, cases[i].knee);
        for (int batch = 1; batch <= 2 * BATCH; batch++)
            ck_assert_double_ge(curve->expected[batch], curve->expected[batch - 1]);
        rondo_latency_curve_destroy(curve);
    }
}
END_TEST

START_TEST(a_curve_gives_percentiles_and_the_sizes_between)
{
    rondo_latency_curve *curve = curve_of(2, 1);
    const rondo_latency_point *six = &curve->points[4];
    ck_near(six->p50, 8, 0);
    ck_near(six->p95, 8, 0);
    ck_near(six->p99, 24, 0);
    ck_near(six->images_per_second, 0.75, 1e-12);
    ck_near(curve->points[0].utilization, 0.5, 1e-12);
    for (int batch = 1; batch <= BATCH; batch++)
        ck_near(curve->expected[batch], 2 + batch, 1e-12);
    ck_near(curve->expected[2 * (int64_t)BATCH], 2 * (2 + BATCH), 1e-12);
    rondo_latency_curve_destroy(curve);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("latency");
    TCase *tests = test_case(suite, "predictor");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, every_batch_size_gives_the_same_logits_from_a_few_cuda_graphs);
    tcase_add_test(tests, a_measurement_without_time_takes_two_sizes);
    if (!on_gpu()) {
        tcase_add_test(tests, the_knee_is_where_throughput_comes_within_5_percent_of_the_best);
        tcase_add_test(tests, a_curve_gives_percentiles_and_the_sizes_between);
    }
    return suite;
}
