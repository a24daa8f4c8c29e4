/* Three steps with uneven micro-batches, against PyTorch's in float64. benchmarks/record/case.py
 * wrote recorded.json, and tasks.py recorded_tasks.json, from the same formulas. The weights files
 * are written and read here by hand, so that rondo's own code is not its judge. */
#include "tests/cli/shell.h"

#include "tests/data/arrays.h"
#include "util/memory.h"
#include "util/numeric.h"
#include "util/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Streams. Each tensor adds its index. */
enum { PIXELS = 0, WEIGHTS = 1000, DIRECTIONS = 2000, TARGETS = 3000, GAPS = 3001 };
enum { NAME, SHAPE, CENTRE, SPREAD, LENGTH, COMPONENT }; /* columns of a tensor's row */

/* Relative to a loss, and to the length of a tensor's update. */
static const double loss_tolerance = 1e-5, update_tolerance = 5e-4;

/* Multiples of 1/128 in [-1, 1). */
static double next_noise(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 56) / 128 - 1;
}

static double cell(const json_t *row, size_t column)
{
    return json_number_value(json_array_get(row, column));
}

static int64_t elements(const json_t *shape)
{
    int64_t count = 1;
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        count *= (int64_t)cell(shape, axis);
    return count;
}

static const char *name_of(const json_t *row)
{
    return json_string_value(json_array_get(row, NAME));
}

static float next_initial(const json_t *row, uint64_t *state)
{
    return (float)(cell(row, CENTRE) + cell(row, SPREAD) * next_noise(state));
}

/* `given` are the targets, with null for NaN, or NULL for labels in turn. */
static void write_data(const json_t *record, const json_t *given)
{
    const json_t *shape = json_object_get(record, "images");
    struct test_shard shard = {.samples = (int64_t)cell(shape, 0),
                               .height = (int64_t)cell(shape, 1),
                               .width = (int64_t)cell(shape, 2),
                               .channels = (int64_t)cell(shape, 3)};
    uint8_t *images = NULL;
    int32_t *labels = NULL;
    ck_ok(ALLOCATE(&images, elements(shape)));
    ck_ok(ALLOCATE(&labels, shard.samples));
    uint64_t state = PIXELS;
    for (int64_t i = 0; i < elements(shape); i++)
        images[i] = (uint8_t)((next_noise(&state) + 1) * 128);
    for (int i = 0; i < shard.samples; i++)
        labels[i] = i % (int)number_at(record, "classes");
    float targets[256];
    ck_assert_uint_le(json_array_size(given), COUNT_OF(targets));
    for (size_t i = 0; i < json_array_size(given); i++)
        targets[i] = json_is_null(json_array_get(given, i)) ? NAN : (float)cell(given, i);
    shard.images = images;
    shard.labels = labels;
    ck_ok(test_shard_write_targets("./data.h5", &shard, given ? targets : NULL,
                                   (int64_t)json_array_size(given) / shard.samples));
    free(images);
    free(labels);
}

/* A mask's classes or a field's values, of which some are unknown, as is all of a micro-batch. */
static void write_dense_data(const json_t *own, int64_t micro_batch)
{
    const json_t *shape = json_object_get(own, "images");
    const bool field = strstr(string_at(own, "flags"), "field");
    const size_t last = json_array_size(shape) - 1;
    const int64_t outputs = (int64_t)number_at(own, "outputs");
    const int64_t count = elements(shape) / (int64_t)cell(shape, last) * (field ? outputs : 1);
    double *values = NULL;
    ck_ok(ALLOCATE(&values, max64(count, elements(shape))));
    struct test_array array = {"images", "u1", .values = values};
    for (size_t axis = 0; axis <= last; axis++)
        array.dims[axis] = (int64_t)cell(shape, axis);
    uint64_t pixels = PIXELS, targets = TARGETS, gaps = GAPS;
    for (int64_t i = 0; i < elements(shape); i++)
        values[i] = (next_noise(&pixels) + 1) * 128;
    put_array("data.h5", array);
    for (int64_t i = 0; i < count; i++) {
        const double x = next_noise(&targets);
        const bool gap = next_noise(&gaps) < -0.5 || i / (count / array.dims[0]) / micro_batch == 1;
        values[i] = field ? x * (i % 2 ? 1 : 8) + 20 : floor(x * x * ((double)outputs - 0.01));
        if (gap && json_is_true(json_object_get(own, "gaps")))
            values[i] = field ? NAN : -1;
    }
    array.path = field ? "targets" : "labels";
    array.type = field ? "<f4" : "<i4";
    array.dims[last] = field ? outputs : 0;
    put_array("data.h5", array);
    free(values);
}

static void write_weights(const json_t *tensors)
{
    json_t *header = json_object();
    json_int_t end = 0;
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *row = json_array_get(tensors, i);
        json_t *shape = json_array_get(row, SHAPE);
        const json_int_t start = end;
        end += elements(shape) * (json_int_t)sizeof(float);
        json_object_set_new(
            header, name_of(row),
            json_pack("{ss sO s[II]}", "dtype", "F32", "shape", shape, "data_offsets", start, end));
    }
    FILE *file = fopen("start.safetensors", "wb");
    ck_assert_ptr_nonnull(file);
    fwrite(&(uint64_t){json_dumpb(header, NULL, 0, 0)}, sizeof(uint64_t), 1, file);
    json_dumpf(header, file, 0);
    json_decref(header);
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *row = json_array_get(tensors, i);
        uint64_t state = WEIGHTS + i;
        for (int64_t left = elements(json_array_get(row, SHAPE)); left > 0; left--)
            fwrite(&(float){next_initial(row, &state)}, sizeof(float), 1, file);
    }
    ck_assert_int_eq(fclose(file), 0);
}

/* The file stands at the tensor's first value. */
static void check_update(FILE *file, const json_t *row, size_t index)
{
    uint64_t weights = WEIGHTS + index, directions = DIRECTIONS + index;
    double squares = 0, component = 0;
    for (int64_t left = elements(json_array_get(row, SHAPE)); left > 0; left--) {
        float value = NAN;
        if (fread(&value, sizeof value, 1, file) != 1)
            ck_abort_msg("the file ends inside %s", name_of(row));
        const double update = (double)value - next_initial(row, &weights);
        squares += update * update;
        component += update * next_noise(&directions);
    }
    const double allowed = update_tolerance * cell(row, LENGTH);
    ck_assert_msg(fabs(sqrt(squares) - cell(row, LENGTH)) <= allowed &&
                      fabs(component - cell(row, COMPONENT)) <= allowed,
                  "%s moved by %.8g with component %.8g, not %.8g and %.8g", name_of(row),
                  sqrt(squares), component, cell(row, LENGTH), cell(row, COMPONENT));
}

static void check_weights(const json_t *tensors)
{
    FILE *file = fopen("run/model.safetensors", "rb");
    uint64_t header_bytes = 0;
    ck_assert(file && fread(&header_bytes, sizeof header_bytes, 1, file) == 1);
    json_t *header = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);
    ck_assert_uint_gt(json_array_size(tensors), 0);
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *row = json_array_get(tensors, i);
        if (json_is_null(row))
            continue;
        const json_t *entry = json_object_get(header, name_of(row));
        ck_assert_msg(json_equal(json_object_get(entry, "shape"), json_array_get(row, SHAPE)),
                      "%s is missing or misshapen", name_of(row));
        const long offset = (long)cell(json_object_get(entry, "data_offsets"), 0);
        ck_assert_int_eq(fseek(file, (long)(sizeof header_bytes + header_bytes) + offset, SEEK_SET),
                         0);
        check_update(file, row, i);
    }
    json_decref(header);
    fclose(file);
}

static void check_close(double value, double expected)
{
    ck_assert_double_eq_tol(value, expected, loss_tolerance * expected);
}

START_TEST(training_follows_pytorch)
{
    succeeds(shell("cp \"$SOURCE/tests/cli/recorded.json\" ."));
    const json_t *record = read_json("recorded.json");
    write_data(record, NULL);
    write_weights(json_object_get(record, "tensors"));
    ck_assert_int_eq(json_dump_file(json_object_get(record, "options"), "options.json", 0), 0);
    succeeds(shell("%s" RONDO "train --device cpu --config options.json --data data.h5 "
                   "--val data.h5 --init start.safetensors --out run",
                   on_ranks(_i)));

    const json_t *losses = json_object_get(record, "losses"), *steps = read_records("run", "step");
    ck_assert_uint_eq(json_array_size(steps), json_array_size(losses));
    for (size_t i = 0; i < json_array_size(losses); i++)
        check_close(number_at(json_array_get(steps, i), "loss"), cell(losses, i));
    check_weights(json_object_get(record, "tensors"));

    const json_t *scores = json_array_get(read_records("run", "eval"), 0);
    static const char *const keys[] = {"samples", "loss", "top1", "top5"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        check_close(number_at(scores, keys[i]),
                    number_at(json_object_get(record, "scores"), keys[i]));
}
END_TEST

enum { TASK_CASES = 14 };

/* A case records the first tensor and the head's two. Returns those in their places among nulls. */
static json_t *adopt_ends(json_t *tensors, const json_t *ends)
{
    const size_t count = json_array_size(tensors);
    json_t *checked = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *row = i == 0           ? json_array_get(ends, 0)
                      : i + 2 >= count ? json_array_get(ends, i + 3 - count)
                                       : NULL;
        json_array_append(checked, row ? row : json_null());
        if (row)
            json_array_set(tensors, i, row);
    }
    return checked;
}

static void check_scores(const json_t *got, json_t *wanted)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(wanted, key, value)
        ck_assert_msg(fabs(number_at(got, key) - json_number_value(value)) <= 3 * loss_tolerance,
                      "%s is %.8g, not %.8g", key, number_at(got, key), json_number_value(value));
}

/* Writes the case's data and initial weights, and returns the tensors to check. */
static json_t *write_case(const json_t *record, const json_t *own, const json_t *unets)
{
    json_t *options = json_object_get(record, "options"),
           *tensors = json_object_get(record, "tensors");
    if (json_object_get(own, "dimensions")) {
        const size_t index = (size_t)number_at(own, "dimensions") - 1;
        tensors = json_array_get(unets, index);
        json_object_update_new(options, json_pack("{ss ss ss}", "model", "unet", "encoder",
                                                  "resnet8", "layout",
                                                  (const char *[]){"nlc", "nhwc", "ndhwc"}[index]));
        write_dense_data(own, (int64_t)number_at(options, "micro-batch"));
    } else {
        write_data(record, json_object_get(own, "targets"));
    }
    json_t *checked = adopt_ends(tensors, json_object_get(own, "ends"));
    write_weights(tensors);
    ck_assert_int_eq(json_dump_file(options, "options.json", 0), 0);
    return checked;
}

static void follow_case(int index, const char *launch, const char *flags)
{
    succeeds(shell("rm -rf run data.h5; cp \"$SOURCE\"/tests/cli/recorded*.json ."));
    const json_t *all = read_json("recorded_tasks.json"), *cases = json_object_get(all, "cases");
    ck_assert_uint_eq(json_array_size(cases), TASK_CASES);
    const json_t *own = json_array_get(cases, (size_t)index);
    json_auto_t *checked =
        write_case(read_json("recorded.json"), own, json_object_get(all, "unets"));
    succeeds(shell("%s train --config options.json --data data.h5 --val data.h5 --init "
                   "start.safetensors --out run %s %s",
                   launch, flags, string_at(own, "flags")));
    const json_t *losses = json_object_get(own, "losses"), *steps = read_records("run", "step");
    ck_assert_uint_eq(json_array_size(steps), json_array_size(losses));
    for (size_t i = 0; i < json_array_size(losses); i++)
        check_close(number_at(json_array_get(steps, i), "loss"), cell(losses, i));
    check_weights(checked);
    check_scores(json_array_get(read_records("run", "eval"), 0), json_object_get(own, "scores"));
    if (strstr(flags, "cpu")) /* small batches give every rank a share, and the last a short one */
        check_scores(
            last_line_json(succeeds(shell("%s eval --device cpu --weights run/model.safetensors "
                                          "--data data.h5 --batch-size 4 --json",
                                          launch))),
            json_object_get(own, "scores"));
}

/* Each loss gets one count of ranks, or with RONDO_TEST_LARGE all three. */
START_TEST(each_loss_follows_pytorch_and_each_metric_scikit_learn)
{
    for (int ranks = 1; ranks <= 3; ranks++) {
        if (getenv("RONDO_TEST_LARGE") || ranks == 1 + (_i + 2) % 3)
            follow_case(_i, format_short("%s" RONDO, on_ranks(ranks)).text,
                        _i % 2 ? "--device cpu --threads 1 --reproducible"
                               : "--device cpu --threads 1");
    }
}
END_TEST

/* Binary and weighted cross-entropy, and the segmentation and the field of a signal. */
static const int simulated_cases[] = {3, 4, 7, 8};

START_TEST(the_simulated_gpu_follows_them_too)
{
    follow_case(simulated_cases[_i], "\"$RONDO_SIMULATED\"", "--device cuda --precision fp32");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("recorded");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, training_follows_pytorch, 1, 4);
    tcase_add_loop_test(tests, each_loss_follows_pytorch_and_each_metric_scikit_learn, 0,
                        TASK_CASES);
    if (getenv("RONDO_SIMULATED"))
        tcase_add_loop_test(tests, the_simulated_gpu_follows_them_too, 0,
                            COUNT_OF(simulated_cases));
    return suite;
}
