/* Resuming a finished run whose checkpoints have been deleted, as they often are to save space. */
#include "core/scoped.h"
#include "engine/model/weights.h"
#include "engine/run/run.h"
#include "report/history.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static rondo_status read_weights(struct run *run, const char *path)
{
    SCOPED_BY(weights_close) struct weights weights = {0};
    TRY(weights_open(path, &weights));
    return weights_read(&weights, run->trainer->model, NULL, run->saver.snapshot.arrays[0].values);
}

/* The average passes through the weights' array, so it comes first. */
static rondo_status read_all_weights(struct run *run)
{
    const struct state_array *arrays = run->saver.snapshot.arrays;
    const struct run_folder *folder = &run->folder;
    for (int i = 1; i < run->saver.snapshot.array_count; i++) {
        if (strcmp(arrays[i].name, "ema") != 0)
            continue;
        const bool kept = access(folder->average_path, F_OK) == 0;
        TRY(read_weights(run, kept ? folder->average_path : folder->weights_path));
        memcpy(arrays[i].values, arrays[0].values, (size_t)arrays[i].floats * sizeof(float));
    }
    return read_weights(run, folder->weights_path);
}

/* config.json stands in for the checkpoint. The micro-batch's default follows the ranks, and the
 * length is compared in steps. */
static rondo_status compare_configs(json_t *before, const char *now_json)
{
    json_auto_t *now = json_loads(now_json, 0, NULL);
    for (void *at = json_object_iter(before); at; at = json_object_iter_next(before, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *value = json_object_get(now, name);
        if (value && run_config_fixes(name) && strcmp(name, "micro-batch") != 0 &&
            !json_equal(value, json_object_iter_value(at)))
            return REFUSE("it has finished with another --%s", name);
    }
    return RONDO_OK;
}

static rondo_status read_history(struct run *run)
{
    struct history *history = NULL;
    TRY(ALLOCATE(&history, 1));
    history_update(history, run->folder.path); /* whatever is missing goes unchecked */
    run->record.loss = history->curves[MEASURE_LOSS].last;
    const rondo_status status = compare_configs(history->config, run->options.config_json);
    history_free(history);
    return status;
}

static rondo_status load(struct run *run, int64_t step)
{
    const rondo_train_options *options = &run->trainer->options;
    run->record.out_of_patience =
        options->patience > 0 && step < options->steps && run_folder_ended_early(&run->folder);
    if (step != options->steps && !run->record.out_of_patience)
        return REFUSE("it has finished after %" PRId64 " steps, but this run has %" PRId64, step,
                      run->trainer->options.steps);
    TRY(read_history(run));
    TRY(read_all_weights(run));
    run->saved_step = run->record.step = step;
    run->saver.snapshot.record = run->record;
    run->only_weights_left = true;
    return RONDO_OK;
}

rondo_status run_enter_without_checkpoint(struct run *run)
{
    const int64_t step = run_folder_finished_at(&run->folder);
    if (step < 0)
        return run_folder_start_over(&run->folder);
    const rondo_status status = load(run, step);
    if (status != RONDO_OK)
        return FAIL(status, "cannot resume %s: %s; to train on, pass --init %s and another --out",
                    run->folder.path, rondo_error_message(), run->folder.weights_path);
    rondo_log(RONDO_LOG_INFO,
              "the run in %s has already finished; its checkpoints are gone, so only its length "
              "and recipe were compared with this one's",
              run->folder.path);
    return RONDO_OK;
}
