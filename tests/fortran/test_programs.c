/* Runs whole Fortran programs: those in $PROGRAMS, and the example $SURROGATE if it was built. */
#include "tests/cli/shell.h"

#include <stdlib.h>

#include <rondo/rondo.h>

enum { SAMPLES = 2, HEIGHT = 8, WIDTH = 6, CHANNELS = 3, CLASSES = 4 };

static void predict_in_c(float *logits)
{
    uint8_t images[SAMPLES * HEIGHT * WIDTH * CHANNELS];
    for (int i = 0; i < COUNT_OF(images); i++) {
        const int c = i % CHANNELS + 1, x = i / CHANNELS % WIDTH + 1,
                  y = i / (CHANNELS * WIDTH) % HEIGHT + 1, n = i / (CHANNELS * WIDTH * HEIGHT) + 1;
        images[i] = (uint8_t)(3 * x + 11 * y + 29 * c + 31 * n);
    }
    rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    where.device = RONDO_DEVICE_CPU;
    where.threads = 1;
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    options.weights = "model.safetensors";
    options.for_training = false;
    rondo_context *context = NULL;
    rondo_model *model = NULL;
    rondo_predictor *predictor = NULL;
    ck_ok(rondo_context_open(&where, NULL, &context));
    ck_ok(rondo_model_create(context, &options, &model));
    ck_ok(rondo_predictor_create(model, 0, &predictor));
    ck_ok(rondo_predictor_run(predictor, images, SAMPLES, logits));
    rondo_predictor_destroy(predictor);
    rondo_model_destroy(model);
    rondo_context_close(context);
}

START_TEST(a_predictor_gives_the_logits_of_c)
{
    succeeds(shell(TRAIN "--data train --steps 2 --out run && cp run/model.safetensors ."));
    float want[SAMPLES * CLASSES];
    predict_in_c(want);
    char *text = (char *)succeeds(shell("\"$PROGRAMS\"/fortran_predict"))->out;
    for (int i = 0; i < COUNT_OF(want); i++)
        ck_assert(strtod(text, &text) == want[i]);
}
END_TEST

START_TEST(a_failure_without_stat_stops_the_program)
{
    const struct outcome *outcome = shell("mkdir empty; cd empty; \"$PROGRAMS\"/fortran_predict");
    ck_assert_int_ne(outcome->status, 0);
    ck_contains(outcome->err, "rondo: ");
    ck_contains(outcome->err, "model.safetensors");
}
END_TEST

static const char *run_surrogate(int ranks, int steps, const char *checkpoint)
{
    return succeeds(
               shell("%s\"$SURROGATE\" surrogate.onnx %d %s", on_ranks(ranks), steps, checkpoint))
        ->out;
}

/* A relative error of 1 is that of a forecast of no change. */
START_TEST(the_surrogate_learns_and_resumes)
{
    const int ranks = _i;
    succeeds(shell("rm -f *broken.h5; \"$PROGRAMS\"/fortran_write_surrogate"));
    const char *out = run_surrogate(ranks, 200, "unbroken.h5");
    ck_assert_double_lt(number_after(out, "step 200: mean squared error "),
                        number_after(out, "step 1: mean squared error ") / 50);
    ck_assert_double_lt(number_after(out, "relative error "), 0.3);

    ck_assert_double_gt(number_after(run_surrogate(ranks, 3, "broken.h5"), "relative error "), 0.5);
    ck_assert_ptr_null(strstr(run_surrogate(ranks, 200, "broken.h5"), "step 1:"));
    succeeds(shell("cmp broken.h5 unbroken.h5"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("fortran");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, a_predictor_gives_the_logits_of_c);
    tcase_add_test(tests, a_failure_without_stat_stops_the_program);
    if (getenv("SURROGATE"))
        tcase_add_loop_test(tests, the_surrogate_learns_and_resumes, 1, 3);
    return suite;
}
