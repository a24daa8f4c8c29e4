#ifndef CLI_OPTIONS_HELP_H
#define CLI_OPTIONS_HELP_H

#include "cli/options/command.h"

/* For one command, or with NULL for rondo itself. */
void print_help(const struct command *command);

#endif
