/* 'bench step', 'bench allreduce' and --trace, as a user runs them. */
#include "tests/cli/shell.h"

#define BENCH RONDO "bench step --device cpu --threads 1 --model resnet8 --batch-size 8 --steps 2 "
#define ALLREDUCE RONDO "bench allreduce --device cpu --seconds 0.001 "

static const char *const routes[] = {"", "OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo "};

static void check_split(const json_t *record)
{
    const json_t *split = json_object_get(record, "split");
    ck_assert(number_at(split, "compute") > 0 && number_at(split, "communication") > 0);
    ck_assert(number_at(split, "waiting") >= 0 && number_at(split, "input") >= 0);
    ck_assert(number_at(split, "optimizer") > 0);
}

START_TEST(shared_memory_and_tcp_report_bandwidth_and_exposed_communication)
{
    const json_t *result = last_line_json(
        succeeds(shell("%s" MPIRUN "-n 2 " BENCH "--data train --profile --json", routes[_i])));
    check_split(result);
    ck_assert(number_at(json_object_get(result, "link"), "bus_gb_per_second") > 0);
    ck_assert(number_at(json_object_get(result, "link"), "latency_seconds") > 0);
    ck_assert(number_at(json_object_get(result, "link"), "bytes_per_second") >
              1e9 * number_at(json_object_get(result, "link"), "bus_gb_per_second"));
    ck_assert(number_at(json_array_get(json_object_get(result, "buckets"), 0), "bytes") > 0);
}
END_TEST

START_TEST(a_run_records_its_split_and_its_trace)
{
    const struct outcome *outcome = succeeds(
        shell(MPIRUN
              "-n 2 " TRAIN
              "--data train --out run --steps 7 --log-every 3 --trace run/t.json --trace-steps 2"));
    ck_contains(outcome->err, "exposed communication");
    const json_t *records = read_records("run", "step");
    ck_assert_int_eq(json_array_size(records), 4);
    check_split(json_array_get(records, 2));
    ck_assert(json_is_array(json_object_get(read_json("run/t.json"), "traceEvents")));
    ck_assert_str_eq(succeeds(shell("grep -o '\"step [0-9]*\"' run/t.json | tr -d '\\n'"))->out,
                     "\"step 3\"\"step 4\"\"step 3\"\"step 4\"");
}
END_TEST

START_TEST(the_table_has_each_layer_with_its_rate)
{
    const char *table = succeeds(shell(BENCH "--shape 8x8x1 --classes 3 --profile"))->out;
    ck_contains(table, "\nlayer3.0.conv2 ");
    ck_contains(table, "\nall layers ");
    ck_contains(table, "GFLOP/s");
    ck_assert_int_eq(occurrences(table, "nan"), 0);
}
END_TEST

START_TEST(random_images_get_classes_by_their_size)
{
    ck_contains(succeeds(shell(BENCH "--shape 8x63x1"))->err, " 10 classes");
    ck_contains(succeeds(shell(BENCH "--shape 8x64x1"))->err, " 1,000 classes");
    ck_contains(succeeds(shell(BENCH "--shape 8x64x1 --classes 3"))->err, " 3 classes");
}
END_TEST

START_TEST(the_allreduce_is_swept_or_timed_at_one_size)
{
    const json_t *sweep =
        last_line_json(succeeds(shell(MPIRUN "-n 3 " ALLREDUCE "--max-bytes 8K --json")));
    ck_assert_int_eq(json_array_size(json_object_get(sweep, "sizes")), 4);
    ck_assert(number_at(sweep, "bucket_bytes") >= 1024 && number_at(sweep, "bucket_bytes") <= 8192);
    const json_t *alone =
        last_line_json(succeeds(shell(ALLREDUCE "--threads 1 --bytes 1M --json")));
    ck_assert_double_eq(number_at(alone, "bus_gb_per_second"), 0);
    const json_t *one =
        last_line_json(succeeds(shell(MPIRUN "-n 3 " ALLREDUCE "--bytes 3000 --json")));
    ck_assert_double_eq_tol(1e9 * number_at(one, "bus_gb_per_second") * number_at(one, "seconds"),
                            4000, 1e-3);
}
END_TEST

static const struct {
    const char *command, *message;
} mistakes[] = {
    {MPIRUN "-n 2 " ALLREDUCE "--bytes 6", "multiple of 4"},
    {ALLREDUCE "--max-bytes 512", "a number of bytes of at least 1024"},
    {MPIRUN "-n 2 " ALLREDUCE "--bytes 900G", "smaller --bytes"},
    {BENCH, "--shape HxWxC for random images, or --data"},
    {BENCH "--data train --classes 3", "--data"},
    {BENCH "--data train --trace val.h5/t.json", "val.h5/t.json"},
};

START_TEST(a_mistake_is_named)
{
    check_failure(shell("%s", mistakes[_i].command), 2, mistakes[_i].message);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("measuring commands");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, shared_memory_and_tcp_report_bandwidth_and_exposed_communication, 0,
                        COUNT_OF(routes));
    tcase_add_test(tests, a_run_records_its_split_and_its_trace);
    tcase_add_test(tests, the_table_has_each_layer_with_its_rate);
    tcase_add_test(tests, random_images_get_classes_by_their_size);
    tcase_add_test(tests, the_allreduce_is_swept_or_timed_at_one_size);
    tcase_add_loop_test(tests, a_mistake_is_named, 0, COUNT_OF(mistakes));
    return suite;
}
