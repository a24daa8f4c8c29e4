/* The tasks besides classification through the commands. test_recorded.c checks their numbers. */
#include "tests/cli/shell.h"

#include "tests/data/arrays.h"

#include <math.h>
#include <stdio.h>

enum { SAMPLES = 24, VALUES = 8 * 6 * 3, COLUMNS = 2 };

static float targets[SAMPLES][COLUMNS];

/* The first target is `base` + `step` x (i % 2), and the second 0, `step` or once NaN. */
static void write_rows(const char *path, float base, float step)
{
    static uint8_t images[SAMPLES * VALUES];
    for (int i = 0; i < SAMPLES * VALUES; i++)
        images[i] = (uint8_t)(i * 37 % 251);
    for (int i = 0; i < SAMPLES; i++) {
        targets[i][0] = base + step * (float)(i % 2);
        targets[i][1] = i == 5 ? NAN : step * (float)(i % 3 == 0);
    }
    ck_ok(test_shard_write_targets(path, &(struct test_shard){SAMPLES, 8, 6, 3, .images = images},
                                   (const float *)targets, COLUMNS));
}

static rondo_status read_floats(const char *path, const char *name, float *values)
{
    hid_t file = H5I_INVALID_HID, array = H5I_INVALID_HID;
    TRY(h5_open_file(path, &file));
    TRY(h5_open_object(file, path, name, &array));
    ck_assert_int_ge(H5Dread(array, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), 0);
    return RONDO_OK;
}

START_TEST(predictions_are_in_the_targets_units)
{
    write_rows("./rows.h5", 1000.5F, 8);
    succeeds(
        shell(TRAIN "--data rows.h5 --val-split 0.25 --steps 3 --lr 0.01 --sync-bn --out run"));
    const double mae =
        number_at(last_line_json(succeeds(
                      shell(EVAL "--weights run/model.safetensors --data rows.h5 --json"))),
                  "mae");
    succeeds(shell(
        RONDO "predict --device cpu --weights run/model.safetensors --data rows.h5 --out p.h5"));
    float predicted[SAMPLES * COLUMNS] = {0};
    ck_ok(H5_SCOPE(read_floats("p.h5", "predictions", predicted)));
    double sum = 0;
    for (int i = 0; i < SAMPLES * COLUMNS; i++)
        sum += i == 5 * COLUMNS + 1 ? 0 : fabsf(predicted[i] - targets[i / COLUMNS][i % COLUMNS]);
    ck_assert_double_eq_tol(sum / (SAMPLES * COLUMNS - 1), mae, 1e-4);
    ck_assert_double_lt(mae, 20);
    succeeds(shell("grep -q 'Predicted against true' run/report.html"));
    succeeds(shell("grep -q 'Validation RMSE' run/report.html && grep -aq '\"rondo_format\":\"3\"' "
                   "run/model.safetensors"));
    check_failure(
        shell(RONDO "predict --weights run/model.safetensors --data rows.h5 --out rows.h5"), 2,
        "would replace");
    check_failure(
        shell(RONDO "predict --weights run/model.safetensors --data rows.h5 --logits l.h5"), 2,
        "no logits");
    check_failure(shell(EVAL "--weights run/model.safetensors --data val.h5"), 2,
                  "1 targets a sample");
}
END_TEST

START_TEST(a_resumed_run_keeps_its_bits_and_its_loss)
{
    write_rows("./rows.h5", 0, 1);
    const char *run = TRAIN "--data rows.h5 --steps 5 --micro-batch 3 --reproducible";
    succeeds(shell("%s --class-weights 2,3 --out whole", run));
    succeeds(shell("%s --class-weights 2,3 --out parts --stop-after 2", run));
    check_failure(shell("%s --class-weights 2,4 --out parts --resume", run), 2, "--class-weights");
    succeeds(shell("%s%s --class-weights 2,3 --out parts --resume --balance", on_ranks(2), run));
    succeeds(shell("cmp whole/model.safetensors parts/model.safetensors"));
}
END_TEST

START_TEST(shards_that_look_unlike_get_one_task_and_pack_keeps_it)
{
    write_rows("./mixed/a.h5", 0, 1);
    write_rows("./mixed/b.h5", 0.5F, 1);
    succeeds(shell(RONDO "pack mixed --shard-samples 24 --out packed"));
    const json_t *found =
        last_line_json(succeeds(shell(RONDO "inspect packed/shard-00000-of-00002.h5 --json")));
    ck_assert_str_eq(string_at(found, "task"), "regress");
    ck_assert_double_eq(number_at(found, "missing"), 1);
}
END_TEST

#define UNET "--model unet --encoder resnet8 "

/* Two images of 14x11, whose masks hold 0, 1 and 2. */
static void write_masks(void)
{
    remove("masks.h5");
    put_array("masks.h5", (struct test_array){.path = "images", "u1", {2, 14, 11, 1}});
    put_array("masks.h5", (struct test_array){.path = "labels", "u1", {2, 14, 11}});
}

START_TEST(crops_are_counted_alike_on_any_ranks_and_predicted_in_tiles)
{
    write_masks();
    const char *run =
        TRAIN UNET "--data masks.h5 --val masks.h5 --task segment --crop 6 --steps 5 "
                   "--loss cross-entropy+dice --class-weights balanced --ignore-label 2 "
                   "--augment flip,cutmix --micro-batch 2 --reproducible";
    succeeds(shell("%s --out whole && %s --out parts --stop-after 2", run, run));
    succeeds(shell("%s%s --out parts --resume --balance", on_ranks(3), run));
    succeeds(shell("cmp whole/model.safetensors parts/model.safetensors && "
                   "cmp whole/evaluation.json parts/evaluation.json"));
    const json_t *records = read_records("parts", "eval");
    const json_t *scores = json_array_get(records, json_array_size(records) - 1);
    ck_assert_double_eq(number_at(scores, "samples"), 2);

    const char *predict =
        RONDO "predict --device cpu --weights whole/model.safetensors --data masks.h5";
    check_failure(shell("%s", predict), 2, "give --out");
    succeeds(shell("%s%s --out p.h5", on_ranks(2), predict));
    float predicted[2 * 14 * 11] = {0};
    ck_ok(H5_SCOPE(read_floats("p.h5", "predictions", predicted)));
    double correct = 0, known = 0;
    for (int i = 0; i < COUNT_OF(predicted); i++) {
        known += i % 3 != 2;
        correct += predicted[i] == (float)(i % 3);
    }
    ck_assert_double_eq_tol(number_at(scores, "pixel_accuracy"), correct / known, 1e-12);
    succeeds(
        shell("grep -q 'Confusion matrix' whole/report.html && grep -q '>mistakes, in colour<' "
              "whole/report.html && grep -aq pixel_accuracy whole/events.*"));
}
END_TEST

static const struct {
    const char *flags, *message;
} refusals[] = {
    {"--data masks.h5 --task segment", "as --model unet has"},
    {"--data masks.h5 --task segment " UNET "--batch-size 2 --augment mixup", "cannot blend masks"},
    {"--data masks.h5 --task segment " UNET "--batch-size 2 --loss dice --label-smoothing 0.1",
     "dice lacks"},
    {"--data rows.h5 --task multi-label", "row 0: --task multi-label takes 0 or 1"},
    {"--data rows.h5 --loss bce", "takes mse, mae, huber"},
    {"--data rows.h5 --label-smoothing 0.1", "is for classes"},
    {"--data rows.h5 --class-weights balanced", "--class-weights is only"},
    {"--data rows.h5 --target-std 1,2,3", "has 3 values"},
    {"--data whole.h5", "--task regress"},
    {"--data train --target-mean 1", "only for --task regress"},
    {"--data train --val val.h5 --best auc", "needs two classes"},
    {"--data train --class-weights 1,2", "there are 4 classes"},
    {"--data train --ignore-label 1 --augment cutmix", "do not combine"},
};

START_TEST(what_would_be_wrong_is_refused)
{
    write_rows("./rows.h5", 0.5F, 1);
    write_rows("./whole.h5", 3, 1);
    write_masks();
    check_failure(shell(TRAIN "--steps 1 --out refused%d %s", _i, refusals[_i].flags), 2,
                  refusals[_i].message);
}
END_TEST

/* Each gives what `inspect` finds, or else a message. */
static const struct {
    const char *text, *flags, *task, *found;
} tables[] = {
    {"file,y\na.png,0.5\nb.png,\nc.png,-2\n", "", "regress", "[[\"y\"],[2]]"},
    {"\xef\xbb\xbfTitle\r\n\r\nid;y;z\r\nc;0,5;1\r\nb;2;NA\r\n;;\r\n", "", "regress",
     "[[\"y\",\"z\"],[2,1]]"},
    {",file,p,q\n0,x\\a.png,1,1\n1,b.png,0,TRUE\n", "", "multi-label", "[[\"p\",\"q\"],[1,2]]"},
    {"file,p,q\na.png,1,0\nb.png,0,1\nc.png,0,1\n", "", "classify", "[[\"p\",\"q\"],[1,2]]"},
    {"a.png\tdog\nb.png\tcat\nc.png\tdog\n", "", "classify", "[[\"cat\",\"dog\"],[1,2]]"},
    {"file,tags\na.png,\"sea, sun\"\nb.png,['sea']\nc.png,\n", "", "multi-label",
     "[[\"sea\",\"sun\"],[2,1]]"},
    {"file,note,age\na.png,x,30\nb.png,y,40\n", "--label-columns age --task regress", "regress",
     "[[\"age\"],[2]]"},
    {"Exported,today\nfile,p,q\na.png,1,1\n", "", "multi-label", "[[\"p\",\"q\"],[1,1]]"},
    {"a.png,\nb.png,0.5\n", "--json | grep '\"samples\": *2'", "regress", "[null,[1]]"},
    {",y\na.png,0.5\n", "", "regress", "[[\"y\"],[1]]"},
    {"a.png,cat,2\nb.png,dog,1\n", "--label-columns 2", "classify", "[[\"cat\",\"dog\"],[1,1]]"},
    {"a.png dog\nb.png cat\n", "", "classify", "[[\"cat\",\"dog\"],[1,1]]"},
    {"file,tags\na,sea sun\nb,sea\n", "--task multi-label", "multi-label",
     "[[\"sea\",\"sun\"],[2,1]]"},
    {"file,y\n,mm\na.png,0.5\n", "", NULL, "row 2: \"\" is no image file"},
    {"a,Cat\nb,cat\n", "2>&1 | grep 'spell them alike'", "classify", "[[\"Cat\",\"cat\"],[1,1]]"},
    {"d7,cat\na,dog\n", "", NULL, "row 1: \"d7\" is no image file"},
    {"file,y,note\na.png,1,\"so\nb.png,0,\n", "--label-columns y", NULL, "row 2: a quote is never"},
    {"file;y\na.png;0,5\nb.png;1.200\n", "", NULL, "\"1.200\" has a point"},
    {"file,y\na.png,cat\nb.png,NA\n", "", NULL, "marks a missing label"},
    {"file,y\r\na.png,1\r\n\r\nd.png,2\r\n", "", NULL, "row 4: \"d.png\" is no image file"},
    {"file,y\na.png,1\na.png,2\n", "", NULL, "listed twice"},
    {"file,y\na.png,1.5\nb.png,2.5\nc.png,x\n", "", NULL, "row 4, column 2"},
    {"file\ty\na.png\t1,200\n", "", NULL, "not a number such as"},
    {"file,tags\na.png,sea,sun\n", "", NULL, "put lists in quotes"},
    {"left,right,y\na.png,b.png,1\n", "", NULL, "--name-column"},
};

START_TEST(a_table_gives_a_folder_its_targets)
{
    succeeds(shell("rm -rf photos shards; mkdir photos; " RONDO
                   "inspect val.h5 --samples 1 --sheet photos/a.png && cp photos/a.png "
                   "photos/b.png && cp photos/a.png photos/c.png"));
    FILE *file = fopen("table.csv", "we");
    ck_assert(file && fputs(tables[_i].text, file) >= 0 && fclose(file) == 0);
    const struct outcome *packed =
        shell(RONDO "pack photos --labels table.csv --out shards %s", tables[_i].flags);
    if (!tables[_i].task) {
        check_failure(packed, 2, tables[_i].found);
        return;
    }
    succeeds(packed);
    const json_t *found = last_line_json(succeeds(shell(RONDO "inspect shards --json")));
    ck_assert_str_eq(string_at(found, "task"), tables[_i].task);
    json_auto_t *got = json_pack("[OO]", json_object_get(found, "class_names"),
                                 json_object_get(found, "class_counts"));
    json_auto_t *wanted = json_loads(tables[_i].found, 0, NULL);
    ck_assert(json_equal(got, wanted));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tasks");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, predictions_are_in_the_targets_units);
    tcase_add_test(tests, a_resumed_run_keeps_its_bits_and_its_loss);
    tcase_add_test(tests, crops_are_counted_alike_on_any_ranks_and_predicted_in_tiles);
    tcase_add_test(tests, shards_that_look_unlike_get_one_task_and_pack_keeps_it);
    tcase_add_loop_test(tests, what_would_be_wrong_is_refused, 0, COUNT_OF(refusals));
    if (HAS_TABLES)
        tcase_add_loop_test(tests, a_table_gives_a_folder_its_targets, 0, COUNT_OF(tables));
    return suite;
}
