#include "report/history.h"

#include "util/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct bin joined(struct bin a, struct bin b)
{
    return (struct bin){a.steps + b.steps, a.values + b.values, fmin(a.low, b.low),
                        fmax(a.high, b.high), a.count + b.count};
}

static void curve_add(struct curve *curve, double step, double value)
{
    if (!isfinite(value))
        return;
    const struct bin record = {step, value, value, value, 1};
    curve->low = curve->used ? fmin(curve->low, value) : value;
    curve->high = curve->used ? fmax(curve->high, value) : value;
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
    curve_add(&history->curves[MEASURE_LOSS], step, member_number(record, "loss"));
    curve_add(&history->curves[MEASURE_LR], step, member_number(record, "lr"));
    curve_add(&history->curves[MEASURE_SPEED], step, speed);
    if (steps > 0 && speed > 0) {
        history->slowness += steps / speed;
        history->timed_steps += steps;
    }
    history->step = step;
    history->ranks = fmax(1, (double)json_array_size(json_object_get(record, "compute_seconds")));
    history->epoch = member_number(record, "epoch");
}

static void take_scores(struct history *history, const json_t *record, double step)
{
    for (int i = 0; i < metric_count; i++) {
        const char *name = metrics[i].about.name;
        const struct short_text averaged = format_short("ema_%s", name);
        curve_add(&history->curves[MEASURE_METRICS + i], step, member_number(record, name));
        curve_add(&history->curves[MEASURE_AVERAGED + i], step,
                  member_number(record, averaged.text));
        if (member_is(record, "best", name)) {
            history->best_metric = i;
            history->best_score = member_number(record, name);
            history->best_epoch = member_number(record, "epoch");
        }
    }
}

static void take_record(struct history *history, const json_t *record)
{

    const double step = member_number(record, "step");
    if (!isfinite(step))
        history->damaged_lines++;
    else if (member_is(record, "event", "step"))
        take_step(history, record, step);
    else if (member_is(record, "event", "eval"))
        take_scores(history, record, step);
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

static rondo_status read_records(struct history *history, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return FAIL_TO_READ(path);
    const bool found = fseeko(file, history->offset, SEEK_SET) == 0;
    if (found)
        take_lines(history, file);
    const rondo_status status = found && !ferror(file) ? RONDO_OK : FAIL_TO_READ(path);
    fclose(file);
    return status;
}

rondo_status history_update(struct history *history, const char *folder)
{
    json_decref(history->status);
    json_decref(history->config);
    json_decref(history->evaluation);
    history->evaluation = json_load_file(path_in(folder, "evaluation.json").text, 0, NULL);
    history->status = json_load_file(path_in(folder, "status.json").text, 0, NULL);
    history->config = json_load_file(path_in(folder, "config.json").text, 0, NULL);
    return read_records(history, path_in(folder, "metrics.jsonl").text);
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
        json_decref(history->evaluation);
    }
    free(history);
}
