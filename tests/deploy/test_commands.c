/* The commands of deployment, as a user's shell runs them. */
#include "tests/cli/shell.h"

#include <stdlib.h>

#define PREDICT RONDO "predict --device cpu --threads 1 --weights run/model.safetensors "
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

#ifdef OPEN_MPI /* each MPI has its own way to ask for TCP */
    outcome = shell("OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo %s" DOCTOR, on_ranks(2));
    network = json_object_get(last_line_json(outcome), "allreduce");
    ck_assert_str_eq(string_at(network, "route"), "TCP over lo");
    ck_contains(outcome->out, "warning (tcp-within-host), ranks 0-1");
#endif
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

START_TEST(predictions_make_up_the_confusion_matrix)
{
    succeeds(shell(TRAIN "--data train --steps 2 --out run"));
    const json_t *scores =
        last_line_json(shell(EVAL "--weights run/model.safetensors --data val.h5 --json"));
    const json_t *predictions = json_object_get(
        last_line_json(shell(
            "printf '\\357\\273\\277a\\r\\nb b \\r\\nc\\r\\n\"d\"\\r\\n\\r\\n' >names && %s" PREDICT
            "--data val.h5 --batch-size 2 --class-names names --json",
            on_ranks(2))),
        "predictions");
    static const char *const names[] = {"a", "b b", "c", "\"d\""};
    int matrix[4][4] = {{0}};
    for (size_t i = 0; i < 11; i++) {
        const json_t *entry = json_array_get(predictions, i);
        const json_t *best = json_array_get(json_object_get(entry, "top"), 0);
        const int class = (int)number_at(best, "class");
        ck_assert_double_eq(number_at(entry, "sample"), i);
        ck_assert_str_eq(string_at(best, "name"), names[class]);
        matrix[i % 4][class]++;
    }
    for (size_t label = 0; label < 4; label++) {
        const json_t *row = json_array_get(json_object_get(scores, "confusion"), label);
        for (size_t k = 0; k < 4; k++)
            ck_assert_int_eq(json_integer_value(json_array_get(row, k)), matrix[label][k]);
        ck_assert_double_eq(
            number_at(json_array_get(json_object_get(scores, "per_class"), label), "accuracy"),
            matrix[label][label] / (label < 3 ? 3.0 : 2.0));
    }
    ck_assert_int_eq(occurrences(succeeds(shell(PREDICT "--data val.h5 --top 2"))->out, "\t"), 44);
    check_failure(shell("echo a >names && " PREDICT "--data val.h5 --class-names names"), 2,
                  "gives 1 names, but the model has 4");
    check_failure(shell(PREDICT), 2, "needs image files");
    check_failure(
        shell(RONDO "export --weights run/model.safetensors --out run/./model.safetensors"), 2,
        "would replace the weights");
    const struct outcome *exported =
        shell(RONDO "export --weights run/model.safetensors --out m.onnx");
    if (getenv("RONDO_HAS_ONNX"))
        ck_contains(succeeds(exported)->out, "images [N,3,8,6]");
    else
        check_failure(exported, 2, "libprotobuf-c-dev");
}
END_TEST

START_TEST(many_classes_show_only_the_worst)
{
    write_shard("./many.h5", 30, 4, 4, 25);
    succeeds(shell(TRAIN "--data many.h5 --steps 1 --out run"));
    const char *out = succeeds(shell(EVAL "--weights run/model.safetensors --data many.h5"))->out;
    ck_contains(out, "--json has all 25");
    ck_assert_int_eq(occurrences(out, "taken for"), 10);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("deployment commands");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, doctor_tells_tcp_from_shared_memory);
    tcase_add_test(tests, doctor_fails_after_its_report);
    tcase_add_test(tests, predictions_make_up_the_confusion_matrix);
    tcase_add_test(tests, many_classes_show_only_the_worst);
    return suite;
}
