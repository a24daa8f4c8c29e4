/* Two ranks train on real images, forced onto one family of convolution kernels, against the CPU.
 */
#include "engine/trainer/trainer.h"
#include "layers/conv/conv.h"
#include "tests/gpu/fashion.h"
#include "tests/gpu/training_result.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdio.h>
#include <stdlib.h>

#include <rondo/mpi.h>

enum { EXIT_SKIPPED = 77, WIDE = 64, WIDE_LAYERS = 3 };

static const char *const families[] = {"hopper", "cudnn"};

/* Forcing is silent where a kernel does not apply, so this reads what each pass was given. */
static void check_wide_layers_run_on(const struct program *program, const char *family)
{
    static const char *const passes[] = {"forward", "dgrad", "wgrad"};
    int wide = 0;
    for (int i = 0; i < program->operation_count; i++) {
        const struct layer *layer = &program->operations[i].layer;
        if (layer->type != &conv_layer || layer->inputs[0].c < WIDE)
            continue;
        for (int pass = 0; pass < COUNT_OF(passes); pass++) {
            char wanted[32];
            snprintf(wanted, sizeof wanted, "%s %s", passes[pass], family);
            ck_contains(layer->algorithm, wanted);
        }
        wide++;
    }
    ck_assert_int_eq(wide, WIDE_LAYERS);
}

START_TEST(forced_kernels_follow_the_cpu_as_closely_as_pytorchs_bf16_does)
{
    struct setup setup = setup_case(&fashion_case, test_path("fashion.h5"), test_group());
    const struct result cpu = train(setup);
    setup.context.device = RONDO_DEVICE_CUDA;
    setup.context.precision = RONDO_PRECISION_BF16;
    setup.context.kernel = families[_i];
    struct training training;
    ck_ok(training_begin(&setup, &training));
    check_wide_layers_run_on(&training.trainer->step.programs[0], families[_i]);
    const struct result gpu = result_of(&training);
    training_end(&training);
    check_close(&gpu, &cpu, bf16_tolerance(&fashion_case, &cpu));
    free(gpu.updates);
    free(cpu.updates);
}
END_TEST

Suite *test_suite(void)
{
    if (!fashion_is_installed()) {
        fputs("skipped: Debian's dataset-fashion-mnist is not installed\n", stderr);
        if (test_group())
            MPI_Finalize();
        exit(EXIT_SKIPPED);
    }
    Suite *suite = suite_create("Fashion-MNIST");
    tcase_add_loop_test(test_case(suite, "follows"),
                        forced_kernels_follow_the_cpu_as_closely_as_pytorchs_bf16_does, 0,
                        COUNT_OF(families));
    return suite;
}
