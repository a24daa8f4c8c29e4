#include "tests/gpu/training_result.h"

#include "engine/model/model.h"
#include "tests/support/test.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Two runs in bf16 round at different places, so their errors differ by chance. */
static const double BF16_MARGIN = 1.25;

/* A loss is one number, whose error can cancel by luck, so PyTorch's is no yardstick for it. */
static const double BF16_LOSS_TOLERANCE = 2e-2;

struct result result_of(const struct training *training)
{
    const struct parameters *parameters = &training->model->parameters;
    struct result result = {.weights = parameters->region[PARAMETER_STATISTIC],
                            .floats = parameters->region[PARAMETER_ACCUMULATOR],
                            .transport = rondo_trainer_describe(training->trainer)->transport};
    float *first = NULL;
    ck_ok(parameters_download(parameters, &first));
    ck_ok(take_steps(training->trainer, result.losses));
    ck_ok(rondo_evaluate(training->model, training->data, 6, &result.scores));
    ck_assert_int_eq(result.scores.samples, rondo_dataset_describe(training->data)->samples);
    ck_ok(parameters_download(parameters, &result.updates));
    for (int64_t i = 0; i < result.floats; i++)
        result.updates[i] -= first[i];
    free(first);
    return result;
}

struct result train(struct setup setup)
{
    struct training training;
    ck_ok(training_begin(&setup, &training));
    const struct result result = result_of(&training);
    training_end(&training);
    return result;
}

struct tolerance bf16_tolerance(const struct training_case *subject, const struct result *cpu)
{
    json_error_t error;
    json_t *record = json_load_file(BF16_ERROR_FILE, 0, &error), *losses = NULL;
    double weights = NAN, statistics = NAN;
    ck_assert_msg(record &&
                      json_unpack_ex(record, &error, 0, "{s{sF sF so}}", subject->name, "weights",
                                     &weights, "statistics", &statistics, "losses", &losses) == 0,
                  "%s: %s", BF16_ERROR_FILE, error.text);
    for (size_t step = 0; step < STEPS; step++)
        ck_assert_msg(
            fabs(json_number_value(json_array_get(losses, step)) / cpu->losses[step] - 1) <= 1e-4,
            "the case %s has changed; run benchmarks/record/bf16_error.py", subject->name);
    json_decref(record);
    return (struct tolerance){BF16_LOSS_TOLERANCE, BF16_MARGIN * statistics, BF16_MARGIN * weights};
}

static double relative_error(const float *got, const float *wanted, int64_t first, int64_t last)
{
    double error = 0, size = 0;
    for (int64_t i = first; i < last; i++) {
        error += pow((double)got[i] - wanted[i], 2);
        size += pow(wanted[i], 2);
    }
    return sqrt(error / size);
}

void check_close(const struct result *got, const struct result *wanted, struct tolerance most)
{
    const double weights = relative_error(got->updates, wanted->updates, 0, got->weights);
    const double statistics =
        relative_error(got->updates, wanted->updates, got->weights, got->floats);
    if (rondo_group_rank(test_group()) == 0)
        printf(
            "the weights' update is off by %.3g (at most %.3g), the statistics' by %.3g (%.3g)\n",
            weights, most.weights, statistics, most.statistics);
    for (int step = 0; step < STEPS; step++)
        ck_assert_double_le(fabs(got->losses[step] / wanted->losses[step] - 1), most.loss);
    ck_assert_double_le(fabs(got->scores.loss / wanted->scores.loss - 1), most.loss);
    ck_assert_double_le(weights, most.weights);
    ck_assert_double_le(statistics, most.statistics);
}
