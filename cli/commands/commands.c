#include "cli/options/command.h"

#include "cli/options/suggest.h"
#include "util/text.h"

#include <string.h>

const struct command *const commands[] = {
    &train_command,
    &launch_command,
    &eval_command,
    &predict_command,
    &export_command,
    &serve_command,
    &pack_command,
    &inspect_command,
    &bench_step_command,
    &bench_allreduce_command,
    &bench_loader_command,
    &bench_infer_command,
    &plan_command,
    &doctor_command,
    &scale_command,
    &report_command,
    NULL,
};

/* Whether `word` is the first of a two-word name, as "bench" is. */
static bool in_family(const struct command *command, const char *word)
{
    const size_t length = strlen(word);
    return strncmp(command->name, word, length) == 0 && command->name[length] == ' ';
}

rondo_status command_find(int count, char **words, const struct command **command, int *used)
{
    if (count == 0)
        return REFUSE("no command was given; 'rondo --help' lists the commands");
    struct short_text family = {""};
    for (const struct command *const *known = commands; *known; known++) {
        if (in_family(*known, words[0]))
            text_append(&family, "%s'rondo %s'", *family.text ? " or " : "", (*known)->name);
    }
    *used = *family.text ? 2 : 1;
    if (*used == 2 && (count == 1 || words[1][0] == '-'))
        return REFUSE("'%s' needs a second word: %s", words[0], family.text);
    const struct short_text typed =
        *used == 2 ? format_short("%s %s", words[0], words[1]) : format_short("%s", words[0]);
    const char *name = typed.text;

    struct suggestion suggestion = {.typed = name};
    for (const struct command *const *known = commands; *known; known++) {
        *command = *known;
        if (strcmp((*known)->name, name) == 0)
            return RONDO_OK;
        suggestion_consider(&suggestion, (*known)->name);
    }
    *command = NULL;
    if (name[0] == '-')
        return REFUSE("a command must come before '%s'; 'rondo --help' lists the commands", name);
    if (suggestion.best)
        return REFUSE("unknown command '%s'; did you mean '%s'?", name, suggestion.best);
    return REFUSE("unknown command '%s'; 'rondo --help' lists the commands", name);
}
