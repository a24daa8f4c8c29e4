#include "cli/command.h"
#include "cli/compute.h"

static rondo_status evaluate(struct session *session)
{
    TRY(session_open_data(session, RONDO_DATA_VALIDATION));
    TRY(session_open_model(session, false));
    rondo_scores scores;
    TRY(rondo_evaluate(session->model, session->data, session->settings->eval_batch, &scores));
    if (session->settings->json)
        return print_json(scores_to_json(&scores));
    print_line("%s sample%s  %s", format_count(scores.samples).text, plural(scores.samples),
               format_scores(&scores).text);
    return RONDO_OK;
}

const struct command eval_command = {
    .name = "eval",
    .bit = COMMAND_EVAL,
    .summary = "score saved weights on a data set",
    .usage = "--weights FILE --data PATH [OPTION...]",
    .description = "Prints the mean loss and the top-1 and top-5 accuracy. Every sample counts "
                   "once, on any number of ranks.\n"
                   "Weights that rondo wrote need no other flag. Weights from PyTorch need "
                   "--model, --mean and --std.\n"
                   "  rondo eval --weights runs/a/model.safetensors --data shards/val",
    .run = evaluate,
};
