#ifndef CLI_COMMANDS_LOAD_SWEEP_H
#define CLI_COMMANDS_LOAD_SWEEP_H

#include "cli/options/settings.h"
#include "util/status.h"

/* Loads the server at --url at each rate in turn, and prints the results. */
rondo_status sweep_rates(const struct settings *settings);

#endif
