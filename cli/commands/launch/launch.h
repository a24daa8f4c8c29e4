/* What the parts of 'rondo launch' share. */
#ifndef CLI_COMMANDS_LAUNCH_LAUNCH_H
#define CLI_COMMANDS_LAUNCH_LAUNCH_H

#include "cli/job/launcher.h"
#include "cli/output/format.h"

#include <limits.h>

enum { NAME_BYTES = 256 };

struct host {
    char name[NAME_BYTES];     /* as the launcher knows it */
    char own_name[NAME_BYTES]; /* as it calls itself, once that is known */
    int64_t slots;             /* as listed, or the most ranks that it has run; 0: unknown */
    char *entry;               /* its lines of a host file, or its items of a list */
    bool answered;             /* its latest probe */
    bool left_out;
};

/* The user's command, and the hosts that it has left. */
struct job {
    const char *const *words;
    int count;
    int program; /* the first word after the launcher's options; 0 for an unknown launcher */
    bool by_srun;
    int64_t ranks;  /* that the command asks for; 0: as many as fit */
    double timeout; /* the ranks' --timeout, as far as it is known */
    struct host *hosts;
    int64_t host_count;
    bool lists_hosts; /* the command does; otherwise they are learnt from the ranks */
    bool in_file;
};

/* ---- command_line.c */

/* Close it also after a failure. */
rondo_status job_read(const char *const *words, int count, struct job *job);
void job_close(struct job *job);

/* The user's command, as long as no host is left out. Otherwise, or with `only`, it runs `ranks` on
 * fewer hosts, for which it may write a host file at `path`. */
struct placement {
    const struct host *only;
    int64_t ranks;
    const char *path;
};
rondo_status job_words(const struct job *job, struct placement placement, bool resumes,
                       struct words *words);

/* Finds the host of that name, or adds it. */
rondo_status job_host(struct job *job, const char *name, struct host **host);

/* ---- attempt.c: one run of a launcher, and what it and its ranks say. */

struct attempt {
    pid_t launcher; /* 0 once it has ended */
    int log;        /* its standard error */
    bool quiet;     /* that is not passed on */
    bool by_srun;
    int status; /* the launcher's, or -1 if it had to be ended */
    char line[PIPE_BUF];
    size_t length, shown;

    json_t *hosts; /* for each name that the launcher would know: its "ranks" and its "host" name */
    json_t *end;   /* the ranks' last word, or NULL */
    double timeout, silent_seconds;
    int64_t checkpoint;      /* the step of the newest, or -1 until the run is under way */
    double checkpoint_at;    /* when that last changed */
    char blamed[NAME_BYTES]; /* the first host on which the launcher lost a rank */
};

/* Takes the reference to `orders`, which the ranks get. Close the attempt also after a failure. */
rondo_status attempt_start(const struct job *job, const struct words *words, json_t *orders,
                           bool quiet, struct attempt *attempt);

/* Takes in what comes within so many seconds. Returns whether the launcher still runs. */
bool attempt_follow(struct attempt *attempt, double seconds);

/* Ends a launcher that still runs. */
void attempt_end(struct attempt *attempt);
void attempt_close(struct attempt *attempt);

/* Kills whatever the launchers have left running on this host. No attempt may be under way. */
void end_orphans(void);

/* ---- hosts.c */

/* Probes the hosts after a failed attempt, and leaves out those that start no rank. `suspect`,
 * which may be "", goes too if `fewest` ranks remain without it. Fails if fewer remain in any case.
 */
rondo_status hosts_review(struct job *job, const struct attempt *failed, const char *suspect,
                          int64_t fewest, const char *folder);

/* How many ranks the hosts that are left can run. */
int64_t hosts_ranks(const struct job *job);

#endif
