/* Data that something else writes, or has open, while rondo uses it. */
#include "core/os/lease.h"
#include "tests/data/arrays.h"
#include "tests/data/fixtures.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

enum { SAMPLES = 6 };
enum placing { CONTIGUOUS, CHUNKED, LINKED, VIRTUAL, PLACINGS };

/* Writes NAME/data.h5, and returns the file that holds its pixels. */
static const char *write_placed(const char *name, enum placing placing)
{
    const char *path = test_path("%s/data.h5", name), *other = test_path("%s/other.h5", name);
    struct test_array images = {"/images", "u1", .dims = {SAMPLES, 8, 8, 1}}, part = images;
    part.path = placing < LINKED ? "/images" : "/part";
    if (placing == CHUNKED || placing == LINKED)
        memcpy(part.chunk, (int64_t[]){1, 8, 8, 1}, 4 * sizeof(int64_t));
    put_array(placing < LINKED ? path : other, part);
    if (placing == LINKED)
        put_external_link(path, "/images", "other.h5", "/part");
    if (placing == VIRTUAL)
        put_virtual(path, images, SAMPLES, LIST("other.h5"));
    put_array(path, (struct test_array){"/labels", "i4", .dims = {SAMPLES}});
    return placing < LINKED ? path : other;
}

/* The time is set outright, since a file system's clock may not tick during a test. */
static void rewrite_in_place(const char *path)
{
    wait_for_all();
    if (is_writer()) {
        const struct bytes content = read_bytes(path);
        write_bytes(path, content.data, content.count);
        free(content.data);
        const struct timespec later = {time(NULL) + 60, 0};
        ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){later, later}, 0), 0);
    }
    wait_for_all();
}

START_TEST(a_file_that_changes_is_named_before_and_after_its_first_read)
{
    char name[32];
    snprintf(name, sizeof name, "changing-%d", _i);
    const char *pixels = write_placed(name, _i % PLACINGS);
    rondo_dataset_options options = options_for(test_path("%s/data.h5", name));
    options.cache_bytes = 0;
    rondo_dataset *dataset = open_with(options);
    if (_i >= PLACINGS)
        epoch_free(read_in_order(dataset));
    rewrite_in_place(pixels);
    expect_read_failure(dataset, strrchr(pixels, '/'), "was changed after rondo examined it");
}
END_TEST

static void recover(int number)
{
    rondo_recover_from_sigbus();
    abort();
}

static bool is_mapped(const char *path)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096];
    bool found = false;
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, path) != NULL;
    fclose(maps);
    return found;
}

START_TEST(a_mapped_file_that_is_cut_short_is_named)
{
    enum { MANY = 200 };
    const struct sigaction action = {.sa_handler = recover, .sa_flags = SA_NODEFER};
    ck_assert_int_eq(sigaction(SIGBUS, &action, NULL), 0);
    const char *path = test_path("mapped.h5");
    write_numbered(path, 0, MANY);
    rondo_dataset_options options = options_for(path);
    rondo_dataset *plain = open_with(options);
    options.handles_sigbus = true;
    rondo_dataset *mapped = open_with(options);
    const struct epoch wanted = read_epoch(plain, SHUFFLED(.threads = 2), 0, 16);
    struct epoch got = read_epoch(mapped, SHUFFLED(.threads = 2), 0, 16);
    ck_assert(epochs_equal(got, wanted));
    ck_assert(is_mapped(path));
    epoch_free(got);
    epoch_free(wanted);
    wait_for_all();
    cut_file(path, MANY * (int64_t)IMAGE_VALUES);
    wait_for_all();
    ck_fails(try_epoch(mapped, SHUFFLED(.threads = 2), 1, 16, &got), RONDO_ERROR_INPUT,
             "mapped.h5");
    epoch_free(got);
    rondo_dataset_close(plain);
    rondo_dataset_close(mapped);
}
END_TEST

/* In one slice, a thread then reads more files than it can leave unchecked. */
START_TEST(a_change_is_found_among_many_open_shards)
{
    enum { SHARDS = 80 };
    for (int i = 0; i < SHARDS; i++)
        write_numbered(test_path("many/%02d.h5", i), i, 1);
    rondo_dataset *dataset = open_data(test_path("many"));
    epoch_free(read_in_order(dataset));
    rewrite_in_place(test_path("many/03.h5"));
    struct epoch epoch;
    ck_fails(try_epoch(dataset, (struct loader_options){.threads = 1}, 0, SHARDS, &epoch),
             RONDO_ERROR_INPUT, "03.h5 was changed");
    epoch_free(epoch);
    rondo_dataset_close(dataset);
}
END_TEST

START_TEST(a_folder_that_another_pack_holds_is_left_alone)
{
    const char *out = test_path("held"),
               *draft = test_path("held/.packing/shard-00000-of-00002.h5");
    write_numbered(test_path("input.h5"), 0, SAMPLES);
    write_text(draft, "the other pack's");
    struct lease lease = {0};
    if (is_writer())
        ck_ok(lease_take(out, LEASE_SECONDS, &lease));
    const rondo_pack_options options = packing(LIST(test_path("input.h5")), out);
    ck_fails(rondo_pack(&options, test_group()), RONDO_ERROR_INPUT, "in use by a live job");
    wait_for_all();
    ck_assert(file_exists(draft));
    wait_for_all();
    lease_release(&lease);
    ck_ok(rondo_pack(&options, test_group()));
    ck_assert(!is_writer() || !file_exists(test_path("held/.claim")));
}
END_TEST

START_TEST(a_file_that_the_program_has_open_is_read)
{
    char name[32];
    snprintf(name, sizeof name, "open-%d", _i);
    const char *pixels = write_placed(name, _i);
    wait_for_all();
    rondo_hdf5_lock();
    const hid_t file = H5Fopen(pixels, H5F_ACC_RDONLY, H5P_DEFAULT);
    rondo_hdf5_unlock();
    ck_assert_int_ge(file, 0);
    rondo_dataset *dataset = open_data(test_path("%s/data.h5", name));
    const struct epoch epoch = read_in_order(dataset);
    ck_assert_mem_eq(epoch.images, "\0\1\2\0\1\2", 6);
    epoch_free(epoch);
    rondo_dataset_close(dataset);
    H5Fclose(file);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("changes");
    TCase *tests = test_case(suite, "changes");
    tcase_add_loop_test(tests, a_file_that_changes_is_named_before_and_after_its_first_read, 0,
                        2 * PLACINGS);
    tcase_add_test(tests, a_change_is_found_among_many_open_shards);
    tcase_add_test(tests, a_mapped_file_that_is_cut_short_is_named);
    tcase_add_test(tests, a_folder_that_another_pack_holds_is_left_alone);
    tcase_add_loop_test(tests, a_file_that_the_program_has_open_is_read, 0, PLACINGS);
    return suite;
}
