#include "serve/workers/profile.h"

#include "serve/base.h"

#include <stdlib.h>

static const double measuring_seconds = 1.5;

rondo_status profile_measure(rondo_predictor *predictor, const struct serve_options *options,
                             int workers, struct worker_profile *profile)
{
    rondo_latency_curve *curve = NULL;
    TRY(rondo_predictor_measure(predictor, measuring_seconds, &curve));
    *profile = (struct worker_profile){
        .max_batch = options->max_batch > 0 ? options->max_batch : curve->knee->batch,
        /* The rule of PREBA (arXiv 2411.19114): some worker comes free about this often. */
        .max_wait = options->max_wait >= 0 ? options->max_wait : curve->knee->p95 / workers,
        .always_waits = options->max_wait >= 0,
    };
    profile->seconds = calloc((size_t)profile->max_batch + 1, sizeof *profile->seconds);
    for (int64_t size = 1; profile->seconds && size <= profile->max_batch; size++)
        profile->seconds[size] = fmax(profile->seconds[size - 1], curve->expected[size]);
    rondo_latency_curve_destroy(curve);
    return profile->seconds ? RONDO_OK : OUT_OF_MEMORY();
}
