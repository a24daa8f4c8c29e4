/* Whole jobs of a tiny network, each on as many of the test's ranks as it likes. Every rank makes
 * every call here, and gets the same answers. */
#ifndef TESTS_RUN_JOB_H
#define TESTS_RUN_JOB_H

#include "tests/support/test.h"

#include <jansson.h>

#include <rondo/rondo.h>

/* A run of 3 epochs. */
enum { JOB_SAMPLES = 32, JOB_EPOCH = 4, JOB_STEPS = 12 };

struct job {
    int ranks;
    rondo_device_kind device;
    const char *data, *validation, *model, *init;
    const float *mean; /* one value, or NULL */
    rondo_train_options train;
    rondo_run_options run;
};

/* From RONDO_TEST_DEVICE: "cpu" or "cuda". */
rondo_device_kind job_device(void);

/* One rank, on that device, into a new folder, resuming if it can. */
struct job job_new(void);

/* As `rondo train` would. The ranks that have no part in it wait. */
rondo_status job_run(const struct job *job);

/* The same without waiting for each other afterwards, for a group that may end up broken. */
rondo_status job_run_on(const struct job *job, rondo_group *group);

/* Writes `count` samples of one endless sequence, from `first`, with one value of sample `changed`
 * altered: its label, or else a pixel. */
void job_write_shard(const char *path, int64_t first, int64_t count, int64_t changed, bool label);

/* Runs a command in the run folder on rank 0, and returns whether it succeeded. */
bool job_shell(const struct job *job, const char *format, ...) RONDO_PRINTF(2);
#define ck_shell(job, ...) ck_assert_msg(job_shell(job, __VA_ARGS__), "failed: " __VA_ARGS__)

/* A negative `step` is not checked, and `reason` is NULL for none. */
void job_check_status(const struct job *job, const char *state, int64_t step, const char *reason);

/* The runs have the same records, with losses within `bound`; with 0, the same weights too. */
void job_check_same(const struct job *a, const struct job *b, double bound);

/* What rank 0 has logged since the last call contains `part`. */
void job_check_log(const char *part);

#endif
