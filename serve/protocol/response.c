#include "serve/protocol/response.h"
#include "util/output_name.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "binary tensors are little-endian, and are copied as they are"
#endif

enum { NUMBER_BYTES = 16, ESCAPE_BYTES = 6 }; /* the most for "-1.23456789e-38," and "\u001f" */
enum { FRAME_BYTES = 320, CLASS_BYTES = 96 }; /* and for the keys and numbers around texts */

struct served_model served_model_describe(const char *name, const rondo_model_info *info)
{
    size_t longest = strlen(name);
    for (int64_t k = 0; info->class_names && k < info->classes; k++) {
        if (strlen(info->class_names[k]) > longest)
            longest = strlen(info->class_names[k]);
    }
    return (struct served_model){name, info, (int64_t)longest};
}

int64_t response_limit(const struct served_model *model, const struct request *request)
{
    const int64_t text = ESCAPE_BYTES * model->longest_text;
    const int64_t per_image =
        request->top > 0 ? request->top * (CLASS_BYTES + text)
                         : model->info->outputs * (request->binary_output ? 4 : NUMBER_BYTES);
    return FRAME_BYTES + text + ESCAPE_BYTES * (int64_t)strlen(request->id) +
           request->images * per_image;
}

/* Nine digits give back the very float. JSON has no NaN. */
static void write_float(FILE *out, double value)
{
    if (isfinite(value))
        fprintf(out, "%.9g", value);
    else
        fputs("null", out);
}

struct ranked {
    float logit;
    int class;
};

static int likelier_first(const void *first, const void *second)
{
    const struct ranked *a = first, *b = second;
    return a->logit != b->logit ? (a->logit < b->logit ? 1 : -1) : a->class - b->class;
}

static void rank_classes(const float *logits, int64_t classes, struct ranked *ranking)
{
    for (int k = 0; k < classes; k++)
        ranking[k] = (struct ranked){logits[k], k};
    qsort(ranking, (size_t)classes, sizeof *ranking, likelier_first);
}

static void write_top_classes(FILE *out, const rondo_model_info *model, int64_t top,
                              const struct ranked *ranking)
{
    double sum = 0;
    for (int64_t k = 0; k < model->classes; k++)
        sum += exp((double)ranking[k].logit - ranking[0].logit);
    fputs(",\"top\":[", out);
    for (int64_t k = 0; k < top; k++) {
        fprintf(out, "%s{\"class\":%d,\"name\":", k ? "," : "", ranking[k].class);
        if (model->class_names)
            write_json_string(out, model->class_names[ranking[k].class]);
        else
            fputs("null", out);
        fprintf(out, ",\"probability\":%.7g}",
                model->task == RONDO_TASK_MULTI_LABEL
                    ? 1 / (1 + exp(-(double)ranking[k].logit))
                    : exp((double)ranking[k].logit - ranking[0].logit) / sum);
    }
    fputs("]}", out);
}

/* Triton's classification extension: each element is "logit:class", and ":name" if there is one. */
static bool write_label(FILE *out, const rondo_model_info *model, struct ranked ranked, bool binary)
{
    char *label = NULL;
    const int32_t bytes =
        asprintf(&label, "%.9g:%d%s%s", ranked.logit, ranked.class, model->class_names ? ":" : "",
                 model->class_names ? model->class_names[ranked.class] : "");
    if (bytes < 0)
        return false;
    if (binary) {
        fwrite(&bytes, sizeof bytes, 1, out);
        fputs(label, out);
    } else {
        write_json_string(out, label);
    }
    free(label);
    return true;
}

static bool write_labels(FILE *out, const rondo_model_info *model, const struct request *request,
                         const float *logits, struct ranked *ranking)
{
    for (int64_t i = 0; i < request->images * request->top; i++) {
        if (i % request->top == 0)
            rank_classes(logits + i / request->top * model->classes, model->classes, ranking);
        if (i > 0 && !request->binary_output)
            fputc(',', out);
        if (!write_label(out, model, ranking[i % request->top], request->binary_output))
            return false;
    }
    return true;
}

static bool write_elements(FILE *out, const rondo_model_info *model, const struct request *request,
                           const float *logits, struct ranked *ranking)
{
    const int64_t count = request->images * model->outputs;
    if (request->top > 0)
        return write_labels(out, model, request, logits, ranking);
    if (request->binary_output)
        return fwrite(logits, sizeof *logits, (size_t)count, out) == (size_t)count;
    for (int64_t i = 0; i < count; i++) {
        if (i > 0)
            fputc(',', out);
        write_float(out, logits[i]);
    }
    return true;
}

static bool write_output(struct reply *reply, const rondo_model_info *model,
                         const struct request *request, const float *logits, struct ranked *ranking)
{
    FILE *out = reply->out;
    const struct axes axes =
        request->top > 0 ? (struct axes){1, {request->top}} : model_output_axes(model);
    fprintf(out, ",\"outputs\":[{\"name\":\"%s\",\"datatype\":\"%s\",\"shape\":[%" PRId64 ",%s],",
            output_name(model), request->top > 0 ? "BYTES" : "FP32", request->images,
            format_axes(axes, ",").text);
    /* Triton's C++ client wants binary_data_size in any "parameters", so JSON data gets none. */
    if (!request->binary_output)
        return fputs("\"data\":[", out) >= 0 &&
               write_elements(out, model, request, logits, ranking) && fputs("]}]}", out) >= 0;

    struct reply tensor;
    if (!reply_open(&tensor, HTTP_OK))
        return false;
    const bool written = write_elements(tensor.out, model, request, logits, ranking);
    reply_close(&tensor);
    if (!tensor.text)
        return false;
    fprintf(out, "\"parameters\":{\"binary_data_size\":%zu}}]}", tensor.bytes);
    reply->type = "application/octet-stream";
    reply->json_bytes = ftell(out);
    fwrite(tensor.text, 1, tensor.bytes, out);
    free(tensor.text);
    return written;
}

static void write_mask(FILE *out, const rondo_model_info *model, const float *logits)
{
    for (int64_t i = 0; i < model_pixels(model); i++, logits += model->classes) {
        int32_t best = 0;
        for (int32_t k = 1; k < model->classes; k++)
            best = logits[k] > logits[best] ? k : best;
        fprintf(out, i ? ",%d" : "%d", model->mask_values[best]);
    }
}

/* What 'rondo predict' would store for the photo, as a flat list. */
static bool write_predictions(FILE *out, const rondo_model_info *model,
                              const struct request *request, const float *logits)
{
    struct axes axes = model_output_axes(model);
    axes.count -= model->task == RONDO_TASK_SEGMENT;
    if (model_is_dense(model))
        fprintf(out, ",\"shape\":[%s]", format_axes(axes, ",").text);
    fputs(",\"predictions\":[", out);
    if (model->task == RONDO_TASK_SEGMENT)
        write_mask(out, model, logits);
    else if (!write_elements(out, model, request, logits, NULL))
        return false;
    return fputs("]}", out) >= 0;
}

static bool write_body(struct reply *reply, const struct served_model *model,
                       const struct request *request, const float *logits, struct ranked *ranking)
{
    fputs("{\"model_name\":", reply->out);
    write_json_string(reply->out, model->name);
    fputs(",\"model_version\":\"" MODEL_VERSION "\"", reply->out);
    if (request->has_id) {
        fputs(",\"id\":", reply->out);
        write_json_string(reply->out, request->id);
    }
    if (request->form != INPUT_PHOTO)
        return write_output(reply, model->info, request, logits, ranking);
    if (!has_top_classes(model->info))
        return write_predictions(reply->out, model->info, request, logits);
    rank_classes(logits, model->info->classes, ranking);
    write_top_classes(reply->out, model->info, request->top, ranking);
    return true;
}

void response_write(const struct served_model *model, const struct request *request,
                    const float *logits, struct reply *reply)
{
    const int64_t classes = model->info->classes;
    const bool ranks = request->top > 0 || request->form == INPUT_PHOTO;
    for (int64_t i = 0; ranks && i < request->images * model->info->outputs; i++) {
        if (!isfinite(logits[i])) {
            reply_error(reply, HTTP_BAD_REQUEST,
                        "an image's logits are not finite, so it has no prediction; look for NaN "
                        "or huge values among its pixels");
            return;
        }
    }
    if (!reply_open(reply, HTTP_OK))
        return;
    struct ranked *ranking = calloc(ranks ? (size_t)classes : 1, sizeof *ranking);
    const bool written = ranking && write_body(reply, model, request, logits, ranking);
    free(ranking);
    reply_close(reply);
    if (!written) {
        free(reply->text);
        reply_error(reply, HTTP_UNAVAILABLE, "out of memory");
    }
}
