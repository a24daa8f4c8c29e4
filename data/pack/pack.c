/* Packing goes in rounds, in each of which every rank writes one shard. Between rounds the ranks
 * meet, so a failure on one soon stops all. */
#include "data/pack/job.h"

#include "core/scoped.h"
#include "data/sniff.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SHARD_BYTES = 128 << 20, MOST_PHOTOS_A_SHARD = 8192, MAX_THREADS = 4096 };

enum { DECODED_SIDE = 500 }; /* that of most of ImageNet */

enum input_kind { INPUT_FOLDER, INPUT_IDX, INPUT_CIFAR, INPUT_HDF5, INPUT_TABLE, INPUT_MASKS };

static rondo_status classify_folder(const char *path, enum input_kind *kind)
{
    SCOPED_BY(names_free) struct names files = {0}, folders = {0};
    TRY(io_list(path, &files, &folders));
    *kind = INPUT_FOLDER;
    for (int64_t i = 0; i < files.count && folders.count < 2; i++) {
        if (shard_has_hdf5_name(files.items[i]) ||
            io_has_extension(files.items[i], ".mat .nc .npz"))
            *kind = INPUT_HDF5;
    }
    return RONDO_OK;
}

static rondo_status classify(const rondo_pack_options *options, enum input_kind *kind)
{
    const char *path = options->inputs[0];
    *kind = INPUT_HDF5;
    const char *labels = options->reading->labels;
    if (options->masks) {
        *kind = INPUT_MASKS;
        if (io_is_folder(path) && io_is_folder(options->masks))
            return RONDO_OK;
        return REFUSE("--masks pairs the image files of two folders, and %s is no folder; masks in "
                      "an array go with --labels",
                      io_is_folder(path) ? options->masks : path);
    }
    if (labels && io_has_extension(labels, ".csv .tsv .txt")) {
        *kind = INPUT_TABLE;
        return io_is_folder(path) ? RONDO_OK
                                  : REFUSE("the table %s names image files, so the input must be "
                                           "their folder, not %s",
                                           labels, path);
    }
    if (io_is_folder(path))
        return classify_folder(path, kind);
    if ((access(path, F_OK) != 0 && options->input_count == 1) || shard_has_hdf5_name(path))
        return RONDO_OK; /* perhaps FILE:/path; opening it says what is wrong */
    struct sniffed found;
    TRY(sniff_file(path, &found));
    if (found.kind != FILE_HDF5 && !file_is_numpy(found.kind))
        *kind = io_has_extension(path, ".bin") && found.kind != FILE_IDX ? INPUT_CIFAR : INPUT_IDX;
    if (*kind == INPUT_IDX && options->input_count == 1 && found.kind != FILE_IDX &&
        found.kind != FILE_GZIP)
        return sniff_refuse(path, "a folder, or an HDF5, NumPy, IDX or CIFAR file", found);
    return RONDO_OK;
}

/* An option that this kind of input would ignore is refused. */
static rondo_status check_options_apply(const rondo_pack_options *options, enum input_kind kind)
{
    const rondo_dataset_options *reading = options->reading;
    if (options->input_count > 1 && kind != INPUT_IDX && kind != INPUT_CIFAR)
        return REFUSE("%s is packed by itself, so %s is one input too many; labels in a second "
                      "file go with --labels",
                      options->inputs[0], options->inputs[1]);
    const char *flag = NULL;
    if (kind != INPUT_HDF5)
        flag = reading->labels && kind != INPUT_TABLE         ? "--labels"
               : reading->layout                              ? "--layout"
               : reading->shape[0]                            ? "--shape"
               : reading->height                              ? "--size"
               : reading->photo_shape[2] || reading->channels ? "--channels"
               : reading->cf_attributes                       ? "--cf-attributes"
                                                              : NULL;
    if (reading->label_base >= 0 &&
        (kind == INPUT_FOLDER || kind == INPUT_CIFAR || kind == INPUT_MASKS))
        flag = "--label-base";
    if (reading->exif_rotation && (kind == INPUT_IDX || kind == INPUT_CIFAR))
        flag = "--exif-rotation";
    if (options->classes_from && kind != INPUT_FOLDER && kind != INPUT_MASKS)
        flag = "--classes-from";
    if (reading->task > RONDO_TASK_CLASSIFY && kind != INPUT_HDF5 && kind != INPUT_TABLE &&
        kind != INPUT_MASKS)
        flag = "--task";
    if (reading->mask_values && kind != INPUT_HDF5 && kind != INPUT_MASKS)
        flag = "--mask-values";
    if ((options->name_column || options->label_columns) && kind != INPUT_TABLE)
        flag = options->name_column ? "--name-column" : "--label-columns";
    if (flag)
        return REFUSE("%s does not apply to input such as %s; leave it out", flag,
                      options->inputs[0]);
    return RONDO_OK;
}

/* Dense arrays cannot be read past such a value, and so store it as missing. Among mask files whose
 * classes are given, it is let pass. */
static bool takes_ignored_label(const struct pack_job *job)
{
    const rondo_pack_options *options = job->options;
    return job->source->read_dense ||
           (options->masks && (options->classes_from || options->reading->mask_values));
}

static rondo_status open_source(struct pack_job *job)
{
    static source_opener *const openers[] = {source_open_folder, source_open_idx,
                                             source_open_cifar,  source_open_hdf5,
                                             source_open_table,  source_open_masks};
    const rondo_pack_options *options = job->options;
    enum input_kind kind = INPUT_HDF5;
    TRY(rondo_group_agree(job->group,
                          rondo_group_rank(job->group) == 0 ? classify(options, &kind) : RONDO_OK));
    TRY(group_broadcast(job->group, &kind, sizeof kind, 0));
    TRY(rondo_group_agree(job->group, check_options_apply(options, kind)));
    TRY(openers[kind](options, job->group, &job->source));
    if (job->source->samples == 0)
        return REFUSE("%s holds no samples", options->inputs[0]);
    if (options->reading->channels && job->source->read_photo)
        return REFUSE("--channels has no effect, since the photos of %s stay as they are; give "
                      "--size to make arrays of them",
                      options->inputs[0]);
    if (options->reading->ignores_label && !takes_ignored_label(job))
        return REFUSE("packing keeps every label; give --ignore-label to training");
    if (options->skip_unreadable && !job->source->read_photo)
        return REFUSE("--skip-unreadable has no effect on arrays of pixels; leave it out");
    if (options->max_side && !job->source->read_photo)
        return REFUSE("%s photos, but %s gives arrays of pixels",
                      options->decoded ? "--decoded is for" : "--max-side shrinks",
                      options->inputs[0]);
    return RONDO_OK;
}

/* Of one sample's targets beside its pixels. */
static int64_t dense_bytes(const struct source *source)
{
    const int64_t values = source->shape.height * source->shape.width * source->targets.columns;
    return source->read_dense ? values * (int64_t)sizeof(float) : 0;
}

static int64_t count_shards(const struct pack_job *job)
{
    const int64_t side = min64(job->options->max_side, INT16_MAX);
    const int64_t sample_bytes = job->options->decoded
                                     ? 2 * side * side /* RGB, at 3:2 */
                                     : job->source->sample_bytes + dense_bytes(job->source);
    int64_t samples = max64(1, SHARD_BYTES / max64(1, sample_bytes));
    if (job->source->read_photo) /* small photos take time, not bytes, and ranks share by shard */
        samples = min64(samples, MOST_PHOTOS_A_SHARD);
    return ceil_div(job->source->samples,
                    job->options->shard_samples ? job->options->shard_samples : samples);
}

void pack_report(const struct pack_job *job, int64_t done)
{
    rondo_pack_progress progress = job->progress;
    progress.samples += done * min64(rondo_group_size(job->group), job->shards - progress.shards);
    if (job->options->report)
        job->options->report(&progress, job->options->user);
}

rondo_status pack_name(const struct pack_job *job, int64_t sample, struct shard_content *content)
{
    const struct targets *all = &job->source->targets;
    if (all->values)
        memcpy(content->targets.values + content->targets.rows++ * all->columns,
               all->values + sample * all->columns, (size_t)all->columns * sizeof(float));
    const char *name = NULL;
    if (job->source->find_name)
        TRY(job->source->find_name(job->source, sample, &name));
    return name ? names_add(&content->names, "%s", name) : RONDO_OK;
}

static rondo_status fill_shard(struct pack_job *job, int64_t first, int64_t count,
                               struct shard_content *content)
{
    struct source *source = job->source;
    content->task = source->task;
    content->targets.columns = source->targets.columns;
    if (task_has_rows(source->task))
        TRY(ALLOCATE(&content->targets.values, count * source->targets.columns));
    if (source->read_photo)
        return pack_photos(job, first, count, content);
    content->samples = count;
    content->shape = source->shape;
    content->axes = source->axes;
    content->masked = source->masked;
    for (int64_t i = 0; i < count; i++)
        TRY(pack_name(job, first + i, content));
    TRY(allocate_zeroed((void **)&content->data, count, (size_t)source->sample_bytes));
    TRY(ALLOCATE(&content->labels, count));
    TRY(source->read_pixels(source, first, count, content->data, content->labels));
    if (!source->read_dense)
        return RONDO_OK;
    TRY(allocate_zeroed(&content->dense, count, (size_t)dense_bytes(source)));
    return source->read_dense(source, first, count, content->dense);
}

static rondo_status pack_shard(struct pack_job *job, int64_t shard, int64_t *bytes)
{
    const int64_t first = share_begin(job->source->samples, job->shards, shard);
    const int64_t end = share_begin(job->source->samples, job->shards, shard + 1);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", job->drafts, shard_name(shard, job->shards).text);
    SCOPED_BY(shard_content_free) struct shard_content content = {0};
    TRY(fill_shard(job, first, end - first, &content));
    if (content.names.count != content.samples) /* the input's shards do not all have them */
        names_free(&content.names);
    return shard_write(path, &content, &job->source->class_names, bytes);
}

/* Rank 0 names the photos that any rank skipped, since users see only its log. */
static rondo_status report_skipped(struct pack_job *job)
{
    const int own = rondo_group_rank(job->group);
    rondo_status status = RONDO_OK;
    for (int rank = 0; rank < rondo_group_size(job->group) && status == RONDO_OK; rank++) {
        struct names received = {0}, *skipped = rank == own ? &job->skipped : &received;
        status = names_broadcast(skipped, job->group, rank);
        for (int64_t i = 0; own == 0 && i < skipped->count; i++)
            rondo_log(RONDO_LOG_WARNING, "skipped %s", skipped->items[i]);
        names_free(skipped);
    }
    return status;
}

static rondo_status pack_round(struct pack_job *job)
{
    rondo_pack_progress *progress = &job->progress;
    const int64_t shard = progress->shards + rondo_group_rank(job->group);
    int64_t bytes = 0;
    pack_report(job, 0);
    TRY(rondo_group_agree(job->group, job->lease.open ? lease_check(&job->lease) : RONDO_OK));
    TRY(rondo_group_agree(job->group,
                          shard < job->shards ? pack_shard(job, shard, &bytes) : RONDO_OK));
    double sums[] = {(double)bytes, (double)job->skipped.count};
    TRY(group_all_reduce(job->group, sums, COUNT_OF(sums)));
    progress->bytes += (int64_t)sums[0];
    progress->skipped += (int64_t)sums[1];
    progress->shards = min64(job->shards, progress->shards + rondo_group_size(job->group));
    progress->samples = share_begin(progress->total, job->shards, progress->shards);
    return sums[1] > 0 ? report_skipped(job) : RONDO_OK;
}

static rondo_status pack_all(struct pack_job *job)
{
    const bool leads = rondo_group_rank(job->group) == 0;
    TRY(rondo_group_agree(job->group, leads ? output_prepare(job) : RONDO_OK));
    TRY(open_source(job));
    job->shards = count_shards(job);
    job->progress.total = job->source->samples;
    while (job->progress.shards < job->shards)
        TRY(pack_round(job));
    if (job->progress.skipped == job->progress.total)
        return REFUSE("no image of %s can be read", job->options->inputs[0]);
    TRY(rondo_group_agree(job->group, leads ? output_publish(job) : RONDO_OK));
    pack_report(job, 0);
    return RONDO_OK;
}

static rondo_status adopt(const rondo_pack_options *given, rondo_pack_options *options,
                          rondo_dataset_options *reading, char **drafts)
{
    TRY(options_adopt(options, given, "rondo_pack_options"));
    if (options->reading)
        TRY(options_adopt(reading, options->reading, "rondo_dataset_options"));
    options->reading = reading;
    TRY(task_check(reading->task));
    if (options->input_count < 1 || !options->inputs || !options->out || !options->out[0])
        return REFUSE("packing needs an input, and a folder for the shards");
    if (options->shard_samples < 0 || options->max_side < 0 || options->threads < 1 ||
        options->threads > MAX_THREADS)
        return REFUSE("--shard-samples, --max-side or --threads is out of range");
    if (options->decoded && !options->max_side)
        options->max_side = DECODED_SIDE;
    return format_text(drafts, "%s/.packing", options->out);
}

static rondo_status check_ranks_agree(const rondo_pack_options *options, rondo_group *group)
{
    char text[2 * MESSAGE_BYTES];
    snprintf(text, sizeof text,
             "%" PRId64 " inputs from %.1500s\n--out %.1500s\n--shard-samples %" PRId64
             "\n--max-side %" PRId64 "\n%s--decoded",
             options->input_count, options->inputs[0], options->out, options->shard_samples,
             options->max_side, options->decoded ? "" : "no ");
    return rondo_group_check_same(group, text);
}

rondo_status rondo_pack(const rondo_pack_options *given, rondo_group *group)
{
    rondo_pack_options options = RONDO_PACK_OPTIONS_INIT;
    rondo_dataset_options reading = RONDO_DATASET_OPTIONS_INIT;
    struct pack_job job = {.options = &options, .group = group};
    rondo_status status = rondo_group_agree(group, adopt(given, &options, &reading, &job.drafts));
    if (status == RONDO_OK)
        status = check_ranks_agree(&options, group);
    if (status == RONDO_OK)
        status = pack_all(&job);
    if (rondo_group_rank(group) == 0)
        output_close(&job);
    if (job.source) {
        job.source->close(job.source);
        names_free(&job.source->class_names);
        targets_free(&job.source->targets);
    }
    free(job.source);
    free(job.drafts);
    names_free(&job.skipped);
    return status;
}
