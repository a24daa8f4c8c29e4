#include "engine/model/weights.h"
#include "engine/onnx/onnx.h"
#include "util/output_name.h"

static rondo_status export_here(const rondo_model *model, const char *path)
{
    const rondo_model_info *info = &model->info;
    json_auto_t *description = weights_describe(info);
    if (!description)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for the model's description");
    const struct onnx_export what = {
        .graph = model->graph,
        .parameters = &model->parameters,
        .output = model_logits(model),
        .name = info->name,
        .input_name = "images",
        .output_name = output_name(info),
        .properties = description,
        .per_pixel = model_is_dense(info),
        .output_mean = info->target_mean,
        .output_std = info->target_std,
    };
    return onnx_export(&what, path);
}

rondo_status rondo_model_export(rondo_model *model, const char *path)
{
    REQUIRE(model);
    REQUIRE(path);
    return context_agree(model->context,
                         context_is_root(model->context) ? export_here(model, path) : RONDO_OK);
}
