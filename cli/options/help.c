#include "cli/options/help.h"

#include "cli/options/options.h"
#include "cli/output/format.h"

#include <stdio.h>
#include <string.h>

enum { COLUMNS = 80, HELP_COLUMN = 28 };

/* Prints `length` bytes of text from column `indent` on, after `lead` on the first line. */
static void print_wrapped(const char *lead, int indent, const char *text, int length)
{
    if (*lead && (int)strlen(lead) + 2 > indent) {
        print_line("%s", lead);
        lead = "";
    }
    while (length > 0) {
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

static void print_option(const struct option_row *option, const struct command *command)
{
    const struct choice_list choices =
        list_choices(&option->limits, option->placeholder ? ", " : "|");
    const char *value = option->placeholder ? option->placeholder : choices.text;
    char lead[320], note[256] = "", text[1024];
    snprintf(lead, sizeof lead, "  --%s%s%s", option->name, *value ? " " : "", value);

    json_t *initial = option_value(option, &default_settings), *flag = json_as_flag(initial);
    if (option->required & command->bit)
        snprintf(note, sizeof note, " (required)");
    else if (option->fallback || (flag && !json_is_boolean(initial)))
        snprintf(note, sizeof note, " (default: %s)",
                 option->fallback ? option->fallback : json_string_value(flag));
    json_decref(flag);
    json_decref(initial);

    const bool listed = option->placeholder && *choices.text;
    snprintf(text, sizeof text, "%s%s%s%s", option->help, listed ? ": " : "",
             listed ? choices.text : "", note);
    print_wrapped(lead, HELP_COLUMN, text, (int)strlen(text));
}

static void print_command_help(const struct command *command)
{
    for (const char *form = command->usage; *form; form = next_line(form))
        print_line("%s rondo %s %.*s", form == command->usage ? "Usage:" : "      ", command->name,
                   (int)strcspn(form, "\n"), form);
    bool in_example = false;
    for (const char *line = command->description; *line; line = next_line(line)) {
        const int length = (int)strcspn(line, "\n");
        if (!in_example || *line != ' ')
            print_line("%s", "");
        in_example = *line == ' ';
        if (in_example)
            print_line("%.*s", length, line);
        else
            print_wrapped("", 0, line, length);
    }
    const char *heading = NULL;
    for (int i = 0; i < option_count; i++) {
        if (!option_table[i].name)
            heading = option_table[i].help;
        if (!option_applies(&option_table[i], command))
            continue;
        if (heading)
            print_line("\n%s:", heading);
        heading = NULL;
        print_option(&option_table[i], command);
    }
}

void print_help(const struct command *command)
{
    if (command) {
        print_command_help(command);
        return;
    }
    print_line("Usage: [mpirun -np N] rondo COMMAND [OPTION...]\n\n"
               "Data-parallel training of image classifiers, one GPU or set of cores a rank.\n\n"
               "Commands:");
    int width = 0;
    for (const struct command *const *known = commands; *known; known++) {
        if ((int)strlen((*known)->name) > width)
            width = (int)strlen((*known)->name);
    }
    for (const struct command *const *known = commands; *known; known++)
        print_line("  %-*s  %s", width, (*known)->name, (*known)->summary);
    print_line("\n'rondo COMMAND --help' lists a command's options, and 'rondo --version' prints\n"
               "the version. Exit status: 0 done, 1 the run failed, 2 bad usage or input.");
}
