#include "layers/cuda_pack.cuh"

extern "C" {
#include "layers/conv/cuda_trial.h"
}

using trial_tensor = conv_trial::trial_tensor;

/* Relative to 1 + the expected magnitude. bf16 allows for two roundings on each side, fp32's whole
 * numbers are exact, and moments are not whole numbers. */
constexpr float BF16_TOLERANCE = 0x1p-6F, FP32_TOLERANCE = 1e-6F, MOMENTS_TOLERANCE = 1e-3F;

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

/* With -2, -1, 1 and 2, from a hash of the index. There are no zeros, so every product counts. */
template <typename Element>
static __global__ void fill_tensor(int64_t threads, int64_t count, uint32_t seed, Element *to)
{
    for_my_values(threads, count, [&](int64_t at) {
        uint32_t hash = ((uint32_t)at + (seed << 24)) * 0x9e3779b1U;
        hash = (hash ^ hash >> 15) * 0x85ebca6bU;
        hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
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

template <typename Element>
static rondo_status fill_as(struct device *device, trial_tensor tensor, uint32_t seed)
{
    return LAUNCH_ITEMS(fill_tensor<Element>, device, ceil_div(tensor.count, VALUES_PER_THREAD),
                        tensor.count, seed, (Element *)tensor.data);
}

static rondo_status fill(const struct conv_trial *trial, int buffer)
{
    const trial_tensor tensor = trial->buffers[buffer];
    if (tensor.count == 0)
        return RONDO_OK;
    return FOR_ELEMENT(tensor.type, fill_as)(trial->problem->device, tensor, (uint32_t)buffer);
}

template <typename Element>
static rondo_status compare_as(const struct conv_trial *trial, trial_tensor actual,
                               trial_tensor expected, float tolerance)
{
    return LAUNCH_ITEMS(compare_tensors<Element>, trial->problem->device,
                        ceil_div(actual.count, VALUES_PER_THREAD), actual.count,
                        (const Element *)actual.data, (const Element *)expected.data, tolerance,
                        (int32_t *)trial->buffers[TRIAL_VERDICT].data);
}

static int64_t bytes_of(trial_tensor tensor)
{
    return tensor.count * dtype_bytes(tensor.type);
}

/* All bits set is a NaN in both types. */
static rondo_status poison(const struct conv_trial *trial, enum trial_buffer buffer)
{
    const trial_tensor tensor = trial->buffers[buffer];
    if (tensor.count == 0)
        return RONDO_OK;
    return CUDA_CALL(cudaMemsetAsync(tensor.data, 0xff, (size_t)bytes_of(tensor),
                                     cuda_compute_stream(trial->problem->device)));
}

static void size_buffers(struct conv_trial *trial, int64_t workspace_bytes)
{
    const struct conv_problem *problem = trial->problem;
    const enum dtype type = problem->x.type;
    const int64_t k = problem->y.c;
    const trial_tensor x = {type, problem->x.n * shape_sample_elements(problem->x), nullptr};
    const trial_tensor y = {type, problem->y.n * shape_sample_elements(problem->y), nullptr};
    const trial_tensor w = {type, k * conv_patch(problem), nullptr};
    const trial_tensor dw = {DTYPE_F32, w.count, nullptr}, pair = {DTYPE_F32, 2 * k, nullptr};
    const trial_tensor none = {};
    const enum conv_pass pass = trial->pass;
    const bool forward = pass == CONV_FORWARD;
    trial_tensor *buffers = trial->buffers;
    buffers[TRIAL_X] = pass == CONV_DGRAD ? none : x;
    buffers[TRIAL_W] = pass == CONV_WGRAD ? none : w;
    buffers[TRIAL_DY] = forward && !problem->tail.residual ? none : y;
    buffers[TRIAL_AFFINE] = forward && problem->affine ? pair : none;
    buffers[TRIAL_RESULT] = forward ? y : pass == CONV_DGRAD ? x : dw;
    buffers[TRIAL_MOMENTS] = forward && problem->moments ? pair : none;
    buffers[TRIAL_EXPECTED_RESULT] = buffers[TRIAL_RESULT];
    buffers[TRIAL_EXPECTED_MOMENTS] = buffers[TRIAL_MOMENTS];
    buffers[TRIAL_WORKSPACE] = {DTYPE_U8, workspace_bytes, nullptr};
    buffers[TRIAL_VERDICT] = {DTYPE_I32, 1, nullptr};
}

rondo_status conv_trial_open(struct conv_trial *trial, const struct conv_problem *problem,
                             enum conv_pass pass, const struct conv_candidate *const *candidates,
                             int count)
{
    *trial = {problem, pass, false, nullptr, {}};
    int64_t workspace_bytes = 0, bytes = 0;
    for (int i = 0; i < count; i++)
        workspace_bytes = max64(workspace_bytes, candidates[i]->workspace_bytes(problem, pass));
    size_buffers(trial, workspace_bytes);
    for (const trial_tensor &tensor : trial->buffers)
        bytes += round_up(bytes_of(tensor), TENSOR_ALIGNMENT);
    TRY(problem->device->ops->allocate(problem->device, MEMORY_DEVICE, bytes, &trial->memory));
    char *next = (char *)trial->memory;
    for (trial_tensor &tensor : trial->buffers) {
        tensor.data = tensor.count > 0 ? next : nullptr;
        next += round_up(bytes_of(tensor), TENSOR_ALIGNMENT);
    }
    for (int buffer = 0; buffer < TRIAL_RESULT; buffer++)
        TRY(fill(trial, buffer));
    return RONDO_OK;
}

void conv_trial_close(struct conv_trial *trial)
{
    trial->problem->device->ops->release(trial->problem->device, MEMORY_DEVICE, trial->memory);
}

rondo_status conv_trial_run(const struct conv_trial *trial, const struct conv_candidate *candidate)
{
    const trial_tensor *buffers = trial->buffers;
    struct conv_operands operands = {};
    operands.batch = trial->problem->x.n;
    operands.x = buffers[TRIAL_X].data;
    operands.w = buffers[TRIAL_W].data;
    operands.result = buffers[TRIAL_RESULT].data;
    operands.affine = (const float *)buffers[TRIAL_AFFINE].data;
    operands.moments = (float *)buffers[TRIAL_MOMENTS].data;
    operands.workspace = buffers[TRIAL_WORKSPACE].data;
    (trial->pass == CONV_FORWARD ? operands.addend : operands.dy) = buffers[TRIAL_DY].data;
    if (trial->accumulate)
        operands.addend = operands.result;
    return candidate->run[trial->pass](trial->problem, &operands);
}

/* Leaves nothing of an earlier candidate's work for this one to pass off as its own. */
static rondo_status run_afresh(const struct conv_trial *trial,
                               const struct conv_candidate *candidate)
{
    const bool adds = trial->accumulate || trial->pass == CONV_WGRAD;
    TRY(adds ? fill(trial, TRIAL_RESULT) : poison(trial, TRIAL_RESULT));
    TRY(poison(trial, TRIAL_MOMENTS));
    TRY(poison(trial, TRIAL_WORKSPACE));
    return conv_trial_run(trial, candidate);
}

rondo_status conv_trial_expect(struct conv_trial *trial, const struct conv_candidate *plain,
                               bool accumulate)
{
    trial->accumulate = accumulate;
    struct conv_trial swapped = *trial;
    swapped.buffers[TRIAL_RESULT] = trial->buffers[TRIAL_EXPECTED_RESULT];
    swapped.buffers[TRIAL_MOMENTS] = trial->buffers[TRIAL_EXPECTED_MOMENTS];
    TRY(run_afresh(&swapped, plain));
    return trial->problem->device->ops->synchronize(trial->problem->device, STREAM_COMPUTE);
}

rondo_status conv_trial_check(const struct conv_trial *trial,
                              const struct conv_candidate *candidate, bool *agrees)
{
    struct device *device = trial->problem->device;
    const trial_tensor *buffers = trial->buffers, result = buffers[TRIAL_RESULT];
    int32_t differs = 0;
    TRY(run_afresh(trial, candidate));
    TRY(device->ops->zero(device, STREAM_COMPUTE, buffers[TRIAL_VERDICT].data, sizeof differs));
    TRY(FOR_ELEMENT(result.type,
                    compare_as)(trial, result, buffers[TRIAL_EXPECTED_RESULT],
                                result.type == DTYPE_BF16 ? BF16_TOLERANCE : FP32_TOLERANCE));
    if (buffers[TRIAL_MOMENTS].count > 0)
        TRY(compare_as<f32x1>(trial, buffers[TRIAL_MOMENTS], buffers[TRIAL_EXPECTED_MOMENTS],
                              MOMENTS_TOLERANCE));
    TRY(device_copy_now(device, &differs, buffers[TRIAL_VERDICT].data, sizeof differs));
    *agrees = !differs;
    return RONDO_OK;
}
