/* The table of options behind flags, --config keys, config.json, --help and the manual. A training
 * option comes from the library's table. Any other is a field in struct settings and a row here. */
#ifndef CLI_OPTIONS_OPTIONS_H
#define CLI_OPTIONS_OPTIONS_H

#include "cli/options/command.h"
#include "cli/options/values.h"

struct option_row {
    const char *name;        /* without dashes; NULL makes `help` the heading of the next rows */
    const char *placeholder; /* for the value in --help; NULL for a switch or a list of choices */
    const char *help;
    const struct value_type *type;
    size_t offset;     /* of its field in struct settings */
    unsigned commands; /* COMMAND_ bits of those that take it */
    unsigned required; /* and of those that cannot do without it */
    struct value_limits limits;
    const char
        *default_text;    /* the default in words, where the field's initial value is no answer */
    const char *excludes; /* an option that says the same thing another way */
    bool per_rank;        /* ranks may differ in it */
    bool holds_flags;     /* its value may itself begin with dashes */
};

extern const struct option_row *const option_table;
extern int option_count;

/* Fills the table. Call it once, before anything else here. */
void options_load(void);

bool option_applies(const struct option_row *option, const struct command *command);
bool option_is_switch(const struct option_row *option);

/* Steps *option, NULL at first, through those that the command takes. Returns false at the end. */
bool option_next(const struct command *command, const struct option_row **option);

/* The option of that name that the command takes or tolerates. Otherwise fails with the best advice
 * that it has, writing names after `prefix`. */
rondo_status option_find(const struct command *command, const char *name, const char *prefix,
                         const struct option_row **option);

/* A new reference to the option's value in `settings`, or NULL if it has none. */
json_t *option_value(const struct option_row *option, const struct settings *settings);

#endif
