/* The memory planner, the sharing of cores, and files that are replaced whole. */
#include "core/os/cores.h"
#include "core/planner.h"
#include "core/random.h"
#include "core/tensor.h"
#include "tests/support/test.h"
#include "util/file.h"
#include "util/numeric.h"

#include <glob.h>

START_TEST(live_buffers_never_overlap)
{
    struct random random = {(uint64_t)_i};
    struct arena_buffer buffers[60];
    for (int i = 0; i < COUNT_OF(buffers); i++) {
        const int first = (int)random_below(&random, 50);
        buffers[i] = (struct arena_buffer){1 + random_below(&random, INT64_C(1) << (8 + _i)), first,
                                           first + (int)random_below(&random, 12), -1};
    }
    int64_t arena = 0;
    ck_ok(plan_buffers(buffers, COUNT_OF(buffers), &arena));
    for (const struct arena_buffer *a = buffers; a < buffers + COUNT_OF(buffers); a++) {
        ck_assert(a->offset >= 0 && a->offset % TENSOR_ALIGNMENT == 0 &&
                  a->offset + a->bytes <= arena);
        bool clear = true;
        for (const struct arena_buffer *b = buffers; b < a; b++)
            clear &= a->last < b->first || b->last < a->first ||
                     a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset;
        ck_assert(clear);
    }
}
END_TEST

START_TEST(a_chain_needs_two_buffers)
{
    struct arena_buffer buffers[9];
    for (int i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = (struct arena_buffer){1024, i, i + 1, -1};
    int64_t arena = 0;
    ck_ok(plan_buffers(buffers, COUNT_OF(buffers), &arena));
    ck_assert_int_eq(arena, 2048);
}
END_TEST

static cpu_set_t cores(int first, int end)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int core = first; core < end; core++)
        CPU_SET(core, &set);
    return set;
}

START_TEST(ranks_divide_the_cores_that_they_share)
{
    const cpu_set_t unbound[] = {cores(0, 12), cores(0, 12), cores(0, 12)};
    ck_assert_int_eq(cores_share(&unbound[0], unbound, 1), 12);
    ck_assert_int_eq(cores_share(&unbound[0], unbound, 3), 4);
    const cpu_set_t sockets[] = {cores(0, 8), cores(8, 16), cores(0, 8)};
    ck_assert_int_eq(cores_share(&sockets[0], sockets, 3), 4);
    ck_assert_int_eq(cores_share(&sockets[1], sockets, 3), 8);
    const cpu_set_t crowded[] = {cores(5, 6), cores(5, 6)};
    ck_assert_int_eq(cores_share(&crowded[0], crowded, 2), 1);
}
END_TEST

static rondo_status write_then_fail_if_asked(FILE *file, const void *text)
{
    fputs(text, file);
    return strcmp(text, "fail") == 0 ? FAIL(RONDO_ERROR_IO, "asked to") : RONDO_OK;
}

START_TEST(a_failed_write_leaves_the_old_file_and_no_draft)
{
    const char *path = test_path("a/b c/file");
    ck_ok(make_folders(test_path("a/b c/")));
    ck_ok(file_replace(path, write_then_fail_if_asked, "old"));
    ck_fails(file_replace(path, write_then_fail_if_asked, "fail"), RONDO_ERROR_IO, "asked to");
    ck_fails(make_folders(test_path("a/b c/file/below")), RONDO_ERROR_INPUT, "is a file");

    char text[8] = "";
    FILE *file = fopen(path, "r");
    ck_assert_str_eq(fgets(text, sizeof text, file), "old");
    fclose(file);
    glob_t drafts;
    ck_assert_int_eq(glob(test_path("a/b c/.file*"), 0, NULL, &drafts), GLOB_NOMATCH);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("core");
    TCase *tests = test_case(suite, "core");
    tcase_add_loop_test(tests, live_buffers_never_overlap, 0, 30);
    tcase_add_test(tests, a_chain_needs_two_buffers);
    tcase_add_test(tests, ranks_divide_the_cores_that_they_share);
    tcase_add_test(tests, a_failed_write_leaves_the_old_file_and_no_draft);
    return suite;
}
