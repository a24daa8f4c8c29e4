/* NumPy's files, written here as its format's description has them. */
#include "tests/data/fixtures.h"

#include "data/image/convert.h"
#include "tests/data/mutate.h"
#include "util/text.h"

#include <stdio.h>
#include <zip.h>

enum { SAMPLES = 70, VALUES = SAMPLES * IMAGE_VALUES };

static struct bytes npy_with(int version, const char *dictionary, const void *values, int64_t bytes)
{
    const int64_t length = (int64_t)strlen(dictionary), start = version == 1 ? 10 : 12;
    struct bytes file = {NULL, start + length + bytes};
    ck_ok(ALLOCATE(&file.data, file.count + 1));
    memcpy(file.data, (uint8_t[]){0x93, 'N', 'U', 'M', 'P', 'Y', (uint8_t)version, 0}, 8);
    file.data[8] = (uint8_t)length;
    memcpy(stpcpy((char *)file.data + start, dictionary), values, (size_t)bytes);
    return file;
}

static struct bytes npy(const char *type, const char *shape, const void *values, int64_t bytes)
{
    return npy_with(
        1,
        format_short("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }  \n", type, shape)
            .text,
        values, bytes);
}

/* These two take over the files, and return the path. */
static const char *save(const char *name, struct bytes file)
{
    write_bytes(test_path("%s", name), file.data, file.count);
    free(file.data);
    return test_path("%s", name);
}

static const char *savez(const char *name, bool compressed, const char *const *keys,
                         const struct bytes *files)
{
    zip_t *zip = zip_open(test_path("%s", name), ZIP_CREATE | ZIP_TRUNCATE, NULL);
    for (zip_uint64_t i = 0; keys[i]; i++) {
        zip_source_t *file = zip_source_buffer(zip, files[i].data, (size_t)files[i].count, true);
        ck_assert_int_ge(zip_file_add(zip, format_short("%s.npy", keys[i]).text, file, 0), 0);
        zip_set_file_compression(zip, i, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 1);
    }
    if (is_writer())
        ck_assert_int_eq(zip_close(zip), 0);
    else
        zip_discard(zip);
    return test_path("%s", name);
}

static struct bytes images(int count)
{
    static uint8_t pixels[VALUES];
    for (int i = 0; i < count * IMAGE_VALUES; i++)
        pixels[i] = numbered_pixel(i / IMAGE_VALUES, i % IMAGE_VALUES);
    return npy("|u1", format_short("%d, 12, 10, 3", count).text, pixels,
               (int64_t)count * IMAGE_VALUES);
}

static struct bytes labels(int count, const char *shape_format)
{
    uint8_t numbers[SAMPLES];
    for (int i = 0; i < count; i++)
        numbers[i] = (uint8_t)(i % 10);
    return npy("|u1", format_short("%d%s", count, shape_format).text, numbers, count);
}

static const char *const types[] = {"|u1", "|i1", "<u2", ">i2", "<i4", ">u4", "<i8", ">u8",
                                    "<f2", ">f2", "<f4", ">f4", "<f8", ">f8", "|b1"};

/* Small, and negative where the type allows it. */
static int typed_value(const char *type, int64_t index)
{
    const int value = (int)(index * 7 % 101);
    return type[1] == 'b' ? value % 2 : type[1] == 'u' ? value : value - 50;
}

static void store_number(const char *type, int value, uint8_t *to)
{
    const int bytes = type[2] - '0';
    uint64_t bits = (uint64_t)value;
    uint32_t single = 0;
    memcpy(&single, &(float){(float)value}, sizeof single);
    if (type[1] == 'f' && bytes == 8)
        memcpy(&bits, &(double){value}, sizeof bits);
    else if (type[1] == 'f' && value != 0)
        bits = bytes == 4 ? single
                          : (single >> 16 & 0x8000) | ((single >> 13 & 0x3ffff) - (112 << 10));
    for (int i = 0; i < bytes; i++)
        to[type[0] == '>' ? bytes - 1 - i : i] = (uint8_t)(bits >> 8 * i);
}

/* Each type in both orders, and the format's versions in turn. */
START_TEST(every_type_and_order_gives_its_values)
{
    const char *type = types[_i / 2];
    const int64_t fortran = _i % 2, bytes = type[2] - '0';
    static uint8_t stored[8 * VALUES];
    for (int64_t i = 0; i < VALUES; i++) {
        const int64_t n = i / IMAGE_VALUES, y = i / CHANNELS / WIDTH % HEIGHT;
        const int64_t x = i / CHANNELS % WIDTH, c = i % CHANNELS;
        const int64_t place = fortran ? ((c * WIDTH + x) * HEIGHT + y) * SAMPLES + n : i;
        store_number(type, typed_value(type, i), stored + place * bytes);
    }
    const struct short_text dictionary =
        format_short("{\"shape\":(70L,12,10,3),'fortran_order':%s,'descr':'%s'}\n",
                     fortran ? "True" : "False", type);
    rondo_dataset_options options =
        options_for(save(format_short("x%d.npy", _i).text,
                         npy_with(1 + _i % 3, dictionary.text, stored, VALUES * bytes)));
    options.labels = save(format_short("y%d.npy", _i).text, labels(SAMPLES, ","));
    rondo_dataset *dataset = open_with(options);
    const struct epoch epoch = read_in_order(dataset);
    const struct image all = {image_shape_of(rondo_dataset_describe(dataset)), epoch.images};
    int64_t right = 0;
    for (int64_t i = 0; i < VALUES; i++)
        right += image_value(all, i) == (float)typed_value(type, i);
    ck_assert_int_eq(right, VALUES);
    ck_assert_int_eq(epoch.labels[SAMPLES - 1], 9);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

static void expect_samples(const char *path, rondo_data_role role, int64_t count)
{
    rondo_dataset_options options = options_for(path);
    options.role = role;
    rondo_dataset *dataset = open_with(options);
    expect_numbered(dataset, count);
    rondo_dataset_close(dataset);
}

START_TEST(an_archives_splits_are_found_by_name)
{
    const char *keras =
        savez("keras.npz", false, LIST("x_test", "x_train", "notes", "y_train", "y_test"),
              (struct bytes[]){images(20), images(30), npy("|O", "", "pickle", 6), labels(30, ","),
                               labels(20, ",")});
    expect_samples(keras, RONDO_DATA_TRAINING, 30);
    expect_samples(keras, RONDO_DATA_VALIDATION, 20);
    expect_samples(test_path("keras.npz:x_test"), RONDO_DATA_ANY, 20);
    expect_refusal(options_for(test_path("keras.npz:x")), "has no /x", "unzip -l");

    const char *med = savez("med.npz", true,
                            LIST("train_images", "val_images", "test_images", "train_labels",
                                 "val_labels", "test_labels"),
                            (struct bytes[]){images(30), images(11), images(12), labels(30, ", 1"),
                                             labels(11, ", 1"), labels(12, ", 1")});
    expect_samples(med, RONDO_DATA_TRAINING, 30);
    expect_samples(med, RONDO_DATA_VALIDATION, 11);
    const rondo_pack_options options =
        packing(LIST(test_path("med.npz:test_images")), test_path("packed"));
    ck_ok(rondo_pack(&options, test_group()));
    expect_samples(options.out, RONDO_DATA_ANY, 12);
}
END_TEST

/* Two samples of 24 pixels, as signals, images and volumes. */
static const struct {
    const char *axes;
    rondo_layout layout;
    int64_t spatial_dims, depth, width;
} spaces[] = {
    {"2, 24", RONDO_LAYOUT_NLC, 1, 1, 24},
    {"2, 4, 6", RONDO_LAYOUT_NHWC, 2, 1, 6},
    {"2, 2, 3, 4", RONDO_LAYOUT_NDHWC, 3, 2, 4},
};

START_TEST(packing_keeps_axes_and_dense_targets)
{
    enum { PIXELS = 48 };
    const bool field = _i % 2;
    float x[PIXELS], y[PIXELS], pixels[PIXELS], targets[PIXELS];
    uint8_t mask[PIXELS];
    int32_t classes[PIXELS];
    for (int i = 0; i < PIXELS; i++) {
        x[i] = (float)i;
        y[i] = i == 7 ? NAN : (float)i / 4;
        mask[i] = i % 3 ? 255 : 0;
        classes[i] = i % 3 > 0;
    }
    const struct short_text shape = format_short("%s, 1", spaces[_i / 2].axes);
    const char *path =
        savez(format_short("dense%d.npz", _i).text, _i % 3 > 0, LIST("x", "y"),
              (struct bytes[]){npy("=f4", shape.text, x, sizeof x),
                               field ? npy("=f4", shape.text, y, sizeof y)
                                     : npy("|u1", spaces[_i / 2].axes, mask, sizeof mask)});
    rondo_dataset_options reading = options_for(NULL);
    reading.layout = spaces[_i / 2].layout;
    reading.task = field ? RONDO_TASK_FIELD : RONDO_TASK_SEGMENT;
    rondo_pack_options options = packing(LIST(path), test_path("dense%d", _i));
    options.reading = &reading;
    options.shard_samples = 1;
    ck_ok(rondo_pack(&options, test_group()));

    rondo_dataset *dataset = open_data(options.out);
    const rondo_dataset_info *info = rondo_dataset_describe(dataset);
    ck_assert_int_eq(info->task, reading.task);
    ck_assert(info->spatial_dims == spaces[_i / 2].spatial_dims &&
              info->depth == spaces[_i / 2].depth && info->width == spaces[_i / 2].width);
    ck_assert(field || dataset_mask_value(dataset, 1) == 255);
    struct loader *loader = NULL;
    ck_ok(loader_open(dataset, &(struct loader_options){.threads = 1, .depth = 1}, &loader));
    loader_submit(loader,
                  (struct loader_request){.count = 2, .images = pixels, .targets = targets});
    ck_ok(loader_wait(loader));
    ck_assert_mem_eq(pixels, x, sizeof x);
    ck_assert_mem_eq(targets, field ? (void *)y : classes, sizeof targets);
    loader_close(loader);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(unicode_labels_become_classes)
{
    const uint32_t texts[3][2] = {{0x732b, 0x1f408}, {'a'}, {0x732b, 0x1f408}};
    rondo_dataset *dataset =
        open_data(savez("text.npz", false, LIST("arr_0", "arr_1"),
                        (struct bytes[]){images(3), npy(HOST_IS_BIG_ENDIAN ? ">U2" : "<U2", "3,",
                                                        texts, sizeof texts)}));
    const rondo_dataset_info *info = rondo_dataset_describe(dataset);
    ck_contains(info->storage, "contiguous");
    ck_assert_int_eq(info->classes, 2);
    ck_assert_str_eq(info->class_names[1], "\xe7\x8c\xab\xf0\x9f\x90\x88");
    ck_assert_int_eq(info->class_counts[1], 2);
    rondo_dataset_close(dataset);
}
END_TEST

static const struct {
    const char *type, *shape, *words;
} faults[] = {
    {"|O", "3,", ".astype(str)"},
    {"<c8", "3,", "complex"},
    {"<M8[s]", "3,", "a type that rondo does not read"},
    {"<i8", "4,", "cut off"},
    {"<i4", "3,", "more than once"},
    {"<i8", "3, 1000000000000", "cut off"},
    {"<i8", "3, 9223372036854775807", "damaged"},
    {"<i8", "-3,", "damaged"},
    {"<U99999999999", "3,", "damaged"},
};

START_TEST(what_cannot_be_read_is_refused)
{
    expect_refusal(
        options_for(savez(format_short("fault%d.npz", _i).text, _i % 2, LIST("x", "y"),
                          (struct bytes[]){images(3), npy(faults[_i].type, faults[_i].shape,
                                                          (int64_t[3]){0}, 24)})),
        ".npz:/y", faults[_i].words);
}
END_TEST

static rondo_status read_all(const char *path)
{
    rondo_dataset_options options = options_for(path);
    options.unlabelled = io_has_extension(path, ".npy");
    rondo_dataset *dataset = NULL;
    TRY(rondo_dataset_open(&options, NULL, &dataset));
    struct epoch epoch = {0};
    const rondo_status status = try_epoch(dataset, SHUFFLED(.threads = 1), 0, 2, &epoch);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
    return status;
}

/* A .npy, a .npz and a compressed one. */
START_TEST(damaged_files_are_read_or_refused)
{
    const uint8_t values[2 * 5 * 5] = {1, 2, 3};
    const struct bytes x =
        npy_with(1, "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 5, 5), }", values, 50);
    const char *path =
        _i == 0 ? save("fuzz.npy", x)
                : savez("fuzz.npz", _i == 2, LIST("x", "y"), (struct bytes[]){x, labels(2, ",")});
    const struct bytes seed = read_bytes(path);
    struct random random = {4};
    int64_t accepted = 0;
    for (int64_t round = 0; round < fuzz_rounds(); round++) {
        const struct bytes input = mutate(seed, &random);
        write_bytes(path, input.data, input.count);
        const rondo_status status = read_all(path);
        ck_assert_msg(status == RONDO_OK || status == RONDO_ERROR_INPUT, "%s",
                      rondo_error_message());
        accepted += status == RONDO_OK;
        free(input.data);
    }
    ck_assert(accepted > 0 && accepted < fuzz_rounds());
    free(seed.data);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("numpy");
    TCase *tests = test_case(suite, "numpy");
    tcase_add_loop_test(tests, every_type_and_order_gives_its_values, 0, 2 * COUNT_OF(types));
    tcase_add_test(tests, an_archives_splits_are_found_by_name);
    tcase_add_loop_test(tests, packing_keeps_axes_and_dense_targets, 0, 2 * COUNT_OF(spaces));
    tcase_add_test(tests, unicode_labels_become_classes);
    tcase_add_loop_test(tests, what_cannot_be_read_is_refused, 0, COUNT_OF(faults));
    if (!test_group())
        tcase_add_loop_test(tests, damaged_files_are_read_or_refused, 0, 3);
    return suite;
}
