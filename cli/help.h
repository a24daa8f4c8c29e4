#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "cli/command.h"

/* For one command, or with NULL for rondo itself. */
void print_help(const struct command *command);

#endif
