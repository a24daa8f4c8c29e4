/* The fields of rondo_train_options, described for programs that read them from text. */
#ifndef RONDO_OPTIONS_H
#define RONDO_OPTIONS_H

#include <rondo/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rondo_option_kind {
    RONDO_OPTION_SWITCH = 0,     /* bool, true if the flag is given */
    RONDO_OPTION_OFF_SWITCH = 1, /* bool, false if the flag is given */
    RONDO_OPTION_COUNT = 2,      /* int64_t */
    RONDO_OPTION_SEED = 3,       /* uint64_t */
    RONDO_OPTION_REAL = 4,       /* double */
    RONDO_OPTION_CHOICE = 5,     /* an enum, one of the choices' values */
    RONDO_OPTION_SET = 6,        /* unsigned, the choices' bits */
    RONDO_OPTION_LIST = 7,       /* const float *, followed by an int64_t that counts them */
    RONDO_OPTION_TEXT = 8        /* const char *, or NULL */
} rondo_option_kind;

typedef struct rondo_choice {
    const char *name; /* NULL ends a list */
    int value;
} rondo_choice;

/* Owned by the library. Later versions may add fields at the end. */
typedef struct rondo_option {
    const char *name;        /* the flag, without dashes */
    const char *placeholder; /* for its value in help; NULL for a switch or a choice */
    const char *help, *section;
    rondo_option_kind kind;
    size_t offset;             /* of the field; skip an option that lies beyond your struct */
    double min, max;           /* of numbers, inclusive; a max of 0 means none */
    bool above_min, below_max; /* that bound itself is of no use, so a front end should refuse it */
    const rondo_choice *choices;
    const char *default_text; /* the default in words, where the initial value means "choose" */
    const char *excludes;     /* an option that says the same thing another way */
    const char *needs;        /* to have any effect, as in "--optimizer sgd or lars" */
    bool may_change;          /* on a resume */
    bool per_rank;            /* a trainer's ranks may differ in it */
    bool in_step_bench;       /* `rondo bench step` and `scale` take it */
    bool in_loader_bench;     /* `rondo bench loader` and `inspect` take it */
} rondo_option;

/* NULL past the last one. */
RONDO_API const rondo_option *rondo_train_option(int index);

#ifdef __cplusplus
}
#endif
#endif
