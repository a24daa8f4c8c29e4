/* A bit that flips on one rank is caught before anything is saved. */
#include "engine/trainer/trainer.h"
#include "tests/support/test.h"

#include <stdio.h>
#include <unistd.h>

enum { FLIPPED_AT = 5, SAVED_AT = 3, STEPS = 9 };

static const struct flip {
    int rank, array, bit;
    bool at_end; /* of the array, which for the weights is past all that is saved */
} flips[] = {{1, 0, 12, false}, {0, 0, 20, false}, {1, 1, 22, false}, {1, 0, 30, false}};

struct job {
    rondo_context *context;
    rondo_dataset *data;
    rondo_model *model;
    rondo_trainer *trainer;
    const struct flip *flip;
};

static void flip_bit(const rondo_progress *progress, const rondo_scores *scores, void *user)
{
    const struct job *job = user;
    if (!job->flip || progress->step != FLIPPED_AT ||
        rondo_group_rank(test_group()) != job->flip->rank)
        return;
    struct state_array arrays[MAX_STATE_ARRAYS];
    updater_state(&job->trainer->step.updater, arrays);
    uint32_t bits = 0;
    const struct state_array *array = &arrays[job->flip->array];
    float *value = array->values + (job->flip->at_end ? array->floats - 1 : 0);
    memcpy(&bits, value, sizeof bits);
    bits ^= 1U << job->flip->bit;
    memcpy(value, &bits, sizeof bits);
}

/* Gives the last loss, which depends on every step. */
static rondo_status train(const char *folder, const struct flip *flip, double *loss)
{
    struct job job = {.flip = flip};
    rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    where.device = RONDO_DEVICE_CPU;
    where.threads = 1;
    ck_ok(rondo_context_open(&where, test_group(), &job.context));
    ck_ok(rondo_dataset_synthetic(600, 8, 8, 1, 4, &job.data));
    rondo_model_options model = RONDO_MODEL_OPTIONS_INIT;
    model.name = "resnet8";
    model.data = job.data;
    ck_ok(rondo_model_create(job.context, &model, &job.model));
    rondo_train_options options = RONDO_TRAIN_OPTIONS_INIT;
    options.steps = STEPS;
    options.batch_size = 12;
    ck_ok(rondo_trainer_create(job.model, job.data, &options, &job.trainer));
    rondo_run_options run = RONDO_RUN_OPTIONS_INIT;
    run.folder = folder;
    run.resume = true;
    run.checkpoint_every = SAVED_AT;
    run.report = flip_bit;
    run.user = &job;
    struct kept_error error;
    error_keep(&error, rondo_trainer_run(job.trainer, &run));
    *loss = rondo_trainer_progress(job.trainer)->loss;
    rondo_trainer_destroy(job.trainer);
    rondo_model_destroy(job.model);
    rondo_dataset_close(job.data);
    rondo_context_close(job.context);
    return error_restore(&error);
}

START_TEST(a_flipped_bit_is_named_and_never_saved)
{
    const char *folder = test_path("flipped-%d", _i);
    double loss = 0, unbroken = 0;
    char rank[32];
    snprintf(rank, sizeof rank, "rank %d on ", flips[_i].rank);
    ck_fails(train(folder, &flips[_i], &loss), RONDO_ERROR_CORRUPT, rank);
    ck_contains(rondo_error_message(),
                rondo_group_size(test_group()) > 2 ? "the other ranks'" : "those of rank 1");
    ck_ok(rondo_group_agree(test_group(), RONDO_OK)); /* rank 0 has finished writing */
    ck_assert_int_eq(access(test_path("flipped-%d/checkpoints/step-00000003.h5", _i), F_OK), 0);
    ck_assert_int_ne(access(test_path("flipped-%d/checkpoints/step-00000006.h5", _i), F_OK), 0);
    ck_ok(train(folder, NULL, &loss));
    ck_ok(train(test_path("unbroken-%d", _i), NULL, &unbroken));
    ck_assert_double_eq(loss, unbroken);
}
END_TEST

START_TEST(what_is_never_saved_may_differ)
{
    double loss = 0;
    ck_ok(train(test_path("constant"), &(struct flip){1, 0, 20, .at_end = true}, &loss));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("corruption");
    TCase *tests = test_case(suite, "flips");
    tcase_add_loop_test(tests, a_flipped_bit_is_named_and_never_saved, 0, COUNT_OF(flips));
    tcase_add_test(tests, what_is_never_saved_may_differ);
    return suite;
}
