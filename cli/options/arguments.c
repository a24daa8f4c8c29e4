#include "cli/options/arguments.h"

#include "cli/options/options.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Takes the flag at **argument, and steps on to its value if that is the next argument. There are
 * no abbreviations, which would change their meaning as options are added. */
static rondo_status take_flag(const struct command *command, char ***argument, json_t *texts)
{
    const char *typed = **argument, *equals = strchr(typed, '=');
    const size_t dashes = typed[1] == '-' ? 2 : 1;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(typed + dashes, "="), typed + dashes);
    const struct option_row *option = NULL;
    if (dashes == 1 && option_find(command, name, "--", &option) == RONDO_OK)
        return REFUSE("unknown option '-%s'; did you mean '--%s'?", name, name);
    if (dashes == 1)
        return REFUSE("unknown option '%s'; 'rondo %s --help' lists the options", typed,
                      command->name);
    TRY(option_find(command, name, "--", &option));
    const char *value = equals ? equals + 1 : option_is_switch(option) ? "true" : *++*argument;
    if (!value || (strncmp(value, "--", 2) == 0 && !equals && !option->holds_flags))
        return REFUSE("--%s needs a value: %s", name,
                      option->placeholder ? option->help
                                          : list_choices(&option->limits, ", ").text);
    return json_object_set_new(texts, name, json_string_nocheck(value)) ? OUT_OF_MEMORY()
                                                                        : RONDO_OK;
}

static rondo_status read_command_line(const struct command *command, char **argv,
                                      struct settings *settings)
{
    bool flags_ended = false;
    for (char **argument = argv + 1; *argument; argument++) {
        if (flags_ended || **argument != '-' || strcmp(*argument, "-") == 0)
            settings->operands[settings->operand_count++] = *argument;
        else if (strcmp(*argument, "--") == 0)
            flags_ended = true;
        else
            TRY(take_flag(command, &argument, settings->given));
    }
    return RONDO_OK;
}

static rondo_status check_operands(const struct command *command, const struct settings *settings)
{
    if (settings->operand_count > command->max_operands)
        return REFUSE("unexpected argument '%s'; see 'rondo %s --help'",
                      settings->operands[command->max_operands], command->name);
    if (settings->operand_count < command->min_operands)
        return REFUSE("an argument is missing, as in 'rondo %s %.*s'", command->name,
                      (int)strcspn(command->usage, "\n"), command->usage);
    return RONDO_OK;
}

/* Parses an option from the flags or, unless a flag overrules it, from the file. */
static rondo_status apply(const struct option_row *option, const json_t *flags, const json_t *file,
                          struct settings *settings)
{
    const char *name = option->name, *rival = option->excludes;
    const bool by_flag = json_object_get(flags, name) || (rival && json_object_get(flags, rival));
    const json_t *source = by_flag ? flags : file;
    json_t *value = json_object_get(source, name);
    if (!value)
        return RONDO_OK;
    if (rival && json_object_get(source, rival))
        return REFUSE("--%s and --%s were both given; keep one", name, rival);
    if (json_object_set(settings->given, name, value) != 0)
        return OUT_OF_MEMORY();
    const char *text = json_string_value(value);
    const rondo_status status =
        option->type->parse(&option->limits, text, (char *)settings + option->offset);
    if (status == RONDO_OK)
        return RONDO_OK;
    if (by_flag)
        return FAIL(status, "--%s '%.200s': %s", name, text, rondo_error_message());
    return FAIL(status, "%s: \"%s\" is '%.200s': %s",
                json_string_value(json_object_get(flags, "config")), name, text,
                rondo_error_message());
}

static rondo_status apply_all(const struct command *command, const json_t *flags, json_t *file,
                              struct settings *settings)
{
    const char *config = json_string_value(json_object_get(flags, "config"));
    if (config && *config)
        TRY(config_read(command, config, file));
    for (const struct option_row *option = NULL; option_next(command, &option);)
        TRY(apply(option, flags, file, settings));
    return RONDO_OK;
}

static rondo_status check_required(const struct command *command, const struct settings *settings)
{
    for (const struct option_row *option = NULL; option_next(command, &option);) {
        if ((option->required & command->bit) && !json_object_get(settings->given, option->name))
            return REFUSE("'rondo %s' needs --%s %s: %s", command->name, option->name,
                          option->placeholder, option->help);
    }
    return RONDO_OK;
}

rondo_status settings_parse(const struct command *command, int argc, char **argv,
                            struct settings *settings)
{
    TRY(ALLOCATE(&settings->operands, argc));
    settings->given = json_object();
    if (!settings->given)
        return OUT_OF_MEMORY();
    TRY(read_command_line(command, argv, settings));
    TRY(check_operands(command, settings));
    settings->flags = json_copy(settings->given);
    json_t *flags = settings->flags, *file = json_object();
    const rondo_status status =
        flags && file ? apply_all(command, flags, file, settings) : OUT_OF_MEMORY();
    json_decref(file);
    return status == RONDO_OK ? check_required(command, settings) : status;
}

void settings_release(struct settings *settings)
{
    for (int i = 0; i < option_count; i++) {
        const struct option_row *option = &option_table[i];
        if (option->name && option->type->release)
            option->type->release((char *)settings + option->offset);
    }
    free(settings->operands);
    json_decref(settings->flags);
    json_decref(settings->given);
}
