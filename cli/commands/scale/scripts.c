/* Slurm scripts. Users' text appears only as quoted words, and never in a comment or directive. */
#include "cli/commands/scale/sweep.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_TRIALS_A_SCRIPT = 2 }; /* weak and strong */

struct script {
    const struct sweep *sweep;
    const char *directory;
    const struct trial *trials;
    int count;
    struct words commands[MOST_TRIALS_A_SCRIPT];
};

static const char job_function[] =
    "# job FILES COMMAND...: runs the command, unless it has already left a result.\n"
    "job() {\n"
    "    files=$1\n"
    "    shift\n"
    "    [ -e \"${files}out\" ] && return\n"
    "    rm -f -- \"${files}failed\"\n"
    "    printf '$ %s\\n' \"$*\" >\"${files}part\"\n"
    "    if timeout -k 10 \"$seconds\" \"$@\" </dev/null >>\"${files}part\" 2>\"${files}log\"; "
    "then\n"
    "        mv -- \"${files}part\" \"${files}out\"\n"
    "    else\n"
    "        echo $? >\"${files}failed\"\n"
    "        status=1\n"
    "    fi\n"
    "}\n";

static rondo_status write_script(FILE *out, const void *content)
{
    const struct script *script = content;
    const struct sweep *sweep = script->sweep;
    const struct scale_settings *scale = &sweep->settings.scale;
    const int64_t ranks = script->trials->ranks;
    fprintf(out, "#!/bin/sh\n"
                 "# 'rondo scale' rewrites this file, so give sbatch your site's options on its "
                 "command line.\n");
    fprintf(out, "#SBATCH --job-name=rondo-scale-%" PRId64 "\n", ranks);
    add_slurm_resources(out, sweep, ranks, "#SBATCH ", '\n');
    fprintf(out, "#SBATCH --exclusive\n#SBATCH --time=%.0f\ncd ",
            ceil(scale->job_timeout / 60 * (double)(script->count * scale->repeats)) + 1);
    write_quoted(out, script->directory);
    fprintf(out, " || exit\nseconds=%.0f status=0\n\n%s\n", ceil(scale->job_timeout), job_function);
    for (int64_t repeat = 1; repeat <= scale->repeats; repeat++) {
        for (int i = 0; i < script->count; i++) {
            fputs("job ", out);
            write_quoted(out, job_path(sweep, &script->trials[i], repeat, "").text);
            fputs(" \\\n    ", out);
            write_command(out, &script->commands[i]);
            fputs("\n", out);
        }
    }
    fputs("exit \"$status\"\n", out);
    return RONDO_OK;
}

static rondo_status update_script(struct script *script, int *written)
{
    const struct sweep *sweep = script->sweep;
    const struct path path = path_in(
        sweep->folder, format_short("slurm/ranks-%" PRId64 ".sh", script->trials->ranks).text);
    bool finished = true;
    for (int i = 0; i < script->count; i++) {
        finished &=
            (int64_t)json_array_size(script->trials[i].runs) == sweep->settings.scale.repeats;
        TRY(job_command(sweep, &script->trials[i], &script->commands[i]));
    }
    if (finished) {
        unlink(path.text);
        return RONDO_OK;
    }
    ++*written;
    return file_replace(path.text, write_script, script);
}

rondo_status scripts_write(const struct sweep *sweep, int *count)
{
    struct path directory;
    if (!getcwd(directory.text, sizeof directory.text))
        return REFUSE("cannot tell the working directory: %s", strerror(errno));
    TRY(make_folders(path_in(sweep->folder, "slurm").text));
    *count = 0;
    const struct trial *end = sweep->trials + sweep->trial_count;
    for (const struct trial *trial = sweep->trials; trial < end;) {
        struct script script = {sweep, directory.text, trial, .count = 0};
        for (; trial < end && trial->ranks == script.trials->ranks; trial++)
            script.count++;
        const rondo_status status = update_script(&script, count);
        for (int i = 0; i < script.count; i++)
            free(script.commands[i].text);
        TRY(status);
    }
    return RONDO_OK;
}
