#include "cli/commands/inspect_network.h"
#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/memory.h"
#include "util/numeric.h"
#include "util/sample_shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_CLASSES_LISTED = 20, MOST_CHANNELS_LISTED = 16 };

static void print_channels(const char *title, const float *values, int64_t channels)
{
    struct short_text list = {""};
    for (int64_t c = 0; c < channels && c < MOST_CHANNELS_LISTED; c++)
        text_append(&list, "%s%.4g", c ? "," : "", values[c]);
    print_line("%-9s %s%s", title, list.text, channels > MOST_CHANNELS_LISTED ? ",..." : "");
}

static void print_classes(const rondo_dataset_info *info)
{
    int64_t fewest = INT64_MAX, most = 0;
    for (int64_t k = 0; k < info->classes; k++) {
        fewest = min64(fewest, info->class_counts[k]);
        most = max64(most, info->class_counts[k]);
    }
    const bool regresses = info->task == RONDO_TASK_REGRESS || info->task == RONDO_TASK_FIELD;
    const bool dense = info->task == RONDO_TASK_SEGMENT || info->task == RONDO_TASK_FIELD;
    print_line("%-9s %s, %s %s%s%s %s%s each%s", regresses ? "targets" : "classes",
               format_count(info->classes).text, regresses ? "known for" : "of",
               fewest < most ? format_count(fewest).text : "", fewest < most ? " to " : "",
               format_count(most).text, dense ? "pixel" : "sample", plural(most),
               dense ? ", of those looked at" : "");
    for (int64_t k = 0; k < info->classes && k < MOST_CLASSES_LISTED; k++)
        print_line("  %7" PRId64 " %10s%s%s", k, format_count(info->class_counts[k]).text,
                   info->class_names ? "  " : "",
                   info->class_names ? show_text(info->class_names[k]).text : "");
    if (info->classes > MOST_CLASSES_LISTED)
        print_line("      ... --json lists them all");
}

static const char *pixel_type_name(const rondo_dataset_info *info)
{
    return info->pixel_type == RONDO_PIXEL_UINT8 ? "uint8" : "float32";
}

static void print_summary(const rondo_dataset_info *info, const float *mean, const float *std)
{
    print_line("samples   %s, in %s file%s (%s)", format_count(info->whole_samples).text,
               format_count(info->files).text, plural(info->files),
               format_bytes(info->file_bytes).text);
    if (info->samples > info->whole_samples)
        print_line("crops     %s an epoch", format_count(info->samples).text);
    print_line("%-9s %s %s",
               (const char *[]){"signals", "images", "volumes"}[info->spatial_dims - 1],
               format_sample_shape(info).text, pixel_type_name(info));
    print_channels("mean", mean, info->channels);
    print_channels("std", std, info->channels);
    print_line("layout    %s", show_text(info->layout).text);
    print_line("storage   %s", info->storage);
    print_line("advice    %s", show_text(info->advice).text);
    print_line("task      %s", rondo_task_name(info->task));
    if (info->missing > 0)
        print_line("missing   %s target%s, NaN or ignored", format_count(info->missing).text,
                   plural(info->missing));
    print_classes(info);
}

static json_t *summary_json(const rondo_dataset_info *info, const float *mean, const float *std)
{
    json_t *means = json_array(), *stds = json_array(), *counts = json_array();
    json_t *names = info->class_names ? json_array() : json_null();
    for (int64_t c = 0; c < info->channels; c++) {
        json_array_append_new(means, json_from_float(mean[c]));
        json_array_append_new(stds, json_from_float(std[c]));
    }
    for (int64_t k = 0; k < info->classes; k++) {
        json_array_append_new(counts, json_integer(info->class_counts[k]));
        if (info->class_names)
            json_array_append_new(names, json_string(info->class_names[k]));
    }
    /* The last three may quote file names, and are null if those are not UTF-8. */
    return json_pack("{ss sI sI sI sI sI sI sI sI sI ss so so so so sI sI so? so? so?}", "task",
                     rondo_task_name(info->task), "missing", (json_int_t)info->missing, "samples",
                     (json_int_t)info->whole_samples, "crops", (json_int_t)info->samples,
                     "spatial_dims", (json_int_t)info->spatial_dims, "depth",
                     (json_int_t)info->depth, "height", (json_int_t)info->height, "width",
                     (json_int_t)info->width, "channels", (json_int_t)info->channels, "classes",
                     (json_int_t)info->classes, "type", pixel_type_name(info), "mean", means, "std",
                     stds, "class_names", names, "class_counts", counts, "files",
                     (json_int_t)info->files, "bytes", (json_int_t)info->file_bytes, "layout",
                     json_string(info->layout), "storage", json_string(info->storage), "advice",
                     json_string(info->advice));
}

static rondo_status inspect(struct session *session, float *mean, float *std)
{
    const struct settings *settings = session->settings;
    const rondo_dataset_info *info = rondo_dataset_describe(session->data);
    TRY(rondo_dataset_measure(session->data, mean, std));
    TRY(rondo_dataset_check(session->data, mean, std));
    print_summary(info, mean, std);
    if (settings->sheet) {
        const rondo_draw_options drawing = session_draw_options(session);
        TRY(rondo_dataset_write_sheet(session->data, &drawing, settings->sheet));
        print_line("sheet     %s", show_text(settings->sheet).text);
    }
    return settings->json ? print_json(summary_json(info, mean, std)) : RONDO_OK;
}

static rondo_status run(struct session *session)
{
    if (path_holds_network(session->settings->operands[0]))
        return inspect_network(session);
    rondo_dataset_options options = session_data_options(session);
    options.path = session->settings->operands[0];
    if (!session->settings->sheet)
        TRY(session_refuse_flags(session,
                                 FLAGS("augment", "samples", "seed", "no-shuffle",
                                       "erase-probability", "jitter", "hue-jitter"),
                                 "without --sheet"));
    TRY(rondo_dataset_open(&options, session->group, &session->data));
    TRY(session_refuse_data_flags(session));
    const int64_t channels = rondo_dataset_describe(session->data)->channels;
    float *statistics = NULL;
    TRY(ALLOCATE(&statistics, 2 * channels));
    const rondo_status status = inspect(session, statistics, statistics + channels);
    free(statistics);
    return status;
}

const struct command inspect_command = {
    .name = "inspect",
    .bit = COMMAND_INSPECT,
    .summary = "show what a data set or a network holds, and how rondo reads it",
    .usage = "PATH [--sheet FILE.png]",
    .description =
        "Checks a folder of shards, one HDF5 file, or FILE:/path, and shows its layout, storage, "
        "classes and channel statistics, with advice on reading it faster.\n"
        "--sheet draws samples as training would see them, with --augment, with their targets: a "
        "label below, and a mask or a field beside.\n"
        "Of an ONNX file or of weights, it lists the layers, with their shapes, parameters and "
        "FLOPs. --shape gives the input's, if the file leaves that open.",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
