/* pack, inspect, bench loader and the data flags. tests/data covers what lies behind them. */
#include "tests/cli/shell.h"

START_TEST(packed_data_is_inspected_and_timed)
{
    const json_t *packed = last_line_json(succeeds(
        shell("%s" RONDO "pack train --out 'my shards' --shard-samples 15 --json", on_ranks(2))));
    ck_assert(number_at(packed, "samples") == 40 && number_at(packed, "shards") == 3);
    check_failure(shell(RONDO "pack val.h5 --out 'my shards'"), 2, "--overwrite");

    const json_t *seen = last_line_json(succeeds(shell(RONDO "inspect 'my shards' --json")));
    ck_assert(number_at(seen, "samples") == 40 && number_at(seen, "classes") == 4);
    ck_assert(number_at(seen, "height") == 8 && number_at(seen, "width") == 6);
    ck_assert(number_at(seen, "channels") == 3 &&
              json_array_size(json_object_get(seen, "std")) == 3);

    const struct outcome *in_step_bench = succeeds(
        shell(RONDO "bench loader --data 'my shards' --size 5x7 --augment resized-crop,erase "
                    "--samples 90 --cache 1.5MiB --stage local --json"));
    ck_contains(in_step_bench->out, "90 images of 5x7x3");
    ck_assert_double_gt(number_at(last_line_json(in_step_bench), "images_per_second"), 0);
    succeeds(shell("ls local/*-shard-00002-of-00003.h5"));
}
END_TEST

START_TEST(a_hold_out_is_scored)
{
    succeeds(shell(TRAIN "--data train --val-split 0.25 --size 4 --epochs 1 --out held"));
    const json_t *scores = json_array_get(read_records("held", "eval"), 0);
    ck_assert(number_at(scores, "samples") == 10 && number_at(scores, "step") == 3);

#define HELD "--weights held/model.safetensors --data train --split held/split.json --json "
    const json_t *again = last_line_json(succeeds(shell(EVAL HELD)));
    ck_assert_double_eq_tol(number_at(again, "loss"), number_at(scores, "loss"), 1e-5);
    const json_t *mistakes = json_object_get(again, "mistakes");
    ck_assert_double_eq_tol((double)json_array_size(mistakes), 10 - 10 * number_at(again, "top1"),
                            1e-9);
    ck_assert(number_at(last_line_json(succeeds(shell(EVAL HELD "--subset train"))), "samples") ==
              30);
    const json_t *listed = json_object_get(read_json("held/split.json"), "validation");
    const json_t *predictions = json_object_get(
        last_line_json(succeeds(shell(RONDO "predict --device cpu " HELD))), "predictions");
    for (size_t i = 0; i < 10; i++)
        ck_assert(json_equal(json_object_get(json_array_get(predictions, i), "sample"),
                             json_array_get(listed, i)));
}
END_TEST

START_TEST(validation_that_proves_nothing_is_pointed_out)
{
    write_shard("./one.h5", 5, 8, 6, 1);
    ck_contains(succeeds(shell(TRAIN "--data train --val one.h5 --steps 1 --out one"))->err,
                "every sample of one.h5 is in one class");
    ck_contains(succeeds(shell(TRAIN "--data train --val train --steps 1 --out same"))->err,
                "--val is the training data");
}
END_TEST

START_TEST(a_resume_reads_as_the_run_did)
{
    succeeds(
        shell(TRAIN "--data val.h5 --size 4 --channels 1 --steps 2 --stop-after 1 --out grey"));
    ck_contains(succeeds(shell(TRAIN "--data val.h5 --steps 2 --resume --out grey"))->err,
                "4x4x1 images");
}
END_TEST

START_TEST(a_flag_without_effect_is_refused_and_in_a_config_pointed_out)
{
    check_failure(shell(RONDO "inspect val.h5 --exif-rotation apply"), 2, "no effect on arrays");
    check_failure(shell(RONDO "pack val.h5 --skip-unreadable --out p"), 2, "no effect on arrays");
    check_failure(shell(RONDO "inspect val.h5 --augment flip"), 2, "no effect without --sheet");
    check_failure(shell(EVAL "--weights w --data val.h5 --subset train"), 2, "without --split");
    check_failure(shell(RONDO "predict --weights w a.png --layout nchw"), 2,
                  "--layout has no effect");
    check_failure(shell(TRAIN "--data val.h5 --init w --zero-init-residual --out no"), 2,
                  "with --init");
    ck_contains(succeeds(shell("echo '{\"seed\": 3}' >seed.json; " RONDO
                               "inspect val.h5 --config seed.json"))
                    ->err,
                "warning: --seed has no effect");
}
END_TEST

START_TEST(bad_data_flags_are_named)
{
    check_failure(shell(RONDO "inspect val.h5 --shape 6x8x3"), 2, "--shape 6x8x3 does not fit");
    check_failure(shell(RONDO "inspect val.h5 --label-base 1"), 2, "row 0: the label 0");
    check_failure(shell(RONDO "inspect val.h5 --cache 2GX"), 2, "--cache");
    check_failure(shell(RONDO "inspect val.h5 --size 3x3x3x3"), 2, "--size");
}
END_TEST

START_TEST(names_cannot_steer_the_terminal)
{
    const char *const names[] = {"\033[31mred", "two\nlines\xc2\x9b"};
    ck_ok(test_shard_write("odd.h5", &(struct test_shard){2, 1, 2, 1, RONDO_PIXEL_UINT8, "abcd",
                                                          (int32_t[]){0, 1}, 2, names}));
    const struct outcome *shown = succeeds(shell(RONDO "inspect odd.h5"));
    ck_contains(shown->out, "  ?[31mred\n");
    ck_contains(shown->out, "  two?lines?\n");
    check_failure(shell(RONDO "inspect '\033[2J.h5'"), 2, "cannot read ?[2J.h5");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("data commands");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, packed_data_is_inspected_and_timed);
    tcase_add_test(tests, a_hold_out_is_scored);
    tcase_add_test(tests, validation_that_proves_nothing_is_pointed_out);
    tcase_add_test(tests, a_resume_reads_as_the_run_did);
    tcase_add_test(tests, a_flag_without_effect_is_refused_and_in_a_config_pointed_out);
    tcase_add_test(tests, bad_data_flags_are_named);
    tcase_add_test(tests, names_cannot_steer_the_terminal);
    return suite;
}
