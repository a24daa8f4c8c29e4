#include "cli/output/evaluation.h"

#include "cli/output/class_names.h"
#include "cli/output/console.h"
#include "cli/output/format.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDEST_PRINTED_MATRIX = 20, WIDEST_JSON_MATRIX = 1024, ROWS_OF_WORST = 10 };

static const char class_heading[] = "class  samples  accuracy";

static double accuracy(const rondo_evaluation *evaluation, int64_t class)
{
    return (double)evaluation->class_correct[class] / (double)evaluation->class_samples[class];
}

/* `columns` stand before the name, which comes last because its width is not known. */
static void print_class(const rondo_model_info *model, const rondo_evaluation *evaluation,
                        int64_t class, const char *columns)
{
    const int64_t samples = evaluation->class_samples[class];
    print_line("%5" PRId64 "  %7" PRId64 "  %8s%s%s%s", class, samples,
               samples ? format_short("%.2f%%", 100 * accuracy(evaluation, class)).text : "-",
               columns, model->class_names ? "  " : "",
               model->class_names ? show_class(model, class).text : "");
}

static struct short_text format_row(const int64_t *values, int64_t count, int width)
{
    struct short_text row = {"  |"};
    for (int64_t k = 0; k < count; k++)
        text_append(&row, " %*" PRId64, width, values[k]);
    return row;
}

static void print_matrix(const rondo_model_info *model, const rondo_evaluation *evaluation)
{
    int64_t matrix[WIDEST_PRINTED_MATRIX][WIDEST_PRINTED_MATRIX] = {{0}};
    int64_t numbers[WIDEST_PRINTED_MATRIX], largest = WIDEST_PRINTED_MATRIX;
    for (int64_t i = 0; i < evaluation->cell_count; i++) {
        const rondo_confusion_cell *cell = &evaluation->cells[i];
        matrix[cell->label][cell->predicted] = cell->samples;
        largest = cell->samples > largest ? cell->samples : largest;
    }
    for (int k = 0; k < WIDEST_PRINTED_MATRIX; k++)
        numbers[k] = k;
    const int width = snprintf(NULL, 0, "%" PRId64, largest);
    print_line("%*s  | predicted as", (int)strlen(class_heading), "");
    print_line("%s%s", class_heading, format_row(numbers, evaluation->classes, width).text);
    for (int64_t k = 0; k < evaluation->classes; k++)
        print_class(model, evaluation, k, format_row(matrix[k], evaluation->classes, width).text);
}

/* A class or a cell, and how bad it is. */
struct ranked {
    int64_t index;
    double badness;
};

static int worst_first(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->badness != b->badness ? (a->badness < b->badness) - (a->badness > b->badness)
                                    : (a->index > b->index) - (a->index < b->index);
}

/* Sorts them, and returns how many to show. */
static int64_t keep_worst(struct ranked *ranking, int64_t count)
{
    qsort(ranking, (size_t)count, sizeof *ranking, worst_first);
    return count < ROWS_OF_WORST ? count : ROWS_OF_WORST;
}

static void print_worst_classes(const rondo_model_info *model, const rondo_evaluation *evaluation,
                                struct ranked *ranking)
{
    int64_t count = 0;
    for (int64_t k = 0; k < evaluation->classes; k++) {
        if (evaluation->class_samples[k] > 0)
            ranking[count++] = (struct ranked){k, -accuracy(evaluation, k)};
    }
    print_line("the least accurate classes; --json has all %s\n%s",
               format_count(evaluation->classes).text, class_heading);
    count = keep_worst(ranking, count);
    for (int64_t i = 0; i < count; i++)
        print_class(model, evaluation, ranking[i].index, "");
}

static void print_worst_cells(const rondo_model_info *model, const rondo_evaluation *evaluation,
                              struct ranked *ranking)
{
    int64_t count = 0;
    for (int64_t i = 0; i < evaluation->cell_count; i++) {
        const rondo_confusion_cell *cell = &evaluation->cells[i];
        if (cell->label != cell->predicted)
            ranking[count++] = (struct ranked){i, (double)cell->samples};
    }
    if (count > 0)
        print_line("\nthe commonest mistakes");
    count = keep_worst(ranking, count);
    for (int64_t i = 0; i < count; i++) {
        const rondo_confusion_cell *cell = &evaluation->cells[ranking[i].index];
        print_line("%5" PRId64 " x  %s taken for %s", cell->samples,
                   show_class(model, cell->label).text, show_class(model, cell->predicted).text);
    }
}

rondo_status evaluation_print(const rondo_model_info *model, const rondo_evaluation *evaluation)
{
    if (evaluation->classes <= WIDEST_PRINTED_MATRIX) {
        print_matrix(model, evaluation);
    } else {
        /* A class with samples has a cell, so there is room for either list. */
        struct ranked *ranking = NULL;
        TRY(ALLOCATE(&ranking, evaluation->cell_count));
        print_worst_classes(model, evaluation, ranking);
        print_worst_cells(model, evaluation, ranking);
        free(ranking);
    }
    print_line("%s", "");
    return RONDO_OK;
}

static json_t *class_json(const rondo_model_info *model, const rondo_evaluation *evaluation,
                          int64_t class)
{
    const int64_t samples = evaluation->class_samples[class];
    return json_pack("{sI so sI sI so so}", "class", (json_int_t) class, "name",
                     class_name_json(model, class), "samples", (json_int_t)samples, "correct",
                     (json_int_t)evaluation->class_correct[class], "accuracy",
                     samples ? json_real(accuracy(evaluation, class)) : json_null(), "predicted",
                     json_object());
}

static json_t *matrix_json(const rondo_evaluation *evaluation)
{
    if (evaluation->classes > WIDEST_JSON_MATRIX)
        return json_null();
    json_t *matrix = json_array(), *zeros = json_array();
    for (int64_t k = 0; k < evaluation->classes; k++)
        json_array_append_new(zeros, json_integer(0));
    for (int64_t k = 0; k < evaluation->classes; k++)
        json_array_append_new(matrix, json_copy(zeros));
    json_decref(zeros);
    for (int64_t i = 0; i < evaluation->cell_count; i++) {
        const rondo_confusion_cell *cell = &evaluation->cells[i];
        json_array_set_new(json_array_get(matrix, (size_t)cell->label), (size_t)cell->predicted,
                           json_integer(cell->samples));
    }
    return matrix;
}

json_t *evaluation_add_json(json_t *result, const rondo_model_info *model,
                            const rondo_evaluation *evaluation)
{
    json_t *classes = json_array();
    for (int64_t k = 0; k < evaluation->classes; k++)
        json_array_append_new(classes, class_json(model, evaluation, k));
    for (int64_t i = 0; i < evaluation->cell_count; i++) {
        const rondo_confusion_cell *cell = &evaluation->cells[i];
        json_object_set_new(
            json_object_get(json_array_get(classes, (size_t)cell->label), "predicted"),
            format_short("%d", cell->predicted).text, json_integer(cell->samples));
    }
    json_object_set_new(result, "per_class", classes);
    json_object_set_new(result, "confusion", matrix_json(evaluation));
    return result;
}

static double ratio(int64_t part, int64_t whole)
{
    return whole > 0 ? (double)part / (double)whole : NAN;
}

enum { RECALL, PRECISION, F1, IOU, CLASS_SCORES };

static void score_class(const rondo_class_counts *own, double scores[CLASS_SCORES])
{
    scores[RECALL] = ratio(own->correct, own->labelled);
    scores[PRECISION] = ratio(own->correct, own->predicted);
    scores[F1] = ratio(2 * own->correct, own->labelled + own->predicted);
    scores[IOU] = ratio(own->correct, own->labelled + own->predicted - own->correct);
}

void class_scores_print(const rondo_model *model)
{
    enum { MOST_ROWS = 100 };
    const rondo_model_info *info = rondo_model_describe(model);
    const bool pixels = info->task == RONDO_TASK_SEGMENT;
    const rondo_class_counts *own = rondo_model_class_counts(model, 0);
    if (!own)
        return;
    print_line("class  %12s     recall  precision%s", pixels ? "pixels" : "samples",
               pixels ? "       Dice        IoU" : "         F1");
    for (int64_t k = 0; k < MOST_ROWS && (own = rondo_model_class_counts(model, k)); k++) {
        double scores[CLASS_SCORES];
        score_class(own, scores);
        struct short_text row = format_short("%5" PRId64 "  %12" PRId64, k, own->labelled);
        for (int i = 0; i < (pixels ? CLASS_SCORES : IOU); i++)
            text_append(&row, "  %9s",
                        isnan(scores[i]) ? "-" : format_short("%.2f%%", 100 * scores[i]).text);
        print_line("%s%s%s", row.text, info->class_names ? "  " : "",
                   info->class_names ? show_class(info, k).text : "");
    }
    print_line("%s", info->classes > MOST_ROWS ? "--json has all the classes\n" : "");
}

json_t *class_scores_add_json(json_t *result, const rondo_model *model)
{
    const rondo_model_info *info = rondo_model_describe(model);
    const bool pixels = info->task == RONDO_TASK_SEGMENT;
    const char *const keys[] = {"recall", "precision", pixels ? "dice" : "f1", "iou"};
    json_auto_t *classes = json_array();
    const rondo_class_counts *own;
    for (int64_t k = 0; (own = rondo_model_class_counts(model, k)); k++) {
        json_t *entry =
            json_pack("{sI so sI sI sI}", "class", (json_int_t)k, "name", class_name_json(info, k),
                      "labelled", (json_int_t)own->labelled, "predicted",
                      (json_int_t)own->predicted, "correct", (json_int_t)own->correct);
        double scores[CLASS_SCORES];
        score_class(own, scores);
        for (int i = 0; i < (pixels ? CLASS_SCORES : IOU); i++)
            json_object_set_new(entry, keys[i],
                                isnan(scores[i]) ? json_null() : json_real(scores[i]));
        json_array_append_new(classes, entry);
    }
    if (json_array_size(classes) > 0)
        json_object_set(result, "per_class", classes);
    return result;
}
