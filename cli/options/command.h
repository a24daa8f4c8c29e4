/* Commands. To add one, give it a file, a bit here, and a line in commands.c. */
#ifndef CLI_OPTIONS_COMMAND_H
#define CLI_OPTIONS_COMMAND_H

#include "cli/options/settings.h"

struct session;

enum {
    COMMAND_TRAIN = 1 << 0,
    COMMAND_EVAL = 1 << 1,
    COMMAND_PACK = 1 << 2,
    COMMAND_INSPECT = 1 << 3,
    COMMAND_BENCH_STEP = 1 << 4,
    COMMAND_BENCH_LOADER = 1 << 5,
    COMMAND_DOCTOR = 1 << 6,
    COMMAND_PREDICT = 1 << 7,
    COMMAND_EXPORT = 1 << 8,
    COMMAND_BENCH_INFER = 1 << 9,
    COMMAND_REPORT = 1 << 10,
    COMMAND_SERVE = 1 << 11,
    COMMAND_BENCH_ALLREDUCE = 1 << 12,
    COMMAND_PLAN = 1 << 13,
    COMMAND_SCALE = 1 << 14,
    COMMAND_LAUNCH = 1 << 15,
};

struct command {
    const char *name; /* one word, or two as in "bench step" */
    unsigned bit;
    const char *summary;     /* a short line for 'rondo --help' */
    const char *usage;       /* what follows the name, one form a line */
    const char *description; /* paragraphs for --help, one a line; indented lines are not wrapped */
    int min_operands, max_operands;
    bool stops_on_signal; /* it asks stop_signal_name, so signals need not kill it */
    bool without_mpi; /* it runs in one process with a NULL group, also where MPI cannot start */
    /* A command whose other options it takes without using them, or NULL. */
    const struct command *tolerates;
    /* Collective, with MPI started and the same options on every rank. It may fail on some ranks
     * only: the job then ends without waiting long for the rest. */
    rondo_status (*run)(struct session *session);
};

extern const struct command train_command, eval_command, bench_step_command;
extern const struct command pack_command, inspect_command, bench_loader_command;
extern const struct command bench_infer_command, serve_command;
extern const struct command bench_allreduce_command, plan_command;
extern const struct command doctor_command, predict_command, export_command;
extern const struct command scale_command, report_command, launch_command;

/* In the order of --help, ended by NULL. */
extern const struct command *const commands[];

/* The command that the first words name, and how many words that took. */
rondo_status command_find(int count, char **words, const struct command **command, int *used);

#endif
