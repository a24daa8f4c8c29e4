/* The table of ranks, at sizes that no test can launch, and numbers as they are shown. */
#include "cli/output/console.h"
#include "cli/output/format.h"
#include "cli/output/placement.h"
#include "tests/support/test.h"
#include "util/memory.h"

#include <stdarg.h>
#include <stdio.h>

/* In place of the console's, so that the lines reach test_take_log. */
void print_note(const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    rondo_log(RONDO_LOG_INFO, "%s", line);
}

static rondo_placement *make_cluster(void)
{
    static rondo_placement ranks[1024];
    for (int rank = 0; rank < 1024; rank++) {
        ranks[rank] = (rondo_placement){.threads = 8, .cores = 64};
        snprintf(ranks[rank].host, sizeof ranks[rank].host, "n%03d", rank / 8);
        snprintf(ranks[rank].device, sizeof ranks[rank].device, "cuda:%d H100", rank % 8);
    }
    return ranks;
}

START_TEST(a_small_job_has_a_row_a_rank)
{
    print_placements(make_cluster(), 2);
    ck_assert_str_eq(test_take_log(), "rank  host  device       threads  cores\n"
                                      "0     n000  cuda:0 H100        8     64\n"
                                      "1     n000  cuda:1 H100        8     64\n");
}
END_TEST

START_TEST(a_large_job_folds_around_the_rank_that_differs)
{
    rondo_placement *ranks = make_cluster();
    ranks[5].threads = 1;
    print_placements(ranks, 1024);
    ck_assert_str_eq(test_take_log(), "rank    host          device       threads  cores\n"
                                      "0-4     n000          H100               8     64\n"
                                      "5       n000          cuda:5 H100        1     64\n"
                                      "6-1023  n000 .. n127  H100               8     64\n");
    for (int rank = 0; rank < 1024; rank++)
        ranks[rank].threads = 1 + rank % 2;
    print_placements(ranks, 1024);
    ck_contains(test_take_log(), "\nand 1008 more ranks\n");
}
END_TEST

START_TEST(numbers_are_easy_to_read)
{
    ck_assert_str_eq(format_count(999).text, "999");
    ck_assert_str_eq(format_count(1002003).text, "1,002,003");
    ck_assert_str_eq(format_rate(4.031).text, "4.03");
    ck_assert_str_eq(format_rate(7009.6).text, "7,010");
    ck_assert_str_eq(format_bytes(3 << 29).text, "1.5 GiB");
    ck_assert_str_eq(format_duration(59.7).text, "1:00");
    ck_assert_str_eq(format_duration(39905).text, "11:05:05");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("display");
    TCase *tests = test_case(suite, "display");
    tcase_add_test(tests, a_small_job_has_a_row_a_rank);
    tcase_add_test(tests, a_large_job_folds_around_the_rank_that_differs);
    tcase_add_test(tests, numbers_are_easy_to_read);
    return suite;
}
