/* Running mpirun or srun as a child, for the commands that launch jobs. */
#ifndef CLI_JOB_LAUNCHER_H
#define CLI_JOB_LAUNCHER_H

#include "util/status.h"

#include <stdio.h>
#include <sys/types.h>

/* A command line: words that each end with a null byte. Release `text` with free. */
struct words {
    char *text;
    size_t size;
};

/* Adds a word to a stream that open_memstream made of those two fields. */
void add_word(FILE *words, const char *format, ...) RONDO_PRINTF(2);

/* As a shell reads them back. */
void write_quoted(FILE *out, const char *word);
void write_command(FILE *out, const struct words *words);

bool program_is_srun(const char *program);

/* Whether this process was itself started by mpirun. */
bool is_under_mpirun(void);

/* Starts it with these descriptors as its standard output and error, in a process group of its own,
 * so that Ctrl-C reaches only this process. It gets SIGTERM if this process dies. */
rondo_status launcher_start(const struct words *words, int out, int log, pid_t *child);

/* Returns the exit status as a shell gives it, or -1 if the child still runs after that time, or
 * with `heeds_signals` once a stop has been asked for. */
int launcher_await(pid_t child, double seconds, bool heeds_signals);

/* Asks its process group to end, and kills it after so many seconds. */
void launcher_end(pid_t child, double grace_seconds);

#endif
