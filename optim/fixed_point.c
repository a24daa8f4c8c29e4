#include "optim/fixed_point.h"

#include "util/numeric.h"

#include <math.h>

enum { STATUS_FLAG_FRACTION_BITS = 20, LINE_FLOATS = TENSOR_ALIGNMENT / sizeof(float) };

static int64_t *spoiled_mark(const struct fixed_point *fixed)
{
    return fixed->totals + fixed->ends[FIXED_RANGES - 1];
}

rondo_status fixed_point_open(struct device *device, float *gradients,
                              const int64_t ends[FIXED_RANGES], int64_t batch_size,
                              struct fixed_point *fixed)
{
    int batch_bits = 0;
    while (INT64_C(1) << batch_bits < batch_size)
        batch_bits++;
    *fixed = (struct fixed_point){
        .device = device,
        .kernels = device_find_kernels(device, "optimizer"),
        .gradients = gradients,
        .count = ends[FIXED_RANGES - 1] + LINE_FLOATS,
        .scales = {ldexpf(1, GRADIENT_FRACTION_BITS - batch_bits),
                   ldexpf(1, STATISTIC_FRACTION_BITS - batch_bits),
                   ldexpf(1, STATUS_FLAG_FRACTION_BITS)},
        .limit = ldexpf(1, FIXED_BITS - batch_bits),
    };
    memcpy(fixed->ends, ends, sizeof fixed->ends);
    return DEVICE_ALLOCATE(device, &fixed->totals, fixed->count);
}

/* The part of [begin, end) that lies in a range. It may be empty. */
static struct fixed_slice slice_of(const struct fixed_point *fixed, int range, int64_t begin,
                                   int64_t end)
{
    begin = max64(begin, range ? fixed->ends[range - 1] : 0);
    return (struct fixed_slice){fixed->gradients + begin, fixed->totals + begin,
                                min64(end, fixed->ends[range]) - begin, fixed->scales[range],
                                spoiled_mark(fixed)};
}

rondo_status fixed_point_add(const struct fixed_point *fixed, int64_t begin, int64_t end,
                             int64_t samples)
{
    for (int range = 0; range < FIXED_RANGES; range++) {
        const struct fixed_slice slice = slice_of(fixed, range, begin, end);
        if (slice.count > 0)
            TRY(fixed->kernels->fix(fixed->device, slice, (float)samples * fixed->limit));
    }
    return RONDO_OK;
}

rondo_status fixed_point_finish(const struct fixed_point *fixed)
{
    struct device *device = fixed->device;
    for (int range = 0; range < FIXED_RANGES; range++)
        TRY(fixed->kernels->unfix(device, slice_of(fixed, range, 0, fixed->count)));
    return device->ops->zero(device, STREAM_COMPUTE, spoiled_mark(fixed), sizeof *fixed->totals);
}

void fixed_point_close(struct fixed_point *fixed)
{
    if (fixed->device)
        fixed->device->ops->release(fixed->device, MEMORY_DEVICE, fixed->totals);
    *fixed = (struct fixed_point){0};
}
