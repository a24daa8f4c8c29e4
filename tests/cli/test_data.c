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

    const struct outcome *timed = succeeds(
        shell(RONDO "bench loader --data 'my shards' --size 5x7 --augment resized-crop,erase "
                    "--samples 90 --cache 1.5MiB --stage local --json"));
    ck_contains(timed->out, "90 images of 5x7x3");
    ck_assert_double_gt(number_at(last_line_json(timed), "images_per_second"), 0);
    succeeds(shell("ls local/*-shard-00002-of-00003.h5"));
}
END_TEST

START_TEST(a_hold_out_is_scored)
{
    succeeds(shell(TRAIN "--data train --val-split 0.25 --epochs 1 --out held"));
    const json_t *scores = json_array_get(read_records("held", "eval"), 0);
    ck_assert(number_at(scores, "samples") == 10 && number_at(scores, "step") == 3);
}
END_TEST

START_TEST(bad_data_flags_are_named)
{
    check_failure(shell(RONDO "inspect val.h5 --shape 6x8x3"), 2, "--shape 6x8x3 does not fit");
    check_failure(shell(RONDO "inspect val.h5 --label-base 1"), 2, "row 0: the label 0");
    check_failure(shell(RONDO "inspect val.h5 --cache 2GX"), 2, "--cache");
    check_failure(shell(RONDO "inspect val.h5 --size 3x3x3"), 2, "--size");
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
    tcase_add_test(tests, bad_data_flags_are_named);
    tcase_add_test(tests, names_cannot_steer_the_terminal);
    return suite;
}
