#include "optim/schedule.h"

#include <math.h>

double schedule_rate(const rondo_train_options *options, int64_t step)
{
    const int64_t warmup = options->warmup_steps;
    if (step <= warmup)
        return options->lr * (double)step / (double)warmup;
    if (options->schedule == RONDO_SCHEDULE_CONSTANT)
        return options->lr;
    const double elapsed = (double)(step - warmup - 1) / (double)(options->steps - warmup);
    return options->lr * (1 + cos(M_PI * elapsed)) / 2;
}
