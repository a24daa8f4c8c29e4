/* The recipe as a user types it. */
#include "tests/cli/shell.h"

#include <math.h>

#define EVERYTHING                                                                        \
    RONDO "train --device cpu --model resnet8 --data train --val val.h5 --batch-size 12 " \
          "--micro-batch 3 --steps 5 --log-every 1 --reproducible --sync-bn --ema 0.8 "   \
          "--optimizer adamw --lr 0.01 --no-decay-norm-bias --zero-init-residual "        \
          "--clip-norm 0.5 --label-smoothing 0.1 --augment crop,flip,mixup,cutmix "       \
          "--schedule step --milestones 1,1.4 --lr-gamma 0.5 --warmup-steps 0 "           \
          "--freeze conv1,bn1,layer2 --best f1 --patience 4 "

static void check_same_numbers(const char *event, const char *key, size_t count)
{
    const json_t *whole = read_records("whole", event), *broken = read_records("broken", event);
    ck_assert(json_array_size(whole) == count && json_array_size(broken) == count);
    for (size_t i = 0; i < count; i++)
        ck_assert_double_eq(number_at(json_array_get(broken, i), key),
                            number_at(json_array_get(whole, i), key));
}

START_TEST(a_run_with_every_option_resumes_to_the_same_bits_on_other_ranks)
{
    succeeds(shell(EVERYTHING "--threads 2 --out whole"));
    succeeds(shell("%s" EVERYTHING "--threads 1 --out broken --stop-after 2", on_ranks(3)));
    check_failure(shell(EVERYTHING "--out broken --resume --milestones 1,1.5"), 2,
                  "started with --milestones 1,1.4, but this run has --milestones 1,1.5");
    succeeds(
        shell("%s" RONDO "train --config broken/config.json --stop-after 5 --resume", on_ranks(2)));
    succeeds(shell("cmp whole/model.safetensors broken/model.safetensors && "
                   "cmp whole/model-ema.safetensors broken/model-ema.safetensors && "
                   "! cmp -s whole/model.safetensors whole/model-ema.safetensors"));
    check_same_numbers("step", "loss", 5);
    check_same_numbers("eval", "loss", 2);
    check_same_numbers("eval", "ema_loss", 2);
    ck_assert_double_eq(number_at(json_array_get(read_records("whole", "step"), 4), "lr"), 0.0025);

    const json_t *scores = last_line_json(
        succeeds(shell(EVAL "--weights whole/model-ema.safetensors --data val.h5 --json")));
    ck_assert_double_eq_tol(number_at(scores, "loss"),
                            number_at(json_array_get(read_records("whole", "eval"), 1), "ema_loss"),
                            1e-6);
}
END_TEST

/* Without a learning rate or moving statistics, no epoch is better than the first. */
#define STUCK                                                                               \
    TRAIN "--data train --val val.h5 --epochs 9 --lr 0 --freeze conv,bn,layer --best loss " \
          "--patience 3 --resume "

START_TEST(patience_is_counted_across_a_resume_and_finishes_the_run)
{
    succeeds(shell(STUCK "--out stuck --stop-after 12"));
    check_failure(shell(STUCK "--out stuck --best f1"), 2, "started with --best loss");
    for (int job = 0; job < 3; job++) {
        succeeds(shell("%s%s" STUCK "--out stuck", job == 2 ? "rm -r stuck/checkpoints && " : "",
                       on_ranks(job ? 1 : 2)));
        const json_t *status = read_json("stuck/status.json");
        ck_assert_double_eq(number_at(status, "step"), 20);
        ck_assert_str_eq(string_at(status, "state"), "done");
        ck_assert_str_eq(string_at(status, "reason"), "--patience");
        ck_assert_int_eq(json_array_size(read_records("stuck", "eval")), 4);
    }
    succeeds(shell("sed 's/<[^>]*>/ /g' stuck/report.html | grep -E 'Best epoch +1 +with loss'"));
}
END_TEST

START_TEST(the_best_weights_follow_the_chosen_metric)
{
    succeeds(shell("%s" TRAIN "--data train --val val.h5 --epochs 5 --best loss --out low",
                   on_ranks(2)));
    const json_t *records = read_records("low", "eval");
    double least = INFINITY;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        ck_assert(!json_object_get(record, "best") == (number_at(record, "loss") >= least));
        least = fmin(least, number_at(record, "loss"));
    }
    const json_t *scores =
        last_line_json(succeeds(shell(EVAL "--weights low/best.safetensors --data val.h5 --json")));
    ck_assert_double_eq_tol(number_at(scores, "loss"), least, 1e-5 * least);
    succeeds(shell("sed 's/<[^>]*>/ /g' low/report.html | grep -E 'Ranks +2 '"));
}
END_TEST

START_TEST(what_cannot_take_effect_is_refused)
{
    static const char *const cases[][2] = {
        {"--freeze conv1,stem",
         "\"stem\" matches no tensor; their names begin with conv1, bn1, layer1"},
        {"--freeze conv,bn,layer,fc", "no parameter to train"},
        {"--val val.h5 --best rmse", "choose one of loss, top1"},
        {"--patience 2", "--patience needs validation data"}};
    check_failure(shell(TRAIN "--data train --out refused %s", cases[_i][0]), 2, cases[_i][1]);
}
END_TEST

START_TEST(each_example_config_trains)
{
    const char *names[] = {"cifar10-resnet20", "imagenet-resnet50", "imagenet-resnet50-lars",
                           "imagenet-resnet50-v2"};
    succeeds(shell(TRAIN "--config \"$SOURCE\"/examples/%s.json --data train --size 8 --steps 2 "
                         "--out example-%d",
                   names[_i], _i));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("recipe commands");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, a_run_with_every_option_resumes_to_the_same_bits_on_other_ranks);
    tcase_add_loop_test(tests, each_example_config_trains, 0, 4);
    tcase_add_test(tests, patience_is_counted_across_a_resume_and_finishes_the_run);
    tcase_add_test(tests, the_best_weights_follow_the_chosen_metric);
    tcase_add_loop_test(tests, what_cannot_take_effect_is_refused, 0, 4);
    return suite;
}
