#ifndef SERVE_WORKERS_PROFILE_H
#define SERVE_WORKERS_PROFILE_H

#include "serve/serve.h"

/* Times the predictor, and chooses what the options leave open. Free profile->seconds. */
rondo_status profile_measure(rondo_predictor *predictor, const struct serve_options *options,
                             int workers, struct worker_profile *profile);

#endif
