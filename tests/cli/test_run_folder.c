/* What successful commands print and leave behind. */
#include "tests/cli/shell.h"
#include "util/numeric.h"

#define RUN TRAIN "--data train --out run "

START_TEST(a_run_leaves_its_files_and_eval_agrees_with_them)
{
    const struct outcome *outcome =
        shell("%s" RUN "--val val.h5 --epochs 2 --log-every 2 --json", on_ranks(_i));
    ck_assert_int_eq(occurrences(outcome->out, "validation loss"), 2);
    const json_t *result = last_line_json(outcome);
    ck_assert_double_eq(number_at(result, "step"), 10);
    ck_assert_str_eq(
        shell("ls -A run | tr -d 0-9 | xargs")->out,
        "best.safetensors checkpoints config.json evaluation.json events.out.tfevents..rondo "
        "metrics.jsonl model.safetensors report.html status.json\n");
    ck_assert_str_eq(string_at(read_json("run/status.json"), "state"), "done");

    const json_t *steps = read_records("run", "step"), *evals = read_records("run", "eval");
    const json_t *last = json_array_get(steps, json_array_size(steps) - 1);
    ck_assert_double_eq(number_at(last, "step"), 10);
    ck_assert_double_eq_tol(number_at(last, "loss"), number_at(result, "loss"), 1e-6);
    ck_assert_double_gt(number_at(last, "images_per_second"), 0);
    ck_assert_uint_eq(json_array_size(evals), 2);

    const json_t *scores = last_line_json(
        shell("%s" EVAL "--weights run/model.safetensors --data val.h5 --json", on_ranks(3 - _i)));
    ck_assert_double_eq(number_at(scores, "samples"), 11);
    static const char *const keys[] = {"samples", "loss", "top1", "top5"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const double score = number_at(scores, keys[i]);
        ck_assert_double_eq_tol(number_at(json_array_get(evals, 1), keys[i]), score, 1e-4);
        ck_assert_double_eq_tol(number_at(json_object_get(result, "eval"), keys[i]), score, 1e-4);
    }
}
END_TEST

START_TEST(config_json_repeats_the_run)
{
    succeeds(shell(RUN "--epochs 4 --augment flip,crop --lr 0.012345678901234567 --seed 7"));
    const json_t *config = read_json("run/config.json");
    ck_assert_double_eq(number_at(config, "lr"), 0.012345678901234567);
    ck_assert_str_eq(string_at(config, "augment"), "crop,flip");
    ck_assert_double_eq(number_at(config, "micro-batch"), 8);
    ck_assert_double_eq(number_at(config, "warmup-steps"), 1);
    ck_assert_str_eq(string_at(config, "precision"), "fp32");
    ck_assert_uint_eq(json_array_size(json_object_get(config, "std")), 3);

    succeeds(shell("mv run first && " RONDO "train --config first/config.json"));
    succeeds(shell("cmp run/config.json first/config.json"));
    succeeds(shell("cmp run/model.safetensors first/model.safetensors"));
}
END_TEST

START_TEST(flags_win_over_the_config)
{
    succeeds(
        shell("printf '\\357\\273\\277%%s\\r\\n' '{\"steps\": 1e3, \"lr\": 0.5, \"val\": null, "
              "\"no-shuffle\": true, \"augment\": [\"flip\"], \"momentum\": \"0.5\"}' >c.json"));
    succeeds(shell(RUN "--lr 9 --lr 0.25 --config c.json --epochs 1 --no-shuffle=false"));
    const json_t *config = read_json("run/config.json");
    ck_assert_double_eq(number_at(config, "lr"), 0.25);
    ck_assert_double_eq(number_at(config, "momentum"), 0.5);
    ck_assert_str_eq(string_at(config, "augment"), "flip");
    ck_assert(json_is_false(json_object_get(config, "no-shuffle")));
    ck_assert_double_eq(number_at(read_json("run/status.json"), "step"), 5);
}
END_TEST

START_TEST(odd_folder_names_stay_text)
{
    succeeds(shell(RUN "--steps 1 --out 'a \"b\" %%s\\' && cp a*/config.json c.json"));
    ck_assert_str_eq(string_at(read_json("c.json"), "out"), "a \"b\" %s\\");
    ck_contains(succeeds(shell(RUN "--steps 1 --out caf\351"))->err, "not UTF-8");
    ck_assert_str_eq(string_at(read_json("caf\351/config.json"), "data"), "train");
}
END_TEST

START_TEST(progress_follows_its_flag_and_keeps_off_standard_output)
{
    const struct outcome *outcome = succeeds(shell(RUN "--steps 2 --out log"));
    ck_contains(outcome->err, "epoch 1/1  50%  loss ");
    ck_assert(!strpbrk(outcome->err, "\r\033"));
    outcome = succeeds(shell("COLUMNS=200 " RUN "--steps 2 --out bar --progress bar"));
    ck_contains(outcome->err, "\repoch 1/1 [###############...............]  50%");
    ck_assert_int_eq(occurrences(outcome->out, "\n"), 1);
    ck_assert(!strstr(succeeds(shell(RUN "--steps 2 --progress none"))->err, "epoch 1/1"));
}
END_TEST

START_TEST(bench_step_reports_the_whole_job)
{
    const json_t *result =
        last_line_json(shell("%s" RONDO "bench step --device cpu --threads 1 --model resnet8 "
                             "--shape 8x6x3 --classes 4 --batch-size 6 --steps 2 --json",
                             on_ranks(_i)));
    ck_assert_double_eq(number_at(result, "ranks"), _i);
    ck_assert_double_eq(number_at(result, "micro_batch") * _i, 6);
    ck_assert_double_eq_tol(
        number_at(result, "images_per_second") * number_at(result, "seconds_per_step"), 6, 1e-9);
    ck_assert_double_gt(number_at(result, "peak_memory_bytes"),
                        number_at(result, "device_memory_bytes"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("run folder");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, a_run_leaves_its_files_and_eval_agrees_with_them, 1, 3);
    tcase_add_test(tests, config_json_repeats_the_run);
    tcase_add_test(tests, flags_win_over_the_config);
    tcase_add_test(tests, odd_folder_names_stay_text);
    tcase_add_test(tests, progress_follows_its_flag_and_keeps_off_standard_output);
    tcase_add_loop_test(tests, bench_step_reports_the_whole_job, 1, 3);
    return suite;
}
