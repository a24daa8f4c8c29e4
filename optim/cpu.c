/* The optimiser's CPU kernels. Slices are whole vectors. */
#include "core/parallel.h"
#include "core/simd.h"
#include "optim/kernels.h"

static rondo_status check_finite(struct device *device, const float *sums, int64_t count,
                                 int32_t *blocked)
{
    const uint32_t exponent_mask = 0x7f800000U;
    int found = 0;
#pragma omp parallel for simd num_threads(device->threads) reduction(| : found)
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &sums[i], sizeof bits);
        found |= (bits & exponent_mask) == exponent_mask;
    }
    *blocked |= found;
    return RONDO_OK;
}

static rondo_status discard_sums(const struct optimizer_slice *slice)
{
    memset(slice->sums, 0, (size_t)slice->count * sizeof *slice->sums);
    return RONDO_OK;
}

static rondo_status sgd(struct device *device, const struct optimizer_slice *slice, float *velocity,
                        struct sgd_settings settings)
{
    if (*slice->blocked)
        return discard_sums(slice);
    const struct optimizer_slice s = *slice;
    PARALLEL_FOR(device->threads)
    for (int64_t i = 0; i < s.count; i += LANES) {
        const vec value = vec_load(s.values + i);
        const vec gradient = vec_load(s.sums + i) * s.scale + value * settings.weight_decay;
        const vec speed = vec_load(velocity + i) * settings.momentum + gradient;
        vec_store(velocity + i, speed);
        vec_store(s.values + i, value - speed * settings.lr);
        vec_store(s.sums + i, vec_splat(0));
    }
    return RONDO_OK;
}

static rondo_status move_statistics(struct device *device, const struct optimizer_slice *slice,
                                    float momentum)
{
    for (int64_t i = 0; i < slice->count && !*slice->blocked; i += LANES) {
        const vec value = vec_load(slice->values + i);
        const vec target = vec_load(slice->sums + i) * slice->scale;
        vec_store(slice->values + i, value + (target - value) * momentum);
    }
    return discard_sums(slice);
}

const struct optimizer_kernels PER_ISA(optimizer_cpu) = {check_finite, sgd, move_statistics};
