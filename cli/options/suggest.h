/* Finding the name that a mistyped one was meant to be. */
#ifndef CLI_OPTIONS_SUGGEST_H
#define CLI_OPTIONS_SUGGEST_H

/* Start from {.typed = ...}, and offer each known name. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while no name is near */
    int distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *name);

#endif
