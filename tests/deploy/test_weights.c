/* Weights files: those that PyTorch would write are made here byte by byte. */
#include "core/random.h"
#include "engine/model/weights.h"
#include "engine/weights/state_dict.h"
#include "tests/deploy/fixture.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdlib.h>

/* conv1 (2x3, to 2 channels) on 3x4x2 images, bn1, and fc on the 2x2x2 result. */
enum { HEIGHT = 3, WIDTH = 4, CHANNELS = 2, CLASSES = 3, FUZZ_ROUNDS = 1500 };

struct entry {
    const char *name, *shape;
    int elements;
    const char *type; /* NULL: the file's */
};

static const struct entry entries[] = {
    {"conv1.weight", "2,2,2,3", 24, NULL},
    {"bn1.weight", "2", 2, NULL},
    {"bn1.bias", "2", 2, NULL},
    {"bn1.running_mean", "2", 2, NULL},
    {"bn1.running_var", "2", 2, NULL},
    {"bn1.num_batches_tracked", "", 1, "I64"},
    {"fc.weight", "3,8", 24, NULL},
    {"fc.bias", "3", 3, NULL},
};
enum { CONV, SCALE, SHIFT, MEAN, VARIANCE, COUNTER, FC, FC_BIAS, ENTRIES };

static struct bench bench;

/* From 1/16 to 31/16 in size, and exact in every type. */
static float number(int entry, int index)
{
    const uint64_t bits = random_mix((uint64_t)entry * 100 + (uint64_t)index);
    return (float)(1 + bits % 31) / (entry != VARIANCE && bits >> 40 & 1 ? -16.0F : 16.0F);
}

static size_t encode(const char *type, float value, uint8_t *out)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t half = (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112U << 23)) >> 13;
    const uint64_t word = type[0] == 'I'   ? 7
                          : type[0] == 'B' ? bits >> 16
                          : type[1] == '1' ? half
                                           : bits;
    const size_t bytes = type[0] == 'I' ? 8 : strstr(type, "16") ? 2 : 4;
    memcpy(out, &word, bytes);
    return bytes;
}

struct file {
    char header[2048];
    uint8_t data[512];
    size_t bytes;
};

static struct file make_file(const char *type, const char *prefix, int count)
{
    struct file file = {.header = "{\"__metadata__\":{\"format\":\"pt\"}"};
    for (int i = 0; i < count; i++) {
        const char *own = entries[i].type ? entries[i].type : type;
        const size_t begin = file.bytes, used = strlen(file.header);
        for (int j = 0; j < entries[i].elements; j++)
            file.bytes += encode(own, number(i, j), file.data + file.bytes);
        snprintf(file.header + used, sizeof file.header - used,
                 ",\"%s%s\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%zu,%zu]}%s", prefix,
                 entries[i].name, own, entries[i].shape, begin, file.bytes,
                 i + 1 == count ? "}" : "");
    }
    return file;
}

static const char *store(const struct file *file)
{
    uint8_t bytes[sizeof(uint64_t) + sizeof *file];
    const uint64_t length = strlen(file->header);
    memcpy(bytes, &length, sizeof length);
    memcpy(bytes + sizeof length, file->header, length);
    memcpy(bytes + sizeof length + length, file->data, file->bytes);
    const char *path = test_path("torch.safetensors");
    write_file(path, bytes, sizeof length + length + file->bytes);
    return path;
}

static void set_up(void)
{
    bench_open(&bench, NULL, RONDO_PRECISION_FP32,
               write_images("data.h5", (struct images){6, HEIGHT, WIDTH, CHANNELS, CLASSES}));
    rondo_conv_options conv = RONDO_CONV_OPTIONS_INIT(2, 2, 1, 0);
    conv.window.kernel[1] = 3;
    rondo_graph *graph = bench.graph;
    const rondo_value x =
        rondo_conv(graph, "conv1", rondo_input(graph, HEIGHT, WIDTH, CHANNELS), &conv);
    rondo_linear(graph, "fc", rondo_batch_norm(graph, "bn1", x), CLASSES);
}

static void tear_down(void)
{
    bench_close(&bench);
}

static rondo_status create(const rondo_model_options *options)
{
    rondo_model_destroy(bench.model);
    return rondo_model_create(bench.context, options, &bench.model);
}

static rondo_status load(const char *path)
{
    rondo_model_options options = bench_model_options(&bench);
    options.weights = path;
    options.for_training = false;
    return create(&options);
}

/* With nothing but the file and the graph. */
static rondo_status load_alone(const char *path)
{
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.graph = bench.graph;
    options.weights = path;
    options.for_training = false;
    return create(&options);
}

/* PyTorch's arithmetic on the first image: weights are OIHW, and features flatten as CHW. */
static double expected_logit(int class)
{
    double logit = number(FC_BIAS, class);
    for (int feature = 0; feature < 8; feature++) {
        const int k = feature / 4, y = feature / 2 % 2, x = feature % 2;
        double sum = 0;
        for (int tap = 0; tap < 12; tap++) {
            const int c = tap / 6, pixel = (y + tap / 3 % 2) * WIDTH + x + tap % 3;
            sum +=
                number(CONV, k * 12 + tap) * (pixel_at(pixel * CHANNELS + c) / 255.0 - 0.25) / 0.5;
        }
        const double normal = (sum - number(MEAN, k)) / sqrt(number(VARIANCE, k) + 1e-5);
        logit += number(FC, class * 8 + feature) * (normal * number(SCALE, k) + number(SHIFT, k));
    }
    return logit;
}

static void check_logits(void)
{
    float *logits = logits_of(bench.model, 1, 1);
    for (int k = 0; k < CLASSES; k++)
        ck_near(logits[k], expected_logit(k), 1e-4);
    free(logits);
}

static const char *const flavours[][2] = {{"F32", ""}, {"F16", "module."}, {"BF16", "_orig_mod."}};

START_TEST(pytorch_files_load_and_round_trip)
{
    const struct file file = make_file(flavours[_i][0], flavours[_i][1], ENTRIES);
    ck_ok(load(store(&file)));
    check_logits();
    const char *path = test_path("saved.safetensors");
    ck_ok(rondo_model_save(bench.model, path));

    struct safetensors saved;
    ck_ok(safetensors_open(path, &saved));
    ck_assert(saved.count == ENTRIES && saved.data_begin % 8 == 0);
    ck_assert_str_eq(safetensors_metadata(&saved, "rondo_format"), "5");
    ck_assert_str_eq(safetensors_metadata(&saved, "input_shape"), "[3,4,2]");
    for (int i = 0; i < ENTRIES; i++) {
        const struct stored_tensor *tensor = state_dict_find(&saved, entries[i].name);
        double *values = NULL;
        ck_ok(safetensors_read(&saved, tensor, &values));
        ck_assert_str_eq(tensor->type, i == COUNTER ? "I64" : "F32");
        for (int j = 0; j < entries[i].elements; j++)
            ck_near(values[j], i == COUNTER ? 7 : number(i, j), 0);
        free(values);
    }
    safetensors_close(&saved);
    ck_ok(load_alone(path));
    check_logits();
}
END_TEST

/* The model above, as rondo 0.1 saved it. Never write this file again. */
START_TEST(format_1_still_loads)
{
    ck_ok(load_alone(FORMAT_1));
    check_logits();
    ck_assert_str_eq(rondo_model_describe(bench.model)->class_names[1], "class 1");
}
END_TEST

static const struct {
    const char *old, *new, *message;
} damage[] = {
    {"bn1.bias", "bn2.bias", "has no tensor bn1.bias"},
    {"bn1.num_batches", "bn2.num_batches", "has a tensor bn2.num_batches_tracked"},
    {"bn1.num_batches_tracked", "module.bn1.bias", "has a tensor module.bn1.bias"},
    {"2,2,2,3", "2,2,3,2", "conv1.weight is [2, 2, 3, 2], but custom needs [2, 2, 2, 3]"},
    {"2,2,2,3", "2,2,2,4", "size of the tensor conv1.weight"},
    {"2,2,2,3", "2,2,-2,-3", "entry for the tensor conv1.weight"},
    {"2,2,2,3", "4611686018427387904,4", "entry for the tensor conv1.weight"},
    {"2,2,2,3", "4,1,2,3", "takes images of 1 channels"},
    {"F32", "F8_E4M3", "conv1.weight is F8_E4M3"},
    {"[96,104]", "[92,100]", "bn1.weight overlaps"},
    {"[96,104]", "[104,96]", "entry for the tensor bn1.weight"},
    {"bn1.bias", "bn1.weight", "bn1.weight"},
    {"\"format\":\"pt\"", "\"rondo_format\":\"9\"", "newer rondo"},
    {"\"format\":\"pt\"", "\"rondo_format\":\"1\"", "damaged metadata"},
    {"\"format\":\"pt\"", "\"rondo_checksum\":\"0\"", "checksum"},
    {"{", "PK", "not a safetensors file"},
};

START_TEST(a_bad_header_is_refused_by_name)
{
    const struct file sound = make_file("F32", "", ENTRIES);
    struct file file = sound;
    const char *at = strstr(sound.header, damage[_i].old);
    snprintf(file.header, sizeof file.header, "%.*s%s%s", (int)(at - sound.header), sound.header,
             damage[_i].new, at + strlen(damage[_i].old));
    ck_fails(load(store(&file)), RONDO_ERROR_INPUT, damage[_i].message);
    ck_contains(rondo_error_message(), "torch.safetensors");
}
END_TEST

START_TEST(bad_data_is_refused_by_name)
{
    struct file file = make_file("F16", "", ENTRIES);
    file.bytes--;
    ck_fails(load(store(&file)), RONDO_ERROR_INPUT, "cut off inside the tensor fc.bias");
    file.bytes += 2;
    ck_fails(load(store(&file)), RONDO_ERROR_INPUT, "follow its last tensor");
    file.bytes--;
    ck_fails(load_alone(store(&file)), RONDO_ERROR_INPUT, "--mean and --std");
    memcpy(file.data + file.bytes - 2, &(uint16_t){0x7c00}, 2);
    ck_fails(load(store(&file)), RONDO_ERROR_INPUT, "fc.bias holds a number that is not finite");
    ck_fails(load(test_path(".")), RONDO_ERROR_INPUT, "is not a file");
}
END_TEST

static void check_entry(const float *host, int entry, bool loaded)
{
    const struct parameter *parameter = bench.model->parameters.items;
    while (strcmp(parameter->name, entries[entry].name) != 0)
        parameter++;
    for (int j = 0; j < parameter_elements(&parameter->spec) && j < entries[entry].elements; j++) {
        const float value = host[parameter_position(parameter, j)];
        ck_assert(loaded ? value == number(entry, j) : value != 0 && fabsf(value) < 0.36F);
    }
}

START_TEST(fine_tuning_replaces_only_the_head)
{
    struct file file = make_file("BF16", "", ENTRIES);
    char *shape = strstr(file.header, "[3,8]");
    shape[1] = '6';
    shape[3] = '4';
    rondo_model_options options = bench_model_options(&bench);
    options.weights = store(&file);
    test_take_log();
    ck_ok(create(&options));
    ck_contains(test_take_log(),
                "has 6 classes and the data has 3, so the last layer starts afresh");
    ck_assert_str_eq(rondo_model_describe(bench.model)->class_names[2], "class 2");
    float *host = NULL;
    ck_ok(parameters_download(&bench.model->parameters, &host));
    for (int entry = 0; entry < ENTRIES; entry++) {
        if (entry != COUNTER)
            check_entry(host, entry, entry < FC);
    }
    free(host);

    file = make_file("BF16", "", ENTRIES);
    options.weights = store(&file);
    ck_ok(create(&options));
    ck_assert_str_eq(test_take_log(), "");
    check_logits();
}
END_TEST

START_TEST(a_backbone_gets_a_head_only_for_training)
{
    rondo_model_options options = bench_model_options(&bench);
    options.graph = NULL;
    options.name = "resnet8";
    ck_ok(create(&options));
    struct parameters body = bench.model->parameters;
    while (strcmp(body.items[body.item_count - 1].name, "fc.bias") != 0)
        body.item_count--;
    body.item_count -= 2;
    options.weights = test_path("backbone.safetensors");
    json_t *metadata = json_object();
    ck_ok(state_dict_write(&body, body.values, 0, metadata, options.weights));
    json_decref(metadata);
    ck_ok(create(&options));
    ck_contains(test_take_log(), "has no fc.weight, so the last layer starts afresh");
    options.for_training = false;
    ck_fails(create(&options), RONDO_ERROR_INPUT, "has no tensor fc.weight");
}
END_TEST

/* A cast to float16 turns a long run's count of steps into infinity. */
START_TEST(an_overflowed_counter_is_forgiven)
{
    struct file file = make_file("F32", "", ENTRIES);
    *strstr(file.header, "I64") = 'F';
    memcpy(file.data + 128, &(double){INFINITY}, sizeof(double));
    ck_ok(load(store(&file)));
    check_logits();
}
END_TEST

static int64_t mutate(uint8_t *bytes, int64_t size, struct random *random)
{
    static const char tokens[] = "0123456789-,:[]{}\"\\.eE";
    const int64_t at = (int64_t)random_below(random, (uint64_t)size);
    const int64_t span = min64(size - at, 1 + (int64_t)random_below(random, 8));
    switch (random_below(random, 8)) {
    case 0:
        return at;
    case 1:
        memmove(bytes + at, bytes + random_below(random, (uint64_t)(size - span + 1)),
                (size_t)span);
        return size;
    case 2:
    case 3:
        bytes[at] ^= (uint8_t)(1 << random_below(random, 8));
        return size;
    default: /* a number's next digit, since other changes seldom leave JSON */
        for (int64_t i = at; i < size; i++) {
            if (bytes[i] >= '0' && bytes[i] <= '9') {
                bytes[i] = (uint8_t)tokens[random_below(random, sizeof tokens - 1)];
                break;
            }
        }
        return size;
    }
}

/* A mutant of a saved file is refused as bad input, or else has the same weights. */
START_TEST(fuzzed_files_are_refused_or_harmless)
{
    const struct file file = make_file("F32", "", ENTRIES);
    rondo_model_options options = bench_model_options(&bench);
    options.weights = store(&file);
    ck_ok(create(&options));
    const char *path = test_path("mutant.safetensors");
    ck_ok(rondo_model_save(bench.model, path));
    const size_t trained =
        (size_t)bench.model->parameters.region[PARAMETER_ACCUMULATOR] * sizeof(float);
    float *sound = NULL;
    ck_ok(parameters_download(&bench.model->parameters, &sound));
    int64_t size = 0, refused = 0;
    uint8_t *original = read_file(path, &size), *mutant = read_file(path, &size);

    struct random random = random_stream(1, RANDOM_SYNTHETIC, 0, 0);
    for (int round = 0; round < FUZZ_ROUNDS; round++) {
        memcpy(mutant, original, (size_t)size);
        write_file(path, mutant, (size_t)mutate(mutant, size, &random));
        const rondo_status status = load_alone(path);
        ck_assert_msg(status == RONDO_OK || status == RONDO_ERROR_INPUT, "%s",
                      rondo_error_message());
        refused += status != RONDO_OK;
        ck_assert(status != RONDO_OK ||
                  memcmp(bench.model->parameters.values, sound, trained) == 0);
    }
    ck_assert(refused > FUZZ_ROUNDS / 2 && refused < FUZZ_ROUNDS);
    free(sound);
    free(original);
    free(mutant);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("weights");
    TCase *tests = test_case(suite, "files");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, pytorch_files_load_and_round_trip, 0, COUNT_OF(flavours));
    tcase_add_test(tests, fine_tuning_replaces_only_the_head);
    if (!on_gpu()) {
        tcase_add_test(tests, format_1_still_loads);
        tcase_add_loop_test(tests, a_bad_header_is_refused_by_name, 0, COUNT_OF(damage));
        tcase_add_test(tests, bad_data_is_refused_by_name);
        tcase_add_test(tests, a_backbone_gets_a_head_only_for_training);
        tcase_add_test(tests, an_overflowed_counter_is_forgiven);
        tcase_add_test(tests, fuzzed_files_are_refused_or_harmless);
    }
    return suite;
}
