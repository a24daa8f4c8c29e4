#include "engine/run/folder.h"

#include "core/scoped.h"
#include "util/file.h"
#include "util/json.h"
#include "util/numeric.h"

#include <jansson.h>
#include <math.h>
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

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static rondo_status check_unused(const struct run_folder *folder)
{
    if (exists(folder->weights_path) || exists(folder->status_path) ||
        exists(folder->metrics_path) || exists(folder->checkpoints_path))
        return REFUSE(
            "--out %s already holds a run; pass --resume to continue it, or choose another "
            "folder",
            folder->path);
    return RONDO_OK;
}

static rondo_status name_files(const char *path, struct run_folder *folder)
{
    *folder = (struct run_folder){.path = path};
    TRY(format_text(&folder->weights_path, "%s/model.safetensors", path));
    TRY(format_text(&folder->best_path, "%s/best.safetensors", path));
    TRY(format_text(&folder->average_path, "%s/model-ema.safetensors", path));
    TRY(format_text(&folder->metrics_path, "%s/metrics.jsonl", path));
    TRY(format_text(&folder->status_path, "%s/status.json", path));
    TRY(format_text(&folder->config_path, "%s/config.json", path));
    TRY(format_text(&folder->checkpoints_path, "%s/checkpoints", path));
    return format_text(&folder->report_path, "%s/report.html", path);
}

rondo_status run_folder_inherit(const char *path, int64_t step, struct run_folder *folder)
{
    TRY(name_files(path, folder));
    json_auto_t *status = json_load_file(folder->status_path, 0, NULL);
    if (json_integer_value(json_object_get(status, "step")) > step)
        return REFUSE("%s has gone on to a later step", path);
    return lease_inherit(path, LEASE_SECONDS, &folder->lease);
}

rondo_status run_folder_lease(const char *path, bool resume, struct run_folder *folder)
{
    TRY(name_files(path, folder));
    if (!resume)
        TRY(check_unused(folder));
    TRY(make_folders(path));
    TRY(lease_take(path, LEASE_SECONDS, &folder->lease));
    return resume ? RONDO_OK : check_unused(folder); /* by a job that ended in the meantime */
}

int64_t run_folder_finished_at(const struct run_folder *folder)
{
    json_auto_t *status = json_load_file(folder->status_path, 0, NULL);
    const char *state = json_string_value(json_object_get(status, "state"));
    const bool done = state && strcmp(state, "done") == 0 && exists(folder->weights_path);
    return done ? json_integer_value(json_object_get(status, "step")) : -1;
}

bool run_folder_ended_early(const struct run_folder *folder)
{
    json_auto_t *status = json_load_file(folder->status_path, 0, NULL);
    const char *reason = json_string_value(json_object_get(status, "reason"));
    return reason && strcmp(reason, "--patience") == 0;
}

rondo_status run_folder_start_over(const struct run_folder *folder)
{
    if (!exists(folder->weights_path))
        return RONDO_OK;
    rondo_log(RONDO_LOG_WARNING,
              "%s has no sound checkpoint, so the run starts over; its weights are kept as %s.old",
              folder->path, folder->weights_path);
    if (exists(folder->average_path))
        TRY(file_set_aside(folder->average_path, "old"));
    if (exists(folder->best_path))
        TRY(file_set_aside(folder->best_path, "old"));
    return file_set_aside(folder->weights_path, "old");
}

/* Where the last whole record of a step up to `step` ends. Records come in the order of steps. */
static off_t end_of_records(FILE *file, int64_t step, int64_t *last_step)
{
    SCOPED char *line = NULL;
    size_t capacity = 0;
    off_t end = 0;
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;) {
        json_auto_t *record = json_loadb(line, (size_t)length, 0, NULL);
        const json_t *logged = json_object_get(record, "step");
        if (line[length - 1] == '\n' && json_is_integer(logged) &&
            json_integer_value(logged) <= step) {
            end = ftello(file);
            *last_step = json_integer_value(logged);
        }
    }
    return end;
}

static rondo_status open_records(struct run_folder *folder, int64_t step)
{
    FILE *file = fopen(folder->metrics_path, "a+e");
    if (!file)
        return FAIL_TO_WRITE(folder->metrics_path);
    folder->metrics = file;
    rewind(file);
    const off_t end = end_of_records(file, step, &folder->logged.step);
    if (ferror(file) || ftruncate(fileno(file), end) != 0 || fseeko(file, 0, SEEK_END) != 0)
        return FAIL_TO_WRITE(folder->metrics_path);
    return RONDO_OK;
}

/* The events only repeat the records, so the run goes on without them. */
static void check_events(struct run_folder *folder, rondo_status status)
{
    if (status == RONDO_OK)
        return;
    rondo_log(RONDO_LOG_WARNING, "%s; this job writes no more TensorBoard events",
              rondo_error_message());
    events_close(&folder->events);
}

rondo_status run_folder_open(struct run_folder *folder, const char *config_json, int64_t step)
{
    file_remove_drafts(folder->path);
    file_remove_drafts(folder->checkpoints_path);
    TRY(open_records(folder, step));
    check_events(folder, events_open(&folder->events, folder->path, step));
    return config_json ? file_replace(folder->config_path, write_text, config_json) : RONDO_OK;
}

static rondo_status to_line(const json_t *object, const char *path, char **line)
{
    *line = json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(15));
    return *line ? RONDO_OK : FAIL(RONDO_ERROR_IO, "cannot make a record for %s", path);
}

static rondo_status append_record(struct run_folder *folder, json_t *record)
{
    SCOPED char *line = NULL;
    TRY(to_line(record, folder->metrics_path, &line));
    TRY(lease_check(&folder->lease));
    if (fprintf(folder->metrics, "%s\n", line) < 0 || fflush(folder->metrics) != 0)
        return FAIL_TO_WRITE(folder->metrics_path);
    check_events(folder, events_add(&folder->events, record));
    return RONDO_OK;
}

static double to_microseconds(double seconds)
{
    return rint(seconds * 1e6) / 1e6;
}

/* Of a mean step, among those whose times have become known since `before`. */
static void add_split(json_t *record, const rondo_time_split *before, const rondo_time_split *now)
{
    const double steps = (double)(now->steps - before->steps);
    const struct {
        const char *name;
        double seconds;
    } parts[] = {{"compute", now->compute - before->compute},
                 {"communication", now->communication - before->communication},
                 {"waiting", now->waiting - before->waiting},
                 {"input", now->input - before->input},
                 {"optimizer", now->optimizer - before->optimizer}};
    json_t *split = steps > 0 ? json_object() : NULL;
    double total = 0;
    for (int i = 0; split && i < COUNT_OF(parts); i++) {
        json_object_set_new(split, parts[i].name,
                            json_real(to_microseconds(parts[i].seconds / steps)));
        total += parts[i].seconds;
    }
    json_object_set_new(record, "input_wait",
                        json_real(total > 0 ? (now->input - before->input) / total : 0));
    if (split)
        json_object_set_new(record, "split", split);
}

rondo_status run_folder_log_step(struct run_folder *folder, const rondo_progress *progress,
                                 int ranks)
{
    const double seconds = progress->seconds - folder->logged.seconds;
    const double rate =
        seconds > 0 ? (double)(progress->images - folder->logged.images) / seconds : 0;
    const rondo_time_split before = folder->logged.split;
    folder->logged = *progress;
    json_auto_t *record =
        json_pack("{s:s, s:I, s:I, s:f, s:f, s:f}", "event", "step", "step",
                  (json_int_t)progress->step, "epoch", (json_int_t)progress->epoch, "loss",
                  progress->loss, "lr", progress->lr, "images_per_second", rate);
    add_split(record, &before, &progress->split);
    if (ranks > 1) {
        json_t *times = json_array();
        for (int rank = 0; rank < ranks; rank++)
            json_array_append_new(times,
                                  json_real(to_microseconds(progress->compute_seconds[rank])));
        json_object_set_new(record, "compute_seconds", times);
    }
    return append_record(folder, record);
}

static void add_metrics(json_t *record, const char *prefix, const struct scores *scores)
{
    for (int i = 0; scores && i < scores->count; i++) {
        char key[64];
        snprintf(key, sizeof key, "%s%s", prefix, scores->items[i].name);
        json_object_set_new(record, key, json_real(scores->items[i].value));
    }
}

rondo_status run_folder_log_scores(struct run_folder *folder, const rondo_progress *progress,
                                   const struct scores *scores, const struct scores *averaged,
                                   const char *best)
{
    json_auto_t *record =
        json_pack("{s:s, s:I, s:I, s:I}", "event", "eval", "step", (json_int_t)progress->step,
                  "epoch", (json_int_t)progress->epoch, "samples", (json_int_t)scores->samples);
    folder->scored_step = progress->step;
    add_metrics(record, "", scores);
    add_metrics(record, "ema_", averaged);
    if (best)
        json_object_set_new(record, "best", json_string(best));
    return append_record(folder, record);
}

rondo_status run_folder_sync_records(const struct run_folder *folder)
{
    return fdatasync(fileno(folder->metrics)) == 0 ? RONDO_OK : FAIL_TO_WRITE(folder->metrics_path);
}

rondo_status run_folder_set_state(const struct run_folder *folder, const char *state, int64_t step,
                                  const char *reason)
{
    TRY(lease_check(&folder->lease));
    /* A reason that quotes a path which is not UTF-8 is left out, and the state still written. */
    json_auto_t *record = json_pack("{s:s, s:I, s:o*}", "state", state, "step", (json_int_t)step,
                                    "reason", json_string(reason));
    json_object_update_new(record, json_deep_copy(folder->failures));
    SCOPED char *line = NULL;
    TRY(to_line(record, folder->status_path, &line));
    return file_replace(folder->status_path, write_text, line);
}

void run_folder_close(struct run_folder *folder)
{
    if (folder->metrics)
        fclose(folder->metrics);
    events_close(&folder->events);
    lease_release(&folder->lease);
    json_decref(folder->failures);
    free(folder->weights_path);
    free(folder->best_path);
    free(folder->average_path);
    free(folder->checkpoints_path);
    free(folder->metrics_path);
    free(folder->report_path);
    free(folder->status_path);
    free(folder->config_path);
    *folder = (struct run_folder){0};
}
