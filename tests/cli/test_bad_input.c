/* Bad files and impossible requests, on `_i` ranks: one message, the right status, and no hang. */
#include "tests/cli/shell.h"

#include <unistd.h>

#define RUN "%s" TRAIN "--data train --out run "

static void check_refusal(const struct outcome *outcome, const char *part)
{
    check_failure(outcome, 2, part);
    ck_assert_msg(access("run", F_OK) != 0, "a refused run left a folder");
}

START_TEST(a_missing_file)
{
    check_refusal(shell(RUN "--val absent.h5", on_ranks(_i)), "absent.h5");
}
END_TEST

START_TEST(a_cut_off_shard)
{
    check_refusal(shell("truncate -s -500 train/b.h5 && " RUN, on_ranks(_i)), "b.h5");
}
END_TEST

START_TEST(mismatched_shards)
{
    write_shard("train/c.h5", 5, 6, 8, 4);
    check_refusal(shell(RUN, on_ranks(_i)), "c.h5");
}
END_TEST

START_TEST(a_label_out_of_range)
{
    write_shard("./more.h5", 9, 8, 6, 5);
    check_refusal(shell(RUN "--val more.h5", on_ranks(_i)), "more.h5");
}
END_TEST

START_TEST(a_batch_larger_than_the_data)
{
    check_refusal(shell(RUN "--batch-size 41", on_ranks(_i)), "--batch-size");
}
END_TEST

START_TEST(a_mean_for_other_channels)
{
    check_refusal(shell(RUN "--mean 0.5,0.5", on_ranks(_i)), "--mean");
}
END_TEST

START_TEST(a_model_too_large_for_memory)
{
    check_failure(shell("%s" RONDO "bench step --device cpu --model resnet110 --shape 224x224x3 "
                        "--classes 10 --batch-size 1000000",
                        on_ranks(_i)),
                  2, "--micro-batch");
}
END_TEST

START_TEST(a_used_run_folder_is_left_as_it_was)
{
    succeeds(shell(RUN "--steps 1 && cp -r run before", ""));
    check_failure(shell(RUN "--steps 2", on_ranks(_i)), 2, "run");
    succeeds(shell("diff -r run before"));
}
END_TEST

START_TEST(bad_weights)
{
    succeeds(shell(TRAIN "--data train --steps 1 --out first && cp first/model.safetensors w"));
    check_refusal(shell(RUN "--init w --model resnet14", on_ranks(_i)), "resnet14");
    check_refusal(shell("cp w cut && truncate -s -4 cut && " RUN "--init cut", on_ranks(_i)),
                  "cut");
    check_refusal(shell("%s" EVAL "--data train --weights val.h5", on_ranks(_i)), "val.h5");
}
END_TEST

/* With batches of 8 on 2 ranks, sample 23 is rank 1's alone, in step 3. */
START_TEST(a_loss_that_is_not_finite_stops_every_rank)
{
    static float images[32][4 * 4];
    static int32_t labels[32];
    for (int i = 0; i < 32; i++) {
        images[i][i % 16] = 4e-37F;
        labels[i] = i % 2;
    }
    images[23][5] = 200; /* which overflows when it is normalised */
    const struct test_shard shard = {32, 4, 4, 1, RONDO_PIXEL_FLOAT, .images = images, labels};
    ck_ok(test_shard_write("./float.h5", &shard));
    check_failure(
        shell(RUN "--data float.h5 --mean 0 --std 1e-37 --no-shuffle --log-every 1", on_ranks(_i)),
        1, "step 3");
    ck_assert_str_eq(string_at(read_json("run/status.json"), "state"), "failed");
    ck_assert_uint_eq(json_array_size(read_records("run", "step")), 2);
    ck_assert_int_ne(access("run/model.safetensors", F_OK), 0);
}
END_TEST

/* As when each host has its own copy of the data. */
START_TEST(a_file_that_is_cut_off_only_for_rank_1)
{
    succeeds(shell("mkdir host && cp -a rondo train host && truncate -s -500 host/train/?.h5"));
    check_failure(shell(ON_TWO_RANKS(RUN, "env -C host " RUN), "", ""), 2, "train/");
}
END_TEST

Suite *test_suite(void)
{
    const TTest *const on_1_and_2_ranks[] = {
        a_missing_file,
        a_cut_off_shard,
        mismatched_shards,
        a_label_out_of_range,
        a_batch_larger_than_the_data,
        a_mean_for_other_channels,
        a_model_too_large_for_memory,
        a_used_run_folder_is_left_as_it_was,
        bad_weights,
        a_loss_that_is_not_finite_stops_every_rank,
        NULL,
    };
    Suite *suite = suite_create("bad input");
    TCase *tests = shell_case(suite);
    for (int i = 0; on_1_and_2_ranks[i]; i++)
        tcase_add_loop_test(tests, on_1_and_2_ranks[i], 1, 3);
    tcase_add_test(tests, a_file_that_is_cut_off_only_for_rank_1);
    return suite;
}
