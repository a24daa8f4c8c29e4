/* Scores by class. The confusion matrix is sparse, since it has classes^2 cells, but no more of
 * them are filled than there are samples. */
#include "core/scoped.h"
#include "data/dataset/dataset.h"
#include "engine/inference/evaluator.h"

#include <stdlib.h>

#include <rondo/predict.h>

static int by_place(const void *left, const void *right)
{
    const rondo_confusion_cell *a = left, *b = right;
    return a->label != b->label ? a->label - b->label : a->predicted - b->predicted;
}

/* Makes one cell for each sample, from every rank's `room` guesses. */
static void list_samples(const struct scan *scan, int ranks, const int32_t *guesses, int64_t room,
                         rondo_confusion_cell *cells)
{
    for (int rank = 0; rank < ranks; rank++) {
        const struct sample_range share = scan_share(scan, ranks, rank);
        for (int64_t sample = share.first; sample < share.first + share.count; sample++)
            cells[sample] = (rondo_confusion_cell){dataset_label(scan->data, sample),
                                                   guesses[rank * room + sample - share.first], 1};
    }
}

static rondo_status tabulate(const struct evaluator *evaluator, const int32_t *guesses,
                             int64_t room, rondo_evaluation *evaluation)
{
    const int64_t samples = evaluator->scan.samples;
    evaluation->classes = evaluator->model->info.classes;
    TRY(ALLOCATE(&evaluation->class_samples, evaluation->classes));
    TRY(ALLOCATE(&evaluation->class_correct, evaluation->classes));
    TRY(ALLOCATE(&evaluation->cells, samples));
    rondo_confusion_cell *cells = evaluation->cells;
    list_samples(&evaluator->scan, rondo_group_size(evaluator->model->context->group), guesses,
                 room, cells);
    TRY(ALLOCATE(&evaluation->labels, samples));
    TRY(ALLOCATE(&evaluation->predictions, samples));
    for (int64_t i = 0; i < samples; i++) {
        evaluation->labels[i] = cells[i].label;
        evaluation->predictions[i] = cells[i].predicted;
    }
    qsort(cells, (size_t)samples, sizeof *cells, by_place);
    int64_t count = 0;
    for (int64_t i = 0; i < samples; i++) {
        if (cells[i].label == LABEL_IGNORED)
            continue;
        evaluation->class_samples[cells[i].label]++;
        evaluation->class_correct[cells[i].label] += cells[i].predicted == cells[i].label;
        if (count > 0 && by_place(&cells[count - 1], &cells[i]) == 0)
            cells[count - 1].samples++;
        else
            cells[count++] = cells[i];
    }
    evaluation->cell_count = count;
    return RONDO_OK;
}

/* This rank's, in the order of its samples. */
struct guesses {
    int32_t *next;
    int64_t classes;
};

static rondo_status note_guess(void *user, const struct scanned *sample, double loss)
{
    struct guesses *guesses = user;
    *guesses->next++ = logits_top_class(sample->outputs, guesses->classes);
    return RONDO_OK;
}

static rondo_status evaluate(rondo_model *model, rondo_dataset *data, int64_t batch,
                             rondo_evaluation *evaluation)
{
    SCOPED_BY(evaluator_close) struct evaluator evaluator = {0};
    TRY(evaluator_open(model, data, batch, &evaluator));
    const struct scan *scan = &evaluator.scan;
    rondo_group *group = model->context->group;
    const int64_t room = scan_room(scan, rondo_group_size(group));
    SCOPED int32_t *own = NULL, *guesses = NULL;
    TRY(rondo_group_agree(group, ALLOCATE(&own, room)));
    evaluator.observe = note_guess;
    evaluator.user = &(struct guesses){own, model->info.classes};
    TRY(evaluator_run(&evaluator, &evaluation->scores));
    TRY(group_all_gather(group, own, room * (int64_t)sizeof *own, (void **)&guesses));
    return rondo_group_agree(group, tabulate(&evaluator, guesses, room, evaluation));
}

rondo_status rondo_evaluate_classes(rondo_model *model, rondo_dataset *data, int64_t batch,
                                    rondo_evaluation **evaluation)
{
    REQUIRE(model);
    REQUIRE(data);
    REQUIRE(evaluation);
    if (model->info.task != RONDO_TASK_CLASSIFY)
        return REFUSE("rondo_evaluate_classes is for classification; for %s, call rondo_evaluate",
                      rondo_task_name(model->info.task));
    TRY(ALLOCATE(evaluation, 1));
    TRY_OR_DESTROY(evaluate(model, data, batch, *evaluation), rondo_evaluation_destroy, evaluation);
    return RONDO_OK;
}

void rondo_evaluation_destroy(rondo_evaluation *evaluation)
{
    if (!evaluation)
        return;
    free(evaluation->class_samples);
    free(evaluation->class_correct);
    free(evaluation->cells);
    free(evaluation->labels);
    free(evaluation->predictions);
    free(evaluation);
}
