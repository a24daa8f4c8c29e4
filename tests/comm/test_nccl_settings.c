#include "comm/nccl_settings.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *variable, *value, *conf_file;
    int blocks;
} bounds[] = {
    {"NCCL_DEBUG", "WARN", "# NCCL_MAX_CTAS=2\n", NCCL_USUAL_BLOCKS},
    {"NCCL_MAX_CTAS", "24", "NCCL_MAX_CTAS=2\n", 24},
    {"NCCL_MAX_CTAS", "24", "NCCL_MAX_NCHANNELS=16\nNCCL_MAX_NCHANNELS=2", 16},
    {"NCCL_MAX_NCHANNELS", "16", "NCCL_MAX_NRINGS=2\n", 16},
    {"NCCL_MAX_NRINGS", "2", "", 2},
    {"NCCL_MAX_CTAS", "many", "NCCL_MIN_CTAS=-3\n", NCCL_USUAL_BLOCKS},
    {"NCCL_MAX_CTAS", "1000", "", 64},
    {"NCCL_MIN_CTAS", "4", "", NCCL_USUAL_BLOCKS},
    {"NCCL_MIN_CTAS", "4", "NCCL_MIN_NCHANNELS=0x20\n", 32},
};

START_TEST(the_blocks_follow_the_users_bounds)
{
    const char *path = test_path("nccl.conf");
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(bounds[_i].conf_file, file) >= 0 && fclose(file) == 0);
    clearenv();
    setenv("NCCL_CONF_FILE", path, 1);
    setenv(bounds[_i].variable, bounds[_i].value, 1);
    ck_assert_int_eq(nccl_most_blocks(), bounds[_i].blocks);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("nccl settings");
    tcase_add_loop_test(test_case(suite, "blocks"), the_blocks_follow_the_users_bounds, 0,
                        COUNT_OF(bounds));
    return suite;
}
