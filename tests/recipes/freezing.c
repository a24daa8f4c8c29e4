/* Frozen tensors. */
#include "tests/recipes/trial.h"
#include "util/memory.h"

#include <stdlib.h>

/* Every value gets a size of its own, so that a batch norm is no identity. */
static float *open_with_varied_values(const struct setup *setup, struct trial *trial)
{
    float *host = NULL;
    if (!trial_open(setup, trial))
        return NULL;
    struct parameters *parameters = &trial->model->parameters;
    ck_ok(parameters_download(parameters, &host));
    for (int i = 0; i < parameters->item_count; i++) {
        const struct parameter *item = &parameters->items[i];
        for (int j = 0; item->spec.role <= PARAMETER_STATISTIC && item->spec.rank == 1 &&
                        j < item->spec.dims[0];
             j++)
            host[item->offset + j] += (float)((i + 3 * j) % 7) / 16;
    }
    ck_ok(parameters_upload(parameters, host));
    const struct updater *updater = &trial->trainer->step.updater;
    if (updater->average)
        ck_ok(device_copy_now(parameters->device, updater->average, host,
                              updater_averaged_floats(parameters) * (int64_t)sizeof *host));
    return host;
}

static void check_what_moved(const struct parameters *parameters, const float *before,
                             const char *layer)
{
    float *after = NULL;
    ck_ok(parameters_download(parameters, &after));
    for (int i = 0; i < parameters->item_count; i++) {
        const struct parameter *item = &parameters->items[i];
        const bool frozen = strstr(item->name, layer);
        const size_t bytes = (size_t)parameter_elements(&item->spec) * sizeof *after;
        if (item->spec.role == PARAMETER_COUNTER)
            ck_assert_int_eq(parameter_counter(item, parameters->steps), frozen ? 0 : 3);
        else if (parameter_is_saved(item))
            ck_assert_msg(frozen ==
                              (memcmp(after + item->offset, before + item->offset, bytes) == 0),
                          "%s %s", item->name, frozen ? "moved" : "did not move");
    }
    free(after);
}

/* The first layers have no backward pass, and the second pass a gradient back. */
START_TEST(frozen_tensors_keep_their_bits_and_the_others_move)
{
    struct setup setup = setup_for(3, 12, 4);
    setup.ranks = rondo_group_size(test_group());
    setup.train.freeze = _i % 2 ? "conv2,bn2" : "conv1.,bn1";
    setup.train.optimizer = _i / 2;
    setup.train.weight_decay = 0.1;
    setup.train.clip_norm = 0.05;
    setup.train.ema = 0.5;
    struct trial trial;
    float *before = open_with_varied_values(&setup, &trial);
    trial_reach(&trial, 3);
    for (int pass = 0; pass < 2; pass++) {
        check_what_moved(&trial.model->parameters, before, _i % 2 ? "2." : "1.");
        ck_ok(rondo_trainer_swap_average(trial.trainer));
    }
    free(before);
    trial_close(&trial);
}
END_TEST

static double evaluate_at(struct trial *trial, const float *values)
{
    rondo_scores scores;
    ck_ok(parameters_upload(&trial->model->parameters, values));
    ck_ok(rondo_evaluate(trial->model, trial->data, 0, &scores));
    return scores.loss;
}

/* With every norm frozen, a step over all samples descends the loss that evaluation gives. So that
 * loss falls along the update by its squared length, or if it is clipped, that length is known. */
START_TEST(frozen_norms_run_as_in_evaluation_and_clipping_sees_no_frozen_gradient)
{
    struct setup setup = setup_for(1, SAMPLES, 16);
    setup.train.freeze = "bn,conv2";
    setup.train.lr = 1;
    setup.train.weight_decay = 0;
    setup.train.schedule = RONDO_SCHEDULE_CONSTANT;
    setup.train.sync_bn = _i == 1;
    setup.train.clip_norm = _i == 2 ? 0.01 : 0;
    struct trial trial;
    float *values = open_with_varied_values(&setup, &trial), *after = NULL;
    if (!values)
        return;
    const double loss = evaluate_at(&trial, values);
    trial_reach(&trial, 1);
    ck_assert_double_eq_tol(trial.losses[1], loss, 1e-5);
    ck_ok(parameters_download(&trial.model->parameters, &after));
    const struct parameter *conv1 = trial.model->parameters.items;
    while (strcmp(conv1->name, "conv1.weight") != 0)
        conv1++;
    double all = 0, own = 0;
    for (int64_t i = 0; i < parameters_trained_floats(&trial.model->parameters); i++) {
        const float gradient = values[i] - after[i];
        const bool in_conv1 = i >= conv1->offset; /* which lies last */
        all += (double)gradient * gradient;
        own += in_conv1 ? (double)gradient * gradient : 0;
        after[i] = values[i] - (in_conv1 ? gradient / 64 : 0);
        values[i] += in_conv1 ? gradient / 64 : 0;
    }
    if (_i == 2)
        ck_assert_double_eq_tol(sqrt(all), 0.01, 1e-5);
    else
        ck_assert_double_eq_tol(
            32 * (evaluate_at(&trial, values) - evaluate_at(&trial, after)) / own, 1, 0.01);
    free(values);
    free(after);
    trial_close(&trial);
}
END_TEST

START_TEST(a_frozen_backbone_has_no_backward_pass)
{
    struct setup setup = setup_for(1, 8, 8);
    setup.train.freeze = "conv,bn";
    struct trial trial;
    if (!trial_open(&setup, &trial))
        return;
    const struct program *program = trial.trainer->step.programs;
    ck_assert_int_eq(program->pass_count - program->backward_begin, 2); /* the loss and fc */
    trial_reach(&trial, 1);
    trial_close(&trial);
}
END_TEST

void add_freezing_tests(Suite *suite)
{
    TCase *tests = test_case(suite, "freezing");
    tcase_add_loop_test(tests, frozen_tensors_keep_their_bits_and_the_others_move, 0, 6);
    tcase_add_loop_test(
        tests, frozen_norms_run_as_in_evaluation_and_clipping_sees_no_frozen_gradient, 0, 3);
    tcase_add_test(tests, a_frozen_backbone_has_no_backward_pass);
}
