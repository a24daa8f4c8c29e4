/* What the parts of 'rondo scale' share. A job is one launch of 'rondo bench step'. All that a
 * sweep knows of its jobs comes from their files, whether it launched them itself or Slurm did. */
#ifndef CLI_COMMANDS_SCALE_SWEEP_H
#define CLI_COMMANDS_SCALE_SWEEP_H

#include "cli/job/launcher.h"
#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/file.h"

#include <limits.h>
#include <stdio.h>
#include <wordexp.h>

enum { MOST_RANK_COUNTS = 64, MOST_TRIALS = 2 * MOST_RANK_COUNTS };
enum { JOB_TIMED_OUT = 124 }; /* the exit status that timeout(1) gives */

/* The repeats of one rank count and batch. */
struct trial {
    int64_t ranks, batch_size;
    unsigned modes;  /* the SCALE_ bits of the points that it gives */
    json_t *runs;    /* the results of the repeats that have one */
    char error[768]; /* of the first repeat that failed, or "" */
    int exit_status; /* of that job */
    bool given_up;   /* by this process */
};

struct sweep {
    struct settings settings; /* with the defaults filled in */
    const char *folder;
    int lock;
    char program[PATH_MAX]; /* this one */
    wordexp_t launcher_words;
    struct trial trials[MOST_TRIALS]; /* by ranks */
    int trial_count;
    json_t *options; /* as --config reads them */
    json_t *summary; /* the latest scaling.json */
};

/* files.c */

/* `repeat` counts from 1. A job writes "part" and "log". Then "part" becomes "out", or else
 * "failed" gets the exit status. An "out" that holds no sound result becomes "damaged". */
struct path job_path(const struct sweep *sweep, const struct trial *trial, int64_t repeat,
                     const char *ending);

bool path_exists(const char *path);

/* Takes the reference. */
rondo_status replace_with_json(const char *path, json_t *value);

/* folder.c. Makes and locks the folder, refuses options that differ from those that it was begun
 * with, and settles --threads. */
rondo_status sweep_enter_folder(struct sweep *sweep, struct session *session);

/* launcher.c */

/* Checks the launcher's options. Free sweep->launcher_words also after a failure. */
rondo_status launcher_prepare(struct sweep *sweep);

bool launcher_is_srun(const struct sweep *sweep);

rondo_status job_command(const struct sweep *sweep, const struct trial *trial, struct words *words);

/* The options that srun and sbatch share, each between `before` and `after`. */
void add_slurm_resources(FILE *out, const struct sweep *sweep, int64_t ranks, const char *before,
                         char after);

/* job.c. Runs a job to its end. One that fails or hangs leaves its files and is no error here. */
rondo_status job_run(const struct sweep *sweep, const struct trial *trial, int64_t repeat);

/* scripts.c. Writes a Slurm script for each rank count that has jobs left, and removes the rest. */
rondo_status scripts_write(const struct sweep *sweep, int *count);

/* results.c. Sets the trial's runs and error from the files of its jobs. */
rondo_status trial_read(const struct sweep *sweep, struct trial *trial);

/* points.c. A new list of the points of scaling.json, or NULL. */
json_t *sweep_points(const struct sweep *sweep);

/* summary.c */

/* Sets sweep->summary, and writes scaling.json, scaling.csv and report.html. */
rondo_status summary_write(struct sweep *sweep);
void summary_print(const json_t *summary);

/* A member of an object, or 0 if it is missing. */
static inline double number_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

#endif
