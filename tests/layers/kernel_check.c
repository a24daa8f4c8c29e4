#include "tests/layers/kernel_check.h"

#include "layers/batch_norm/batch_norm.h"
#include "layers/conv/cuda/depth.h"
#include "layers/pool/pool.h"
#include "layers/rearrange/rearrange.h"
#include "tests/layers/kernel_run.h"
#include "tests/support/devices.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MANY_THREADS = 3 };

/* Errors are measured against a tensor's largest value. The fp32 bound is also the one that the
 * docs state for Winograd; bf16's allows two roundings. */
static const double FP32_BOUND = 1e-5, BF16_BOUND = 0x1p-7, FP32_FROM_BF16_BOUND = 0x1p-9;

struct device *test_device;
const char *checked_family;
struct coverage coverage[MAX_ALGORITHMS];

void open_device(void)
{
    test_device = test_device_open();
    operands_fit_bf16 = test_device->products != PRODUCTS_FP32;
}

void close_device(void)
{
    test_device->ops->close(test_device);
}

const char *const *algorithms_of(const struct layer_type *type)
{
    static const char *const no_choice[MAX_ALGORITHMS + 1] = {""};
    const struct layer_kernels *kernels = device_find_kernels(test_device, type->kernels);
    ck_assert_msg(kernels, "%s has no kernels for %s", test_device->name, type->name);
    return kernels->algorithms ? kernels->algorithms : no_choice;
}

/* Forces the first algorithm from *index that is to be checked, if there is one. */
static bool force_next(const struct layer_type *type, int *index)
{
    const char *const *names = algorithms_of(type);
    while (*index < MAX_ALGORITHMS && names[*index] && checked_family &&
           !kernel_has_name(names[*index], checked_family))
        ++*index;
    ck_assert_int_lt(*index, MAX_ALGORITHMS);
    snprintf(test_device->forced_kernel, sizeof test_device->forced_kernel, "%s",
             names[*index] ? names[*index] : "");
    return names[*index] != NULL;
}

/* Prepares a layer, and says whether the forced algorithm takes any pass of it. */
static bool prepare_forced(struct layer *layer, int algorithm)
{
    static const char *const passes[] = {"forward", "dgrad", "wgrad"};
    struct coverage *counts = &coverage[algorithm];
    ck_ok(layer_prepare(layer, test_device));
    if (test_device->forced_kernel[0] && !strstr(layer->algorithm, test_device->forced_kernel))
        return false;
    for (int i = 0; layer->algorithm && i < COUNT_OF(passes); i++) {
        char wanted[64];
        snprintf(wanted, sizeof wanted, "%s %s", passes[i], test_device->forced_kernel);
        counts->passes[i] += strstr(layer->algorithm, wanted) != NULL;
    }
    counts->layers++;
    counts->applies += layer->taken[layer->input_count - 1].prologue;
    counts->fuses_drelu += layer->taken[layer->input_count - 1].epilogue;
    return true;
}

static void check_close(const struct layer *layer, const char *what, const struct operand *got,
                        const struct operand *want, double bound)
{
    if (!got->values)
        return;
    double largest = 0;
    for (int64_t i = 0; i < want->count; i++)
        largest = fmax(largest, fabs(want->values[i]));
    for (int64_t i = 0; i < want->count; i++) {
        if (!(fabs(got->values[i] - want->values[i]) <= bound * largest))
            ck_abort_msg("%s, %s, on %s %s: %s[%lld] is %.9g, not %.9g (the largest is %.3g)",
                         layer->type->name, layer->name, test_device->name,
                         test_device->forced_kernel, what, (long long)i, got->values[i],
                         want->values[i], largest);
    }
}

/* Operands are drawn so that a CPU's bf16 products are exact, but those that a norm makes are not.
 */
static bool behind_norm;

static double bound_for(const struct operand *operand)
{
    if (behind_norm && test_device->products != PRODUCTS_FP32)
        return BF16_BOUND;
    /* cuDNN gives the weights' gradient in the activations' type. */
    const bool by_cudnn = strcmp(test_device->forced_kernel, "cudnn") == 0;
    if ((by_cudnn ? test_device->activations : operand->type) == DTYPE_BF16)
        return BF16_BOUND;
    return test_device->activations == DTYPE_BF16 ? FP32_FROM_BF16_BOUND : FP32_BOUND;
}

static void check_results(const struct layer *layer, const struct operands *got,
                          const struct operands *want, bool exactly)
{
    const double scale = exactly ? 0 : 1;
    check_close(layer, "output", &got->output, &want->output, scale * bound_for(&got->output));
    for (int i = 0; i < layer->input_count; i++)
        check_close(layer, i ? "residual gradient" : "input gradient", &got->input_gradients[i],
                    &want->input_gradients[i], scale * bound_for(&got->input_gradients[i]));
    for (int i = 0; i < layer->parameter_count; i++)
        check_close(layer, layer->parameters[i].name, &got->sums[i], &want->sums[i],
                    scale * bound_for(&got->sums[i]));
}

/* Returns false, having run nothing, if the forced algorithm does not apply to this case. */
static bool check_kernels(const struct layer_case *row, struct usage usage, int algorithm,
                          int threads, const struct operands *want, bool exactly,
                          struct operands *got)
{
    struct layer layer;
    test_device->threads = threads;
    case_layer(row, test_device->activations, usage, &layer);
    const bool applies = prepare_forced(&layer, algorithm);
    if (applies) {
        *got = operands_make(row, &layer, usage);
        const struct operand stats = kernel_run(&layer, usage, got);
        check_results(&layer, got, want, exactly);
        const struct operand true_stats = operand_stats(&want->output, layer.output.c);
        check_close(&layer, "moments", &stats, &true_stats, bound_for(&got->output));
        free(stats.values);
        free(true_stats.values);
    }
    layer_destroy(&layer);
    return applies;
}

void check_case(const struct layer_case *row, struct usage usage)
{
    struct layer layer;
    case_layer(row, test_device->activations, usage, &layer);
    struct operands want = operands_make(row, &layer, usage);
    reference_run(&layer, usage, layer_has_backward(&layer), &want);
    int ran = 0;
    for (int i = 0; force_next(row->type, &i); i++) {
        struct operands got, threaded;
        if (!check_kernels(row, usage, i, 1, &want, false, &got))
            continue;
        if (test_device->kind == RONDO_DEVICE_CPU) {
            ck_assert(check_kernels(row, usage, i, MANY_THREADS, &got, true, &threaded));
            operands_free(&threaded);
        }
        operands_free(&got);
        ran++;
    }
    ck_assert_msg(ran > 0, "no algorithm took %s, %s", row->type->name, row->name);
    operands_free(&want);
    layer_destroy(&layer);
}

/* A batch norm and its consumer. */
struct pair {
    struct layer norm, consumer;
    struct operands of_norm, of_consumer; /* made only once they are needed */
    const struct layer_case *row;
};

static void pair_open(const struct layer_case *row, struct post_ops post_ops, struct usage usage,
                      struct pair *pair)
{
    const struct batch_norm_config config = {.post_ops = post_ops};
    struct layer_case norm = *row;
    norm.type = &batch_norm_layer;
    norm.config = &config;
    norm.second_input = post_ops.residual;
    *pair = (struct pair){.row = row};
    case_layer(&norm, test_device->activations, usage, &pair->norm);
    case_layer(row, test_device->activations, usage, &pair->consumer);
    pair->consumer.offered[pair->consumer.input_count - 1] = batch_norm_offer(&pair->norm);
    /* A gradient that is added to has had another consumer. */
    pair->consumer.norm_unpools =
        !usage.accumulate && norm_may_unpool(&pair->consumer, test_device);
}

static void pair_fill(struct pair *pair, struct usage usage)
{
    pair->of_norm = operands_make(pair->row, &pair->norm, usage);
    pair->of_consumer = operands_make(pair->row, &pair->consumer, usage);
}

static void pair_close(struct pair *pair)
{
    operands_free(&pair->of_norm);
    operands_free(&pair->of_consumer);
    layer_destroy(&pair->norm);
    layer_destroy(&pair->consumer);
}

/* Moves a tensor from one reference to the next, rounding it as storing it would. */
static void pass_on(const struct operand *from, struct operand *to)
{
    for (int64_t i = 0; i < from->count; i++) {
        const float value = (float)from->values[i];
        to->values[i] = to->type == DTYPE_BF16 ? bf16_to_float(bf16_from_float(value)) : value;
    }
}

static void forget(struct operand *operand)
{
    free(operand->values);
    operand->values = NULL;
}

static void run_references(const struct layer_case *row, struct post_ops post_ops,
                           struct usage usage, struct pair *want)
{
    struct pair ahead;
    pair_open(row, post_ops, usage, &ahead);
    pair_open(row, post_ops, usage, want);
    ahead.of_norm = operands_make(row, &ahead.norm, usage);
    pair_fill(want, usage);
    const int input = want->consumer.input_count - 1;
    struct operand *gradient = &want->of_consumer.input_gradients[input];
    if (want->consumer.norm_unpools) /* the gradient between them is never stored, nor rounded */
        gradient->type = want->of_norm.output_gradient.type = DTYPE_F32;
    reference_run(&ahead.norm, usage, false, &ahead.of_norm);
    pass_on(&ahead.of_norm.output, &want->of_consumer.inputs[input]);
    for (int i = 0; i <= usage.twice; i++) {
        reference_run(&want->consumer, usage, true, &want->of_consumer);
        pass_on(gradient, gradient);
    }
    pass_on(gradient, &want->of_norm.output_gradient);
    reference_run(&want->norm, usage, true, &want->of_norm);
    pair_close(&ahead);
}

static void check_pair(const struct pair *want, struct pair *got, bool exactly)
{
    forget(&got->of_norm.output);
    forget(&got->of_consumer.input_gradients[got->consumer.input_count - 1]);
    for (int i = 0; i < got->consumer.parameter_count; i++) {
        if (got->consumer.parameters[i].role != PARAMETER_TRAINED)
            forget(&got->of_consumer.sums[i]); /* the reference repeats forward with backward */
    }
    /* An unfolded gradient is rounded once for each plane, and a transposed convolution's before it
     * is added, so neither as the reference's is. */
    const struct conv_config *conv =
        got->consumer.type == &conv_layer ? got->consumer.config : NULL;
    const bool rounds_twice = conv && (conv->transposed || conv_unfolds(&got->consumer));
    for (int i = NORM_WEIGHT; rounds_twice && i <= NORM_BIAS; i++)
        got->of_norm.sums[i].type = test_device->activations;
    behind_norm = true;
    check_results(&got->consumer, &got->of_consumer, &want->of_consumer, exactly);
    check_results(&got->norm, &got->of_norm, &want->of_norm, exactly);
    behind_norm = false;
}

/* Returns false, having run nothing, if the forced algorithm does not apply to this case. */
static bool run_pair(struct pair *pair, struct usage usage, int algorithm, int threads,
                     bool with_nan)
{
    test_device->threads = threads;
    ck_ok(layer_prepare(&pair->norm, test_device));
    if (!prepare_forced(&pair->consumer, algorithm))
        return false;
    pair_fill(pair, usage);
    if (with_nan)
        pair->of_norm.inputs[0].values[0] = NAN;
    kernel_run_pair(&pair->norm, &pair->consumer, usage, &pair->of_norm, &pair->of_consumer);
    return true;
}

void check_consumer(const struct layer_case *row, struct post_ops post_ops, struct usage usage)
{
    struct pair want, got, threaded;
    run_references(row, post_ops, usage, &want);
    for (int i = 0; force_next(row->type, &i); i++) {
        pair_open(row, post_ops, usage, &got);
        pair_open(row, post_ops, usage, &threaded);
        if (run_pair(&got, usage, i, 1, false)) {
            check_pair(&want, &got, false);
            if (test_device->kind == RONDO_DEVICE_CPU &&
                run_pair(&threaded, usage, i, MANY_THREADS, false))
                check_pair(&got, &threaded, true);
        }
        pair_close(&got);
        pair_close(&threaded);
    }
    pair_close(&want);
}

void check_case_in_each_usage(const struct layer_case *row)
{
    check_case(row, (struct usage){.in_place = true, .stats = true});
    check_case(row, (struct usage){.short_batch = true, .accumulate = true});
    check_case(row, (struct usage){.short_batch = true, .stats = true, .first_layer = true});
}

void check_consumer_behind_each_norm(const struct layer_case *row)
{
    const struct usage plain = {.in_place = true, .stats = true};
    check_consumer(row, (struct post_ops){.relu = true}, plain);
    if (row->type == &max_pool_layer)
        check_consumer(row, (struct post_ops){0}, (struct usage){.short_batch = true});
    check_consumer(row, (struct post_ops){0},
                   (struct usage){.short_batch = true, .accumulate = true});
    check_consumer(row, (struct post_ops){.residual = true, .relu = true}, plain);
    check_consumer(row, (struct post_ops){.residual = true, .relu = true},
                   (struct usage){.short_batch = true, .accumulate = true, .twice = true});
}

static bool has_nan(const struct operand *operand)
{
    bool found = false;
    for (int64_t at = 0; at < operand->count; at++)
        found |= isnan(operand->values[at]);
    return found;
}

int check_nan_reaches_output(const struct layer_case *row)
{
    int ran = 0;
    test_device->threads = 1;
    for (int i = 0; force_next(row->type, &i); i++) {
        struct layer layer;
        case_layer(row, test_device->activations, (struct usage){0}, &layer);
        if (prepare_forced(&layer, i)) {
            struct operands got = operands_make(row, &layer, (struct usage){0});
            got.inputs[0].values[row->type == &slice_layer ? strided_of(&layer)->offset : 0] = NAN;
            kernel_run(&layer, (struct usage){0}, &got);
            ck_assert_msg(has_nan(&got.output), "%s, %s, %s: the NaN vanished", row->type->name,
                          row->name, test_device->forced_kernel);
            operands_free(&got);
            ran++;
        }
        layer_destroy(&layer);
    }
    return ran;
}

void check_nan_reaches_consumers_output(const struct layer_case *row)
{
    const struct usage usage = {0};
    for (int i = 0; force_next(row->type, &i); i++) {
        struct pair pair;
        pair_open(row, (struct post_ops){.relu = true}, usage, &pair);
        ck_assert_msg(!run_pair(&pair, usage, i, 1, true) || has_nan(&pair.of_consumer.output),
                      "%s, %s: the NaN vanished", row->name, test_device->forced_kernel);
        pair_close(&pair);
    }
}
