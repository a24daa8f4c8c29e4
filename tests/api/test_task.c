/* The named metrics, against values worked out by hand, and as a run reports them. */
#include "tests/api/fixture.h"

#include <jansson.h>
#include <math.h>

enum { SAMPLES = 7, CLASSES = 5 };

/* Class 2 is never predicted, 3 is never a label, and 4 is neither. */
static const int32_t LABELS[SAMPLES] = {0, 0, 0, 1, 1, 2, 2},
                     PREDICTED[SAMPLES] = {0, 0, 1, 1, 3, 0, 1};

static rondo_dataset *data;
static rondo_model *model;

static void open_on(const rondo_array_options *arrays, bool trainable)
{
    ck_ok(rondo_dataset_from_arrays(arrays, test_group(), &data));
    rondo_graph *g = new_graph();
    const rondo_value x = rondo_flatten(g, rondo_input(g, 1, arrays->width, 1));
    if (trainable)
        rondo_linear(g, "fc", x, CLASSES);
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.graph = g;
    options.data = data;
    options.mean = (const float[]){0};
    options.std = (const float[]){1};
    options.mean_count = options.std_count = 1;
    ck_ok(rondo_model_create(context, &options, &model));
    rondo_graph_destroy(g);
}

/* An image is its own logits: 1 for the predicted class, and 0 for the others. */
static void open_model(bool trainable)
{
    static float images[SAMPLES][CLASSES];
    for (int i = 0; i < SAMPLES; i++)
        images[i][PREDICTED[i]] = 1;
    rondo_array_options arrays = rows_as_arrays();
    arrays.images = images;
    arrays.labels = LABELS;
    arrays.samples = SAMPLES;
    arrays.height = 1;
    arrays.width = arrays.classes = CLASSES;
    open_on(&arrays, trainable);
}

static void close_model(void)
{
    rondo_model_destroy(model);
    rondo_dataset_close(data);
}

static double value_of(const char *name)
{
    const rondo_metric *metric;
    for (int i = 0; (metric = rondo_model_metric(model, i)); i++) {
        if (strcmp(metric->name, name) == 0)
            return metric->value;
    }
    return NAN;
}

START_TEST(metrics_by_hand)
{
    open_model(false);
    ck_assert_ptr_null(rondo_model_metric(model, 0));
    rondo_scores scores;
    for (int pass = 0; pass < 2; pass++)
        ck_ok(rondo_evaluate(model, data, 2, &scores));
    ck_assert_int_eq(scores.samples, SAMPLES);
    ck_assert_double_eq_tol(value_of("loss"), log(exp(1) + 4) - 3.0 / 7, 1e-7);
    ck_assert_double_eq(value_of("top1"), 3.0 / 7);
    ck_assert_double_eq(value_of("top5"), 1);
    /* 2 x correct / (labelled + predicted) of classes 0 to 3. */
    ck_assert_double_eq_tol(value_of("f1"), (4.0 / 6 + 2.0 / 5 + 0 + 0) / 4, 1e-15);
    ck_assert_double_eq(scores.loss, rondo_model_metric(model, 0)->value);
    ck_assert_double_eq(scores.top1, value_of("top1"));
    ck_assert(!rondo_model_metric(model, 0)->higher_is_better);
    ck_assert_ptr_null(rondo_model_metric(model, -1));
    close_model();
}
END_TEST

/* An image is its own outputs. Ties, a column of zeros and a gap, as scikit-learn treats them. */
START_TEST(float_targets_from_arrays)
{
    static const float outputs[] = {2, -1, 2, -1, -1, -1, 1, 3},
                       targets[] = {1, 0, 0, 0, 0, 0, 1, NAN};
    rondo_array_options arrays = rows_as_arrays();
    arrays.images = outputs;
    arrays.labels = NULL;
    arrays.targets = targets;
    arrays.samples = 4;
    arrays.height = 1;
    arrays.width = arrays.classes = 2;
    ck_assert_int_eq(rondo_dataset_from_arrays(&arrays, test_group(), &data), RONDO_ERROR_INPUT);
    arrays.task = RONDO_TASK_MULTI_LABEL;
    open_on(&arrays, false);
    rondo_scores scores;
    ck_ok(rondo_evaluate(model, data, 1, &scores));
    ck_assert_double_eq_tol(value_of("map"), ((1.0 / 2 + 2.0 / 3) / 2 + 0) / 2, 1e-15);
    ck_assert_double_eq_tol(value_of("auc"), 2.5 / 4, 1e-15);
    ck_assert_double_eq_tol(value_of("f1"), (4.0 / 5 + 0) / 2, 1e-15);
    ck_assert(isnan(scores.top1));
    close_model();
}
END_TEST

static void check_report(const rondo_progress *progress, const rondo_scores *scores, void *reports)
{
    if (!scores)
        return;
    ck_assert_double_eq(value_of("loss"), scores->loss);
    ++*(int *)reports;
}

static void check_last_record(const char *path)
{
    FILE *file = fopen(path, "re");
    ck_assert_ptr_nonnull(file);
    json_t *record = NULL;
    for (json_t *next; (next = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); record = next)
        json_decref(record);
    fclose(file);
    ck_assert_double_eq_tol(json_real_value(json_object_get(record, "loss")), value_of("loss"),
                            1e-6);
    ck_assert_double_gt(
        fabs(json_real_value(json_object_get(record, "ema_loss")) - value_of("loss")), 1e-3);
    ck_assert(json_is_real(json_object_get(record, "f1")));
    ck_assert(json_is_real(json_object_get(record, "ema_f1")));
    json_decref(record);
}

START_TEST(a_run_reports_the_weights_metrics_and_records_the_averages_too)
{
    open_model(true);
    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    recipe.steps = 4;
    recipe.batch_size = SAMPLES;
    recipe.ema = 0.9;
    rondo_trainer *trainer = NULL;
    ck_ok(rondo_trainer_create(model, data, &recipe, &trainer));
    int reports = 0;
    rondo_run_options run = RONDO_RUN_OPTIONS_INIT;
    run.folder = test_path("run");
    run.validation = data;
    run.report = check_report;
    run.user = &reports;
    ck_ok(rondo_trainer_run(trainer, &run));
    ck_assert_int_eq(reports, 4);
    if (own_rank() == 0)
        check_last_record(test_path("run/metrics.jsonl"));
    rondo_trainer_destroy(trainer);
    close_model();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("task");
    TCase *tests = api_case(suite, "task");
    tcase_add_test(tests, metrics_by_hand);
    tcase_add_test(tests, float_targets_from_arrays);
    tcase_add_test(tests, a_run_reports_the_weights_metrics_and_records_the_averages_too);
    return suite;
}
