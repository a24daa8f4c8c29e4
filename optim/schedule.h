#ifndef OPTIM_SCHEDULE_H
#define OPTIM_SCHEDULE_H

#include <rondo/train.h>

/* The learning rate of a step, counted from 1, under options whose steps and warm-up are set. */
double schedule_lr(const rondo_train_options *options, int64_t steps_per_epoch, int64_t step);

#endif
