#include "cli/options/help.h"

#include "cli/options/options.h"
#include "cli/output/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COLUMNS = 80, HELP_COLUMN = 28 };

/* Prints text from column `indent` on, after `lead` on the first line. */
static void print_wrapped(const char *lead, int indent, const char *text)
{
    if (*lead && (int)strlen(lead) + 2 > indent) {
        print_line("%s", lead);
        lead = "";
    }
    for (int length = (int)strlen(text); length > 0;) {
        int taken = length;
        if (indent + length > COLUMNS) {
            const char *space = memrchr(text, ' ', (size_t)(COLUMNS - indent) + 1);
            taken = space ? (int)(space - text) : (int)strcspn(text, " \n");
        }
        print_line("%-*s%.*s", indent, lead, taken, text);
        text += taken < length ? taken + 1 : taken;
        length -= taken + 1;
        lead = "";
    }
}

static const char *next_line(const char *text)
{
    text += strcspn(text, "\n");
    return *text ? text + 1 : text;
}

static void describe_option(const struct option_row *option, const struct command *command,
                            struct help_part *part)
{
    const struct short_text choices =
        list_choices(&option->limits, option->placeholder ? ", " : "|");
    const char *value = option->placeholder ? option->placeholder : choices.text;
    snprintf(part->lead, sizeof part->lead, "--%s%s%s", option->name, *value ? " " : "", value);

    struct short_text note = {""};
    json_t *initial = option_value(option, &default_settings), *flag = json_as_flag(initial);
    if (option->required & command->bit)
        note = format_short(" (required)");
    else if (option->default_text || (flag && !json_is_boolean(initial)))
        note = format_short(" (default: %s)",
                            option->default_text ? option->default_text : json_string_value(flag));
    json_decref(flag);
    json_decref(initial);

    const bool listed = option->placeholder && *choices.text;
    snprintf(part->text, sizeof part->text, "%s%s%.255s%.255s", option->help, listed ? ": " : "",
             listed ? choices.text : "", note.text);
}

/* Makes `part` the next one, with the first line of each text. */
static struct help_part *begin(struct help_part *part, int kind, const char *lead, const char *text)
{
    part->first = kind != part->kind;
    part->kind = kind;
    snprintf(part->lead, sizeof part->lead, "%.*s", (int)strcspn(lead, "\n"), lead);
    snprintf(part->text, sizeof part->text, "%.*s", (int)strcspn(text, "\n"), text);
    return part;
}

void help_walk(const struct command *command, void (*put)(const struct help_part *, const void *),
               const void *user)
{
    struct help_part part = {0};
    put(begin(&part, HELP_COMMAND, command->name, ""), user);
    for (const char *form = command->usage; *form; form = next_line(form))
        put(begin(&part, HELP_USAGE, command->name, form), user);
    for (const char *line = command->description; *line; line = next_line(line))
        put(begin(&part, *line == ' ' ? HELP_EXAMPLE : HELP_PARAGRAPH, line, ""), user);
    const struct option_row *shown = NULL;
    for (const struct option_row *option = NULL; option_next(command, &option);) {
        const struct option_row *heading = option;
        while (heading->name)
            heading--;
        if (heading != shown)
            put(begin(&part, HELP_SECTION, heading->help, ""), user);
        shown = heading;
        describe_option(option, command, begin(&part, HELP_OPTION, "", ""));
        put(&part, user);
    }
}

static void print_part(const struct help_part *part, const void *user)
{
    if (part->kind == HELP_USAGE)
        print_line("%s rondo %s %s", part->first ? "Usage:" : "      ", part->lead, part->text);
    if (part->kind == HELP_PARAGRAPH) {
        print_line("%s", "");
        print_wrapped("", 0, part->lead);
    }
    if (part->kind == HELP_EXAMPLE)
        print_line("%s%s", part->first ? "\n" : "", part->lead);
    if (part->kind == HELP_SECTION)
        print_line("\n%s:", part->lead);
    if (part->kind == HELP_OPTION)
        print_wrapped(format_short("  %s", part->lead).text, HELP_COLUMN, part->text);
}

void print_help(const struct command *command)
{
    if (command) {
        help_walk(command, print_part, NULL);
        return;
    }
    print_line("Usage: [mpirun -np N] rondo COMMAND [OPTION...]\n\n" HELP_SUMMARY "\n\nCommands:");
    int width = 0;
    for (const struct command *const *known = commands; *known; known++)
        width = widest(width, (*known)->name);
    for (const struct command *const *known = commands; *known; known++)
        print_line("  %-*s  %s", width, (*known)->name, (*known)->summary);
    print_line("\n'rondo COMMAND --help' lists a command's options, and 'rondo --version' prints\n"
               "the version. " HELP_EXIT_STATUS);
}
