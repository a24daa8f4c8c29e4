/* Every kernel and candidate of one back end, against the reference, over the case tables. */
#include "core/numeric.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/pool/pool.h"
#include "tests/layers/kernel_run.h"
#include "tests/support/devices.h"
#include "tests/support/test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_CANDIDATES = 16, MANY_THREADS = 3 };

/* Errors are measured against a tensor's largest value. The fp32 bound is also the one that the
 * docs state for Winograd; bf16's allows two roundings. */
static const double FP32_BOUND = 1e-5, BF16_BOUND = 0x1p-7, FP32_FROM_BF16_BOUND = 0x1p-9;

static const struct usage usages[] = {
    {.in_place = true, .moments = true},
    {.short_batch = true, .accumulate = true},
    {.short_batch = true, .moments = true, .first_layer = true},
};

static struct device *device;

static void open_device(void)
{
    device = test_device_open();
}

static void close_device(void)
{
    device->ops->close(device);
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
                         layer->type->name, layer->name, device->name, device->forced_kernel, what,
                         (long long)i, got->values[i], want->values[i], largest);
    }
}

static double bound_for(const struct operand *operand)
{
    /* cuDNN gives the weights' gradient in the activations' type. */
    const bool by_cudnn = strcmp(device->forced_kernel, "cudnn") == 0;
    if ((by_cudnn ? device->activations : operand->type) == DTYPE_BF16)
        return BF16_BOUND;
    return device->activations == DTYPE_BF16 ? FP32_FROM_BF16_BOUND : FP32_BOUND;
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

/* Returns false, having run nothing, if the forced candidate does not apply to this case. */
static bool check_kernels(const struct layer_case *row, struct usage usage, int threads,
                          const struct operands *want, bool exactly, struct operands *got)
{
    struct layer layer;
    device->threads = threads;
    case_layer(row, device->activations, usage, &layer);
    ck_ok(layer_prepare(&layer, device));
    const bool applies =
        !device->forced_kernel[0] || strstr(layer.candidate, device->forced_kernel);
    if (applies) {
        *got = operands_make(row, &layer, usage);
        const struct operand moments = kernel_run(&layer, usage, got);
        check_results(&layer, got, want, exactly);
        const struct operand true_moments = operand_moments(&want->output, layer.output.c);
        check_close(&layer, "moments", &moments, &true_moments, bound_for(&got->output));
        free(moments.values);
        free(true_moments.values);
    }
    layer_destroy(&layer);
    return applies;
}

static const char *const *candidates_of(const struct layer_type *type)
{
    static const char *const no_choice[] = {"", NULL};
    const struct layer_kernels *kernels = device_find_kernels(device, type->kernels);
    ck_assert_msg(kernels, "%s has no kernels for %s", device->name, type->name);
    return kernels->candidates ? kernels->candidates : no_choice;
}

static void check_case(const struct layer_case *row, struct usage usage, int runs[MAX_CANDIDATES])
{
    struct layer layer;
    case_layer(row, device->activations, usage, &layer);
    struct operands want = operands_make(row, &layer, usage);
    reference_run(&layer, usage, layer_has_backward(&layer), &want);
    const char *const *candidates = candidates_of(row->type);
    int ran = 0;
    for (int i = 0; candidates[i]; i++) {
        snprintf(device->forced_kernel, sizeof device->forced_kernel, "%s", candidates[i]);
        struct operands got, threaded;
        if (!check_kernels(row, usage, 1, &want, false, &got))
            continue;
        if (device->kind == RONDO_DEVICE_CPU) {
            ck_assert(check_kernels(row, usage, MANY_THREADS, &got, true, &threaded));
            operands_free(&threaded);
        }
        operands_free(&got);
        runs[i]++;
        ran++;
    }
    ck_assert_msg(ran > 0, "no candidate took %s, %s", row->type->name, row->name);
    operands_free(&want);
    layer_destroy(&layer);
}

/* Tensor cores need bf16, and their largest tile more shared memory than some GPUs have.
 * tests/gpu_kernels checks that the cases reach every tile. A real host may lack cuDNN. */
static bool may_go_unused(const char *candidate)
{
    return strcmp(candidate, "mma_256x128") == 0 || strcmp(candidate, "cudnn") == 0 ||
           (strncmp(candidate, "mma_", 4) == 0 && device->activations != DTYPE_BF16);
}

START_TEST(kernels_match_the_reference)
{
    const struct case_table *table = &case_tables[_i];
    int runs[MAX_CANDIDATES] = {0};
    for (int i = 0; i < table->count; i++) {
        for (int usage = 0; usage < COUNT_OF(usages); usage++)
            check_case(&table->cases[i], usages[usage], runs);
    }
    /* A layer that borrows another's kernels need not reach all of their candidates. */
    const struct layer_type *type = table->cases[0].type;
    const char *const *candidates = candidates_of(type);
    for (int i = 0; candidates[i] && strcmp(type->name, type->kernels) == 0; i++)
        ck_assert_msg(runs[i] > 0 || may_go_unused(candidates[i]),
                      "no case of %s ran the candidate %s", table->name, candidates[i]);
}
END_TEST

static bool has_nan(const struct operand *operand)
{
    bool found = false;
    for (int64_t at = 0; at < operand->count; at++)
        found |= isnan(operand->values[at]);
    return found;
}

START_TEST(a_nan_reaches_the_output)
{
    const struct case_table *table = &case_tables[_i];
    for (int i = 0; i < table->count; i++) {
        const struct layer_case *row = &table->cases[i];
        if (row->bytes || row->input.n * row->input.h * row->input.w * row->input.c > 2000)
            continue;
        struct layer layer;
        device->threads = 1;
        snprintf(device->forced_kernel, sizeof device->forced_kernel, "%s",
                 candidates_of(row->type)[0]);
        case_layer(row, device->activations, (struct usage){0}, &layer);
        ck_ok(layer_prepare(&layer, device));
        struct operands got = operands_make(row, &layer, (struct usage){0});
        got.inputs[0].values[0] = NAN;
        kernel_run(&layer, (struct usage){0}, &got);
        ck_assert_msg(has_nan(&got.output), "%s, %s: the NaN vanished", table->name, row->name);
        operands_free(&got);
        layer_destroy(&layer);
    }
}
END_TEST

/* A batch norm and its reader. */
struct pair {
    struct layer norm, reader;
    struct operands of_norm, of_reader;
};

static void pair_open(const struct layer_case *row, struct tail tail, struct usage usage,
                      struct pair *pair)
{
    const struct batch_norm_config config = {tail};
    struct layer_case norm = *row;
    norm.type = &batch_norm_layer;
    norm.config = &config;
    norm.second_input = tail.residual;
    case_layer(&norm, device->activations, usage, &pair->norm);
    case_layer(row, device->activations, usage, &pair->reader);
    pair->reader.offered[pair->reader.input_count - 1] = batch_norm_offer(&pair->norm);
    /* A gradient that is added to has had another reader. */
    pair->reader.norm_unpools = !usage.accumulate && norm_may_unpool(&pair->reader, device);
    pair->of_norm = operands_make(&norm, &pair->norm, usage);
    pair->of_reader = operands_make(row, &pair->reader, usage);
}

static void pair_close(struct pair *pair)
{
    operands_free(&pair->of_norm);
    operands_free(&pair->of_reader);
    layer_destroy(&pair->norm);
    layer_destroy(&pair->reader);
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

static void run_references(const struct layer_case *row, struct tail tail, struct usage usage,
                           struct pair *want)
{
    struct pair ahead;
    pair_open(row, tail, usage, &ahead);
    pair_open(row, tail, usage, want);
    const int input = want->reader.input_count - 1;
    struct operand *gradient = &want->of_reader.input_gradients[input];
    if (want->reader.norm_unpools) /* the gradient between them is never stored, nor rounded */
        gradient->type = want->of_norm.output_gradient.type = DTYPE_F32;
    reference_run(&ahead.norm, usage, false, &ahead.of_norm);
    pass_on(&ahead.of_norm.output, &want->of_reader.inputs[input]);
    for (int i = 0; i <= usage.twice; i++) {
        reference_run(&want->reader, usage, true, &want->of_reader);
        pass_on(gradient, gradient);
    }
    pass_on(gradient, &want->of_norm.output_gradient);
    reference_run(&want->norm, usage, true, &want->of_norm);
    pair_close(&ahead);
}

static void check_pair(const struct pair *want, struct pair *got, bool exactly)
{
    forget(&got->of_norm.output);
    forget(&got->of_reader.input_gradients[got->reader.input_count - 1]);
    for (int i = 0; i < got->reader.parameter_count; i++) {
        if (got->reader.parameters[i].role != PARAMETER_TRAINED)
            forget(&got->of_reader.sums[i]); /* the reference repeats forward with backward */
    }
    check_results(&got->reader, &got->of_reader, &want->of_reader, exactly);
    check_results(&got->norm, &got->of_norm, &want->of_norm, exactly);
}

/* Returns false, having run nothing, if the forced candidate does not apply to this case. */
static bool run_pair(struct pair *pair, struct usage usage, int threads)
{
    device->threads = threads;
    ck_ok(layer_prepare(&pair->norm, device));
    ck_ok(layer_prepare(&pair->reader, device));
    if (device->forced_kernel[0] && !strstr(pair->reader.candidate, device->forced_kernel))
        return false;
    kernel_run_pair(&pair->norm, &pair->reader, usage, &pair->of_norm, &pair->of_reader);
    return true;
}

static void check_reader(const struct layer_case *row, struct tail tail, struct usage usage)
{
    struct pair want, got, threaded;
    run_references(row, tail, usage, &want);
    for (const char *const *name = candidates_of(row->type); *name; name++) {
        snprintf(device->forced_kernel, sizeof device->forced_kernel, "%s", *name);
        pair_open(row, tail, usage, &got);
        pair_open(row, tail, usage, &threaded);
        if (run_pair(&got, usage, 1)) {
            check_pair(&want, &got, false);
            if (device->kind == RONDO_DEVICE_CPU && run_pair(&threaded, usage, MANY_THREADS))
                check_pair(&got, &threaded, true);
        }
        pair_close(&got);
        pair_close(&threaded);
    }
    pair_close(&want);
}

START_TEST(a_reader_does_the_jobs_of_the_norm_before_it)
{
    const struct layer_case *row = &reader_table.cases[_i];
    const struct usage plain = {.in_place = true, .moments = true};
    check_reader(row, (struct tail){.relu = true}, plain);
    if (row->type == &max_pool_layer)
        check_reader(row, (struct tail){0}, (struct usage){.short_batch = true});
    check_reader(row, (struct tail){0}, (struct usage){.short_batch = true, .accumulate = true});
    check_reader(row, (struct tail){.residual = true, .relu = true}, plain);
    check_reader(row, (struct tail){.residual = true, .relu = true},
                 (struct usage){.short_batch = true, .accumulate = true, .twice = true});
}
END_TEST

/* The norm spreads it over a channel, which a ReLU that is applied on load must not turn into 0. */
START_TEST(a_nan_reaches_the_readers_output)
{
    const struct layer_case *row = &reader_table.cases[_i];
    if (row->input.n * row->input.h * row->input.w * row->input.c > 8000)
        return;
    const struct usage usage = {0};
    for (const char *const *name = candidates_of(row->type); *name; name++) {
        snprintf(device->forced_kernel, sizeof device->forced_kernel, "%s", *name);
        struct pair pair;
        pair_open(row, (struct tail){.relu = true}, usage, &pair);
        pair.of_norm.inputs[0].values[0] = NAN;
        ck_assert_msg(!run_pair(&pair, usage, 1) || has_nan(&pair.of_reader.output),
                      "%s, %s: the NaN vanished", row->name, *name);
        pair_close(&pair);
    }
}
END_TEST

/* One Check case a layer, so that CK_RUN_CASE=conv runs that layer alone. */
Suite *test_suite(void)
{
    Suite *suite = suite_create("kernels");
    for (int i = 0; i < case_table_count; i++) {
        TCase *tests = test_case(suite, case_tables[i].name);
        tcase_add_unchecked_fixture(tests, open_device, close_device);
        tcase_add_loop_test(tests, kernels_match_the_reference, i, i + 1);
        tcase_add_loop_test(tests, a_nan_reaches_the_output, i, i + 1);
    }
    TCase *readers = test_case(suite, reader_table.name);
    tcase_add_unchecked_fixture(readers, open_device, close_device);
    tcase_add_loop_test(readers, a_reader_does_the_jobs_of_the_norm_before_it, 0,
                        reader_table.count);
    tcase_add_loop_test(readers, a_nan_reaches_the_readers_output, 0, reader_table.count);
    return suite;
}
