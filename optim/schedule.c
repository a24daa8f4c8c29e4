#include "optim/schedule.h"

#include <math.h>

/* How often the step schedule's learning rate has dropped once `done` steps are done. */
static int64_t drops(const rondo_train_options *options, int64_t steps_per_epoch, int64_t done)
{
    if (options->milestone_count == 0)
        return 3 * done / options->steps;
    int64_t count = 0;
    for (int64_t i = 0; i < options->milestone_count; i++)
        count += (double)done >= round((double)options->milestones[i] * (double)steps_per_epoch);
    return count;
}

double schedule_lr(const rondo_train_options *options, int64_t steps_per_epoch, int64_t step)
{
    const int64_t warmup = options->warmup_steps;
    if (step <= warmup)
        return options->lr * (double)step / (double)warmup;
    const double elapsed = (double)(step - warmup - 1) / (double)(options->steps - warmup);
    switch (options->schedule) {
    case RONDO_SCHEDULE_COSINE:
        return options->lr * (1 + cos(M_PI * elapsed)) / 2;
    case RONDO_SCHEDULE_STEP:
        return options->lr *
               pow(options->lr_gamma, (double)drops(options, steps_per_epoch, step - 1));
    case RONDO_SCHEDULE_POLY:
        return options->lr * pow(1 - elapsed, options->poly_power);
    case RONDO_SCHEDULE_CONSTANT:
        break;
    }
    return options->lr;
}
