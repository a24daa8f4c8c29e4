/* A sweep's folder: starting a sweep in it, or checking that this is the same one and going on. */
#include "cli/commands/scale/sweep.h"
#include "cli/options/options.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

enum { LONGEST_NAME = 128 }; /* of a file, from the folder on */

static const char *const unrecorded[] = {"out", "config", "json", "progress", "verbose", NULL};

/* A failed point may need these changed. Those of the second kind can change what is measured. */
static const char *const limits[] = {"job-timeout", "timeout", "slurm-scripts", NULL};
static const char *const launching[] = {"launcher", "launcher-args", "hostfile", NULL};

/* In order and each once, however they were typed. */
static json_t *rank_counts(const struct sweep *sweep)
{
    json_t *counts = json_array();
    for (int i = 0; i < sweep->trial_count; i++) {
        if (i == 0 || sweep->trials[i].ranks != sweep->trials[i - 1].ranks)
            json_array_append_new(counts, json_integer(sweep->trials[i].ranks));
    }
    return counts;
}

static rondo_status record_options(struct sweep *sweep)
{
    sweep->options = json_object();
    for (const struct option_row *option = NULL; option_next(&scale_command, &option);) {
        if (is_among(option->name, unrecorded))
            continue;
        json_t *value = option_value(option, &sweep->settings);
        json_t *kept =
            json_is_string(value) ? json_from_bytes(json_string_value(value)) : json_incref(value);
        const bool lost = value && json_object_set_new(sweep->options, option->name, kept) != 0;
        json_decref(value);
        if (lost)
            return OUT_OF_MEMORY();
    }
    return json_object_set_new(sweep->options, "ranks", rank_counts(sweep)) == 0 ? RONDO_OK
                                                                                 : OUT_OF_MEMORY();
}

static struct short_text describe_option(const json_t *options, const char *name)
{
    json_t *value = json_as_flag(json_object_get(options, name));
    const struct short_text flag =
        format_short("%s--%s%s%s", value ? "" : "no ", name, value ? " " : "",
                     value ? json_string_value(value) : "");
    json_decref(value);
    return flag;
}

/* A sweep from before rondo had the option had its default. */
static bool is_unchanged(const struct option_row *option, const json_t *before, const json_t *now)
{
    json_t *initial = option_value(option, &default_settings);
    const json_t *was = json_object_get(before, option->name),
                 *is = json_object_get(now, option->name);
    was = was || is_among(option->name, unrecorded) ? was : initial;
    const bool same = was == is || json_equal(was, is);
    json_decref(initial);
    return same;
}

static rondo_status compare_options(const struct sweep *sweep, const json_t *before)
{
    for (const struct option_row *option = NULL; option_next(&scale_command, &option);) {
        const char *name = option->name;
        if (is_among(name, limits) || is_unchanged(option, before, sweep->options))
            continue;
        const struct short_text was = describe_option(before, name);
        const struct short_text is = describe_option(sweep->options, name);
        if (!is_among(name, launching))
            return REFUSE("the sweep in %s was started with %s, but this one has %s; undo that "
                          "change, or start a new sweep with another --out",
                          sweep->folder, was.text, is.text);
        rondo_log(RONDO_LOG_WARNING, "the jobs so far had %s, and the rest will have %s", was.text,
                  is.text);
    }
    return RONDO_OK;
}

/* Until it has a result, or scripts that may be in a queue, a sweep may still be corrected. */
static bool has_begun(const struct sweep *sweep)
{
    bool begun = path_exists(path_in(sweep->folder, "slurm").text);
    DIR *jobs = opendir(path_in(sweep->folder, "jobs").text);
    for (const struct dirent *entry; jobs && !begun && (entry = readdir(jobs));)
        begun = fnmatch("*.out", entry->d_name, 0) == 0;
    if (jobs)
        closedir(jobs);
    return begun;
}

/* NULL, with a warning, if the file is there but has no such member. */
static json_t *load_sound(const struct sweep *sweep, const char *name, const char *member)
{
    const struct path path = path_in(sweep->folder, name);
    json_t *root = json_load_file(path.text, 0, NULL);
    if (json_object_get(root, member))
        return root;
    if (path_exists(path.text))
        rondo_log(RONDO_LOG_WARNING, "%s is damaged, and will be written anew", path.text);
    json_decref(root);
    return NULL;
}

/* Two files hold the options, so either may be lost. */
static rondo_status recall_options(const struct sweep *sweep, json_t **before)
{
    json_t *summary = load_sound(sweep, "scaling.json", "options");
    *before = load_sound(sweep, "sweep.json", "ranks");
    if (!*before)
        *before = json_incref(json_object_get(summary, "options"));
    json_decref(summary);
    return *before ? RONDO_OK
                   : REFUSE("%s holds results, but no sound sweep.json or scaling.json says of "
                            "which options; start a new sweep with another --out",
                            sweep->folder);
}

/* A rank needs the same cores at every point. Left to itself, a lone one would take them all. */
static rondo_status settle_threads(struct sweep *sweep, struct session *session,
                                   const json_t *before)
{
    const struct scale_settings *scale = &sweep->settings.scale;
    int *threads = &sweep->settings.context.threads;
    if (*threads > 0)
        return RONDO_OK;
    int64_t share = json_integer_value(json_object_get(before, "threads"));
    if (share == 0 && (scale->slurm_scripts || launcher_is_srun(sweep))) {
        const char *cores = getenv("SLURM_CPUS_PER_TASK");
        share = cores ? strtol(cores, NULL, 10) : 1;
    } else if (share == 0) {
        TRY(session_count_threads(session, &share));
        share /= scale->ranks_per_node ? scale->ranks_per_node
                                       : sweep->trials[sweep->trial_count - 1].ranks;
    }
    *threads = share > 1 ? (int)share : 1;
    print_note("each rank has %d thread%s at every point; --threads sets that", *threads,
               plural(*threads));
    return RONDO_OK;
}

/* Some cluster file systems have no locks. There, two sweeps in one folder go unnoticed. */
static rondo_status lock_folder(struct sweep *sweep)
{
    if (strlen(sweep->folder) >= PATH_MAX - LONGEST_NAME)
        return REFUSE("--out is too long a path; choose a shorter one");
    if (path_exists(path_in(sweep->folder, "metrics.jsonl").text))
        return REFUSE("--out %s holds a training run; choose another folder", sweep->folder);
    if (path_exists(path_in(sweep->folder, "scaling.json").text) &&
        !path_exists(path_in(sweep->folder, "jobs").text))
        return REFUSE(
            "--out %s holds a scaling.json without its jobs/ folder, so that sweep cannot "
            "go on; choose another folder",
            sweep->folder);
    if (make_folders(path_in(sweep->folder, "jobs").text) != RONDO_OK)
        return REFUSE("--out cannot hold a sweep: %s", rondo_error_message());
    const struct path path = path_in(sweep->folder, ".lock");
    sweep->lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (sweep->lock < 0)
        return REFUSE("cannot write in --out %s: %s", sweep->folder, strerror(errno));
    if (flock(sweep->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return REFUSE(
            "another 'rondo scale' is at work in %s; wait for it, or choose another --out",
            sweep->folder);
    return RONDO_OK;
}

static rondo_status check_options(struct sweep *sweep, struct session *session,
                                  const json_t *before)
{
    TRY(settle_threads(sweep, session, before));
    TRY(record_options(sweep));
    return before ? compare_options(sweep, before) : RONDO_OK;
}

rondo_status sweep_enter_folder(struct sweep *sweep, struct session *session)
{
    TRY(lock_folder(sweep));
    json_t *before = NULL;
    if (has_begun(sweep))
        TRY(recall_options(sweep, &before));
    const rondo_status status = check_options(sweep, session, before);
    json_decref(before);
    TRY(status);
    return replace_with_json(path_in(sweep->folder, "sweep.json").text,
                             json_incref(sweep->options));
}
