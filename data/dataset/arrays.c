/* A data set from the caller's arrays. */
#include "core/scoped.h"
#include "data/classes.h"
#include "data/dataset/state.h"
#include "data/image/convert.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

rondo_status describe_arrays(const rondo_array_options *options, const char *name,
                             rondo_dataset_info *info)
{
    const rondo_array_options *o = options;
    TRY(task_check(o->task));
    *info = (rondo_dataset_info){.samples = o->samples,
                                 .height = o->height,
                                 .width = o->width,
                                 .channels = o->channels,
                                 .pixel_type = o->pixel_type,
                                 .classes = o->classes,
                                 .task = o->task,
                                 .depth = o->depth ? o->depth : 1,
                                 .spatial_dims = o->spatial_dims ? o->spatial_dims
                                                 : o->depth      ? 3
                                                                 : 2,
                                 .whole_samples = o->samples};
    TRY(region_check(input_region(info), o->channels, name));
    if (task_is_dense(o->task) && o->classes > 0)
        TRY(region_check(input_region(info), dense_target_columns(info), name));
    if (info->spatial_dims < 1 || info->spatial_dims > 3 ||
        (info->spatial_dims < 3 && info->depth > 1) ||
        (info->spatial_dims == 1 && info->height > 1))
        return REFUSE(
            "%s: spatial_dims must be 1, 2 or 3, and the axes that it leaves out have the size 1",
            name);
    if ((unsigned)o->pixel_type > RONDO_PIXEL_FLOAT)
        return REFUSE("there is no pixel type %d", o->pixel_type);
    return RONDO_OK;
}

static rondo_status check_options(const rondo_array_options *o, rondo_dataset_info *info)
{
    if (!o->images || (!o->labels && !o->targets))
        return REFUSE("rondo_array_options.%s is NULL", o->images ? "labels" : "images");
    TRY(describe_arrays(o, "rondo_array_options", info));
    if (task_has_rows(o->task) || o->task == RONDO_TASK_FIELD ? o->labels != NULL
                                                              : o->targets != NULL)
        return REFUSE(
            "rondo_array_options takes `labels` to classify or segment, or else `targets` with the "
            "task RONDO_TASK_MULTI_LABEL, RONDO_TASK_REGRESS or RONDO_TASK_FIELD");
    if (o->samples < 1 || o->classes < 1 || o->classes > MAX_CLASSES)
        return REFUSE("the arrays need a sample, and from 1 to %d classes", MAX_CLASSES);
    return RONDO_OK;
}

/* The values of a sample's `targets`. */
static int64_t target_values(const rondo_dataset_info *info)
{
    return task_is_dense(info->task) ? dense_target_values(info) : info->classes;
}

/* They are checked as those of files are, when they are counted. */
static rondo_status copy_dense_targets(const rondo_array_options *o, rondo_dataset *dataset)
{
    const int64_t each = target_values(&dataset->info);
    TRY(allocate_zeroed((void **)&dataset->targets, o->samples, (size_t)each * sizeof(float)));
    for (int64_t i = 0; i < o->samples * each; i++)
        dataset->targets[i] = o->labels ? (float)o->labels[i] : o->targets[i];
    dataset->preprocessing = PREPROCESSING_OPEN;
    dataset->preprocessing.ignores = o->ignores_label;
    dataset->preprocessing.ignore_label = o->ignore_label;
    return RONDO_OK;
}

static rondo_status copy_labels(const rondo_array_options *o, rondo_dataset *dataset)
{
    TRY(ALLOCATE(&dataset->labels, o->samples));
    for (int64_t i = 0; i < o->samples; i++) {
        const bool ignored = o->ignores_label && o->labels[i] == o->ignore_label;
        dataset->labels[i] = ignored ? LABEL_IGNORED : o->labels[i];
        if (!ignored && (o->labels[i] < 0 || o->labels[i] >= o->classes))
            return REFUSE("sample %" PRId64
                          " of the arrays has the label %d, but classes go from 0 to %" PRId64,
                          i, (int)o->labels[i], o->classes - 1);
    }
    return RONDO_OK;
}

static rondo_status copy_targets(const rondo_array_options *o, rondo_dataset *dataset)
{
    TRY(allocate_zeroed((void **)&dataset->targets, o->samples,
                        (size_t)o->classes * sizeof(float)));
    memcpy(dataset->targets, o->targets, (size_t)(o->samples * o->classes) * sizeof(float));
    const struct targets targets = {dataset->targets, o->samples, o->classes};
    if (o->ignores_label)
        targets_ignore(targets, o->ignore_label);
    return targets_check(targets, o->task, "the arrays");
}

static rondo_status copy_samples(const rondo_array_options *o, rondo_dataset *dataset)
{
    const struct image_shape shape = dataset_shape(dataset);
    const int64_t bytes = image_bytes(shape);
    TRY(allocate_zeroed((void **)&dataset->images, o->samples, (size_t)bytes));
    TRY((task_is_dense(o->task) ? copy_dense_targets
         : o->labels            ? copy_labels
                                : copy_targets)(o, dataset));
    memcpy(dataset->images, o->images, (size_t)(o->samples * bytes));
    for (int64_t i = 0; i < o->samples; i++) {
        if (!image_is_finite((struct image){shape, dataset->images + i * bytes}))
            return REFUSE("sample %" PRId64 " of the arrays has a pixel that is NaN or infinite",
                          i);
    }
    return dataset_describe_as(dataset, "the arrays");
}

static rondo_status make(const rondo_array_options *given, rondo_group *group,
                         rondo_dataset **dataset)
{
    rondo_array_options o = RONDO_ARRAY_OPTIONS_INIT;
    TRY(options_adopt(&o, given, "rondo_array_options"));
    rondo_dataset_info info;
    TRY(check_options(&o, &info));
    TRY(ALLOCATE(dataset, 1));
    **dataset = (rondo_dataset){.info = info, .group = group};
    return copy_samples(&o, *dataset);
}

/* Each rank reads only its share of a step, so ranks with their own arrays would skip samples. */
static rondo_status check_ranks_agree(const rondo_dataset *dataset)
{
    if (rondo_group_size(dataset->group) == 1)
        return RONDO_OK;
    const rondo_dataset_info *info = &dataset->info;
    const size_t samples = (size_t)info->samples;
    const void *targets = dataset->labels ? (const void *)dataset->labels : dataset->targets;
    const size_t each =
        dataset->labels ? sizeof(int32_t) : (size_t)target_values(info) * sizeof(float);
    const uLong checksum =
        crc32_z(crc32_z(0, dataset->images, samples * (size_t)image_bytes(dataset_shape(dataset))),
                targets, samples * each);
    char text[192];
    snprintf(text, sizeof text,
             "%zu samples of %" PRId64 "x%" PRId64 "x%" PRId64 " in %" PRId64
             " classes, with the checksum %lx",
             samples, info->height, info->width, info->channels, info->classes, checksum);
    const rondo_status status = rondo_group_check_same(dataset->group, text);
    if (status != RONDO_ERROR_INPUT)
        return status;
    return rondo_fail(
        status,
        "every rank must pass the same arrays, or else train a rondo_network on its own: %s",
        rondo_error_message());
}

rondo_status rondo_dataset_from_arrays(const rondo_array_options *options, rondo_group *group,
                                       rondo_dataset **dataset)
{
    REQUIRE(dataset);
    *dataset = NULL;
    const rondo_status made = make(options, group, dataset);
    TRY_OR_DESTROY(rondo_group_agree(group, made), rondo_dataset_close, dataset);
    TRY(made);
    TRY_OR_DESTROY(check_ranks_agree(*dataset), rondo_dataset_close, dataset);
    if ((*dataset)->dense)
        TRY_OR_DESTROY(dataset_survey_targets(*dataset, NULL), rondo_dataset_close, dataset);
    return RONDO_OK;
}
