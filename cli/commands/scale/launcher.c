/* The command line of a job. */
#include "cli/commands/scale/sweep.h"
#include "cli/job/launch.h"
#include "cli/options/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool launcher_is_srun(const struct sweep *sweep)
{
    return program_is_srun(sweep->settings.scale.launcher);
}

static rondo_status split_arguments(const char *text, wordexp_t *words)
{
    const int error = wordexp(text, words, WRDE_NOCMD | WRDE_UNDEF);
    if (error == WRDE_NOSPACE)
        return OUT_OF_MEMORY();
    if (error == 0)
        return RONDO_OK;
    *words = (wordexp_t){0};
    return REFUSE("--launcher-args '%.200s' %s", text,
                  error == WRDE_CMDSUB    ? "would run a command, which rondo never does"
                  : error == WRDE_BADVAL  ? "names a variable that is not set"
                  : error == WRDE_BADCHAR ? "has one of |&;<>(){} or a new line; put it in quotes"
                                          : "has a quote or a bracket that is not closed");
}

rondo_status launcher_prepare(struct sweep *sweep)
{
    struct scale_settings *scale = &sweep->settings.scale;
    if (!scale->launcher)
        scale->launcher = scale->slurm_scripts ? "srun" : "mpirun";
    if (strcmp(basename(scale->launcher), "sbatch") == 0)
        return REFUSE("--launcher takes mpirun or srun; for sbatch, pass --slurm-scripts");
    if (is_under_mpirun())
        return REFUSE("'rondo scale' launches its own jobs, so start it without mpirun; "
                      "--hostfile and --launcher-args pass on what mpirun needs");
    if (scale->hostfile && launcher_is_srun(sweep))
        return REFUSE("--hostfile is for mpirun; give srun its hosts in --launcher-args");
    if (scale->hostfile && access(scale->hostfile, R_OK) != 0)
        return REFUSE("--hostfile: cannot read %s: %s", scale->hostfile, strerror(errno));
    if (!realpath("/proc/self/exe", sweep->program))
        return FAIL(RONDO_ERROR_UNAVAILABLE, "cannot find rondo's own path through /proc: %s",
                    strerror(errno));
    return scale->launcher_args ? split_arguments(scale->launcher_args, &sweep->launcher_words)
                                : RONDO_OK;
}

/* Whether one of the user's words has one of `parts`, which end with NULL. */
static bool user_says(const struct sweep *sweep, const char *const *parts)
{
    for (; *parts; parts++) {
        for (size_t i = 0; i < sweep->launcher_words.we_wordc; i++) {
            if (strstr(sweep->launcher_words.we_wordv[i], *parts))
                return true;
        }
    }
    return false;
}

/* Open MPI would bind two ranks differently from more, and refuse more ranks than cores. */
static void add_open_mpi_options(FILE *words, const struct sweep *sweep)
{
    const struct scale_settings *scale = &sweep->settings.scale;
    if (scale->ranks_per_node && !user_says(sweep, FLAGS("-map-by"))) {
        add_word(words, "--map-by");
        add_word(words, "ppr:%" PRId64 ":node", scale->ranks_per_node);
    }
    if (!user_says(sweep, FLAGS("-bind-to", "PE=", "pe=", "rankfile", "-cpu-"))) {
        add_word(words, "--bind-to");
        add_word(words, "none");
    }
    if (!user_says(sweep, FLAGS("oversubscribe", "OVERSUBSCRIBE")))
        add_word(words, "--oversubscribe");
}

/* Hydra, the mpirun of MPICH and its relatives, neither binds ranks nor counts cores by itself. */
static void add_hydra_options(FILE *words, const struct sweep *sweep)
{
    const int64_t per_node = sweep->settings.scale.ranks_per_node;
    if (per_node && !user_says(sweep, FLAGS("-ppn", "-perhost"))) {
        add_word(words, "-ppn");
        add_word(words, "%" PRId64, per_node);
    }
}

/* mpirun refuses an option that is given twice, so rondo's give way to the user's. */
static void add_mpirun_options(FILE *words, const struct sweep *sweep, const struct trial *trial)
{
    add_word(words, "-np");
    add_word(words, "%" PRId64, trial->ranks);
    if (sweep->settings.scale.hostfile) {
        add_word(words, launch_is_open_mpi() ? "--hostfile" : "-f");
        add_word(words, "%s", sweep->settings.scale.hostfile);
    }
    if (launch_is_open_mpi())
        add_open_mpi_options(words, sweep);
    else
        add_hydra_options(words, sweep);
}

void add_slurm_resources(FILE *out, const struct sweep *sweep, int64_t ranks, const char *before,
                         char after)
{
    const int64_t per_node = sweep->settings.scale.ranks_per_node;
    fprintf(out, "%s--ntasks=%" PRId64 "%c", before, ranks, after);
    fprintf(out, "%s--cpus-per-task=%d%c", before, sweep->settings.context.threads, after);
    if (per_node == 0)
        return;
    fprintf(out, "%s--nodes=%" PRId64 "%c", before, (ranks + per_node - 1) / per_node, after);
    fprintf(out, "%s--ntasks-per-node=%" PRId64 "%c", before, per_node < ranks ? per_node : ranks,
            after);
}

/* Of two values for one option, srun takes the later, which is the user's. */
static void add_srun_options(FILE *words, const struct sweep *sweep, const struct trial *trial)
{
    add_slurm_resources(words, sweep, trial->ranks, "", '\0');
    add_word(words, "--mpi=%s", launch_slurm_plugin());
    add_word(words, "--kill-on-bad-exit");
}

/* The flags of 'rondo bench step' that the sweep does not pass on as given. */
static const char *const own_flags[] = {"config",  "json",       "progress",
                                        "threads", "batch-size", NULL};

static void add_benchmark(FILE *words, const struct sweep *sweep, const struct trial *trial)
{
    const struct settings *settings = &sweep->settings;
    add_word(words, "%s", sweep->program);
    add_word(words, "bench");
    add_word(words, "step");
    for (const struct option_row *option = NULL; option_next(&scale_command, &option);) {
        const char *value = json_string_value(json_object_get(settings->given, option->name));
        if (value && option_applies(option, &bench_step_command) &&
            !is_among(option->name, own_flags))
            add_word(words, "--%s=%s", option->name, value);
    }
    add_word(words, "--threads=%d", settings->context.threads);
    add_word(words, "--batch-size=%" PRId64, trial->batch_size);
    add_word(words, "--progress=none");
    add_word(words, "--profile");
    add_word(words, "--json");
}

rondo_status job_command(const struct sweep *sweep, const struct trial *trial, struct words *words)
{
    *words = (struct words){0};
    FILE *out = open_memstream(&words->text, &words->size);
    if (!out)
        return OUT_OF_MEMORY();
    add_word(out, "%s", sweep->settings.scale.launcher);
    if (launcher_is_srun(sweep))
        add_srun_options(out, sweep, trial);
    else
        add_mpirun_options(out, sweep, trial);
    for (size_t i = 0; i < sweep->launcher_words.we_wordc; i++)
        add_word(out, "%s", sweep->launcher_words.we_wordv[i]);
    add_benchmark(out, sweep, trial);
    return fclose(out) == 0 ? RONDO_OK : OUT_OF_MEMORY();
}
