#include "layers/cuda/vector.cuh"

extern "C" {
#include "layers/conv/cuda/autotune/benchmark.h"
#include "layers/cuda/reduce.h"
}

using benchmark_tensor = conv_benchmark::benchmark_tensor;

/* Relative to 1 + the expected magnitude. bf16 allows for two roundings on each side, fp32's whole
 * numbers are exact, and batch statistics are not whole numbers. */
constexpr float BF16_TOLERANCE = 0x1p-6F, FP32_TOLERANCE = 1e-6F, STATS_TOLERANCE = 1e-3F;

constexpr int VALUES_PER_THREAD = 16;

/* Calls visit(index) for this thread's share of a tensor that `threads` cover. */
template <typename Visit>
static DEVICE void for_my_values(int64_t threads, int64_t count, Visit visit)
{
    if (thread_item() >= threads)
        return;
#pragma unroll 1
    for (int64_t at = thread_item(); at < count; at += threads)
        visit(at);
}

static DEVICE uint32_t hash_of(int64_t index, uint32_t seed)
{
    uint32_t hash = ((uint32_t)index + (seed << 24)) * 0x9e3779b1U;
    hash = (hash ^ hash >> 15) * 0x85ebca6bU;
    return (hash ^ hash >> 13) * 0xc2b2ae35U;
}

static __global__ void fill_mask(int64_t count, uint8_t *mask)
{
    if (thread_item() < count)
        mask[thread_item()] = (uint8_t)(hash_of(thread_item(), BENCHMARK_NORM) >> 24);
}

/* With -2, -1, 1 and 2. There are no zeros, so every product counts. */
template <typename Element>
static __global__ void fill_tensor(int64_t threads, int64_t count, uint32_t seed, Element *to)
{
    for_my_values(threads, count, [&](int64_t at) {
        const uint32_t hash = hash_of(at, seed);
        to[at] = narrow<Element>({{(hash >> 31 ? -1.F : 1.F) * (hash >> 30 & 1 ? 2.F : 1.F)}});
    });
}

template <typename Element>
static __global__ void compare_tensors(int64_t threads, int64_t count, const Element *actual,
                                       const Element *expected, float tolerance, int32_t *differs)
{
    bool close = true;
    for_my_values(threads, count, [&](int64_t at) {
        const float got = widen(actual[at])[0], want = widen(expected[at])[0];
        close &= fabsf(got - want) <= tolerance * (1 + fabsf(want));
    });
    if (!close)
        atomicOr(differs, 1);
}

static int64_t bytes_of(benchmark_tensor tensor)
{
    return tensor.count * dtype_bytes(tensor.type);
}

template <typename Element>
static rondo_status fill_as(struct device *device, benchmark_tensor tensor, uint32_t seed)
{
    return LAUNCH_ITEMS(fill_tensor<Element>, device, bytes_of(tensor),
                        ceil_div(tensor.count, VALUES_PER_THREAD), tensor.count, seed,
                        (Element *)tensor.data);
}

static rondo_status fill(const struct conv_benchmark *benchmark, int buffer)
{
    const benchmark_tensor tensor = benchmark->buffers[buffer];
    if (tensor.count == 0)
        return RONDO_OK;
    return FOR_ELEMENT(tensor.type, fill_as)(benchmark->problem->device, tensor, (uint32_t)buffer);
}

template <typename Element>
static rondo_status compare_as(const struct conv_benchmark *benchmark, benchmark_tensor actual,
                               benchmark_tensor expected, float tolerance)
{
    return LAUNCH_ITEMS(compare_tensors<Element>, benchmark->problem->device, 2 * bytes_of(actual),
                        ceil_div(actual.count, VALUES_PER_THREAD), actual.count,
                        (const Element *)actual.data, (const Element *)expected.data, tolerance,
                        (int32_t *)benchmark->buffers[BENCHMARK_VERDICT].data);
}

/* All bits set is a NaN in both types. */
static rondo_status poison(const struct conv_benchmark *benchmark, enum benchmark_buffer buffer)
{
    const benchmark_tensor tensor = benchmark->buffers[buffer];
    if (tensor.count == 0)
        return RONDO_OK;
    return CUDA_CALL(cudaMemsetAsync(tensor.data, 0xff, (size_t)bytes_of(tensor),
                                     cuda_compute_stream(benchmark->problem->device)));
}

static void size_buffers(struct conv_benchmark *benchmark, int64_t workspace_bytes)
{
    const struct conv_problem *problem = benchmark->problem;
    const enum dtype type = problem->x.type;
    const int64_t k = problem->y.c;
    const benchmark_tensor x = {type, problem->x.n * shape_sample_elements(problem->x), nullptr};
    const benchmark_tensor y = {type, problem->y.n * shape_sample_elements(problem->y), nullptr};
    const benchmark_tensor w = {type, k * conv_patch(problem), nullptr};
    const benchmark_tensor dw = {DTYPE_F32, w.count, nullptr}, pair = {DTYPE_F32, 2 * k, nullptr};
    const benchmark_tensor none = {};
    const enum conv_pass pass = benchmark->pass;
    const bool forward = pass == CONV_FORWARD;
    benchmark_tensor *buffers = benchmark->buffers;
    const bool fusion = conv_has_fusion(problem, pass), fuses_drelu = fusion && pass == CONV_DGRAD;
    const int64_t saved_bytes =
        norm_mask_offset(problem->x.c) + (problem->norm.residual ? x.count / bf16x8::N : 0);
    buffers[BENCHMARK_X] = pass == CONV_DGRAD && !fuses_drelu ? none : x;
    buffers[BENCHMARK_NORM] = {DTYPE_F32, fusion ? ceil_div(saved_bytes, sizeof(float)) : 0,
                               nullptr};
    buffers[BENCHMARK_NORMALIZED] = fusion && !fuses_drelu ? x : none;
    buffers[BENCHMARK_W] = pass == CONV_WGRAD ? none : w;
    buffers[BENCHMARK_DY] = forward && !problem->post_ops.residual ? none : y;
    buffers[BENCHMARK_AFFINE] = forward && problem->affine ? pair : none;
    buffers[BENCHMARK_RESULT] = forward ? y : pass == CONV_DGRAD ? x : dw;
    buffers[BENCHMARK_STATS] = forward && problem->stats ? pair : none;
    if (fuses_drelu) {
        buffers[BENCHMARK_STATS] = {DTYPE_F32, 2 * problem->x.c, nullptr};
        workspace_bytes =
            max64(workspace_bytes, cuda_reduce_workspace(problem->device, problem->x));
    }
    buffers[BENCHMARK_EXPECTED_RESULT] = buffers[BENCHMARK_RESULT];
    buffers[BENCHMARK_EXPECTED_STATS] = buffers[BENCHMARK_STATS];
    buffers[BENCHMARK_WORKSPACE] = {DTYPE_U8, workspace_bytes, nullptr};
    buffers[BENCHMARK_VERDICT] = {DTYPE_I32, 1, nullptr};
    buffers[BENCHMARK_EVICTOR] = {DTYPE_U8, 2 * (int64_t)cuda_device_of(problem->device)->l2_bytes,
                                  nullptr};
}

rondo_status conv_benchmark_open(struct conv_benchmark *benchmark,
                                 const struct conv_problem *problem, enum conv_pass pass,
                                 int64_t workspace_bytes)
{
    *benchmark = {problem, pass, BENCHMARK_OVERWRITES, nullptr, {}};
    int64_t bytes = 0;
    size_buffers(benchmark, workspace_bytes);
    for (const benchmark_tensor &tensor : benchmark->buffers)
        bytes += round_up(bytes_of(tensor), TENSOR_ALIGNMENT);
    TRY(problem->device->ops->allocate(problem->device, MEMORY_DEVICE, bytes, &benchmark->memory));
    char *next = (char *)benchmark->memory;
    for (benchmark_tensor &tensor : benchmark->buffers) {
        tensor.data = tensor.count > 0 ? next : nullptr;
        next += round_up(bytes_of(tensor), TENSOR_ALIGNMENT);
    }
    for (int buffer = 0; buffer < BENCHMARK_RESULT; buffer++)
        TRY(fill(benchmark, buffer));
    const benchmark_tensor saved = benchmark->buffers[BENCHMARK_NORM];
    const int64_t offset = norm_mask_offset(problem->x.c), mask_bytes = bytes_of(saved) - offset;
    if (mask_bytes <= 0)
        return RONDO_OK;
    return LAUNCH_ITEMS(fill_mask, problem->device, mask_bytes, mask_bytes,
                        (uint8_t *)saved.data + offset);
}

void conv_benchmark_close(struct conv_benchmark *benchmark)
{
    benchmark->problem->device->ops->release(benchmark->problem->device, MEMORY_DEVICE,
                                             benchmark->memory);
}

static struct fused_norm link_of(const struct conv_benchmark *benchmark, enum benchmark_buffer sums)
{
    const benchmark_tensor *buffers = benchmark->buffers;
    return fused_norm_make(
        benchmark->problem->norm, benchmark->problem->x.c,
        {buffers[BENCHMARK_X].data, buffers[BENCHMARK_NORM].data, buffers[sums].data, false});
}

static rondo_status drelu_result(const struct conv_benchmark *benchmark, enum benchmark_buffer sums,
                                 bool stores)
{
    return norm_drelu_alone(benchmark->problem->device, benchmark->problem->x,
                            link_of(benchmark, sums), benchmark->buffers[BENCHMARK_RESULT].data,
                            stores, benchmark->buffers[BENCHMARK_WORKSPACE].data);
}

/* A norm that masks for itself only reads the gradient, so only a `checked` run stores it. */
static rondo_status run_beside_job(const struct conv_benchmark *benchmark,
                                   const struct conv_plan *plan, struct conv_operands operands,
                                   bool checked)
{
    const struct conv_problem *problem = benchmark->problem;
    if (benchmark->pass == CONV_DGRAD) {
        TRY(conv_plan_run(plan, operands));
        return drelu_result(benchmark, BENCHMARK_STATS, checked);
    }
    void *normalized = benchmark->buffers[BENCHMARK_NORMALIZED].data;
    if (checked || benchmark->pass == CONV_FORWARD)
        TRY(norm_apply_alone(problem->device, problem->x, link_of(benchmark, BENCHMARK_STATS),
                             operands.x, normalized));
    operands.x = normalized;
    return conv_plan_run(plan, operands);
}

static rondo_status run_plan(const struct conv_benchmark *benchmark, const struct conv_plan *plan,
                             bool checked)
{
    const benchmark_tensor *buffers = benchmark->buffers;
    struct conv_operands operands = {};
    operands.batch = benchmark->problem->x.n;
    operands.x = buffers[BENCHMARK_X].data;
    operands.w = buffers[BENCHMARK_W].data;
    operands.result = buffers[BENCHMARK_RESULT].data;
    operands.affine = (const float *)buffers[BENCHMARK_AFFINE].data;
    operands.stats = (float *)buffers[BENCHMARK_STATS].data;
    operands.workspace = buffers[BENCHMARK_WORKSPACE].data;
    (benchmark->pass == CONV_FORWARD ? operands.addend : operands.dy) = buffers[BENCHMARK_DY].data;
    if (benchmark->start != BENCHMARK_OVERWRITES)
        operands.addend = operands.result;
    if (conv_has_fusion(benchmark->problem, benchmark->pass) &&
        !conv_has_fusion(&plan->problem, benchmark->pass))
        return run_beside_job(benchmark, plan, operands, checked);
    operands.norm = link_of(benchmark, BENCHMARK_STATS);
    operands.norm.drelu_done = benchmark->start == BENCHMARK_ACCUMULATES_DRELU_DONE;
    return conv_plan_run(plan, operands);
}

rondo_status conv_benchmark_run(const struct conv_benchmark *benchmark,
                                const struct conv_plan *plan)
{
    return run_plan(benchmark, plan, false);
}

rondo_status conv_benchmark_reset_l2(const struct conv_benchmark *benchmark)
{
    TRY(poison(benchmark, BENCHMARK_EVICTOR));
    return fill(benchmark, benchmark->pass == CONV_FORWARD ? BENCHMARK_X : BENCHMARK_DY);
}

/* Leaves nothing of an earlier algorithm's work for this one to pass off as its own. */
static rondo_status run_afresh(const struct conv_benchmark *benchmark, const struct conv_plan *plan)
{
    const bool adds = benchmark->start != BENCHMARK_OVERWRITES || benchmark->pass == CONV_WGRAD;
    TRY(adds ? fill(benchmark, BENCHMARK_RESULT) : poison(benchmark, BENCHMARK_RESULT));
    TRY(benchmark->start == BENCHMARK_ACCUMULATES_DRELU_DONE
            ? drelu_result(benchmark, BENCHMARK_STATS, true)
            : poison(benchmark, BENCHMARK_STATS));
    TRY(poison(benchmark, BENCHMARK_WORKSPACE));
    return run_plan(benchmark, plan, true);
}

rondo_status conv_benchmark_expect(struct conv_benchmark *benchmark,
                                   const struct conv_plan *baseline, enum benchmark_start start)
{
    benchmark->start = start;
    struct conv_benchmark swapped = *benchmark;
    swapped.buffers[BENCHMARK_RESULT] = benchmark->buffers[BENCHMARK_EXPECTED_RESULT];
    swapped.buffers[BENCHMARK_STATS] = benchmark->buffers[BENCHMARK_EXPECTED_STATS];
    TRY(run_afresh(&swapped, baseline));
    return benchmark->problem->device->ops->synchronize(benchmark->problem->device, STREAM_COMPUTE);
}

rondo_status conv_benchmark_check(const struct conv_benchmark *benchmark,
                                  const struct conv_plan *plan, bool *agrees)
{
    struct device *device = benchmark->problem->device;
    const benchmark_tensor *buffers = benchmark->buffers, result = buffers[BENCHMARK_RESULT];
    int32_t differs = 0;
    TRY(run_afresh(benchmark, plan));
    TRY(device->ops->zero(device, STREAM_COMPUTE, buffers[BENCHMARK_VERDICT].data, sizeof differs));
    const bool rounded = result.type == DTYPE_BF16 || plan->rounds_to_bf16;
    TRY(FOR_ELEMENT(result.type, compare_as)(benchmark, result, buffers[BENCHMARK_EXPECTED_RESULT],
                                             rounded ? BF16_TOLERANCE : FP32_TOLERANCE));
    /* Results may differ by a rounding, so a dReLU's sums are held to its own result's. */
    if (benchmark->pass == CONV_DGRAD && conv_has_fusion(benchmark->problem, CONV_DGRAD))
        TRY(drelu_result(benchmark, BENCHMARK_EXPECTED_STATS, true));
    if (buffers[BENCHMARK_STATS].count > 0)
        TRY(compare_as<f32x1>(benchmark, buffers[BENCHMARK_STATS],
                              buffers[BENCHMARK_EXPECTED_STATS], STATS_TOLERANCE));
    TRY(device_copy_now(device, &differs, buffers[BENCHMARK_VERDICT].data, sizeof differs));
    *agrees = !differs;
    return RONDO_OK;
}
