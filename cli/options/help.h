#ifndef CLI_OPTIONS_HELP_H
#define CLI_OPTIONS_HELP_H

#include "cli/options/command.h"

#define HELP_SUMMARY \
    "Data-parallel training of networks for images, one GPU or set of cores a rank."
#define HELP_EXIT_STATUS "Exit status: 0 done, 1 the run failed, 2 bad usage or input."

enum {
    HELP_COMMAND,
    HELP_USAGE,
    HELP_PARAGRAPH,
    HELP_EXAMPLE,
    HELP_SECTION,
    HELP_OPTION,
    HELP_PARTS
};

struct help_part {
    int kind;
    bool first;                  /* the part before it was of another kind */
    char lead[1024], text[1024]; /* only a usage and an option have a text after their lead */
};

/* Gives `put` each part of a command's help in turn. */
void help_walk(const struct command *command, void (*put)(const struct help_part *, const void *),
               const void *user);

/* For one command, or with NULL for rondo itself. */
void print_help(const struct command *command);

/* All commands. Returns false unless the format is --markdown, --man or --bash-words. */
bool print_manual(const char *format);

#endif
