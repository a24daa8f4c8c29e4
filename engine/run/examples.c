#include "engine/run/examples.h"

#include "core/scoped.h"
#include "report/history.h"
#include "util/file.h"
#include "util/numeric.h"

#include <math.h>

enum { MISTAKE_SIDE = 128 };

rondo_status examples_open(const rondo_model *model, rondo_dataset *data, struct examples *examples)
{
    examples->reader = (struct input_reader){.model = &model->info, .data = data};
    return model_is_dense(&model->info) ? previews_open(&examples->reader, &examples->previews)
                                        : RONDO_OK;
}

void examples_close(struct examples *examples)
{
    input_reader_close(&examples->reader);
    previews_close(&examples->previews);
    *examples = (struct examples){0};
}

/* ---- Gathering */

/* Its loss is 0 if the prediction is right. */
static struct mistake find_mistake(const rondo_model_info *model, const struct scanned *sample,
                                   double loss)
{
    const float *outputs = sample->outputs, *targets = sample->targets;
    if (model->task == RONDO_TASK_CLASSIFY) {
        const int32_t label = *(const int32_t *)sample->targets;
        const int32_t top = logits_top_class(outputs, model->classes);
        return (struct mistake){top == label ? 0 : loss, sample->sample, top, (float)label,
                                (float)exp(outputs[top] - logits_log_sum(outputs, model->classes))};
    }
    struct mistake found = {0};
    double furthest = 0;
    for (int64_t k = 0; k < model->classes; k++) {
        const float value = model_regresses(model) ? output_in_units(model, k, outputs[k])
                                                   : 1 / (1 + expf(-outputs[k]));
        const double off = model_regresses(model) ? fabsf(value - targets[k]) / model->target_std[k]
                                                  : outputs[k] * (1 - 2 * targets[k]);
        if (off > furthest) {
            furthest = off;
            found = (struct mistake){loss, sample->sample, k, targets[k], value};
        }
    }
    return found;
}

/* A tie goes to the earlier sample, so the list does not depend on the ranks. */
static void offer_mistake(struct mistake *worst, struct mistake next)
{
    for (int i = 0; i < MOST_MISTAKES && next.loss > 0; i++) {
        if (next.loss < worst[i].loss ||
            (next.loss == worst[i].loss && next.sample > worst[i].sample))
            continue;
        const struct mistake displaced = worst[i];
        worst[i] = next;
        next = displaced;
    }
}

static int64_t scatter_stride(const struct examples *examples)
{
    return ceil_div(rondo_dataset_describe(examples->reader.data)->samples, SCATTER_POINTS);
}

static void note_point(struct examples *examples, const struct scanned *sample)
{
    const rondo_model_info *model = examples->reader.model;
    const int64_t stride = scatter_stride(examples);
    for (int64_t k = 0; sample->sample % stride == 0 && k < min64(model->classes, SCATTER_COLUMNS);
         k++) {
        double *point = examples->points[k][sample->sample / stride];
        point[0] = ((const float *)sample->targets)[k];
        point[1] = output_in_units(model, k, sample->outputs[k]);
    }
}

static rondo_status observe(void *user, const struct scanned *sample, double loss)
{
    struct examples *examples = user;
    const rondo_model_info *model = examples->reader.model;
    if (model_is_dense(model))
        return previews_paint(&examples->previews, &examples->reader, sample);
    if (model_regresses(model))
        note_point(examples, sample);
    if (loss > examples->worst[MOST_MISTAKES - 1].loss)
        offer_mistake(examples->worst, find_mistake(model, sample, loss));
    return RONDO_OK;
}

static rondo_status gather(struct examples *examples, rondo_group *group)
{
    if (model_is_dense(examples->reader.model))
        return previews_gather(&examples->previews, group);
    if (model_regresses(examples->reader.model))
        TRY(group_all_reduce(group, (double *)examples->points,
                             (int)(sizeof examples->points / sizeof(double))));
    SCOPED struct mistake *all = NULL;
    TRY(group_all_gather(group, examples->worst, sizeof examples->worst, (void **)&all));
    memset(examples->worst, 0, sizeof examples->worst);
    for (int i = 0; i < rondo_group_size(group) * MOST_MISTAKES; i++)
        offer_mistake(examples->worst, all[i]);
    return RONDO_OK;
}

rondo_status examples_evaluate(struct examples *examples, struct evaluator *evaluator,
                               rondo_scores *scores)
{
    memset(examples->worst, 0, sizeof examples->worst);
    memset(examples->points, 0, sizeof examples->points);
    previews_clear(&examples->previews);
    evaluator->observe = observe;
    evaluator->user = examples;
    const rondo_status status = evaluator_run(evaluator, scores);
    evaluator->observe = NULL;
    return status == RONDO_OK ? gather(examples, evaluator->model->context->group) : status;
}

/* ---- Writing. Whatever memory does not suffice for is left out. */

static void add_confusion(const rondo_model_info *model, const struct totals *totals, json_t *to)
{
    json_t *names = json_array(), *rows = json_array();
    for (int64_t k = 0; k < model->classes; k++) {
        json_t *row = json_array();
        for (int64_t j = 0; j < model->classes; j++)
            json_array_append_new(
                row, json_integer((json_int_t)totals->confusion[k * model->classes + j]));
        json_array_append_new(rows, row);
        json_array_append_new(names, json_string(class_title(model, k).text));
    }
    json_object_set_new(to, "names", names);
    json_object_set_new(to, "confusion", rows);
}

/* The classes with the lowest F1, of those that have labels. */
static json_t *weakest_classes(const rondo_model_info *model, const struct totals *totals)
{
    struct mistake weakest[MOST_MISTAKES] = {{0}};
    for (int64_t k = 0; k < totals->class_count; k++) {
        const struct class_totals c = totals->classes[k];
        if (c.labelled > 0)
            offer_mistake(weakest,
                          (struct mistake){.loss = 2 - 2 * c.correct / (c.labelled + c.predicted),
                                           .sample = k});
    }
    json_t *list = json_array();
    for (int i = 0; i < MOST_MISTAKES && weakest[i].loss > 0; i++) {
        const struct class_totals c = totals->classes[weakest[i].sample];
        json_array_append_new(
            list, json_pack("{ss sI sI sI}", "name", class_title(model, weakest[i].sample).text,
                            "labelled", (json_int_t)c.labelled, "predicted",
                            (json_int_t)c.predicted, "correct", (json_int_t)c.correct));
    }
    return list;
}

static void add_point(json_t *points, double truth, double predicted)
{
    if (!isfinite(truth) || !isfinite(predicted))
        return;
    json_array_append_new(points, json_real(truth));
    json_array_append_new(points, json_real(predicted));
}

/* A field's come from its previews, by a stride that has no factor in common with usual widths. */
static json_t *points_of(const struct examples *examples, int64_t column)
{
    const rondo_model_info *model = examples->reader.model;
    const int64_t samples = rondo_dataset_describe(examples->reader.data)->samples;
    json_t *points = json_array();
    for (int64_t i = 0; !model_is_dense(model) && i * scatter_stride(examples) < samples; i++)
        add_point(points, examples->points[column][i][0], examples->points[column][i][1]);
    for (int i = 0; i < examples->previews.count; i++) {
        const struct preview *preview = &examples->previews.items[i];
        const int64_t pixels = region_pixels(preview->window);
        const int64_t count = min64(pixels, SCATTER_POINTS / 2), prime = 1000003;
        for (int64_t j = 0; preview->column == column && j < count; j++)
            add_point(points, preview->pixels[j * prime % pixels].target,
                      preview->pixels[j * prime % pixels].predicted);
    }
    return points;
}

static json_t *scatters_of(const struct examples *examples)
{
    const rondo_model_info *model = examples->reader.model;
    json_t *list = json_array();
    for (int64_t k = 0; k < min64(model->classes, SCATTER_COLUMNS); k++)
        json_array_append_new(list, json_pack("{ss so}", "name", class_title(model, k).text,
                                              "points", points_of(examples, k)));
    return list;
}

static rondo_status add_mistake(struct input_reader *reader, const struct mistake *m, json_t *list)
{
    const rondo_model_info *model = reader->model;
    const rondo_dataset_info *data = rondo_dataset_describe(reader->data);
    const struct short_text column = class_title(model, m->column);
    const struct short_text truth =
        model->task == RONDO_TASK_CLASSIFY ? class_title(model, (int64_t)m->truth)
        : model_regresses(model)           ? format_short("%s is %.4g", column.text, m->truth)
                                 : format_short("%s%s", m->truth == 1 ? "" : "not ", column.text);
    const struct short_text predicted =
        model_regresses(model)
            ? format_short("predicted %.4g", m->predicted)
            : format_short("predicted %s, %.0f%%", column.text, 100 * m->predicted);
    struct panel panel;
    TRY(input_read(reader, m->sample));
    TRY(picture_open(data, MISTAKE_SIDE, &panel));
    panel_draw_input(panel, data, reader->pixels);
    json_array_append_new(list,
                          json_pack("{ss ss ss so*}", "sample",
                                    sample_title(reader->data, m->sample).text, "true", truth.text,
                                    "predicted", predicted.text, "png", picture_finish(panel)));
    return RONDO_OK;
}

static rondo_status write_json(FILE *file, const void *content)
{
    return json_dumpf(content, file, JSON_COMPACT | JSON_REAL_PRECISION(7)) == 0 || ferror(file)
               ? RONDO_OK
               : OUT_OF_MEMORY();
}

rondo_status examples_write(struct examples *examples, const struct totals *totals,
                            const rondo_progress *progress, const char *path)
{
    const rondo_model_info *model = examples->reader.model;
    json_auto_t *mistakes = json_array();
    for (int i = 0; i < MOST_MISTAKES && examples->worst[i].loss > 0; i++)
        TRY(add_mistake(&examples->reader, &examples->worst[i], mistakes));
    json_auto_t *all = json_pack("{si sI sI ss so sO}", "format", EVALUATION_FORMAT, "step",
                                 (json_int_t)progress->step, "epoch", (json_int_t)progress->epoch,
                                 "unit", model_is_dense(model) ? "pixels" : "samples", "classes",
                                 weakest_classes(model, totals), "mistakes", mistakes);
    if (totals->confusion && model->task != RONDO_TASK_MULTI_LABEL)
        add_confusion(model, totals, all);
    if (model_regresses(model))
        json_object_set_new(all, "scatters", scatters_of(examples));
    TRY(previews_to_json(&examples->previews, &examples->reader, all));
    return file_replace(path, write_json, all);
}
