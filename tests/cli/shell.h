/* Running command lines in a scratch folder, where ./rondo is the program under test. */
#ifndef TESTS_CLI_SHELL_H
#define TESTS_CLI_SHELL_H

#include "tests/data/shard_writer.h"
#include "tests/support/test.h"

#include <jansson.h>
#include <mpi.h>

#ifdef OPEN_MPI
#define SLURM_PLUGIN "pmix"
#else
#define SLURM_PLUGIN "pmi2"
#endif

#define MPIRUN "\"$MPIEXEC\" "
/* A rank's number, for a shell that Open MPI or MPICH has started. */
#define RANK "${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-0}}"
/* Two ranks with a command each. Open MPI 5.0.7 can crash on "mpiexec FIRST : SECOND". */
#define ON_TWO_RANKS(first, second) \
    MPIRUN "-n 2 sh -c 'case " RANK " in 0) exec " first ";; *) exec " second ";; esac'"
#define RONDO "./rondo "
#define TRAIN RONDO "train --device cpu --threads 1 --model resnet8 --batch-size 8 "
#define EVAL RONDO "eval --device cpu --threads 1 "

/* Valid until the next command. */
struct outcome {
    char command[2048];
    int status;
    char out[1 << 15], err[1 << 15];
};

/* A case whose tests start in the scratch folder. It holds the shards train/{a,b}.h5, of 20 samples
 * each, and val.h5, of 11; the images are 8x6x3, in 4 classes. */
TCase *shell_case(Suite *suite);

/* Writes random images, labelled in turn from 0 to classes - 1. */
void write_shard(const char *path, int64_t samples, int64_t height, int64_t width, int classes);

/* Runs a command line. One that hangs fails the test. */
const struct outcome *shell(const char *format, ...) RONDO_PRINTF(1);

/* What goes before a command to run it on this many ranks; one rank runs without mpirun. */
const char *on_ranks(int ranks);

const struct outcome *succeeds(const struct outcome *outcome);

/* The command exited with this status after exactly one error message, which contains `part`. */
void check_failure(const struct outcome *outcome, int status, const char *part);

int occurrences(const char *text, const char *part);
double number_after(const char *text, const char *words);

/* Each stays valid until the test ends. */
json_t *last_line_json(const struct outcome *outcome);
json_t *read_json(const char *path);
json_t *read_records(const char *run, const char *event); /* a list, from metrics.jsonl */

double number_at(const json_t *object, const char *key);
const char *string_at(const json_t *object, const char *key);

#endif
