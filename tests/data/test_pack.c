/* Packing IDX, CIFAR and HDF5 files, and what becomes of the output folder. */
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

#include <signal.h>
#include <sys/resource.h>
#include <zlib.h>

enum { SAMPLES = 50, PLANE = 1024 };

/* Numbered images, or their labels, in a file whose header claims `claimed` of them. */
static const char *write_idx(const char *name, bool images, uint8_t claimed)
{
    const char *path = test_path("%s", name);
    if (!is_writer())
        return path;
    const uint8_t header[] = {0, 0, 8, images ? 4 : 1, 0, 0, 0, claimed, 0, 0, 0, HEIGHT,
                              0, 0, 0, WIDTH,          0, 0, 0, CHANNELS};
    gzFile file = gzopen(path, strstr(name, ".gz") ? "wb" : "wbT");
    gzwrite(file, header, images ? 20 : 8);
    for (int i = 0; i < SAMPLES * (images ? IMAGE_VALUES : 1); i++)
        gzputc(file, images ? numbered_pixel(i / IMAGE_VALUES, i % IMAGE_VALUES) : i % 10);
    ck_assert_int_eq(gzclose(file), Z_OK);
    return path;
}

static void expect_packed(rondo_pack_options options, int64_t files)
{
    ck_ok(rondo_pack(&options, test_group()));
    rondo_dataset *dataset = open_data(options.out);
    ck_assert_int_eq(rondo_dataset_describe(dataset)->files, files);
    expect_numbered(dataset, SAMPLES);
    rondo_dataset_close(dataset);
    wait_for_all();
}

static void expect_pack_refusal(const char *const *inputs, const char *part, const char *other_part)
{
    rondo_pack_options options = packing(inputs, test_path("refused"));
    options.shard_samples = 10;
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT, part);
    ck_contains(rondo_error_message(), other_part);
    ck_assert(!is_writer() || !file_exists(options.out));
}

static void keep_progress(const rondo_pack_progress *progress, void *user)
{
    rondo_pack_progress *latest = user;
    ck_assert_int_ge(progress->samples, latest->samples);
    *latest = *progress;
}

START_TEST(idx_files_are_packed_alike_on_any_ranks)
{
    const char *const *inputs = LIST(write_idx(_i ? "x.gz" : "x", true, SAMPLES),
                                     write_idx(_i ? "y.gz" : "y", false, SAMPLES));
    rondo_pack_options options = packing(inputs, test_path("idx %d/deep", _i));
    rondo_pack_progress progress = {0};
    options.shard_samples = 8;
    options.report = keep_progress;
    options.user = &progress;
    expect_packed(options, 7);
    ck_assert(progress.samples == SAMPLES && progress.total == SAMPLES && progress.shards == 7);
    if (!is_writer())
        return;
    options.out = test_path("idx %d/alone", _i);
    options.report = NULL;
    ck_ok(rondo_pack(&options, NULL));
    const struct bytes a = read_bytes(test_path("idx %d/deep/shard-00005-of-00007.h5", _i));
    const struct bytes b = read_bytes(test_path("idx %d/alone/shard-00005-of-00007.h5", _i));
    ck_assert(a.count == b.count && memcmp(a.data, b.data, (size_t)a.count) == 0);
    free(a.data);
    free(b.data);
}
END_TEST

START_TEST(idx_floats_keep_their_values)
{
    const uint8_t images[] = {0, 0, 0x0d, 3, 0,    0,    0, 1, 0,    0,    0, 1,
                              0, 0, 0,    2, 0x3f, 0xc0, 0, 0, 0xc1, 0x20, 0, 0};
    const uint8_t labels[] = {0, 0, 0x0b, 1, 0, 0, 0, 1, 1, 2};
    write_bytes(test_path("floats"), images, sizeof images);
    write_bytes(test_path("shorts"), labels, sizeof labels);
    rondo_pack_options options =
        packing(LIST(test_path("floats"), test_path("shorts")), test_path("wide"));
    rondo_dataset_options reading = options_for(NULL);
    reading.label_base = 1;
    options.reading = &reading;
    ck_ok(rondo_pack(&options, test_group()));
    rondo_dataset *dataset = open_data(options.out);
    const struct epoch epoch = read_in_order(dataset);
    const float *values = (const float *)epoch.images;
    ck_assert(values[0] == 1.5F && values[1] == -10);
    ck_assert_int_eq(epoch.labels[0], 257);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(bad_idx_files_are_named_and_leave_nothing)
{
    const char *images = write_idx("images.gz", true, SAMPLES),
               *labels = write_idx("labels", false, SAMPLES);
    expect_pack_refusal(LIST(labels, images), labels, "images first");
    expect_pack_refusal(LIST(images), images, "pairs");
    expect_pack_refusal(LIST(images, test_path("absent")), "absent", "No such file");
    expect_pack_refusal(LIST(images, write_idx("fewer", false, 49)), "50 images", "49 labels");
    expect_pack_refusal(LIST(write_idx("longer", true, 49), test_path("fewer")), "longer",
                        "longer than its header");
    write_text(test_path("page.gz"), "<html>");
    expect_pack_refusal(LIST(test_path("page.gz"), labels), "page.gz", "web page");
    static const int cuts[] = {1, 8, 400};
    for (int i = 0; i < 2 * COUNT_OF(cuts); i++) {
        const char *cut = write_idx(i % 2 ? "cut.gz" : "cut", true, SAMPLES);
        cut_file(cut, cuts[i / 2]);
        expect_pack_refusal(LIST(cut, labels), cut, "cut off");
    }
}
END_TEST

static const char *write_cifar(const char *name, int label_bytes, int first, int count)
{
    uint8_t *records = NULL;
    const int64_t bytes = label_bytes + 3 * PLANE;
    ck_ok(ALLOCATE(&records, count * bytes));
    for (int i = 0; i < count; i++) {
        uint8_t *pixels = records + i * bytes + label_bytes;
        pixels[-1] = (uint8_t)(first + i);
        for (int value = 0; value < 3 * PLANE; value++)
            pixels[value % 3 * PLANE + value / 3] = numbered_pixel(first + i, value);
    }
    write_bytes(test_path("%s", name), records, count * bytes);
    free(records);
    return test_path("%s", name);
}

static void expect_cifar(const char *const *inputs, const char *out, int64_t first, int64_t count,
                         const char *last_class)
{
    rondo_pack_options options = packing(inputs, out);
    options.shard_samples = 3;
    ck_ok(rondo_pack(&options, test_group()));
    rondo_dataset *dataset = open_data(out);
    const char *const *names = rondo_dataset_describe(dataset)->class_names;
    ck_assert_pstr_eq(names ? names[9] : NULL, last_class);
    const struct epoch epoch = read_in_order(dataset);
    int64_t wrong = 0;
    for (int64_t i = 0; i < epoch.samples * epoch.image_bytes; i++) {
        const int64_t sample = i / epoch.image_bytes;
        wrong += epoch.images[i] != numbered_pixel(first + sample, i % epoch.image_bytes) ||
                 epoch.labels[sample] != first + sample;
    }
    ck_assert(epoch.samples == count && epoch.image_bytes == 3L * PLANE && wrong == 0);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}

START_TEST(cifar_files_are_packed)
{
    write_text(test_path("c10/batches.meta.txt"),
               "\xef\xbb\xbfk0\r\nk1\nk2\nk3\nk4\nk5\nk6\nk7\nk8\ntruck \r\n\n");
    const char *first = write_cifar("c10/data_batch_1.bin", 1, 0, 4);
    expect_cifar(LIST(first, write_cifar("c10/data_batch_2.bin", 1, 4, 6)), test_path("ten"), 0, 10,
                 "truck");
    const char *hundred = write_cifar("c100/train.bin", 2, 90, 5);
    expect_cifar(LIST(hundred), test_path("hundred"), 90, 5, NULL);

    expect_pack_refusal(LIST(first, hundred), hundred, "records");
    expect_pack_refusal(LIST(write_cifar("c10/high.bin", 1, 8, 3)), "high.bin, row 2", "label 10");
    cut_file(first, 100);
    expect_pack_refusal(LIST(first), first, "cut off");
}
END_TEST

START_TEST(foreign_hdf5_is_packed)
{
    static double images[SAMPLES * IMAGE_VALUES], labels[SAMPLES];
    for (int i = 0; i < SAMPLES * IMAGE_VALUES; i++) {
        images[i] = numbered_pixel(i / IMAGE_VALUES, i % IMAGE_VALUES);
        labels[i / IMAGE_VALUES] = 1 + i / IMAGE_VALUES % 10;
    }
    put_array(test_path("f.h5"),
              (struct test_array){"/g/x", "u1", {SAMPLES, IMAGE_VALUES}, {9, 50}, GZIP, images});
    put_array(test_path("f.h5"),
              (struct test_array){"/g/y", "f8", .dims = {SAMPLES}, .values = labels});
    rondo_dataset_options reading = options_for(NULL);
    memcpy(reading.shape, (int64_t[]){HEIGHT, WIDTH, CHANNELS}, sizeof reading.shape);
    reading.label_base = 1;
    rondo_pack_options options = packing(LIST(test_path("f.h5:/g")), test_path("repacked"));
    options.reading = &reading;
    options.threads = 3;
    options.shard_samples = 13;
    options.max_side = 5;
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT, "--max-side");
    options.max_side = 0;
    expect_packed(options, 4);
}
END_TEST

START_TEST(earlier_shards_go_only_when_asked_and_replaced)
{
    const char *images = write_idx("again-x", true, SAMPLES),
               *labels = write_idx("again-y", false, SAMPLES);
    rondo_pack_options options = packing(LIST(images, labels), test_path("again"));
    write_text(test_path("again/notes.txt"), "mine");
    write_text(test_path("again/.packing/shard-00001-of-00009.h5"), "from a pack that was killed");
    options.shard_samples = 10;
    expect_packed(options, 5);
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT, "--overwrite");

    /* A full disk. */
    options.overwrite = true;
    options.shard_samples = 0;
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5000, before.rlim_max});
    const rondo_status status = rondo_pack(&options, test_group());
    setrlimit(RLIMIT_FSIZE, &before);
    ck_fails(status, RONDO_ERROR_IO, "File too large");
    rondo_dataset *dataset = open_data(options.out);
    expect_numbered(dataset, SAMPLES);
    rondo_dataset_close(dataset);

    options.inputs = &options.out; /* into the folder that it comes from */
    options.input_count = 1;
    expect_packed(options, 1);
    ck_assert(file_exists(test_path("again/notes.txt")) &&
              !file_exists(test_path("again/.packing")));
    write_numbered(test_path("again/mine.h5"), 0, 1);
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT, "mine.h5");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pack");
    TCase *tests = test_case(suite, "pack");
    tcase_add_loop_test(tests, idx_files_are_packed_alike_on_any_ranks, 0, 2);
    tcase_add_test(tests, idx_floats_keep_their_values);
    tcase_add_test(tests, bad_idx_files_are_named_and_leave_nothing);
    tcase_add_test(tests, cifar_files_are_packed);
    tcase_add_test(tests, foreign_hdf5_is_packed);
    tcase_add_test(tests, earlier_shards_go_only_when_asked_and_replaced);
    return suite;
}
