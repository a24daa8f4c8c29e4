/* The commands on networks that are not built in. The shell's shards suit the recorded one. */
#include "tests/cli/shell.h"
#include "tests/onnx/fixture.h"

#define OWN                                                                                    \
    RONDO "train --device cpu --threads 1 --data train --val val.h5 --batch-size 8 --steps 6 " \
          "--micro-batch 2 --reproducible --json "

START_TEST(an_onnx_file_trains_alike_on_any_ranks_and_is_then_not_needed)
{
    succeeds(shell("cp '" FILES "torchscript.onnx' net.onnx"));
    succeeds(shell(OWN "--model net.onnx --out whole"));
    const double loss = number_at(json_array_get(read_records("whole", "eval"), 1), "loss");
    succeeds(shell("%s" OWN "--model net.onnx --out parts --stop-after 3", on_ranks(2)));
    succeeds(
        shell("%s" RONDO "train --config parts/config.json --resume --stop-after 6", on_ranks(3)));
    succeeds(shell("cmp whole/model.safetensors parts/model.safetensors && rm net.onnx"));

    const json_t *scores =
        last_line_json(shell(EVAL "--weights whole/model.safetensors --data val.h5 --json"));
    ck_assert_double_eq_tol(number_at(scores, "loss"), loss, 1e-5);
    ck_contains(succeeds(shell(RONDO "inspect whole/model.safetensors"))->out, "838 parameters");
    succeeds(shell(RONDO "export --weights whole/model.safetensors --out own.onnx"));
    ck_assert_double_eq(
        number_at(last_line_json(shell(RONDO "inspect own.onnx --json")), "parameters"), 838);

    write_shard("three.h5", 16, 8, 6, 3);
    ck_contains(succeeds(shell(RONDO "train --device cpu --init whole/model.safetensors --data "
                                     "three.h5 --batch-size 8 --steps 1 --out tuned"))
                    ->err,
                "the last layer starts afresh");
}
END_TEST

static const struct {
    const char *flags, *message;
} refusals[] = {
    {"--model absent.onnx", "cannot import absent.onnx: No such file"},
    {"--model net.pt", "or a file whose name ends in .onnx"},
    {"--model net.onnx --size 9", "it takes [N,3,8,6]"},
    {"--model net.onnx --data five.h5", "gives 4 logits, but there are 5 classes"},
    {"--model net.onnx --zero-init-residual", "set them in PyTorch"},
};

START_TEST(what_does_not_fit_is_refused)
{
    succeeds(shell("cp '" FILES "torchscript.onnx' net.onnx"));
    write_shard("five.h5", 16, 8, 6, 5);
    check_failure(shell(OWN "--out refused %s", refusals[_i].flags), 2, refusals[_i].message);
}
END_TEST

START_TEST(the_weights_of_a_callers_own_loop_serve_the_commands)
{
    rondo_graph *graph = NULL;
    ck_ok(rondo_graph_create(&graph));
    const rondo_value x = rondo_tanh(graph, rondo_input(graph, 8, 6, 3));
    const rondo_value logits = rondo_linear(graph, "head", x, 4);
    rondo_cross_entropy(graph, logits, rondo_label_input(graph));
    rondo_network *network = network_of(graph, false);
    ck_ok(rondo_network_save(network, "own.safetensors"));
    rondo_network_destroy(network);
    const json_t *scores =
        last_line_json(shell(EVAL "--weights own.safetensors --data val.h5 --json"));
    ck_assert_double_eq_tol(number_at(scores, "loss"), log(4), 0.3);
    succeeds(
        shell(RONDO "predict --device cpu --weights own.safetensors --data val.h5 --out p.h5"));
    ck_contains(succeeds(shell(RONDO "export --weights own.safetensors --out own.onnx"))->out,
                "images [N,3,8,6], as stored, give logits [N,4]");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("own networks");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, an_onnx_file_trains_alike_on_any_ranks_and_is_then_not_needed);
    tcase_add_loop_test(tests, what_does_not_fit_is_refused, 0, COUNT_OF(refusals));
    tcase_add_test(tests, the_weights_of_a_callers_own_loop_serve_the_commands);
    return suite;
}
