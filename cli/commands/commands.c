#include "cli/options/command.h"

#include "cli/options/suggest.h"

#include <stdio.h>
#include <string.h>

const struct command *const commands[] = {
    &train_command,           &eval_command,         &predict_command,     &export_command,
    &serve_command,           &pack_command,         &inspect_command,     &bench_step_command,
    &bench_allreduce_command, &bench_loader_command, &bench_infer_command, &plan_command,
    &doctor_command,          &scale_command,        &report_command,      NULL,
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
    char family[256] = "", name[64];
    for (const struct command *const *known = commands; *known; known++) {
        const size_t length = strlen(family);
        if (in_family(*known, words[0]))
            snprintf(family + length, sizeof family - length, "%s'rondo %s'", length ? " or " : "",
                     (*known)->name);
    }
    if (*family && (count == 1 || words[1][0] == '-'))
        return REFUSE("'%s' needs a second word: %s", words[0], family);
    *used = *family ? 2 : 1;
    snprintf(name, sizeof name, "%s%s%s", words[0], *family ? " " : "", *family ? words[1] : "");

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
