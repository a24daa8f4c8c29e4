#include "cli/job/session.h"
#include "cli/options/command.h"
#include "cli/output/class_names.h"
#include "util/model_shape.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct listing {
    const struct settings *settings;
    const rondo_model_info *model;
    rondo_dataset *data;
    int64_t number;   /* of the sample at hand */
    const char *name; /* of its file, or NULL */
    /* Gathers one line, or with --json all the predictions, as text: a million of them would take
     * gigabytes as JSON values. */
    FILE *out;
    char *text;
    size_t bytes;
};

static rondo_status finish_text(struct listing *listing)
{
    return fputc('\0', listing->out) == EOF || fflush(listing->out) != 0 ? OUT_OF_MEMORY()
                                                                         : RONDO_OK;
}

static rondo_status list_as_line(struct listing *listing, const rondo_prediction *prediction)
{
    rewind(listing->out);
    fputs(show_sample(listing->number, listing->name).text, listing->out);
    for (int64_t i = 0; i < prediction->count; i++)
        fprintf(listing->out, "\t%s\t%.4f", show_class(listing->model, prediction->classes[i]).text,
                prediction->probabilities[i]);
    for (int64_t k = 0; listing->model->task == RONDO_TASK_REGRESS && k < listing->model->classes;
         k++)
        fprintf(listing->out, "\t%.7g", prediction->values[k]);
    TRY(finish_text(listing));
    print_line("%s", listing->text);
    return RONDO_OK;
}

static rondo_status list_as_json(struct listing *listing, const rondo_prediction *prediction)
{
    const bool regresses = listing->model->task == RONDO_TASK_REGRESS;
    json_t *list = json_array();
    for (int64_t k = 0; regresses && k < listing->model->classes; k++)
        json_array_append_new(list, json_from_float(prediction->values[k]));
    for (int64_t i = 0; i < prediction->count; i++)
        json_array_append_new(
            list, json_pack("{si so so}", "class", prediction->classes[i], "name",
                            class_name_json(listing->model, prediction->classes[i]), "probability",
                            json_from_float(prediction->probabilities[i])));
    json_t *file = listing->name ? json_from_text(listing->name) : NULL;
    json_t *entry = json_pack("{sI so* so}", "sample", (json_int_t)listing->number, "file", file,
                              regresses ? "values" : "top", list);
    char *text = format_json(entry, JSON_COMPACT);
    json_decref(entry);
    const bool listed =
        text && fprintf(listing->out, "%s%s", prediction->sample ? "," : "", text) >= 0;
    free(text);
    return listed ? RONDO_OK : OUT_OF_MEMORY();
}

static rondo_status list_prediction(const rondo_prediction *prediction, void *user)
{
    struct listing *listing = user;
    progress_update(prediction->sample + 1, "predict", "%s image%s",
                    format_count(prediction->sample + 1).text, plural(prediction->sample + 1));
    if (listing->settings->predict.top == 0)
        return RONDO_OK;
    TRY(rondo_dataset_identify(listing->data, prediction->sample, &listing->number,
                               &listing->name));
    return listing->settings->json ? list_as_json(listing, prediction)
                                   : list_as_line(listing, prediction);
}

static rondo_status list_all(struct session *session, struct listing *listing)
{
    const struct settings *settings = session->settings;
    const int64_t samples = rondo_dataset_describe(session->data)->samples;
    rondo_predict_options options = settings->predict;
    options.batch = settings->eval_batch;
    options.report = list_prediction;
    options.user = listing;
    progress_start(samples);
    TRY(rondo_predict(session->model, session->data, &options));
    progress_stop();
    if (options.logits_path)
        print_note("wrote /logits, [%" PRId64 ", %" PRId64 "], to %s", samples,
                   listing->model->classes, options.logits_path);
    if (options.predictions_path)
        print_note("wrote /predictions to %s", options.predictions_path);
    TRY(finish_text(listing));
    if (settings->json)
        print_line("{\"samples\":%" PRId64 ",\"classes\":%" PRId64 ",\"predictions\":[%s]}",
                   samples, listing->model->classes, listing->text);
    return RONDO_OK;
}

static rondo_status count_tile(const rondo_prediction *prediction, void *done)
{
    const int64_t tiles = ++*(int64_t *)done;
    progress_update(tiles, "predict", "%s tile%s", format_count(tiles).text, plural(tiles));
    return RONDO_OK;
}

/* Masks and fields are too large to list. */
static rondo_status predict_pixels(const struct session *session)
{
    const struct settings *settings = session->settings;
    const rondo_model_info *model = rondo_model_describe(session->model);
    const rondo_dataset_info *data = rondo_dataset_describe(session->data);
    if (!settings->predict.predictions_path)
        return REFUSE("the task %s has an answer for each pixel; give --out FILE.h5 to store them",
                      rondo_task_name(model->task));
    TRY(session_refuse_flags(session, FLAGS("top"), "on masks and fields"));
    rondo_predict_options options = settings->predict;
    options.batch = settings->eval_batch;
    options.report = count_tile;
    options.user = &(int64_t){0};
    progress_start(data->samples);
    TRY(rondo_predict(session->model, session->data, &options));
    progress_stop();
    if (settings->json)
        return print_json(json_pack("{sI sI sI so}", "samples", (json_int_t)data->whole_samples,
                                    "tiles", (json_int_t)data->samples, "classes",
                                    (json_int_t)model->classes, "out",
                                    json_from_text(options.predictions_path)));
    print_line("wrote /predictions of %s sample%s to %s", format_count(data->whole_samples).text,
               plural(data->whole_samples), show_text(options.predictions_path).text);
    return RONDO_OK;
}

static rondo_status predict(struct session *session)
{
    const struct settings *settings = session->settings;
    if (settings->operand_count > 0 && settings->data.path)
        return REFUSE("image files and --data were both given; keep one");
    if (settings->operand_count == 0 && !settings->data.path)
        return REFUSE("'rondo predict' needs image files, or --data PATH");
    session->ignores_labels = true;
    TRY(settings->data.path ? session_open_data(session, RONDO_DATA_VALIDATION)
                            : session_open_image_files(session));
    TRY(session_open_model(session, false));
    if (model_is_dense(rondo_model_describe(session->model)))
        return predict_pixels(session);

    struct listing listing = {
        .settings = settings, .model = rondo_model_describe(session->model), .data = session->data};
    listing.out = open_memstream(&listing.text, &listing.bytes);
    if (!listing.out)
        return OUT_OF_MEMORY();
    const rondo_status status = list_all(session, &listing);
    fclose(listing.out);
    free(listing.text);
    return status;
}

const struct command predict_command = {
    .name = "predict",
    .bit = COMMAND_PREDICT,
    .summary = "predict for image files or a data set",
    .usage = "--weights FILE IMAGE... [OPTION...]\n--weights FILE --data PATH [OPTION...]",
    .description =
        "Prints a line for each image, in the order given: its name or number, then the likeliest "
        "classes and their probabilities, or a regression's values, with tabs between. The data "
        "needs no labels. Masks and fields go only to --out, and a sample that is larger than the "
        "network's input is covered in overlapping tiles.\n"
        "Weights that rondo wrote need no other flag. Weights from PyTorch need --model, --mean "
        "and --std.\n"
        "  rondo predict --weights runs/a/model.safetensors photos/*.jpg",
    .max_operands = INT_MAX,
    .run = predict,
};
