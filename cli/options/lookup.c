#include "cli/options/options.h"

#include "cli/options/suggest.h"

#include <string.h>

bool option_applies(const struct option_row *option, const struct command *command)
{
    return option->name && (option->commands & command->bit);
}

bool option_is_switch(const struct option_row *option)
{
    return option->type == &switch_value || option->type == &off_switch_value;
}

bool option_next(const struct command *command, const struct option_row **option)
{
    *option = *option ? *option + 1 : option_table;
    while (*option < option_table + option_count && !option_applies(*option, command))
        ++*option;
    return *option < option_table + option_count;
}

static const struct option_row *option_named(const struct command *command, const char *name)
{
    for (const struct option_row *option = NULL; option_next(command, &option);) {
        if (strcmp(option->name, name) == 0)
            return option;
    }
    return NULL;
}

rondo_status option_find(const struct command *command, const char *name, const char *prefix,
                         const struct option_row **option)
{
    *option = option_named(command, name);
    if (!*option && command->tolerates)
        *option = option_named(command->tolerates, name);
    if (*option)
        return RONDO_OK;
    for (const struct command *const *other = commands; *other; other++) {
        if (option_named(*other, name))
            return REFUSE(
                "%s%s is an option of 'rondo %s', not of 'rondo %s'; see 'rondo %s --help'", prefix,
                name, (*other)->name, command->name, command->name);
    }
    struct suggestion suggestion = {.typed = name};
    for (const struct option_row *known = NULL; option_next(command, &known);)
        suggestion_consider(&suggestion, known->name);
    if (suggestion.best)
        return REFUSE("unknown option '%s%s'; did you mean '%s%s'?", prefix, name, prefix,
                      suggestion.best);
    return REFUSE("unknown option '%s%s'; 'rondo %s --help' lists the options", prefix, name,
                  command->name);
}

json_t *option_value(const struct option_row *option, const struct settings *settings)
{
    return option->type->to_json(&option->limits, (const char *)settings + option->offset);
}
