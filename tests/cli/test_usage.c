/* Mistakes on the command line and in --config, and help. */
#include "tests/cli/shell.h"
#include "util/numeric.h"

#include <unistd.h>

#define RUN TRAIN "--data train --out run "

static const struct {
    const char *command, *message;
} mistakes[] = {
    {RONDO, "no command"},
    {RONDO "trian", "did you mean 'train'?"},
    {RONDO "bench", "'rondo bench step'"},
    {RONDO "bench stpe", "did you mean 'bench step'?"},
    {RONDO "--lr 1 train", "a command must come before '--lr'"},
    {RONDO "train --model resnet8 --out run", "needs --data"},
    {RONDO "train --data train --out run", "needs --model"},
    {RONDO "inspect", "an argument is missing"},
    {RUN "extra", "unexpected argument 'extra'"},
    {RUN "--epoch 3", "did you mean '--epochs'?"},
    {RUN "--batch_size=3", "did you mean '--batch-size'?"},
    {RUN "-lr 1", "did you mean '--lr'?"},
    {RUN "--frobnicate", "'rondo train --help' lists"},
    {RUN "--weights w", "--weights is an option of 'rondo eval'"},
    {RUN "--lr", "--lr needs a value"},
    {RUN "--val --json", "--val needs a value"},
    {RUN "--val ''", "--val '': the value is empty"},
    {RUN "--json=1", "--json '1': expected true or false"},
    {RUN "--epochs 2x", "--epochs '2x': expected a whole number of at least 1"},
    {RUN "--epochs 0", "--epochs '0'"},
    {RUN "--epochs 1.5", "--epochs '1.5'"},
    {RUN "--seed 99999999999999999999", "64 bits"},
    {RUN "--seed -1", "--seed '-1'"},
    {RUN "--threads 4294967297", "at most 4096"},
    {RUN "--epochs 1 --steps 1", "--epochs and --steps were both given"},
    {RUN "--lr nan", "--lr 'nan'"},
    {RUN "--lr 1e39", "--lr '1e39'"},
    {RUN "--lr 0,1", "decimals take a point"},
    {RUN "--momentum 1", "below 1"},
    {RUN "--mean 0.5,", "--mean '0.5,'"},
    {RUN "--std 1,0,1", "above 0"},
    {RUN "--model resnet-18", "did you mean resnet18?"},
    {RUN "--schedule cos", "did you mean cosine?"},
    {RUN "--augment crop,filp", "did you mean flip?"},
    {RUN "--device gpu", "auto, cpu, cuda"},
    {RONDO "bench step --model resnet8 --classes 2 --shape 8", "such as 224x224x3"},
    {RUN "--config absent.json", "absent.json: No such file"},
    {RUN "--config train", "train: Is a directory"},
    {RUN "--config /dev/zero", "too large"},
};

START_TEST(a_mistake_is_named_and_nothing_is_written)
{
    const struct outcome *outcome = shell("%s", mistakes[_i].command);
    check_failure(outcome, 2, mistakes[_i].message);
    ck_assert_str_eq(outcome->out, "");
    ck_assert_int_ne(access("run", F_OK), 0);
}
END_TEST

static const struct {
    const char *json, *message;
} bad_configs[] = {
    {"", "c.json, line 1"},
    {"{\n\"lr\": 1,\n}", "c.json, line 3"},
    {"[1]", "takes an object"},
    {"{\"lr\": 1, \"lr\": 2}", "duplicate"},
    {"{\"weight_decay\": 0}", "c.json: unknown option 'weight_decay'; did you mean 'weight-decay'"},
    {"{\"epochs\": 1.5}", "c.json: \"epochs\" is '1.5'"},
    {"{\"no-shuffle\": 1}", "expected true or false"},
    {"{\"lr\": {}}", "\"lr\" must be"},
    {"{\"config\": \"c.json\"}", "cannot name another"},
};

START_TEST(a_bad_config_is_named)
{
    check_failure(shell("printf %%s '%s' >c.json; " RUN "--config c.json", bad_configs[_i].json), 2,
                  bad_configs[_i].message);
}
END_TEST

/* With no such component, MPI_Init would fail. */
#define WITHOUT_MPI "OMPI_COMM_WORLD_RANK=0 OMPI_MCA_pml=absent "

START_TEST(help_and_version_need_no_mpi)
{
#ifdef OPEN_MPI
    ck_assert_int_ne(shell(WITHOUT_MPI RONDO "inspect train")->status, 0);
#endif
    ck_contains(succeeds(shell(WITHOUT_MPI RONDO "--version"))->out, rondo_version());
    ck_contains(succeeds(shell(WITHOUT_MPI RONDO "--help"))->out, "bench allreduce  time");
    ck_contains(succeeds(shell(WITHOUT_MPI RONDO "help eval"))->out, "--weights FILE");
    const char *help = succeeds(shell(WITHOUT_MPI RONDO "train --lr fast --help"))->out;
    ck_contains(help, "--schedule cosine|constant");
    ck_contains(help, "(default: 0.9)");
    ck_assert_int_eq(occurrences(succeeds(shell(MPIRUN "-n 2 " RONDO "-h"))->out, "Usage:"), 1);
}
END_TEST

static const char *const commands[] = {
    "train",  "eval",  "pack",   "inspect", "bench step",  "bench loader",    "doctor", "predict",
    "export", "serve", "report", "scale",   "bench infer", "bench allreduce", "plan"};

START_TEST(help_fits_a_terminal_and_the_manual_has_every_flag)
{
    succeeds(shell(RONDO "%s --help >help", commands[_i]));
    ck_assert_str_eq(shell("grep '.\\{81\\}' help")->out, "");
    ck_assert_str_eq(succeeds(shell("flags=$(grep -o '^  --[a-z-]*' help) && for f in $flags; do "
                                    "grep -qw -e $f \"$SOURCE\"/docs/reference/* || echo $f; done"))
                         ->out,
                     "");
}
END_TEST

START_TEST(a_result_that_cannot_be_written_is_a_failure)
{
    check_failure(shell(RONDO "inspect train --json >/dev/full"), 1, "standard output");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("usage");
    TCase *tests = shell_case(suite);
    tcase_add_loop_test(tests, a_mistake_is_named_and_nothing_is_written, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(tests, a_bad_config_is_named, 0, COUNT_OF(bad_configs));
    tcase_add_test(tests, help_and_version_need_no_mpi);
    tcase_add_loop_test(tests, help_fits_a_terminal_and_the_manual_has_every_flag, 0,
                        COUNT_OF(commands));
    tcase_add_test(tests, a_result_that_cannot_be_written_is_a_failure);
    return suite;
}
