/* Reading what 'rondo scale' measured. */
#ifndef CLI_COMMANDS_PLAN_MEASUREMENTS_H
#define CLI_COMMANDS_PLAN_MEASUREMENTS_H

#include "cli/commands/plan/forecast.h"

/* From scaling.json or its folder. Keeps the finished points that had a core for each thread, and
 * refuses a sweep with none. Release them also after a failure. */
rondo_status measurements_read(const char *given, struct measurements *measured);

void measurements_release(struct measurements *measured);

#endif
