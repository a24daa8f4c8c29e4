#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/output_name.h"

#include <inttypes.h>
#include <sys/stat.h>

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static rondo_status export_model(struct session *session)
{
    const struct settings *settings = session->settings;
    if (same_file(settings->out, settings->weights))
        return REFUSE("--out %s would replace the weights; choose another name", settings->out);
    rondo_context_options options = RONDO_CONTEXT_OPTIONS_INIT;
    options.device = RONDO_DEVICE_CPU;
    options.threads = 1;
    TRY(rondo_context_open(&options, session->group, &session->context));
    TRY(session_open_model(session, false));
    TRY(rondo_model_export(session->model, settings->out));

    const rondo_model_info *model = rondo_model_describe(session->model);
    if (settings->json)
        return print_json(json_pack("{so sI sI sI sI}", "out", json_from_text(settings->out),
                                    "channels", (json_int_t)model->channels, "height",
                                    (json_int_t)model->height, "width", (json_int_t)model->width,
                                    "classes", (json_int_t)model->classes));
    print_line("%s: images [N,%" PRId64 ",%" PRId64 ",%" PRId64 "], %s, give %s [N,%" PRId64 "]",
               show_text(settings->out).text, model->channels, model->height, model->width,
               model->pixel_type == RONDO_PIXEL_UINT8 ? "from 0 to 1" : "as stored",
               output_name(model), model->classes);
    return RONDO_OK;
}

const struct command export_command = {
    .name = "export",
    .bit = COMMAND_EXPORT,
    .summary = "write saved weights as an ONNX model",
    .usage = "--weights FILE --out MODEL.onnx [OPTION...]",
    .description =
        "The graph (opset 13) takes 'images', float32 [N,C,H,W], with uint8 pixels divided by 255 "
        "but not normalised, and gives 'logits', or a regression's 'predictions' in the targets' "
        "units.\n"
        "Weights that rondo wrote need no other flag. Weights from PyTorch need --model, --mean "
        "and --std, and --size unless it is 224.\n"
        "  rondo export --weights runs/a/model.safetensors --out model.onnx",
    .run = export_model,
};
