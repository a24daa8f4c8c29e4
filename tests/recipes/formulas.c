/* The recipe's options within whole runs, against their formulas in double precision. */
#include "data/loader/mixup.h"
#include "tests/recipes/trial.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

enum { STEPS = 4, BATCH = 12, MICRO_BATCH = 5 };

static const struct parameter *find(const rondo_model *model, const char *name)
{
    for (int i = 0; i < model->parameters.item_count; i++) {
        if (strcmp(model->parameters.items[i].name, name) == 0)
            return &model->parameters.items[i];
    }
    ck_abort_msg("there is no %s", name);
    return NULL;
}

static float *download(const rondo_model *model)
{
    float *values = NULL;
    ck_ok(parameters_download(&model->parameters, &values));
    return values;
}

/* The LINEAR network. A row's last entry is its bias. */
typedef double matrix[CLASSES][PIXELS + 1];

static void read_matrix(const rondo_model *model, matrix weights)
{
    float *values = download(model);
    for (int k = 0; k < CLASSES; k++) {
        for (int i = 0; i < PIXELS; i++)
            weights[k][i] = values[find(model, "fc.weight")->offset + (int64_t)k * PIXELS + i];
        weights[k][PIXELS] = values[find(model, "fc.bias")->offset + k];
    }
    free(values);
}

static void mixed_input(const struct mix *mix, int64_t own, int64_t other, double *x)
{
    for (int i = 0; i < PIXELS; i++) {
        const int row = i / CHANNELS / WIDTH, column = i / CHANNELS % WIDTH;
        const bool boxed =
            row >= mix->top && row < mix->bottom && column >= mix->left && column < mix->right;
        const double weight = mix->cut ? !boxed : mix->weight;
        const double pixel =
            round(weight * trial_images[own][i] + (1 - weight) * trial_images[other][i]);
        x[i] = (pixel / 255 - 0.5) / 0.25;
    }
    x[PIXELS] = 1;
}

/* Returns one sample's loss, and adds its gradient. */
static double add_sample(matrix weights, const double *x, const double *target, matrix gradient)
{
    double logits[CLASSES] = {0}, total = 0, loss = 0;
    for (int k = 0; k < CLASSES; k++) {
        for (int i = 0; i <= PIXELS; i++)
            logits[k] += weights[k][i] * x[i];
        total += exp(logits[k]);
    }
    for (int k = 0; k < CLASSES; k++) {
        loss -= target[k] * (logits[k] - log(total));
        for (int i = 0; i <= PIXELS; i++)
            gradient[k][i] += (exp(logits[k]) / total - target[k]) * x[i];
    }
    return loss;
}

/* A step of plain gradient descent. Returns the loss. */
static double ideal_step(const struct trial *trial, int64_t first, matrix weights)
{
    const rondo_train_options *options = &trial->trainer->options;
    matrix gradient = {{0}};
    double loss = 0;
    for (int64_t n = 0; n < BATCH; n++) {
        const int64_t begin = n - n % MICRO_BATCH, end = min64(begin + MICRO_BATCH, BATCH);
        const int64_t own = first + n, other = first + end - 1 - (n - begin);
        const struct mix mix =
            options->augment
                ? mix_draw(options, rondo_dataset_describe(trial->data), 0, first + begin)
                : (struct mix){.weight = 1};
        double x[PIXELS + 1], target[CLASSES];
        mixed_input(&mix, own, other, x);
        for (int k = 0; k < CLASSES; k++) {
            const double share = (k == trial_labels[own] ? mix.weight : 0.0) +
                                 (k == trial_labels[other] ? 1.0 - mix.weight : 0.0);
            target[k] = (1 - options->label_smoothing) * share + options->label_smoothing / CLASSES;
        }
        loss += add_sample(weights, x, target, gradient);
    }
    for (int i = 0; i < CLASSES * (PIXELS + 1); i++)
        weights[i / (PIXELS + 1)][i % (PIXELS + 1)] -=
            options->lr * gradient[i / (PIXELS + 1)][i % (PIXELS + 1)] / BATCH;
    return loss / BATCH;
}

static double plain_loss(matrix weights)
{
    matrix unused = {{0}};
    double loss = 0;
    for (int n = 0; n < SAMPLES; n++) {
        double x[PIXELS + 1], target[CLASSES] = {0};
        mixed_input(&(struct mix){.weight = 1}, n, n, x);
        target[trial_labels[n]] = 1;
        loss += add_sample(weights, x, target, unused);
    }
    return loss / SAMPLES;
}

static void check_against_ideal(struct trial *trial)
{
    matrix ideal, got;
    read_matrix(trial->model, ideal);
    trial_reach(trial, STEPS);
    for (int64_t step = 1; step <= STEPS; step++)
        ck_assert_double_eq_tol(trial->losses[step], ideal_step(trial, (step - 1) * BATCH, ideal),
                                1e-5);
    read_matrix(trial->model, got);
    for (int k = 0; k < CLASSES; k++) {
        for (int i = 0; i <= PIXELS; i++)
            ck_assert_double_eq_tol(got[k][i], ideal[k][i], 1e-6);
    }
    rondo_scores scores;
    ck_ok(rondo_evaluate(trial->model, trial->data, 0, &scores));
    ck_assert_double_eq_tol(scores.loss, plain_loss(ideal), 1e-5);
}

START_TEST(smoothed_and_mixed_labels_follow_their_formula)
{
    const unsigned augments[] = {0, RONDO_AUGMENT_MIXUP, RONDO_AUGMENT_CUTMIX, AUGMENT_MIXING};
    struct setup setup = setup_for(STEPS, BATCH, MICRO_BATCH);
    setup.ranks = on_gpu() ? 1 : 2;
    setup.network = LINEAR;
    setup.train.augment = augments[_i];
    setup.train.label_smoothing = _i == 0 || _i == 3 ? 0.2 : 0;
    setup.train.sync_bn = _i == 3; /* so that several micro-batches arrive together */
    setup.train.mixup_alpha = 1;
    setup.train.momentum = setup.train.weight_decay = 0;
    setup.train.schedule = RONDO_SCHEDULE_CONSTANT;
    setup.train.shuffle = false;
    struct trial trial;
    if (trial_open(&setup, &trial))
        check_against_ideal(&trial);
    trial_close(&trial);
}
END_TEST

static void check_average(struct trial *trial, double decay)
{
    const int64_t floats = updater_averaged_floats(&trial->model->parameters);
    float *ideal = download(trial->model);
    for (int64_t step = 1; step < STEPS; step++) {
        trial_reach(trial, step);
        float *values = download(trial->model);
        for (int64_t i = 0; i < floats; i++)
            ideal[i] = step == 1 ? values[i] : (float)(decay * ideal[i] + (1 - decay) * values[i]);
        free(values);
    }
    ck_ok(rondo_trainer_swap_average(trial->trainer));
    float *average = download(trial->model);
    for (int64_t i = 0; i < floats; i++)
        ck_assert_float_eq_tol(average[i], ideal[i], 1e-6F);
    free(average);
    free(ideal);
    rondo_scores scores;
    ck_ok(rondo_evaluate(trial->model, trial->data, 0, &scores));
    ck_fails(rondo_trainer_step(trial->trainer), RONDO_ERROR_INPUT, "holds the moving average");
    ck_ok(rondo_trainer_swap_average(trial->trainer));
    trial_reach(trial, STEPS);
}

START_TEST(the_moving_average_follows_its_formula_and_scoring_it_changes_nothing)
{
    struct setup setup = setup_for(STEPS, BATCH, BATCH);
    setup.train.ema = 0.7;
    const struct outcome unscored = train(setup);
    struct trial trial;
    if (trial_open(&setup, &trial))
        check_average(&trial, setup.train.ema);
    check_outcome(trial_finish(&trial), unscored, 0);
    outcome_free(unscored);
}
END_TEST

START_TEST(only_each_blocks_last_norm_starts_at_zero)
{
    struct setup setup = setup_for(1, BATCH, BATCH);
    setup.network = RESNET8;
    setup.zero_init_residual = true;
    struct trial trial;
    if (trial_open(&setup, &trial)) {
        float *values = download(trial.model);
        ck_assert_float_eq(values[find(trial.model, "layer1.0.bn2.weight")->offset + 15], 0);
        ck_assert_float_eq(values[find(trial.model, "layer2.0.bn2.weight")->offset], 0);
        ck_assert_float_eq(values[find(trial.model, "layer2.0.bn1.weight")->offset], 1);
        ck_assert_float_eq(values[find(trial.model, "layer2.0.downsample.1.weight")->offset], 1);
        ck_assert_float_eq(values[find(trial.model, "bn1.weight")->offset], 1);
        free(values);
    }
    trial_close(&trial);
}
END_TEST

/* A first step with a decay of 1 takes a further lr x the value from each tensor that decays. */
START_TEST(norms_and_biases_can_be_spared_the_decay)
{
    struct setup setup = setup_for(1, BATCH, BATCH);
    setup.train.weight_decay = 0;
    const struct outcome undecayed = train(setup);
    setup.train.weight_decay = 1;
    setup.train.decay_norm_bias = _i;
    struct trial trial;
    if (trial_open(&setup, &trial)) {
        float *before = download(trial.model);
        trial_reach(&trial, 1);
        float *after = download(trial.model);
        const char *names[] = {"conv2.weight", "fc.weight", "bn2.weight", "fc.bias"};
        for (int i = 0; i < COUNT_OF(names); i++) {
            const int64_t at = find(trial.model, names[i])->offset;
            ck_assert_double_eq_tol(undecayed.values[at] - after[at],
                                    i < 2 || _i ? setup.train.lr * before[at] : 0, 1e-6);
        }
        free(before);
        free(after);
    }
    trial_close(&trial);
    outcome_free(undecayed);
}
END_TEST

void add_formula_tests(Suite *suite)
{
    TCase *tests = test_case(suite, "formulas");
    tcase_add_loop_test(tests, smoothed_and_mixed_labels_follow_their_formula, 0, 4);
    tcase_add_test(tests, the_moving_average_follows_its_formula_and_scoring_it_changes_nothing);
    tcase_add_test(tests, only_each_blocks_last_norm_starts_at_zero);
    tcase_add_loop_test(tests, norms_and_biases_can_be_spared_the_decay, 0, 2);
}
