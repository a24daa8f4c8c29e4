#include "engine/run_folder.h"

#include "core/file.h"
#include "core/memory.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static rondo_status write_text(FILE *file, const void *content)
{
    const char *text = content;
    const size_t length = strlen(text);
    fprintf(file, "%s%s", text, length && text[length - 1] == '\n' ? "" : "\n");
    return RONDO_OK;
}

/* Making metrics.jsonl is the claim: of two jobs that start together, only one can. */
static rondo_status claim(const char *path, struct run_folder *folder)
{
    const bool used =
        access(folder->weights_path, F_OK) == 0 || access(folder->status_path, F_OK) == 0;
    folder->metrics = used ? NULL : fopen(folder->metrics_path, "wxe");
    if (folder->metrics)
        return RONDO_OK;
    if (used || errno == EEXIST)
        return FAIL(RONDO_ERROR_INPUT,
                    "--out %s already holds a run; choose another folder, or remove that one",
                    path);
    return FAIL(RONDO_ERROR_INPUT, "--out %s: cannot write there: %s", path, strerror(errno));
}

rondo_status run_folder_open(const char *path, const char *config_json, struct run_folder *folder)
{
    *folder = (struct run_folder){0};
    TRY(format_text(&folder->weights_path, "%s/model.safetensors", path));
    TRY(format_text(&folder->metrics_path, "%s/metrics.jsonl", path));
    TRY(format_text(&folder->status_path, "%s/status.json", path));
    TRY(format_text(&folder->config_path, "%s/config.json", path));
    TRY(make_folders(path));
    TRY(claim(path, folder));
    return config_json ? file_replace(folder->config_path, write_text, config_json) : RONDO_OK;
}

/* Takes `object`, and points *line at its text. */
static rondo_status to_line(json_t *object, const char *path, char **line)
{
    *line = json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(object);
    return *line ? RONDO_OK : FAIL(RONDO_ERROR_IO, "cannot make a record for %s", path);
}

static rondo_status append_record(struct run_folder *folder, json_t *record)
{
    char *line = NULL;
    TRY(to_line(record, folder->metrics_path, &line));
    const bool written = fprintf(folder->metrics, "%s\n", line) > 0 && fflush(folder->metrics) == 0;
    const rondo_status status = written ? RONDO_OK
                                        : FAIL(RONDO_ERROR_IO, "cannot write %s: %s",
                                               folder->metrics_path, strerror(errno));
    free(line);
    return status;
}

rondo_status run_folder_log_step(struct run_folder *folder, const rondo_progress *progress)
{
    const double seconds = progress->seconds - folder->logged.seconds;
    const double rate =
        seconds > 0 ? (double)(progress->images - folder->logged.images) / seconds : 0;
    const double waited = progress->input_wait_seconds - folder->logged.input_wait_seconds;
    folder->logged = *progress;
    return append_record(folder,
                         json_pack("{s:s, s:I, s:I, s:f, s:f, s:f, s:f}", "event", "step", "step",
                                   (json_int_t)progress->step, "epoch", (json_int_t)progress->epoch,
                                   "loss", progress->loss, "lr", progress->lr, "images_per_second",
                                   rate, "input_wait", seconds > 0 ? waited / seconds : 0));
}

rondo_status run_folder_log_scores(struct run_folder *folder, const rondo_progress *progress,
                                   const rondo_scores *scores)
{
    return append_record(folder,
                         json_pack("{s:s, s:I, s:I, s:I, s:f, s:f, s:f}", "event", "eval", "step",
                                   (json_int_t)progress->step, "epoch", (json_int_t)progress->epoch,
                                   "samples", (json_int_t)scores->samples, "loss", scores->loss,
                                   "top1", scores->top1, "top5", scores->top5));
}

rondo_status run_folder_set_state(const struct run_folder *folder, const char *state, int64_t step,
                                  const char *reason)
{
    /* A reason that quotes a path which is not UTF-8 is left out, and the state still written. */
    char *line = NULL;
    TRY(to_line(json_pack("{s:s, s:I, s:o*}", "state", state, "step", (json_int_t)step, "reason",
                          json_string(reason)),
                folder->status_path, &line));
    const rondo_status status = file_replace(folder->status_path, write_text, line);
    free(line);
    return status;
}

void run_folder_close(struct run_folder *folder)
{
    if (folder->metrics)
        fclose(folder->metrics);
    free(folder->weights_path);
    free(folder->metrics_path);
    free(folder->status_path);
    free(folder->config_path);
    *folder = (struct run_folder){0};
}
