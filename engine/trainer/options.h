/* Checking a trainer's options by themselves, before any data is known. */
#ifndef ENGINE_TRAINER_OPTIONS_H
#define ENGINE_TRAINER_OPTIONS_H

#include "util/status.h"

#include <rondo/train.h>

#define MAX_STEPS INT64_C(1000000000000)

enum { MAX_MILESTONES = 16 };

rondo_status check_count(const char *flag, int64_t value, int64_t least, int64_t most);

rondo_status train_options_check(const rondo_train_options *options);

/* Logs each option that was set, but that the others leave without effect. */
void train_options_warn_if_unused(const rondo_train_options *options);

#endif
