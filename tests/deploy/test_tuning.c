/* Weights as other programs name them, and weights that meet other classes, channels and scales. */
#include "engine/model/weights.h"
#include "tests/data/shard_writer.h"
#include "tests/deploy/fixture.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

enum { SIDE = 12, CLASSES = 3, MOST_CHANNELS = 10, NAME_BYTES = 128 };
#define NAMES(...) ((const char *const[]){__VA_ARGS__})

static struct bench bench;

static rondo_status create(const char *weights, bool for_training, bool with_mean)
{
    rondo_model_options options = bench_model_options(&bench);
    options.graph = NULL;
    options.name = "resnet8";
    options.weights = weights;
    options.for_training = for_training;
    options.seed = weights != NULL;
    if (!with_mean)
        options.mean = options.std = NULL;
    rondo_model_destroy(bench.model);
    return rondo_model_create(bench.context, &options, &bench.model);
}

/* One image a class. Floats run from `least` in steps of 1/128. */
static void open_other(int64_t channels, int64_t classes, const char *const *names,
                       const float *least)
{
    uint8_t bytes[4 * SIDE * SIDE * MOST_CHANNELS];
    float floats[COUNT_OF(bytes)];
    for (int i = 0; i < COUNT_OF(bytes); i++) {
        bytes[i] = pixel_at(i);
        floats[i] = least ? *least + (float)bytes[i] / 128 : 0;
    }
    bench_close(&bench);
    ck_ok(test_shard_write(test_path("other.h5"),
                           &(struct test_shard){classes, SIDE, SIDE, channels,
                                                least ? RONDO_PIXEL_FLOAT : RONDO_PIXEL_UINT8,
                                                least ? (void *)floats : bytes,
                                                (int32_t[]){0, 1, 2, 3}, classes, names}));
    bench_open(&bench, NULL, RONDO_PRECISION_FP32, test_path("other.h5"));
}

static void set_up(void)
{
    open_other(3, CLASSES, NAMES("ant", "bee", "cat"), NULL);
    ck_ok(create(NULL, true, true));
    ck_ok(rondo_model_save(bench.model, test_path("own.safetensors")));
    test_take_log();
}

static void tear_down(void)
{
    bench_close(&bench);
}

static double *read_tensor(const char *path, const char *name)
{
    struct safetensors file;
    double *values = NULL;
    ck_ok(safetensors_open(path, &file));
    ck_ok(safetensors_read(&file, state_dict_find(&file, name), &values));
    safetensors_close(&file);
    return values;
}

static double *saved_tensor(const char *name)
{
    ck_ok(rondo_model_save(bench.model, test_path("tuned.safetensors")));
    return read_tensor(test_path("tuned.safetensors"), name);
}

/* Pairs of a part of a name and what replaces it, applied in turn; "^" is a name's start. */
static const char *const *const renamings[] = {
    NAMES("^", "^model.backbone.", "^model.backbone.fc.", "^model.head.", NULL),
    NAMES("^fc.", "^fc.1.", NULL),
    NAMES("^conv1.", "^0.0.", "^bn1.", "^0.1.", "^layer1.", "^0.4.", "^layer2.", "^0.5.",
          "^layer3.", "^0.6.", "^fc.", "^1.", NULL),
    NAMES("^conv1.", "^resnet.embedder.embedder.convolution.", "^bn1.",
          "^resnet.embedder.embedder.normalization.", "^layer1.",
          "^resnet.encoder.stages.0.layers.", "^layer2.", "^resnet.encoder.stages.1.layers.",
          "^layer3.", "^resnet.encoder.stages.2.layers.", ".conv1.", ".layer.0.convolution.",
          ".conv2.", ".layer.1.convolution.", ".bn1.", ".layer.0.normalization.", ".bn2.",
          ".layer.1.normalization.", ".downsample.0.", ".shortcut.convolution.", ".downsample.1.",
          ".shortcut.normalization.", "^fc.", "^classifier.1.", NULL),
};

static void rename_tensor(const char *const *pairs, const char *name, char *renamed)
{
    snprintf(renamed, NAME_BYTES, "^%s", name);
    for (; *pairs; pairs += 2) {
        char rest[NAME_BYTES], *found = strstr(renamed, pairs[0]);
        if (!found)
            continue;
        snprintf(rest, sizeof rest, "%s", found + strlen(pairs[0]));
        stpcpy(stpcpy(found, pairs[1]), rest);
    }
}

/* Without metadata, as PyTorch saves it. `extra` names a copy of fc.weight, or is NULL. */
static const char *write_renamed(const char *const *pairs, const char *extra)
{
    struct safetensors file;
    int64_t bytes = 0;
    uint8_t *content = read_file(test_path("own.safetensors"), &bytes);
    ck_ok(safetensors_open(test_path("own.safetensors"), &file));
    struct stored_tensor *tensors = NULL;
    char(*names)[NAME_BYTES] = NULL;
    ck_ok(ALLOCATE(&tensors, file.count + 1));
    ck_ok(ALLOCATE(&names, file.count));
    for (int64_t i = 0; i <= file.count; i++) {
        tensors[i] = i < file.count ? file.tensors[i] : *state_dict_find(&file, "fc.weight");
        tensors[i].data = content + file.data_begin + tensors[i].begin;
        if (i < file.count)
            rename_tensor(pairs, tensors[i].name, names[i]);
        tensors[i].name = i < file.count ? names[i] + 1 : extra;
    }
    json_t *metadata = json_object();
    ck_ok(safetensors_write(test_path("renamed.safetensors"), tensors, file.count + (extra != NULL),
                            metadata));
    json_decref(metadata);
    free(names);
    free(tensors);
    free(content);
    safetensors_close(&file);
    return test_path("renamed.safetensors");
}

START_TEST(weights_under_other_names_give_the_same_logits)
{
    const char *const extras[COUNT_OF(renamings)] = {"criterion.weight", "n_averaged"};
    float *expected = logits_of(bench.model, 2, 2);
    ck_ok(create(write_renamed(renamings[_i], extras[_i]), false, true));
    float *logits = logits_of(bench.model, 2, 2);
    for (int i = 0; i < 2 * CLASSES; i++)
        ck_near(logits[i], expected[i], 0);
    free(expected);
    free(logits);
}
END_TEST

/* Without fc.bias, and with buffers for pixels from 0 to `white`. */
static const char *write_self_normalizing(float white)
{
    struct safetensors file;
    int64_t bytes = 0, count = 0;
    uint8_t *content = read_file(test_path("own.safetensors"), &bytes);
    ck_ok(safetensors_open(test_path("own.safetensors"), &file));
    struct stored_tensor *tensors = NULL;
    ck_ok(ALLOCATE(&tensors, file.count + 2));
    for (int64_t i = 0; i < file.count; i++) {
        tensors[count] = file.tensors[i];
        tensors[count].data = content + file.data_begin + file.tensors[i].begin;
        count += strcmp(file.tensors[i].name, "fc.bias") != 0;
    }
    const float mean[] = {white / 8, white / 4, white / 2}, std = white / 4;
    tensors[count++] = (struct stored_tensor){"mean", "F32", 4, {1, 3, 1, 1}, .data = mean};
    tensors[count++] = (struct stored_tensor){"std", "F32", 1, {1}, .data = &std};
    json_auto_t *metadata = json_object();
    ck_ok(safetensors_write(test_path("buffers.safetensors"), tensors, count, metadata));
    free(tensors);
    free(content);
    safetensors_close(&file);
    return test_path("buffers.safetensors");
}

START_TEST(a_head_may_lack_its_bias_and_buffers_give_the_normalisation)
{
    ck_ok(create(write_self_normalizing(_i ? 255 : 1), false, false));
    double *bias = saved_tensor("fc.bias");
    for (int c = 0; c < 3; c++) {
        ck_near(bias[c], 0, 0);
        ck_near(rondo_model_describe(bench.model)->mean[c], (1 << c) / 8.0, 0);
        ck_near(rondo_model_describe(bench.model)->std[c], 0.25, 0);
    }
    free(bias);
}
END_TEST

START_TEST(a_head_of_two_layers_is_named_and_only_training_does_without_it)
{
    const char *path = write_renamed(renamings[1], "fc.3.weight");
    ck_fails(create(path, false, true), RONDO_ERROR_INPUT, "fc.3.weight");
    ck_contains(rondo_error_message(), "fc.1.weight");
    ck_ok(create(path, true, true));
    ck_contains(test_take_log(), "left out fc.1");
    ck_fails(create(write_renamed(NAMES("^layer", "^stage", NULL), NULL), true, true),
             RONDO_ERROR_INPUT, "it has stage");
}
END_TEST

START_TEST(the_last_layer_follows_the_classes_by_name)
{
    enum { FEATURES = 64 };
    double *before = read_tensor(test_path("own.safetensors"), "fc.weight");
    open_other(3, 3 + _i, NAMES("cat", "dog", "ant", "elk"), NULL);
    ck_ok(create(test_path("own.safetensors"), true, false));
    ck_contains(test_take_log(), "knows 2 of the data's");
    double *after = saved_tensor("fc.weight");
    for (int i = 0; i < FEATURES; i++) {
        ck_near(after[i], before[2 * FEATURES + i], 0);
        ck_near(after[2 * FEATURES + i], before[i], 0);
        ck_assert(after[FEATURES + i] != 0 && after[FEATURES + i] != before[FEATURES + i]);
    }
    free(before);
    free(after);
}
END_TEST

START_TEST(the_first_layer_is_adapted_to_the_channels_as_in_timm)
{
    enum { AREA = 9, FILTERS = 16 };
    const int64_t channels = _i ? MOST_CHANNELS : 1;
    double *before = read_tensor(test_path("own.safetensors"), "conv1.weight");
    open_other(channels, CLASSES, NAMES("ant", "bee", "cat"), NULL);
    ck_fails(create(test_path("own.safetensors"), false, false), RONDO_ERROR_INPUT,
             "takes images of 3 channels");
    ck_ok(create(test_path("own.safetensors"), true, false));
    ck_near(rondo_model_describe(bench.model)->mean[channels - 1], 0.5, 0.15);
    double *after = saved_tensor("conv1.weight");
    for (int64_t i = 0; i < FILTERS * channels * AREA; i++) {
        const double *rgb = before + i / (channels * AREA) * 3 * AREA + i % AREA;
        ck_near(after[i],
                _i ? rgb[i / AREA % channels % 3 * AREA] * 0.3
                   : rgb[0] + rgb[AREA] + rgb[2L * AREA],
                1e-7);
    }
    free(before);
    free(after);
}
END_TEST

/* Weights of standardised floats, and of temperatures. */
START_TEST(bytes_are_refused_by_weights_of_other_units)
{
    const char *weights = test_path("floats.safetensors");
    open_other(3, CLASSES, NAMES("ant", "bee", "cat"), &(float){_i ? 280 : -1});
    ck_ok(create(NULL, true, false));
    ck_ok(rondo_model_save(bench.model, weights));
    open_other(3, CLASSES, NAMES("ant", "bee", "cat"), NULL);
    rondo_preprocessing preprocessing;
    ck_ok(rondo_weights_preprocessing(weights, false, &preprocessing));
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = test_path("other.h5");
    options.preprocessing = &preprocessing;
    rondo_dataset_close(bench.data);
    ck_ok(rondo_dataset_open(&options, NULL, &bench.data));
    ck_fails(create(weights, false, false), RONDO_ERROR_INPUT,
             _i ? "in other units" : "floats with negative values");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tuning");
    TCase *tests = test_case(suite, "tuning");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, weights_under_other_names_give_the_same_logits, 0,
                        COUNT_OF(renamings));
    tcase_add_test(tests, a_head_of_two_layers_is_named_and_only_training_does_without_it);
    tcase_add_loop_test(tests, the_last_layer_follows_the_classes_by_name, 0, 2);
    tcase_add_loop_test(tests, the_first_layer_is_adapted_to_the_channels_as_in_timm, 0, 2);
    tcase_add_loop_test(tests, bytes_are_refused_by_weights_of_other_units, 0, 2);
    tcase_add_loop_test(tests, a_head_may_lack_its_bias_and_buffers_give_the_normalisation, 0, 2);
    return suite;
}
