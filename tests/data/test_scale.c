/* Many shards, large chunks and many threads. These count the work done; benchmarks/ times it. */
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

#include "data/io.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

static atomic_int files_opened, chunks_inflated, inflating;
static atomic_bool await_overlap, overlapped;

/* These two take the place of the libraries' functions, count, and pass the call on. */
RONDO_API hid_t H5Fopen(const char *filename, unsigned flags, hid_t fapl_id)
{
    hid_t (*real)(const char *, unsigned, hid_t) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "H5Fopen");
    files_opened++;
    return real(filename, flags, fapl_id);
}

RONDO_API int uncompress(Bytef *out, uLongf *room, const Bytef *in, uLong bytes)
{
    chunks_inflated++;
    if (++inflating > 1)
        overlapped = true;
    for (int waits = 0; await_overlap && !overlapped && waits < 10000; waits++)
        usleep(1000);
    await_overlap = false;
    inflating--;
    return uncompress2(out, room, in, &bytes);
}

static void write_chunked(const char *path, int64_t first, int64_t count, int64_t rows,
                          int64_t columns)
{
    double *values = NULL, *labels = NULL;
    ck_ok(ALLOCATE(&values, count * IMAGE_VALUES));
    ck_ok(ALLOCATE(&labels, count));
    for (int64_t i = 0; i < count * IMAGE_VALUES; i++) {
        values[i] = numbered_pixel(first + i / IMAGE_VALUES, i % IMAGE_VALUES);
        labels[i / IMAGE_VALUES] = (double)((first + i / IMAGE_VALUES) % 10);
    }
    put_array(path, (struct test_array){"/images",
                                        "u1",
                                        {count, HEIGHT, WIDTH, CHANNELS},
                                        {rows, HEIGHT, columns, CHANNELS},
                                        GZIP,
                                        values});
    put_array(path, (struct test_array){"/labels", "i4", .dims = {count}, .values = labels});
    free(values);
    free(labels);
}

static struct rlimit limit_files(void)
{
    struct rlimit before;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &before), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, before.rlim_max}), 0);
    return before;
}

START_TEST(more_shards_than_file_handles_are_read)
{
    enum { SHARDS = 300 };
    for (int64_t i = 0; i < SHARDS; i++) {
        const char *path = test_path("many/%03d.h5", (int)i);
        if (i % 2)
            write_chunked(path, 3 * i, 3, 1, WIDTH);
        else
            write_numbered(path, 3 * i, 3);
    }
    const struct rlimit before = limit_files();
    rondo_dataset_options options = options_for(test_path("many"));
    options.cache_bytes = 0;
    files_opened = 0;
    rondo_dataset *dataset = open_with(options);
    ck_assert_int_eq(files_opened, SHARDS / rondo_group_size(test_group()));
    expect_numbered(dataset, 3L * SHARDS);
    const struct epoch epoch = read_epoch(dataset, SHUFFLED(.threads = 4), 0, 64);
    for (int64_t i = 0; i < epoch.samples; i++)
        ck_assert_int_eq(epoch.labels[i], image_number(epoch.images + i * IMAGE_VALUES) % 10);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
    setrlimit(RLIMIT_NOFILE, &before);
}
END_TEST

START_TEST(more_virtual_sources_than_file_handles_are_read)
{
    enum { SOURCES = 140 };
    const char *sources[SOURCES + 1] = {0}, *path = test_path("virtual.h5");
    double values[IMAGE_VALUES], labels[SOURCES];
    for (int i = 0; i < SOURCES; i++) {
        for (int value = 0; value < IMAGE_VALUES; value++)
            values[value] = numbered_pixel(i, value);
        labels[i] = i % 10;
        sources[i] = test_path("sources/%d.h5", i);
        put_array(sources[i],
                  (struct test_array){"/part", "u1", .dims = {1, HEIGHT, WIDTH, CHANNELS},
                                      .values = values});
    }
    put_virtual(path,
                (struct test_array){"/images", "u1", .dims = {SOURCES, HEIGHT, WIDTH, CHANNELS}}, 1,
                sources);
    put_array(test_path("labels.h5"),
              (struct test_array){"/part", "i4", .dims = {SOURCES}, .values = labels});
    put_virtual(path, (struct test_array){"/labels", "i8", .dims = {SOURCES}}, SOURCES,
                LIST("labels.h5"));
    const struct rlimit before = limit_files();
    rondo_dataset *dataset = open_data(path);
    expect_numbered(dataset, SOURCES);
    rondo_dataset_close(dataset);
    setrlimit(RLIMIT_NOFILE, &before);
}
END_TEST

static int count_inflations(rondo_dataset_options options, struct loader_options loading)
{
    rondo_dataset *dataset = open_with(options);
    chunks_inflated = 0;
    for (int number = 0; number < 2; number++)
        epoch_free(read_epoch(dataset, loading, number, 32));
    rondo_dataset_close(dataset);
    return chunks_inflated;
}

START_TEST(chunks_across_rows_are_unpacked_once_or_warned_of)
{
    rondo_dataset_options options = options_for(test_path("it's wide.h5"));
    write_chunked(options.path, 0, 200, 50, 1); /* 4 blocks of 10 chunks */
    test_take_log();
    ck_assert_int_eq(count_inflations(options, SHUFFLED(.threads = 4)), 40);
    ck_assert_str_eq(test_take_log(), "");

    options.cache_bytes =
        120L * IMAGE_VALUES; /* two blocks; in order, the others cost once an epoch */
    ck_assert_int_eq(count_inflations(options, (struct loader_options){.threads = 1}), 60);
    if (is_writer())
        ck_contains(test_take_log(), "it'\\''s wide.h5' --out DIR");
}
END_TEST

static atomic_bool keep_writing;

static void *write_checkpoints(void *path)
{
    static const uint8_t images[64];
    rondo_status status = RONDO_OK;
    while (keep_writing && status == RONDO_OK)
        status = test_shard_write(path, &(struct test_shard){1, 8, 8, 1, RONDO_PIXEL_UINT8, images,
                                                             &(int32_t){0}, 0, NULL});
    return status == RONDO_OK ? path : NULL;
}

START_TEST(threads_unpack_side_by_side_while_a_file_is_written)
{
    for (int i = 0; i < 3; i++)
        write_chunked(test_path("gzip/%d.h5", i), 100L * i, 100, 1, WIDTH);
    rondo_dataset_options options = options_for(test_path("gzip"));
    options.cache_bytes = 0;
    rondo_dataset *dataset = open_with(options);
    const struct epoch alone = read_epoch(dataset, SHUFFLED(.threads = 1), 0, 32);

    pthread_t writer;
    void *path = (void *)test_path("checkpoint%d.h5", rondo_group_rank(test_group())),
         *written = NULL;
    overlapped = false;
    keep_writing = await_overlap = true;
    ck_assert_int_eq(pthread_create(&writer, NULL, write_checkpoints, path), 0);
    const struct epoch together = read_epoch(dataset, SHUFFLED(.threads = 4), 0, 32);
    keep_writing = false;
    pthread_join(writer, &written);
    ck_assert(written && overlapped && epochs_equal(alone, together));
    epoch_free(alone);
    epoch_free(together);
    rondo_dataset_close(dataset);
}
END_TEST

static ino_t identify_first_copy(const char *folder, int64_t expected_files)
{
    struct names files = {0}, folders = {0};
    ck_ok(io_list(folder, &files, &folders));
    ck_assert_int_eq(files.count, expected_files);
    struct stat status = {0};
    for (int64_t i = 0; i < files.count; i++) {
        if (strstr(files.items[i], "-a.h5"))
            ck_assert_int_eq(stat(test_path("local/disk/%s", files.items[i]), &status), 0);
    }
    names_free(&files);
    return status.st_ino;
}

START_TEST(staged_copies_are_read_reused_and_renewed)
{
    const char *first = test_path("far/a.h5"), *second = test_path("far/b.h5");
    write_numbered(first, 0, 10);
    write_chunked(second, 20, 10, 2, WIDTH); /* the wrong images, for now */
    if (is_writer())
        ck_assert_int_eq(utimensat(AT_FDCWD, second, (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    rondo_dataset_options options = options_for(test_path("far"));
    options.stage = test_path("local/disk");
    rondo_dataset_close(open_with(options));
    const ino_t copy = identify_first_copy(options.stage, 2);

    if (is_writer())
        unlink(second);
    write_chunked(second, 10, 10, 2, WIDTH);
    rondo_dataset *dataset = open_with(options);
    ck_assert(copy != 0 && identify_first_copy(options.stage, 2) == copy);
    if (is_writer())
        ck_assert(unlink(first) == 0 && unlink(second) == 0);
    wait_for_all();
    expect_numbered(dataset, 20);
    rondo_dataset_close(dataset);

    write_numbered(first, 0, 10);
    options.stage = first;
    expect_refusal(options, "--stage", "is a file");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scale");
    TCase *tests = test_case(suite, "scale");
    tcase_add_test(tests, more_shards_than_file_handles_are_read);
    tcase_add_test(tests, more_virtual_sources_than_file_handles_are_read);
    tcase_add_test(tests, chunks_across_rows_are_unpacked_once_or_warned_of);
    tcase_add_test(tests, threads_unpack_side_by_side_while_a_file_is_written);
    tcase_add_test(tests, staged_copies_are_read_reused_and_renewed);
    return suite;
}
