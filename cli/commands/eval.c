#include "cli/job/session.h"
#include "cli/options/command.h"
#include "cli/output/class_names.h"
#include "cli/output/evaluation.h"
#include "util/metrics_text.h"

/* Prints a misclassified sample, or adds it to `list` if there is one. */
static rondo_status tell_mistake(const struct session *session, const rondo_evaluation *evaluation,
                                 int64_t sample, json_t *list)
{
    const rondo_model_info *model = rondo_model_describe(session->model);
    const int32_t label = evaluation->labels[sample], predicted = evaluation->predictions[sample];
    int64_t number = 0;
    const char *name = NULL;
    TRY(rondo_dataset_identify(session->data, sample, &number, &name));
    if (!list) {
        print_line("  %s: labelled %s, predicted %s", show_sample(number, name).text,
                   show_class(model, label).text, show_class(model, predicted).text);
        return RONDO_OK;
    }
    json_t *entry =
        json_pack("{sI so* si si}", "sample", (json_int_t)number, "file",
                  name ? json_from_text(name) : NULL, "label", label, "predicted", predicted);
    return json_array_append_new(list, entry) == 0 ? RONDO_OK : OUT_OF_MEMORY();
}

static rondo_status tell_mistakes(const struct session *session, const rondo_evaluation *evaluation,
                                  json_t *list)
{
    int64_t told = 0;
    for (int64_t sample = 0;
         sample < evaluation->scores.samples && told < session->settings->mistakes; sample++) {
        if (evaluation->labels[sample] < 0 ||
            evaluation->labels[sample] == evaluation->predictions[sample])
            continue;
        if (told++ == 0 && !list)
            print_line("the first misclassified samples; --mistakes N lists more");
        TRY(tell_mistake(session, evaluation, sample, list));
    }
    if (told > 0 && !list)
        print_line("%s", "");
    return RONDO_OK;
}

static rondo_status report_as_json(const struct session *session,
                                   const rondo_evaluation *evaluation)
{
    json_t *result =
        evaluation_add_json(metrics_to_json(session->model, evaluation->scores.samples),
                            rondo_model_describe(session->model), evaluation);
    json_t *mistakes = json_array();
    const rondo_status status = json_object_set_new(result, "mistakes", mistakes) == 0
                                    ? tell_mistakes(session, evaluation, mistakes)
                                    : OUT_OF_MEMORY();
    if (status == RONDO_OK)
        return print_json(result);
    json_decref(result);
    return status;
}

static void print_metrics(const rondo_model *model, int64_t samples)
{
    print_line("%s sample%s  %s", format_count(samples).text, plural(samples),
               format_metrics(model).text);
}

static rondo_status report(const struct session *session, const rondo_evaluation *evaluation)
{
    const rondo_scores *scores = &evaluation->scores;
    if (rondo_group_rank(session->group) != 0)
        return RONDO_OK;
    if (session->settings->json)
        return report_as_json(session, evaluation);
    TRY(evaluation_print(rondo_model_describe(session->model), evaluation));
    TRY(tell_mistakes(session, evaluation, NULL));
    print_metrics(session->model, scores->samples);
    return RONDO_OK;
}

static rondo_status evaluate_without_classes(const struct session *session)
{
    TRY(session_refuse_flags(session, FLAGS("mistakes"), "unless the task is classify"));
    rondo_scores scores;
    TRY(rondo_evaluate(session->model, session->data, session->settings->eval_batch, &scores));
    if (session->settings->json)
        return print_json(
            class_scores_add_json(metrics_to_json(session->model, scores.samples), session->model));
    class_scores_print(session->model);
    print_metrics(session->model, scores.samples);
    return RONDO_OK;
}

static rondo_status evaluate(struct session *session)
{
    TRY(session_open_data(session, RONDO_DATA_VALIDATION));
    TRY(session_open_model(session, false));
    if (rondo_model_describe(session->model)->task != RONDO_TASK_CLASSIFY)
        return evaluate_without_classes(session);
    rondo_evaluation *evaluation = NULL;
    TRY(rondo_evaluate_classes(session->model, session->data, session->settings->eval_batch,
                               &evaluation));
    const rondo_status status = report(session, evaluation);
    rondo_evaluation_destroy(evaluation);
    return status;
}

const struct command eval_command = {
    .name = "eval",
    .bit = COMMAND_EVAL,
    .summary = "score saved weights on a data set",
    .usage = "--weights FILE --data PATH [OPTION...]",
    .description =
        "Prints each class's accuracy, the confusion matrix, the mean loss, the top-1 "
        "and top-5 accuracy, and F1. A regression or a field has MAE, RMSE and R2 instead, "
        "multi-label data mAP, AUC and F1, and a segmentation mIoU, Dice and pixel accuracy. Every "
        "sample and pixel counts once, on any number of ranks.\n"
        "Weights that rondo wrote need no other flag. Weights from PyTorch need "
        "--model, --mean and --std.\n"
        "  rondo eval --weights runs/a/model.safetensors --data shards/val",
    .run = evaluate,
};
