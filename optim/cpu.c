/* The optimiser's CPU kernels. */
#include "core/parallel.h"
#include "core/simd.h"

#define RULE SIMD_INLINE
#include "optim/rules.h"

/* Waking the threads takes longer than a short slice does. */
static int threads_for(const struct device *device, int64_t count)
{
    return count > ELEMENTWISE_BLOCK ? device->threads : 1;
}

static rondo_status check_finite(struct device *device, const float *gradients, int64_t count,
                                 int32_t *found_inf)
{
    const uint32_t exponent_mask = 0x7f800000U;
    int found = 0;
#pragma omp parallel for simd num_threads(device->threads) reduction(| : found)
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &gradients[i], sizeof bits);
        found |= (bits & exponent_mask) == exponent_mask;
    }
    *found_inf |= found;
    return RONDO_OK;
}

static double sum_squares(const float *x, int32_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int32_t i = 0; i < count; i++)
        sum += (double)x[i] * x[i];
    return sum;
}

static rondo_status measure(struct device *device, const struct optimizer_arrays *arrays,
                            struct update_settings settings)
{
    PARALLEL_FOR(device->threads)
    for (int32_t i = 0; i < arrays->chunk_count; i++) {
        const struct optimizer_chunk chunk = arrays->chunks[i];
        arrays->squares[i] =
            (struct squares){sum_squares(arrays->gradients + chunk.begin, chunk.count) *
                                 settings.scale * settings.scale,
                             sum_squares(arrays->values + chunk.begin, chunk.count)};
    }
    double all = 0;
    for (int32_t i = 0; i < arrays->chunk_count; i++)
        all += arrays->squares[i].gradient;
    block_unless_finite(all, arrays->found_inf);
    for (int32_t i = 0; i < arrays->tensor_count; i++)
        set_factors(&arrays->tensors[i], arrays->squares, all, settings);
    return RONDO_OK;
}

SIMD_INLINE void update_value(rondo_optimizer rule, const struct optimizer_arrays *arrays,
                              int64_t at, const struct optimizer_tensor *tensor,
                              const struct update_settings *settings)
{
    const bool has_second = rule == RONDO_OPTIMIZER_ADAMW;
    struct moving x = {arrays->values[at], arrays->first[at], has_second ? arrays->second[at] : 0};
    x = apply_rule(rule, x, arrays->gradients[at], *tensor, *settings);
    arrays->values[at] = x.value;
    arrays->first[at] = x.first;
    if (has_second)
        arrays->second[at] = x.second;
}

SIMD_INLINE void update_by(rondo_optimizer rule, struct optimizer_arrays arrays,
                           struct optimizer_chunk chunk, struct update_settings settings)
{
    const struct optimizer_tensor tensor = arrays.tensors[chunk.tensor];
#pragma omp simd
    for (int64_t i = chunk.begin; i < chunk.begin + chunk.count; i++)
        update_value(rule, &arrays, i, &tensor, &settings);
}

static void update_chunk(const struct optimizer_arrays *arrays, struct optimizer_chunk chunk,
                         struct update_settings settings)
{
    if (settings.rule == RONDO_OPTIMIZER_ADAMW)
        update_by(RONDO_OPTIMIZER_ADAMW, *arrays, chunk, settings);
    else if (settings.rule == RONDO_OPTIMIZER_LARS)
        update_by(RONDO_OPTIMIZER_LARS, *arrays, chunk, settings);
    else
        update_by(RONDO_OPTIMIZER_SGD, *arrays, chunk, settings);
}

static rondo_status update(struct device *device, const struct optimizer_arrays *arrays,
                           struct update_settings settings)
{
    PARALLEL_FOR(device->threads)
    for (int32_t i = 0; i < arrays->chunk_count; i++) {
        const struct optimizer_chunk chunk = arrays->chunks[i];
        if (!*arrays->found_inf)
            update_chunk(arrays, chunk, settings);
        memset(arrays->gradients + chunk.begin, 0, (size_t)chunk.count * sizeof *arrays->gradients);
    }
    return RONDO_OK;
}

static rondo_status average(struct device *device, struct average job)
{
    if (*job.found_inf)
        return RONDO_OK;
    PARALLEL_FOR(threads_for(device, job.count))
    for (int64_t line = 0; line < job.count; line += CACHE_LINE_FLOATS) {
#pragma omp simd
        for (int64_t i = line; i < line + CACHE_LINE_FLOATS; i++)
            job.values[i] = apply_average(job.values[i], job.sources[i], job);
    }
    return RONDO_OK;
}

static rondo_status fix(struct device *device, struct fixed_slice slice, float limit)
{
    int spoiled = 0;
#pragma omp parallel for num_threads(threads_for(device, slice.count)) firstprivate(slice, limit) \
    reduction(|                                                                                   \
              : spoiled)
    for (int64_t i = 0; i < slice.count; i++)
        spoiled |= !fix_sum(slice, i, limit);
    *slice.spoiled |= spoiled;
    return RONDO_OK;
}

static rondo_status unfix(struct device *device, struct fixed_slice slice)
{
    const bool spoiled = *slice.spoiled != 0;
#pragma omp parallel for num_threads(threads_for(device, slice.count)) firstprivate(slice)
    for (int64_t i = 0; i < slice.count; i++)
        unfix_total(slice, i, spoiled);
    return RONDO_OK;
}

const struct optimizer_kernels PER_ISA(optimizer_cpu) = {check_finite, measure, update, average,
                                                         fix,          unfix,   NULL};
