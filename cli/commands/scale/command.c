#include "cli/commands/scale/sweep.h"
#include "cli/job/stop.h"
#include "cli/options/options.h"
#include "util/memory.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_BAD_INPUT = 2 };

/* The smallest of the counts above `after`, or 0. */
static int64_t next_ranks(const struct numbers *counts, int64_t after)
{
    int64_t next = 0;
    for (int64_t i = 0; i < counts->count; i++) {
        const int64_t ranks = (int64_t)counts->values[i];
        next = ranks > after && (next == 0 || ranks < next) ? ranks : next;
    }
    return next;
}

/* The two modes share a trial where their batches are the same. */
static void add_trial(struct sweep *sweep, int64_t ranks, int64_t batch_size, unsigned mode)
{
    struct trial *trial = &sweep->trials[sweep->trial_count];
    if (sweep->trial_count > 0 && trial[-1].ranks == ranks && trial[-1].batch_size == batch_size) {
        trial[-1].modes |= mode;
        return;
    }
    *trial = (struct trial){.ranks = ranks, .batch_size = batch_size, .modes = mode};
    sweep->trial_count++;
}

static rondo_status plan_trials(struct sweep *sweep)
{
    const struct scale_settings *scale = &sweep->settings.scale;
    const struct numbers *counts = &scale->ranks;
    if (counts->count > MOST_RANK_COUNTS)
        return REFUSE("--ranks takes at most %d counts", MOST_RANK_COUNTS);
    for (int64_t i = 0; i < counts->count; i++) {
        if (counts->values[i] != floorf(counts->values[i]))
            return REFUSE("--ranks takes whole numbers with commas between them, such as 1,2,4");
    }
    if (scale->modes == 0)
        return REFUSE("--mode takes weak, strong or weak,strong");
    const int64_t batch_size = sweep->settings.train.batch_size, fewest = next_ranks(counts, 0);
    for (int64_t ranks = fewest; ranks > 0; ranks = next_ranks(counts, ranks)) {
        if (scale->modes & SCALE_WEAK)
            add_trial(sweep, ranks, (batch_size + fewest - 1) / fewest * ranks, SCALE_WEAK);
        if (scale->modes & SCALE_STRONG)
            add_trial(sweep, ranks, batch_size, SCALE_STRONG);
    }
    return RONDO_OK;
}

static void note_unused_flags(json_t *given)
{
    for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at)) {
        const struct option_row *option = NULL;
        if (option_find(&scale_command, json_object_iter_key(at), "", &option) == RONDO_OK &&
            !option_applies(option, &scale_command))
            print_note("--%s is for 'rondo train', and has no effect on a sweep", option->name);
    }
}

static struct short_text name_trial(const struct trial *trial)
{
    return format_short("%" PRId64 " rank%s, batch %" PRId64, trial->ranks, plural(trial->ranks),
                        trial->batch_size);
}

static void warn_of_failure(const struct trial *trial)
{
    rondo_log(RONDO_LOG_WARNING, "%s failed: %s", name_trial(trial).text, trial->error);
}

static rondo_status measure(struct sweep *sweep, struct trial *trial, int64_t repeat)
{
    const size_t before = json_array_size(trial->runs);
    TRY(job_run(sweep, trial, repeat));
    TRY(trial_read(sweep, trial));
    trial->given_up = json_array_size(trial->runs) == before;
    if (trial->given_up && !stop_signal_name())
        warn_of_failure(trial);
    return summary_write(sweep);
}

/* In rounds over all trials, so that a machine whose speed drifts treats them alike. */
static rondo_status run_jobs(struct sweep *sweep)
{
    const int64_t repeats = sweep->settings.scale.repeats, jobs = repeats * sweep->trial_count;
    int64_t done = 0;
    for (int i = 0; i < sweep->trial_count; i++)
        done += (int64_t)json_array_size(sweep->trials[i].runs);
    if (done > 0)
        print_note("%" PRId64 " of the %" PRId64 " jobs are already done", done, jobs);
    progress_start(jobs);
    progress_skip(done);
    for (int64_t job = 0; job < jobs && !stop_signal_name(); job++) {
        struct trial *trial = &sweep->trials[job % sweep->trial_count];
        const int64_t repeat = 1 + job / sweep->trial_count;
        if (path_exists(job_path(sweep, trial, repeat, "out").text))
            continue;
        progress_update(done++, "measuring", "%s, repeat %" PRId64, name_trial(trial).text, repeat);
        if (!trial->given_up)
            TRY(measure(sweep, trial, repeat));
    }
    return RONDO_OK;
}

static rondo_status write_scripts(const struct sweep *sweep)
{
    int count = 0;
    TRY(scripts_write(sweep, &count));
    for (int i = 0; i < sweep->trial_count; i++) {
        if (sweep->trials[i].error[0])
            warn_of_failure(&sweep->trials[i]);
    }
    if (count > 0)
        print_note("%s has %d script%s with jobs still to run; give each to sbatch unless it is "
                   "queued, and then repeat this command to gather the results",
                   path_in(sweep->folder, "slurm").text, count, plural(count));
    return RONDO_OK;
}

/* If every job refused its input, so does the sweep. */
static rondo_status verdict(const struct sweep *sweep)
{
    const struct trial *first = NULL;
    int failed = 0, refused = 0, unfinished = 0;
    for (int i = sweep->trial_count - 1; i >= 0; i--) {
        const struct trial *trial = &sweep->trials[i];
        first = trial->error[0] ? trial : first;
        failed += trial->error[0] != '\0';
        refused += trial->exit_status == EXIT_BAD_INPUT;
        unfinished += (int64_t)json_array_size(trial->runs) < sweep->settings.scale.repeats;
    }
    if (stop_signal_name() && unfinished) {
        print_note("stopped by %s; the same command continues the sweep", stop_signal_name());
        return RONDO_INTERRUPTED;
    }
    if (!first)
        return RONDO_OK;
    if (refused == sweep->trial_count)
        return REFUSE("%s", first->error);
    return FAIL(
        RONDO_ERROR_IO, "%s failed%s; the finished points are kept, and %s tries the others again",
        name_trial(first).text, failed > 1 ? format_short(", as did %d more", failed - 1).text : "",
        sweep->settings.scale.slurm_scripts ? "sbatch" : "the same command");
}

static rondo_status run_sweep(struct sweep *sweep, struct session *session)
{
    if (!sweep->settings.data.path && !sweep->settings.shape.height)
        return REFUSE("'rondo scale' needs --shape HxWxC for random images, or --data PATH");
    TRY(plan_trials(sweep));
    TRY(launcher_prepare(sweep));
    note_unused_flags(sweep->settings.given);
    TRY(sweep_enter_folder(sweep, session));
    for (int i = 0; i < sweep->trial_count; i++)
        TRY(trial_read(sweep, &sweep->trials[i]));
    TRY(summary_write(sweep));
    TRY(sweep->settings.scale.slurm_scripts ? write_scripts(sweep) : run_jobs(sweep));
    if (sweep->settings.json) {
        TRY(print_json(json_incref(sweep->summary)));
    } else {
        summary_print(sweep->summary);
        print_line("the report is in %s", path_in(sweep->folder, "report.html").text);
    }
    return verdict(sweep);
}

static rondo_status scale(struct session *session)
{
    struct sweep *sweep = NULL;
    TRY(ALLOCATE(&sweep, 1));
    sweep->settings = *session->settings;
    sweep->folder = session->settings->out;
    sweep->lock = -1;
    const rondo_status status = run_sweep(sweep, session);
    for (int i = 0; i < sweep->trial_count; i++)
        json_decref(sweep->trials[i].runs);
    json_decref(sweep->options);
    json_decref(sweep->summary);
    if (sweep->launcher_words.we_wordv)
        wordfree(&sweep->launcher_words);
    if (sweep->lock >= 0)
        close(sweep->lock);
    free(sweep);
    return status;
}

const struct command scale_command = {
    .name = "scale",
    .bit = COMMAND_SCALE,
    .summary = "measure weak and strong scaling, and say what costs efficiency",
    .usage = "--ranks N,... --model NAME --shape HxWxC --out DIR\n"
             "--ranks N,... --model NAME --data PATH --out DIR [OPTION...]",
    .description =
        "Launches 'rondo bench step' on each number of ranks, and writes scaling.json, scaling.csv "
        "and report.html into DIR. Start it without mpirun. Strong scaling keeps --batch-size at "
        "every point; weak scaling starts from it, and grows it with the ranks.\n"
        "The same command continues a sweep that was interrupted, tries failed points again, and "
        "gathers the results of --slurm-scripts. Train's other flags are taken, and have no "
        "effect.\n"
        "  rondo scale --ranks 1,2,4,8 --model resnet50 --shape 224x224x3 \\\n"
        "      --batch-size 256 --hostfile hosts --ranks-per-node 4 --out sweep",
    .stops_on_signal = true,
    .without_mpi = true,
    .tolerates = &train_command,
    .run = scale,
};
