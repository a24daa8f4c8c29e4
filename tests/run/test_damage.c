/* What kills, bad disks and full disks do to a run folder. Needs 2 ranks. */
#include "engine/checkpoint/checksum.h"
#include "tests/run/job.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define NEWEST "checkpoints/step-00000006.h5"

/* With checkpoints of steps 4 and 6. */
static struct job stopped_job(void)
{
    struct job job = job_new();
    job.ranks = 2;
    job.run.stop_after = 6;
    ck_ok(job_run(&job));
    job.run.stop_after = 0;
    return job;
}

static void check_ends_unharmed(const struct job *job)
{
    static struct job whole;
    if (!whole.ranks) {
        whole = job_new();
        whole.ranks = 2;
        ck_ok(job_run(&whole));
    }
    ck_ok(job_run(job));
    job_check_same(&whole, job, 0);
}

static const struct {
    const char *command, *warning;
} damages[] = {
    {"truncate -s $(($(wc -c <" NEWEST ") / 2)) " NEWEST, "is cut off"},
    {": >" NEWEST, "is cut off"},
    {"printf rot | dd of=" NEWEST " bs=1 seek=9000 conv=notrunc status=none", "fails its checksum"},
    {"head -c 4096 /dev/zero | dd of=" NEWEST " conv=notrunc status=none", "does not begin"},
};

START_TEST(a_damaged_checkpoint_gives_way_to_the_one_before)
{
    const struct job job = stopped_job();
    ck_shell(&job, "%s", damages[_i].command);
    check_ends_unharmed(&job);
    char warning[256];
    snprintf(warning, sizeof warning, NEWEST ", which %s", damages[_i].warning);
    job_check_log(warning);
    ck_shell(&job, "test -e " NEWEST ".damaged");
}
END_TEST

START_TEST(no_byte_of_a_checkpoint_changes_unnoticed)
{
    const char *path = test_path("sealed-%d", rondo_group_rank(test_group())), *damage = "";
    ck_ok(checksum_write(path, "some bytes", 10));
    FILE *file = fopen(path, "r+");
    ck_assert_ptr_nonnull(file);
    long place = 0;
    for (int byte; fseek(file, place, SEEK_SET) == 0 && (byte = fgetc(file)) != EOF; place++) {
        for (int flipped = 1; flipped >= 0; flipped--) {
            fseek(file, place, SEEK_SET);
            fputc(byte ^ flipped, file);
            fflush(file);
            ck_ok(checksum_verify(path, &damage));
            ck_assert_int_eq(damage != NULL, flipped);
        }
    }
    ck_assert_int_eq(place, 512 + 10);
    fclose(file);
}
END_TEST

START_TEST(with_no_sound_checkpoint_the_run_starts_over_and_keeps_the_weights)
{
    const struct job job = stopped_job();
    ck_shell(&job, "cp model.safetensors ../weights && truncate -s 1000 checkpoints/*");
    check_ends_unharmed(&job);
    job_check_log("starts over");
    ck_shell(&job, "cmp model.safetensors.old ../weights");
}
END_TEST

/* As a kill leaves it: a draft for a checkpoint, later records, and half of the last. */
START_TEST(a_kill_while_saving_leaves_no_trace)
{
    const struct job job = stopped_job();
    ck_shell(&job, "mv " NEWEST " checkpoints/.step-00000006.h5.77.part && "
                   "touch .status.json.77.part .notes && printf '{\"event\":\"st' >>metrics.jsonl");
    check_ends_unharmed(&job);
    ck_shell(&job, "test \"$(find . -name '.?*')\" = ./.notes");
}
END_TEST

START_TEST(a_kill_after_the_last_checkpoint_loses_no_weights)
{
    const struct job job = stopped_job();
    ck_shell(&job, "cp model.safetensors status.json ..");
    ck_ok(job_run(&job));
    ck_shell(&job, "mv ../model.safetensors ../status.json .");
    check_ends_unharmed(&job);
    job_check_status(&job, "done", JOB_STEPS, NULL);
}
END_TEST

/* The limit leaves room for everything but a checkpoint. It strikes in the background first, and
 * then in the last save of a job. */
START_TEST(a_failed_save_fails_the_run_and_harms_no_checkpoint)
{
    struct job job = stopped_job();
    ck_shell(&job, "rm -rf ../kept && cp -r checkpoints ../kept");
    struct rlimit before;
    ck_assert(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    ck_assert(setrlimit(RLIMIT_FSIZE, &(struct rlimit){8192, before.rlim_max}) == 0);
    job.run.stop_after = _i ? 7 : 0;
    const rondo_status status = job_run(&job);
    setrlimit(RLIMIT_FSIZE, &before);
    ck_fails(status, RONDO_ERROR_IO, ".h5: File too large");
    job_check_status(&job, "failed", -1, "File too large");
    ck_shell(&job, "diff -r checkpoints ../kept");
    job.run.stop_after = 0;
    check_ends_unharmed(&job);
}
END_TEST

START_TEST(ranks_with_different_data_under_one_name_are_refused)
{
    job_write_shard(test_path("host-0/data.h5"), 0, JOB_SAMPLES, -1, false);
    job_write_shard(test_path("host-1/data.h5"), 0, JOB_SAMPLES, 0, false);
    struct job job = job_new();
    job.ranks = 2;
    job.data = "data.h5";
    ck_assert(chdir(test_path("host-%d", rondo_group_rank(test_group()))) == 0);
    ck_fails(job_run(&job), RONDO_ERROR_INPUT, "data.h5: the ranks disagree");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("damage");
    TCase *tests = test_case(suite, "damage");
    tcase_add_loop_test(tests, a_damaged_checkpoint_gives_way_to_the_one_before, 0,
                        sizeof damages / sizeof *damages);
    tcase_add_test(tests, no_byte_of_a_checkpoint_changes_unnoticed);
    tcase_add_test(tests, with_no_sound_checkpoint_the_run_starts_over_and_keeps_the_weights);
    tcase_add_test(tests, a_kill_while_saving_leaves_no_trace);
    tcase_add_test(tests, a_kill_after_the_last_checkpoint_loses_no_weights);
    tcase_add_loop_test(tests, a_failed_save_fails_the_run_and_harms_no_checkpoint, 0, 2);
    tcase_add_test(tests, ranks_with_different_data_under_one_name_are_refused);
    return suite;
}
