/* rondo scale. Most sweeps here go through ./launch, a stand-in for mpirun that prints made-up
 * results, so that every figure is known and any job can be made to fail. */
#include "tests/cli/shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rondo/report.h>

#define SCALE RONDO "scale --model resnet8 --batch-size 8 --threads 1 --out sweep "
#define MADE_UP \
    "OMPI_COMM_WORLD_RANK=0 OMPI_MCA_pml=absent " SCALE "--shape 8x6x3 --launcher ./launch "

/* Each call is a line of ./calls. ./mishap, if there is one, is run first with $ranks, $batch and
 * $call set. A rank takes 1 ms an image, and all but a lone one 2 ms more to communicate. */
static const char launch[] =
    "#!/bin/sh\n"
    "printf '%s\\n' \"$@\" >words; echo $* >>calls; call=$(wc -l <calls)\n"
    "ranks=$(sed -n '/^-np$/{n;p}; s/^--ntasks=//p' words)\n"
    "batch=$(sed -n 's/^--batch-size=//p' words)\n"
    "slowness=1 input=0; [ ! -e mishap ] || . ./mishap\n"
    "compute=$((slowness * batch / ranks)) sum=$((ranks > 1 ? 2 : 0))\n"
    "printf 'NCCL INFO {\\r\\n[1,0]<stdout>:{\"images_per_second\":%de-6,\"ranks\":%d,"
    "\"batch_size\":%d,\"micro_batch\":%d,\"split\":{\"compute\":%de-3,\"communication\":%de-3,"
    "\"input\":%de-3},\"link\":{\"latency_seconds\":0.001,\"bus_gb_per_second\":1,\"bytes_per_"
    "second\":1e9},"
    "\"buckets\":[{\"bytes\":4000000},{\"bytes\":2000000}]}\\r\\nbye\\r\\n' $((1000000000 * batch "
    "/ (compute + sum + input))) "
    "$ranks $batch $((batch / ranks)) $compute $sum $input\n";

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void make_launcher(void)
{
    write_file("launch", launch);
    succeeds(shell("chmod +x launch && ln -s launch srun"));
}

static int calls(void)
{
    return occurrences(shell("cat calls")->out, "\n");
}

static const json_t *point_at(const char *mode, int ranks)
{
    const json_t *points = json_object_get(read_json("sweep/scaling.json"), "points");
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        if (strcmp(string_at(point, "mode"), mode) == 0 && number_at(point, "ranks") == ranks)
            return point;
    }
    ck_abort_msg("there is no %s point at %d ranks", mode, ranks);
    return NULL;
}

static void check_state(int ranks, const char *state)
{
    ck_assert_str_eq(string_at(point_at("strong", ranks), "state"), state);
}

START_TEST(a_real_sweep_measures_and_marks_what_is_oversubscribed)
{
    const json_t *sweep = last_line_json(
        shell("taskset -c $(taskset -cp $$ | sed 's/.*[ ,-]//') " SCALE "--device cpu --data train "
              "--ranks 2,1 --repeats 1 --steps 2 --launcher \"$MPIEXEC\" --json"));
    ck_assert(json_equal(sweep, read_json("sweep/scaling.json")));
    ck_assert_double_eq(number_at(sweep, "batch_size"), 8);
    ck_assert_str_eq(string_at(json_object_get(sweep, "software"), "rondo"), rondo_version());
    ck_contains(string_at(json_object_get(sweep, "software"), "mpi"), "MPI");
    ck_assert_uint_eq(json_array_size(json_object_get(json_object_get(sweep, "hardware"), "hosts")),
                      1);
    ck_assert(json_is_false(json_object_get(point_at("weak", 1), "oversubscribed")));
    const json_t *weak = point_at("weak", 2);
    ck_assert_str_eq(string_at(weak, "cause"), "oversubscription");
    ck_assert_double_eq(number_at(weak, "micro_batch"), 8);
    ck_assert_double_eq(number_at(point_at("strong", 2), "micro_batch"), 4);
    ck_assert_double_gt(number_at(json_object_get(weak, "split"), "compute"), 0);
    ck_assert_double_gt(number_at(json_object_get(weak, "link"), "bus_gb_per_second"), 0);
    succeeds(shell("grep -q 'circle class=hollow' sweep/report.html"));
    succeeds(shell(RONDO "plan --from sweep/scaling.json --bandwidth 1 --images 1000 --epochs 1"));
}
END_TEST

START_TEST(figures_follow_from_the_median_runs)
{
    write_file("mishap", "[ $call != 1 ] || slowness=2; [ $batch != 32 ] || input=6");
    const struct outcome *outcome = succeeds(shell(MADE_UP "--ranks 1,2,4,2"));
    ck_contains(outcome->out, "strong, 4 ranks: 50% is lost to communication");
    ck_assert_int_eq(calls(), 15); /* the modes share their first point */
    const json_t *first = point_at("weak", 1), *last = point_at("weak", 4);
    ck_assert_double_eq_tol(number_at(first, "images_per_second"), 1000, 1e-6);
    ck_assert_double_eq_tol(number_at(first, "spread"), 0.5, 1e-6);
    ck_assert_double_eq_tol(number_at(json_object_get(first, "split"), "compute"), 0.008, 1e-9);
    ck_assert_double_eq_tol(number_at(point_at("weak", 2), "efficiency"), 0.8, 1e-6);
    ck_assert_double_eq_tol(number_at(point_at("strong", 2), "speedup"), 8 / 6.0, 1e-6);
    ck_assert_str_eq(string_at(last, "cause"), "input");
    ck_contains(string_at(last, "explanation"), "% goes to communication.");
    ck_assert_int_eq(occurrences(string_at(point_at("weak", 2), "explanation"), "Another"), 0);
    ck_assert_double_eq_tol(number_at(json_object_get(last, "lost"), "input"), 6 / 16.0, 1e-6);
    ck_assert_double_eq_tol(number_at(json_object_get(last, "lost"), "compute"), 0, 1e-6);
    ck_contains(
        shell("cat sweep/scaling.csv")->out,
        "\nweak,2,,16,8,done,false,1600,1600,1600,0,1.6,0.8,0.01,0.008,0.002,,0,,1,0.001,0.01,0.8,"
        "communication,\n");
    succeeds(shell("grep -q '<b>50%% efficient</b>' sweep/report.html"));
    succeeds(shell("grep -q '<title>ranks 2: 80%%</title>' sweep/report.html"));
}
END_TEST

START_TEST(a_sweep_of_two_points_explains_its_whole_loss)
{
    write_file("mishap", "[ $ranks = 1 ] || { slowness=2; input=2; }");
    ck_contains(succeeds(shell(MADE_UP "--ranks 1,2 --mode weak"))->out,
                "power. Another 10% goes to communication, 10% to input.\n");
    /* The all-reduce with nothing hidden is a line that rises from the origin. */
    ck_contains(shell("cat sweep/report.html")->out, "\"line dashed\" d=\"M0 4000 4000 ");
}
END_TEST

START_TEST(a_failed_point_is_reported_and_tried_again)
{
    write_file("mishap",
               "[ $ranks != 2 ] || { echo 'rondo: error: =SUM(\"<b>\377\")' >&2; exit 1; }");
    const struct outcome *outcome = shell(MADE_UP "--ranks 1,2,4 --mode strong");
    check_failure(outcome, 1, "2 ranks, batch 8 failed; the finished points are kept");
    ck_contains(outcome->err, "sweep/jobs/ranks-2-batch-8-run-1.log");
    ck_assert_int_eq(calls(), 7);
    check_state(1, "done");
    check_state(2, "failed");
    check_state(4, "done");
    ck_contains(shell("cat sweep/scaling.csv")->out, ",\"'=SUM(\"\"<b>?\"\") (exit status 1;");
    succeeds(shell("grep -q 'failed: =SUM(&#34;&#60;b&#62;' sweep/report.html && rm mishap"));

    succeeds(shell(MADE_UP "--ranks 1,2,4 --mode strong"));
    ck_assert_int_eq(calls(), 10);
    check_state(2, "done");
}
END_TEST

START_TEST(a_job_that_hangs_is_ended_with_its_children)
{
    write_file("mishap", "[ $ranks != 2 ] || { flock held sleep 100; }");
    check_failure(shell(MADE_UP "--ranks 1,2,4 --mode strong --repeats 1 --job-timeout 2"), 1,
                  "2 ranks");
    ck_contains(string_at(point_at("strong", 2), "error"), "--job-timeout");
    check_state(4, "done");
    succeeds(shell("flock -w 20 held true"));
}
END_TEST

START_TEST(a_missing_launcher_is_named_and_loses_nothing)
{
    write_file("mishap", "mv launch gone");
    check_failure(shell(MADE_UP "--ranks 1,2 --repeats 1"), 2,
                  "cannot start the launcher ./launch");
    check_state(1, "done");
    check_state(2, "pending");
    const struct outcome *outcome =
        shell("PATH=/absent " SCALE "--shape 8x6x3 --ranks 1,2 --repeats 1");
    check_failure(outcome, 2, "cannot start the launcher mpirun");
    ck_contains(outcome->err, "the jobs so far had --launcher ./launch");
    check_state(1, "done");
}
END_TEST

START_TEST(damaged_files_are_reported_and_made_again)
{
    succeeds(shell(MADE_UP "--ranks 1,2"));
    const struct outcome *outcome = succeeds(
        shell("truncate -s -30 sweep/scaling.json sweep/jobs/ranks-2-batch-8-run-2.out; " MADE_UP
              "--ranks 1,2"));
    ck_contains(outcome->err, "sweep/scaling.json is damaged");
    ck_contains(outcome->err, "ranks-2-batch-8-run-2.out is damaged");
    ck_assert_int_eq(calls(), 10);
    check_state(2, "done");
    check_failure(shell(": >sweep/sweep.json; " MADE_UP "--ranks 1,2 --lr 1"), 2, "--lr 0.1");
    check_failure(shell(": >sweep/scaling.json; " MADE_UP "--ranks 1,2"), 2, "no sound sweep.json");

    write_file("mishap", "ranks=1");
    check_failure(shell("rm -r sweep; " MADE_UP "--ranks 1,2 --mode strong"), 1, "2 ranks");
    ck_contains(string_at(point_at("strong", 2), "error"), "is the result of 1 ranks");
}
END_TEST

START_TEST(an_interrupted_sweep_continues_unless_it_has_changed)
{
    write_file("mishap", "[ $call != 3 ] || { " MADE_UP
                         "--ranks 1,2 2>second; kill -TERM $PPID; sleep 100; }");
    ck_assert_int_eq(shell(MADE_UP "--ranks 1,2 --mode strong")->status, 75);
    ck_contains(shell("cat second")->out, "another 'rondo scale' is at work");
    check_state(1, "partial");
    check_failure(shell(MADE_UP "--ranks 1,2 --mode strong --batch-size 16"), 2,
                  "started with --batch-size 8, but this one has --batch-size 16");
    check_failure(shell(MADE_UP "--ranks 1,2 --mode strong --micro-batch 2"), 2,
                  "started with no --micro-batch");
    succeeds(shell("sed -i '/\"momentum\"/d' sweep/sweep.json")); /* as if that option were new */
    ck_contains(succeeds(shell(RONDO "scale --config sweep/sweep.json --out sweep"))->err,
                "2 of the 6 jobs are already done");
    ck_assert_int_eq(calls(), 7);
    check_state(1, "done");
}
END_TEST

#define ODD "'it'\\''s $(touch run) `touch run`\n#SBATCH *'"

START_TEST(users_text_reaches_the_launcher_as_it_is)
{
    succeeds(shell("touch 'my hosts'; " SCALE
                   "--launcher ./launch --ranks 4 --repeats 1 --data " ODD
                   " --hostfile 'my hosts' --ranks-per-node 2 --sync-bn --epochs 3 "
                   "--launcher-args \"--bind-to core -x 'A=b c'\""));
    const char *words = shell("cat words")->out;
#ifdef OPEN_MPI
    ck_contains(words, "-np\n4\n--hostfile\nmy hosts\n--map-by\nppr:2:node\n--oversubscribe\n"
                       "--bind-to\ncore\n-x\nA=b c\n/");
#else
    ck_contains(words, "-np\n4\n-f\nmy hosts\n-ppn\n2\n--bind-to\ncore\n-x\nA=b c\n/");
#endif
    ck_contains(words, "step\n--data=it's $(touch run) `touch run`\n#SBATCH *\n");
    ck_contains(words, "\n--sync-bn=true\n");
    ck_assert(!strstr(words, "epochs") && access("run", F_OK) != 0);
}
END_TEST

START_TEST(slurm_scripts_run_elsewhere_and_are_gathered_later)
{
    static const char sweep[] =
        SCALE "--launcher ./srun --slurm-scripts --ranks 1,2,4 --mode strong "
              "--repeats 2 --ranks-per-node 2 --data " ODD;
    ck_contains(succeeds(shell("%s", sweep))->err, "3 scripts");
    ck_assert_int_ne(access("calls", F_OK), 0);
    ck_contains(shell("cat sweep/slurm/ranks-4.sh")->out,
                "\n#SBATCH --nodes=2\n#SBATCH --ntasks-per-node=2\n");
    write_file("mishap", "[ $call != 4 ] || { echo out of nodes >&2; exit 3; }");
    ck_assert_int_eq(shell("cd sweep/slurm; sh ranks-1.sh && sh ranks-2.sh")->status, 1);
    ck_contains(shell("cat words")->out, "\n--data=it's $(touch run) `touch run`\n#SBATCH *\n");
    check_failure(shell("%s", sweep), 1, "2 ranks, batch 8 failed");
    check_state(1, "done");
    ck_contains(string_at(point_at("strong", 2), "error"), "out of nodes (exit status 3");
    check_state(4, "pending");

    succeeds(shell("for script in sweep/slurm/*; do sh $script; done; %s", sweep));
    ck_assert_int_eq(occurrences(shell("cat calls")->out, "--mpi=" SLURM_PLUGIN), 7);
    check_state(2, "done");
    ck_assert_int_ne(access("run", F_OK), 0);
}
END_TEST

START_TEST(srun_takes_the_plug_in_that_the_user_has_chosen)
{
    succeeds(shell("SLURM_MPI_TYPE=cray_shasta " SCALE
                   "--shape 8x6x3 --launcher ./srun --ranks 1 --mode weak --repeats 1"));
    const char *words = shell("cat words")->out;
    ck_contains(words, "\n--mpi=cray_shasta\n");
    ck_assert_int_eq(occurrences(words, "--mpi"), 1);

    shell("PATH=$PWD:$PATH SLURM_MPI_TYPE=pmi2 bash \"$SOURCE/examples/slurm-job.sh\" run");
    ck_contains(shell("cat words")->out, "--mpi=pmi2\n");
}
END_TEST

START_TEST(a_runs_config_gives_its_recipe_but_not_its_length_or_placement)
{
    succeeds(shell(TRAIN
                   "--data train --val val.h5 --steps 1 --ema 0.5 --out run && " RONDO
                   "scale --config run/config.json --ranks 1 --launcher ./launch --out sweep"));
    const char *words = shell("cat words")->out;
    ck_contains(words, "\n--ema=0.5\n");
    ck_assert(!strstr(words, "steps") && !strstr(words, "micro-batch") && !strstr(words, "--isa"));
}
END_TEST

/* Gives about one member in `odds` a value that no job would write. */
static void spoil(json_t *object, unsigned *seed, int odds)
{
    static const char *const values[] = {"0",    "-1",   "1e308", "1e-320", "-1e308",
                                         "null", "true", "[[]]",  "{}",     "\"<x>%s%n\""};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        if (rand_r(seed) % odds == 0)
            json_object_iter_set_new(
                object, at,
                json_loads(values[rand_r(seed) % COUNT_OF(values)], JSON_DECODE_ANY, NULL));
    }
}

START_TEST(any_values_in_a_sweep_give_a_sound_page)
{
    succeeds(shell(MADE_UP "--ranks 1,2,8 --repeats 1"));
    const json_t *sweep = read_json("sweep/scaling.json");
    unsigned seed = 1;
    for (int round = 0; round < 60; round++) {
        json_t *copy = json_deep_copy(sweep), *points = json_object_get(copy, "points");
        for (size_t i = 0; i < json_array_size(points); i++) {
            spoil(json_object_get(json_array_get(points, i), "split"), &seed, 3);
            spoil(json_array_get(points, i), &seed, 2 + round % 8);
        }
        ck_assert_int_eq(json_dump_file(copy, "spoilt.json", JSON_COMPACT), 0);
        json_decref(copy);
        char page[32];
        snprintf(page, sizeof page, "page-%d.html", round);
        ck_ok(rondo_report_write((const char *[]){"spoilt.json", "sweep"}, 1 + round % 2, page));
    }
    ck_assert_str_eq(shell("grep -lE '<x>|nan|inf|(x|y|width)=\"-[0-9.]*%%' page-*.html")->out, "");
}
END_TEST

START_TEST(a_host_without_a_gpu_launches_jobs_for_one_and_shares_out_its_cores)
{
    succeeds(shell("OMP_NUM_THREADS=12 " RONDO "scale --model resnet8 --shape 8x6x3 --ranks 1,4 "
                   "--device cuda --precision bf16 --kernel im2col --repeats 1 --launcher ./launch "
                   "--out sweep"));
    ck_assert_int_eq(occurrences(shell("cat calls")->out, " --threads=3 "), 3);
}
END_TEST

START_TEST(mistakes_are_refused)
{
    static const char *const cases[][2] = {
        {MADE_UP, "needs --ranks"},
        {SCALE "--ranks 1", "needs --shape"},
        {MADE_UP "--ranks 0,1", "at least 1"},
        {MADE_UP "--ranks 1.5", "whole numbers"},
        {MADE_UP "--ranks $(seq -s, 65)", "at most 64"},
        {MADE_UP "--ranks 1 --mode ,", "--mode takes"},
        {MADE_UP "--ranks 1 --hostfile absent", "cannot read absent"},
        {MADE_UP "--ranks 1 --launcher sbatch", "--slurm-scripts"},
        {MADE_UP "--ranks 1 --launcher-args '$(touch run)'", "would run a command"},
        {MADE_UP "--ranks 1 --launcher-args '-x \"a'", "not closed"},
        {MADE_UP "--ranks 1 --out val.h5", "val.h5 is a file, not a folder"},
        {"touch metrics.jsonl; " MADE_UP "--ranks 1 --out .", "holds a training run"},
        {"OMPI_COMM_WORLD_SIZE=2 " MADE_UP "--ranks 1", "without mpirun"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_failure(shell("%s", cases[i][0]), 2, cases[i][1]);
    ck_assert(access("calls", F_OK) != 0 && access("run", F_OK) != 0);
    check_failure(shell(SCALE "--ranks 1 --data typo --launcher \"$MPIEXEC\""), 2, "typo");
    succeeds(shell(MADE_UP "--ranks 1")); /* nothing was measured, so it may be corrected */
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scale");
    TCase *tests = shell_case(suite);
    tcase_add_checked_fixture(tests, make_launcher, NULL);
    tcase_add_test(tests, a_real_sweep_measures_and_marks_what_is_oversubscribed);
    tcase_add_test(tests, figures_follow_from_the_median_runs);
    tcase_add_test(tests, a_sweep_of_two_points_explains_its_whole_loss);
    tcase_add_test(tests, a_failed_point_is_reported_and_tried_again);
    tcase_add_test(tests, a_job_that_hangs_is_ended_with_its_children);
    tcase_add_test(tests, a_missing_launcher_is_named_and_loses_nothing);
    tcase_add_test(tests, damaged_files_are_reported_and_made_again);
    tcase_add_test(tests, an_interrupted_sweep_continues_unless_it_has_changed);
    tcase_add_test(tests, users_text_reaches_the_launcher_as_it_is);
    tcase_add_test(tests, slurm_scripts_run_elsewhere_and_are_gathered_later);
    tcase_add_test(tests, srun_takes_the_plug_in_that_the_user_has_chosen);
    tcase_add_test(tests, a_runs_config_gives_its_recipe_but_not_its_length_or_placement);
    tcase_add_test(tests, any_values_in_a_sweep_give_a_sound_page);
    tcase_add_test(tests, a_host_without_a_gpu_launches_jobs_for_one_and_shares_out_its_cores);
    tcase_add_test(tests, mistakes_are_refused);
    return suite;
}
