#include "report/history.h"

#include "util/memory.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *event, *key;
} measures[MEASURE_COUNT] = {
    [MEASURE_LOSS] = {"step", "loss"},
    [MEASURE_LR] = {"step", "lr"},
    [MEASURE_SPEED] = {"step", "images_per_second"},
    [MEASURE_VALIDATION_LOSS] = {"eval", "loss"},
    [MEASURE_TOP1] = {"eval", "top1"},
    [MEASURE_TOP5] = {"eval", "top5"},
    [MEASURE_AVERAGE_TOP1] = {"eval", "ema_top1"},
};

static struct bin joined(struct bin a, struct bin b)
{
    return (struct bin){a.steps + b.steps, a.values + b.values, fmin(a.low, b.low),
                        fmax(a.high, b.high), a.count + b.count};
}

static void curve_add(struct curve *curve, double step, double value)
{
    const struct bin record = {step, value, value, value, 1};
    curve->best = curve->used ? fmax(curve->best, value) : value;
    curve->last = value;
    if (curve->used && curve->bins[curve->used - 1].count >> curve->doublings == 0) {
        curve->bins[curve->used - 1] = joined(curve->bins[curve->used - 1], record);
        return;
    }
    if (curve->used == CURVE_BINS) {
        curve->used /= 2;
        curve->doublings++;
        for (int64_t i = 0; i < curve->used; i++)
            curve->bins[i] = joined(curve->bins[2 * i], curve->bins[2 * i + 1]);
    }
    curve->bins[curve->used++] = record;
}

/* A record's speed and split are those of the steps since the record before. */
static void take_step(struct history *history, const json_t *record, double step)
{
    double split[SPLIT_PARTS];
    const double steps = step - history->step;
    if (steps > 0 && split_read(record, split)) {
        for (int i = 0; i < SPLIT_PARTS; i++)
            history->split[i] += steps * split[i];
        history->split_steps += steps;
    }
    const double speed = member_number(record, "images_per_second");
    if (steps > 0 && speed > 0) {
        history->slowness += steps / speed;
        history->timed_steps += steps;
    }
    history->step = step;
    history->epoch = member_number(record, "epoch");
}

static void take_record(struct history *history, const json_t *record)
{
    const char *event = member_text(record, "event");
    const double step = member_number(record, "step");
    if (!isfinite(step)) {
        history->damaged_lines++;
        return;
    }
    for (int i = 0; i < MEASURE_COUNT; i++) {
        const double value = member_number(record, measures[i].key);
        if (isfinite(value) && strcmp(event, measures[i].event) == 0)
            curve_add(&history->curves[i], step, value);
    }
    if (strcmp(event, "step") == 0)
        take_step(history, record, step);
}

static void take_lines(struct history *history, FILE *file)
{
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;) {
        json_t *record = json_loadb(line, (size_t)length, 0, NULL);
        if (!record && line[length - 1] != '\n')
            break;
        if (line[strspn(line, " \t\r\n")])
            take_record(history, record);
        json_decref(record);
        history->offset += length;
    }
    free(line);
}

static rondo_status read_records(struct history *history, const char *folder)
{
    char *path = NULL;
    TRY(format_text(&path, "%s/metrics.jsonl", folder));
    FILE *file = fopen(path, "re");
    const bool found = file && fseeko(file, history->offset, SEEK_SET) == 0;
    if (found)
        take_lines(history, file);
    const rondo_status status =
        found && !ferror(file) ? RONDO_OK : REFUSE("cannot read %s: %s", path, strerror(errno));
    if (file)
        fclose(file);
    free(path);
    return status;
}

static rondo_status reload(json_t **json, const char *folder, const char *name)
{
    char *path = NULL;
    TRY(format_text(&path, "%s/%s", folder, name));
    json_decref(*json);
    *json = json_load_file(path, 0, NULL);
    free(path);
    return RONDO_OK;
}

rondo_status history_update(struct history *history, const char *folder)
{
    TRY(reload(&history->status, folder, "status.json"));
    TRY(reload(&history->config, folder, "config.json"));
    return read_records(history, folder);
}

double history_speed(const struct history *history)
{
    return history->timed_steps > 0 ? history->timed_steps / history->slowness : NAN;
}

void history_free(struct history *history)
{
    if (history) {
        json_decref(history->status);
        json_decref(history->config);
    }
    free(history);
}
