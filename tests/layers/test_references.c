/* Each reference's backward is the derivative of its forward. */
#include "core/random.h"
#include "tests/layers/reference.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdlib.h>

/* The number whose gradient backward gives: the output, weighted by the output's gradient. */
static double objective(const struct layer *layer, struct operands *operands)
{
    reference_run(layer, (struct usage){0}, false, operands);
    double sum = 0;
    for (int64_t i = 0; i < operands->output.count; i++)
        sum += operands->output.values[i] * operands->output_gradient.values[i];
    return sum;
}

/* Moves all of `variable` along one random direction, so a fault in any element shows. */
static void check_derivative(const struct layer *layer, struct operands *operands,
                             struct operand *variable, const double *gradient, const char *what)
{
    const double step = 1e-7;
    const struct random start = random_stream(2, RANDOM_SYNTHETIC, 0, 0);
    const double moves[] = {step, -2 * step, step};
    double values[2], predicted = 0, norm = 0;
    for (int move = 0; move < COUNT_OF(moves); move++) {
        struct random random = start;
        for (int64_t i = 0; i < variable->count; i++) {
            const double direction = 2 * random_uniform(&random) - 1;
            variable->values[i] += moves[move] * direction;
            predicted += move == 0 ? gradient[i] * direction : 0;
            norm += move == 0 ? gradient[i] * gradient[i] : 0;
        }
        if (move < 2)
            values[move] = objective(layer, operands);
    }
    const double measured = (values[0] - values[1]) / (2 * step);
    ck_assert_msg(fabs(measured - predicted) <= 1e-5 * (1 + sqrt(norm)),
                  "%s, %s: the derivative along %s is %.9g, but backward gives %.9g",
                  layer->type->name, layer->name, what, measured, predicted);
}

static void check_case(const struct layer_case *row)
{
    struct layer layer;
    case_layer(row, DTYPE_F32, (struct usage){0}, &layer);
    if (layer_has_backward(&layer) && !row->ties) { /* at a tie there is no derivative */
        struct operands solved = operands_make(row, &layer, (struct usage){0});
        struct operands probed = operands_make(row, &layer, (struct usage){0});
        for (int i = 0; i < layer.parameter_count && solved.sums[i].values; i++)
            memset(solved.sums[i].values, 0, (size_t)solved.sums[i].count * sizeof(double));
        reference_run(&layer, (struct usage){0}, true, &solved);
        for (int i = 0; i < layer.input_count; i++) {
            if (layer.needs_gradient[i])
                check_derivative(&layer, &probed, &probed.inputs[i],
                                 solved.input_gradients[i].values, "an input");
        }
        for (int i = 0; i < layer.parameter_count; i++) {
            if (layer.parameters[i].role == PARAMETER_TRAINED)
                check_derivative(&layer, &probed, &probed.parameters[i], solved.sums[i].values,
                                 layer.parameters[i].name);
        }
        operands_free(&solved);
        operands_free(&probed);
    }
    layer_destroy(&layer);
}

START_TEST(backward_matches_finite_differences)
{
    for (int i = 0; i < case_tables[_i].count; i++)
        check_case(&case_tables[_i].cases[i]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("references");
    tcase_add_loop_test(test_case(suite, "derivatives"), backward_matches_finite_differences, 0,
                        case_table_count);
    return suite;
}
