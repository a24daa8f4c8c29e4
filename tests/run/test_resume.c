/* Stopping a run and going on with it. Needs 4 ranks. */
#include "tests/run/job.h"

static struct job finished(struct job job)
{
    job.run.stop_after = 0;
    ck_ok(job_run(&job));
    job_check_status(&job, "done", JOB_STEPS, NULL);
    return job;
}

static void run_until(struct job *job, int64_t step)
{
    job->run.stop_after = step;
    ck_ok(job_run(job));
    job_check_status(job, "stopped", step, "--stop-after");
}

/* Inside epoch 2, at its end, and one step later. */
START_TEST(a_resumed_run_has_the_bits_of_an_unbroken_one)
{
    struct job whole = job_new(), broken = job_new();
    whole.ranks = broken.ranks = _i;
    run_until(&broken, JOB_EPOCH + 2);
    ck_shell(&broken, "test \"$(ls checkpoints | xargs)\" = 'step-00000004.h5 step-00000006.h5'");
    run_until(&broken, 8);
    job_check_log("resuming after step 6");
    run_until(&broken, 9);
    finished(broken);
    finished(whole);
    job_check_same(&whole, &broken, 0);
    ck_shell(&broken,
             "test \"$(ls -A checkpoints | xargs)\" = 'step-00000009.h5 step-00000012.h5'");
}
END_TEST

/* The default micro-batch of 4 ranks is 2, which the run must keep on 3 and on 1. */
START_TEST(a_run_goes_on_with_any_number_of_ranks)
{
    struct job whole = job_new(), broken = job_new();
    whole.train.micro_batch = 2;
    broken.ranks = 4;
    run_until(&broken, 3);
    broken.ranks = 3;
    run_until(&broken, 7);
    broken.ranks = 1;
    finished(broken);
    finished(whole);
    job_check_same(&whole, &broken, 2e-5);
}
END_TEST

/* Every kind of state at once, on other ranks each time, against one rank that never stops. */
START_TEST(a_reproducible_run_keeps_its_bits_through_any_resume)
{
    struct job whole = job_new(), broken = job_new();
    whole.train.reproducible = true;
    whole.train.micro_batch = 2;
    whole.train.optimizer = RONDO_OPTIMIZER_ADAMW;
    whole.train.lr = 0.01;
    whole.train.ema = 0.8;
    broken.train = whole.train;
    broken.ranks = 4;
    run_until(&broken, 1);
    broken.ranks = 3;
    run_until(&broken, 7);
    broken.ranks = 2;
    finished(broken);
    finished(whole);
    job_check_same(&whole, &broken, 0);
    ck_shell(&whole, "test $(grep -c ema_top1 metrics.jsonl) = 3 && test -s model-ema.safetensors "
                     "&& ! cmp -s model.safetensors model-ema.safetensors");
}
END_TEST

START_TEST(a_run_goes_on_with_the_other_back_end)
{
    struct job whole = job_new(), broken = job_new();
    run_until(&broken, 3);
    broken.device = RONDO_DEVICE_CPU;
    run_until(&broken, 7);
    broken.device = whole.device;
    finished(broken);
    finished(whole);
    job_check_same(&whole, &broken, 2e-5);
}
END_TEST

START_TEST(a_finished_run_is_left_as_it_is)
{
    struct job job = finished(job_new());
    ck_shell(&job, "cp -r . ../before");
    finished(job);
    job_check_log("already finished");
    ck_shell(&job, "diff -r . ../before");

    static const char *const removals[] = {"rm checkpoints/*", "rmdir checkpoints"};
    for (int i = 0; i < 2; i++) {
        ck_shell(&job, "rm -r ../before && %s && cp -r . ../before", removals[i]);
        job.ranks = 1 + i;
        finished(job);
        job_check_log("already finished");
        ck_shell(&job, "diff -r . ../before");
    }
    job.train.steps = JOB_STEPS + 1;
    ck_fails(job_run(&job), RONDO_ERROR_INPUT, "it has finished after 12 steps");
    ck_shell(&job, "diff -r . ../before && rm -r ../before");
}
END_TEST

static void check_refused(const struct job *job, const char *part)
{
    ck_fails(job_run(job), RONDO_ERROR_INPUT, part);
    ck_shell(job, "diff -r . ../untouched");
}

#define CHECK_CHANGE(member, value, part) \
    do {                                  \
        struct job changed = job;         \
        changed.member = (value);         \
        check_refused(&changed, part);    \
    } while (0)

START_TEST(a_changed_run_is_refused_and_loses_nothing)
{
    const struct job source = finished(job_new());
    ck_shell(&source, "cp model.safetensors ../init");
    struct job job = job_new();
    job.ranks = 2;
    job.init = test_path("init");
    run_until(&job, 2);
    ck_shell(&job, "cp model.safetensors ../other-init && cp -r . ../untouched");
    job.run.stop_after = 3;

    CHECK_CHANGE(run.resume, false, "pass --resume");
    CHECK_CHANGE(train.lr, 0.2, "--lr 0.1, but this run has --lr 0.2");
    CHECK_CHANGE(train.micro_batch, 2, "--micro-batch 4, but this run has --micro-batch 2");
    CHECK_CHANGE(train.steps, 16, "--steps 12");
    CHECK_CHANGE(model, "other", "--model tiny, but this run has --model other");
    CHECK_CHANGE(mean, &(float){0.25F}, "--mean");
    CHECK_CHANGE(init, test_path("other-init"), "--init weights");
    CHECK_CHANGE(validation, NULL, "this run has no --val");
    const char *other = test_path("other.h5");
    job_write_shard(other, 0, JOB_SAMPLES - 1, -1, false);
    CHECK_CHANGE(data, other, "--data of 32 samples");
    CHECK_CHANGE(validation, other, "--val or --val-split of 7 samples");
    for (int label = 0; label < 2; label++) {
        job_write_shard(other, 0, JOB_SAMPLES, 29, label);
        CHECK_CHANGE(data, other, "but this run has --data of 32 samples");
    }

    /* The same samples, elsewhere and in other shards, and with the initial weights gone. */
    job_write_shard(test_path("moved/a.h5"), 0, 5, -1, false);
    job_write_shard(test_path("moved/b.h5"), 5, JOB_SAMPLES - 5, -1, false);
    job.data = test_path("moved");
    job.init = NULL;
    job.ranks = 3;
    run_until(&job, 3);
}
END_TEST

START_TEST(checkpoints_come_as_often_as_asked)
{
    struct job job = job_new();
    job.ranks = 2;
    job.run.keep_checkpoints = 99;
    job.run.checkpoint_every = 5;
    finished(job);
    ck_shell(&job, "test \"$(ls checkpoints | cut -c 12-13 | xargs)\" = '05 10 12'");

    /* By the clock, which only rank 0 watches. A GPU hears of it a step late. */
    struct job timed = job_new();
    timed.ranks = 2;
    timed.run.keep_checkpoints = 99;
    timed.run.checkpoint_seconds = 0;
    finished(timed);
    ck_shell(&timed, "test $(ls checkpoints | wc -l) = %d",
             job.device == RONDO_DEVICE_CPU ? JOB_STEPS : JOB_STEPS / 2);
    job_check_same(&job, &timed, 0);
}
END_TEST

static void keep_best(const rondo_progress *progress, const rondo_scores *scores, void *user)
{
    static rondo_scores best;
    if (scores &&
        (scores->top1 > best.top1 || (scores->top1 == best.top1 && scores->loss < best.loss))) {
        best = *scores;
        *(int64_t *)user = progress->step;
    }
}

START_TEST(the_best_weights_are_kept_across_a_resume)
{
    struct job job = job_new(), emulation = job_new();
    int64_t best_step = 0;
    job.ranks = emulation.ranks = 4;
    job.train.steps = emulation.train.steps = 24;
    job.run.report = keep_best;
    job.run.user = &best_step;
    run_until(&job, 22);
    job.run.stop_after = 0;
    ck_ok(job_run(&job));
    ck_assert_int_lt(best_step, 22);
    run_until(&emulation, best_step);
    ck_shell(&job, "cmp best.safetensors '%s/model.safetensors'", emulation.run.folder);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("resume");
    TCase *tests = test_case(suite, "resume");
    tcase_add_loop_test(tests, a_resumed_run_has_the_bits_of_an_unbroken_one, 1, 3);
    tcase_add_test(tests, a_run_goes_on_with_any_number_of_ranks);
    tcase_add_test(tests, a_reproducible_run_keeps_its_bits_through_any_resume);
    tcase_add_test(tests, checkpoints_come_as_often_as_asked);
    if (job_device() == RONDO_DEVICE_CUDA) {
        tcase_add_test(tests, a_run_goes_on_with_the_other_back_end);
        return suite;
    }
    tcase_add_test(tests, a_finished_run_is_left_as_it_is);
    tcase_add_test(tests, a_changed_run_is_refused_and_loses_nothing);
    tcase_add_test(tests, the_best_weights_are_kept_across_a_resume);
    return suite;
}
