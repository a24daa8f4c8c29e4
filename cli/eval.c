#include "cli/command.h"
#include "cli/compute.h"
#include "cli/evaluation.h"

static rondo_status report(const struct session *session, const rondo_evaluation *evaluation)
{
    const rondo_model_info *model = rondo_model_describe(session->model);
    const rondo_scores *scores = &evaluation->scores;
    if (rondo_group_rank(session->group) != 0)
        return RONDO_OK;
    if (session->settings->json)
        return print_json(evaluation_add_json(scores_to_json(scores), model, evaluation));
    TRY(evaluation_print(model, evaluation));
    print_line("%s sample%s  %s", format_count(scores->samples).text, plural(scores->samples),
               format_scores(scores).text);
    return RONDO_OK;
}

static rondo_status evaluate(struct session *session)
{
    TRY(session_open_data(session, RONDO_DATA_VALIDATION));
    TRY(session_open_model(session, false));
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
    .description = "Prints each class's accuracy, the confusion matrix, the mean loss and the "
                   "top-1 and top-5 accuracy. Every sample counts once, on any number of ranks.\n"
                   "Weights that rondo wrote need no other flag. Weights from PyTorch need "
                   "--model, --mean and --std.\n"
                   "  rondo eval --weights runs/a/model.safetensors --data shards/val",
    .run = evaluate,
};
