/* Reading what jobs left: a result, or the reason why there is none. */
#include "cli/commands/scale/sweep.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The last JSON object with a rate. A launcher may tag lines, and libraries may print more. */
static json_t *find_result(FILE *file)
{
    json_t *result = NULL, *command = NULL;
    char *line = NULL;
    size_t capacity = 0;
    for (int64_t number = 1; getline(&line, &capacity, file) > 0; number++) {
        line[strcspn(line, "\r\n")] = '\0';
        if (number == 1 && strncmp(line, "$ ", 2) == 0) {
            command = json_from_bytes(line + 2);
            continue;
        }
        json_t *object = json_loads(strchrnul(line, '{'), 0, NULL);
        const bool sound = number_in(object, "images_per_second") > 0;
        json_decref(sound ? result : object);
        result = sound ? object : result;
    }
    free(line);
    json_object_set_new(result, "command", command);
    return result;
}

/* A file that cannot be read may be sound, so that is an error of another kind than damage. */
static rondo_status read_result(const char *path, const struct trial *trial, json_t **result)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL(RONDO_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
    *result = find_result(file);
    fclose(file);
    const double ranks = number_in(*result, "ranks"), batch = number_in(*result, "batch_size");
    if (ranks == (double)trial->ranks && batch == (double)trial->batch_size)
        return RONDO_OK;
    const bool found = *result;
    json_decref(*result);
    *result = NULL;
    return found ? REFUSE("%s is the result of %.0f ranks and a batch of %.0f; check the launcher",
                          path, ranks, batch)
                 : REFUSE("%s is damaged: it holds no whole result", path);
}

/* rondo's own error, or else the start of mpirun's notice between lines of dashes, or else the last
 * line. */
static struct short_text quote_log(const char *path)
{
    static const char mark[] = "rondo: error: ";
    struct short_text excerpt = {""};
    FILE *file = fopen(path, "re");
    int rules = 0;
    for (char line[1024]; file && fgets(line, sizeof line, file);) {
        line[strcspn(line, "\r\n")] = '\0';
        const char *error = strstr(line, mark);
        const bool is_rule = strncmp(line, "-----", 5) == 0;
        rules += is_rule;
        if (error || (is_rule && rules == 1) || (*line && rules == 0))
            excerpt.text[0] = '\0';
        if (error || (*line && !is_rule && rules < 2))
            text_append(&excerpt, "%s%s", *excerpt.text ? " " : "",
                        error ? error + strlen(mark) : line);
        if (error)
            break;
    }
    if (file)
        fclose(file);
    return excerpt;
}

static rondo_status explain_failure(const struct sweep *sweep, struct trial *trial, int64_t repeat)
{
    char status[16] = "";
    FILE *file = fopen(job_path(sweep, trial, repeat, "failed").text, "re");
    if (!file)
        return RONDO_OK;
    trial->exit_status = fgets(status, sizeof status, file) ? (int)strtol(status, NULL, 10) : 0;
    fclose(file);
    const struct path log = job_path(sweep, trial, repeat, "log");
    if (trial->exit_status == JOB_TIMED_OUT)
        return REFUSE("it was ended after --job-timeout; raise that if it is only slow, and see %s",
                      log.text);
    const struct short_text excerpt = quote_log(log.text);
    return REFUSE("%.320s%s(exit status %d; see %s)", excerpt.text, *excerpt.text ? " " : "",
                  trial->exit_status, log.text);
}

/* Fails with the reason why a job that has run has no result. */
static rondo_status explain_absence(const struct sweep *sweep, struct trial *trial, int64_t repeat)
{
    TRY(explain_failure(sweep, trial, repeat));
    const struct path damaged = job_path(sweep, trial, repeat, "damaged");
    if (!path_exists(damaged.text))
        return RONDO_OK;
    json_t *unused = NULL;
    const rondo_status status = read_result(damaged.text, trial, &unused);
    json_decref(unused);
    return status;
}

static rondo_status read_job(const struct sweep *sweep, struct trial *trial, int64_t repeat)
{
    const struct path out = job_path(sweep, trial, repeat, "out");
    if (path_exists(out.text)) {
        json_t *result = NULL;
        const rondo_status status = read_result(out.text, trial, &result);
        if (status == RONDO_OK)
            return json_array_append_new(trial->runs, result) == 0 ? RONDO_OK : OUT_OF_MEMORY();
        if (status != RONDO_ERROR_INPUT)
            return status;
        rondo_log(RONDO_LOG_WARNING, "%s; it is set aside, to be measured again",
                  rondo_error_message());
        const struct path damaged = job_path(sweep, trial, repeat, "damaged");
        if (rename(out.text, damaged.text) != 0)
            return FAIL_TO_WRITE(damaged.text);
    }
    if (!trial->error[0] && explain_absence(sweep, trial, repeat) != RONDO_OK)
        snprintf(trial->error, sizeof trial->error, "%s", rondo_error_message());
    return RONDO_OK;
}

rondo_status trial_read(const struct sweep *sweep, struct trial *trial)
{
    json_decref(trial->runs);
    trial->runs = json_array();
    trial->error[0] = '\0';
    trial->exit_status = 0;
    for (int64_t repeat = 1; repeat <= sweep->settings.scale.repeats; repeat++)
        TRY(read_job(sweep, trial, repeat));
    return RONDO_OK;
}
