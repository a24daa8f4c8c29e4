/* The commands of deployment, as a user's shell runs them. */
#include "tests/cli/shell.h"

#define DOCTOR RONDO "doctor --device cpu --threads 1 --seconds 0.01 --bytes 8M --json "

START_TEST(doctor_tells_tcp_from_shared_memory)
{
    const struct outcome *outcome = shell("%s" DOCTOR "--data train", on_ranks(2));
    const json_t *result = last_line_json(outcome), *network = json_object_get(result, "allreduce");
    ck_assert(json_is_true(json_object_get(result, "ok")));
    ck_assert(json_is_true(json_object_get(network, "verified")));
    ck_assert_double_gt(number_at(network, "bus_gb_per_second"), 0);
    ck_assert_str_eq(string_at(network, "route"), "shared memory");
    const json_t *last = json_array_get(json_object_get(result, "ranks"), 1);
    ck_assert_double_gt(number_at(json_object_get(last, "data"), "images_per_second"), 0);
    ck_assert_int_eq(occurrences(outcome->out, "tcp-within-host"), 0);

    outcome = shell("OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo %s" DOCTOR, on_ranks(2));
    network = json_object_get(last_line_json(outcome), "allreduce");
    ck_assert_str_eq(string_at(network, "route"), "TCP over lo");
    ck_contains(outcome->out, "warning (tcp-within-host), ranks 0-1");
}
END_TEST

START_TEST(doctor_fails_after_its_report)
{
    const struct outcome *outcome = shell(DOCTOR "--data absent");
    check_failure(outcome, 2, "absent");
    ck_contains(outcome->out, "remedy: mount");
    ck_contains(outcome->out, "{\"ok\":false");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("deployment commands");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, doctor_tells_tcp_from_shared_memory);
    tcase_add_test(tests, doctor_fails_after_its_report);
    return suite;
}
