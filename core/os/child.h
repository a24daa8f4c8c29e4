/* Running another program and reading what it prints, with no wait that lacks a bound. */
#ifndef CORE_OS_CHILD_H
#define CORE_OS_CHILD_H

#include "util/status.h"

#include <sys/types.h>

struct child {
    pid_t pid;        /* 0 once it is known to have ended */
    int output;       /* its standard output and error */
    bool open;        /* of `output` */
    bool late;        /* a line did not come in time */
    bool interrupted; /* it has ended, and perhaps by a signal that came from outside */
};

/* The first argument is the program's path, and NULL ends them. */
rondo_status child_start(const char *const *arguments, struct child *child);

/* Gives the next line, cut to fit and without its end. Fails, saying why, if the program ends first
 * or takes longer than `seconds`. Time for which this process is suspended does not count. */
rondo_status child_read_line(struct child *child, double seconds, char *line, size_t size);

/* Kills it if it still runs. Also takes a child that is all zeros. */
void child_end(struct child *child);

#endif
