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

/* As ONNX orders them, with the channels first. */
static struct short_text format_onnx_axes(struct axes axes)
{
    const int64_t channels = axes.lengths[--axes.count];
    return format_short("[N,%" PRId64 "%s%s]", channels, axes.count ? "," : "",
                        format_axes(axes, ",").text);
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
        return print_json(
            json_pack("{so sI sI sI sI sI sI}", "out", json_from_text(settings->out), "channels",
                      (json_int_t)model->channels, "height", (json_int_t)model->height, "width",
                      (json_int_t)model->width, "classes", (json_int_t)model->classes, "depth",
                      (json_int_t)model->depth, "spatial_dims", (json_int_t)model->spatial_dims));
    print_line("%s: images %s, %s, give %s %s", show_text(settings->out).text,
               format_onnx_axes(model_input_axes(model)).text,
               model->pixel_type == RONDO_PIXEL_UINT8 ? "from 0 to 1" : "as stored",
               output_name(model), format_onnx_axes(model_output_axes(model)).text);
    return RONDO_OK;
}

const struct command export_command = {
    .name = "export",
    .bit = COMMAND_EXPORT,
    .summary = "write saved weights as an ONNX model",
    .usage = "--weights FILE --out MODEL.onnx [OPTION...]",
    .description =
        "The graph (opset 13) takes 'images', float32 [N,C,H,W], with uint8 pixels divided by 255 "
        "but not normalised, and gives 'logits', or a regression's or a field's 'predictions' in "
        "the targets' units. Signals and volumes have one axis less or more.\n"
        "Weights that rondo wrote need no other flag. Weights from PyTorch need --model, --mean "
        "and --std, and --size unless it is 224.\n"
        "  rondo export --weights runs/a/model.safetensors --out model.onnx",
    .run = export_model,
};
