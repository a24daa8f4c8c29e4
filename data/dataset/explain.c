/* Telling the user how their data is read, and what would make that faster. */
#include "data/dataset/state.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    WASTEFUL_BLOCK_ROWS = 4,
    LARGE_PHOTO_FACTOR = 4, /* bytes of a file for each byte of the network's input */
};

struct survey {
    int64_t block_bytes; /* of all that is not read with pread, once decompressed */
    int64_t chunk_bytes; /* the same for what is read by region */
    int64_t block_rows;  /* the most */
    bool locked;         /* some shard is read under HDF5's lock */
};

static struct survey survey_shards(const struct index *index)
{
    struct survey survey = {0};
    for (const struct shard *shard = index->shards; shard < index->shards + index->count; shard++) {
        if (store_block_rows(shard) > 0)
            survey.block_bytes += shard->samples * shard->storage.row_bytes;
        survey.block_rows = max64(survey.block_rows, store_block_rows(shard));
        for (int i = 0; i < shard->variable_count && !shard->file_per_sample; i++) {
            const struct storage *storage = &shard->variables[i].storage;
            survey.chunk_bytes += storage_chunk_count(storage) * storage->chunk_bytes;
        }
        survey.locked |= shard->storage.access == ACCESS_LIBRARY;
    }
    return survey;
}

static void write_storage(FILE *out, const struct shard *shard)
{
    const struct storage *storage = &shard->storage;
    if (storage->is_virtual) {
        fprintf(out, "virtual, from %" PRId64 " sources", storage->reach.sources);
    } else if (storage->is_unpacked) {
        fputs("compressed or in Fortran order, so each rank unpacks a copy in $TMPDIR", out);
    } else if (!storage->chunk[0]) {
        fputs("contiguous", out);
    } else {
        for (int axis = 0; axis < storage->rank; axis++)
            fprintf(out, "%s%" PRId64, axis ? "x" : "chunks of ", storage->chunk[axis]);
        for (int i = 0; i < storage->pipeline.count; i++)
            fprintf(out, ", %s", filter_name(storage->pipeline.ids[i]));
    }
    if (storage->reach.chunk_rows > 1 &&
        (shard->inputs == 0 || variable_has_rows(shard->variables)))
        fprintf(out, "; one image costs the reading of %" PRId64,
                min64(storage->reach.chunk_rows, shard->samples));
}

/* Quoted for a shell where it has to be, since the command is there to be pasted. */
static void write_word(FILE *out, const char *before, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:+";
    const char *quote = word[strspn(word, plain)] ? "'" : "";
    fprintf(out, "%s%s", before, quote);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    }
    fputs(quote, out);
}

static void write_pack_command(FILE *out, const rondo_dataset *dataset,
                               const rondo_dataset_options *options)
{
    const struct shard *shard = store_index(dataset->store)->shards;
    const bool chosen = !shard->standard && shard->inputs == 0 && !strchr(options->path, ':');
    write_word(out, "rondo pack ", options->path);
    if (chosen)
        write_word(out, ":", shard->text[SHARD_PIXEL_ARRAY]);
    if (options->labels)
        write_word(out, " --labels ", options->labels);
    if (options->layout)
        write_word(out, " --layout ", layout_word(options->layout));
    if (options->shape[0])
        fprintf(out, " --shape %" PRId64 "x%" PRId64 "x%" PRId64, options->shape[0],
                options->shape[1], options->shape[2]);
    if (task_has_rows(options->task))
        fprintf(out, " --task %s", rondo_task_name(options->task));
    if (options->label_base >= 0)
        fprintf(out, " --label-base %" PRId64, options->label_base);
    fputs(" --out DIR", out);
}

static bool is_wasteful(struct survey survey, const rondo_dataset_options *options)
{
    return survey.block_rows >= WASTEFUL_BLOCK_ROWS && survey.block_bytes > options->cache_bytes;
}

static void write_advice(FILE *out, const rondo_dataset *dataset,
                         const rondo_dataset_options *options)
{
    const rondo_dataset_info *info = &dataset->info;
    const struct index *index = store_index(dataset->store);
    const struct survey survey = survey_shards(index);
    const int64_t input_bytes = image_bytes(dataset_shape(dataset));
    if (survey.block_bytes > options->cache_bytes) {
        fprintf(out, "the images (%s) do not fit in the cache (%s), so each shuffled read ",
                format_bytes(survey.block_bytes).text, format_bytes(options->cache_bytes).text);
        if (survey.block_rows > 1)
            fprintf(out, "unpacks %" PRId64 " of them", survey.block_rows);
        else
            fputs(survey.locked ? "waits for HDF5's lock" : "unpacks a chunk", out);
        fputs("; raise --cache, or run: ", out);
        write_pack_command(out, dataset, options);
    } else if (survey.chunk_bytes > options->cache_bytes) {
        fprintf(out,
                "the chunks (%s) do not fit in the cache (%s), so each read unpacks all that it "
                "touches; raise --cache, or store the arrays in chunks no larger than the input, "
                "or in none",
                format_bytes(survey.chunk_bytes).text, format_bytes(options->cache_bytes).text);
    } else if (index->shards[0].photos && dataset->resizes && !dataset->by_region &&
               info->file_bytes / index->samples > LARGE_PHOTO_FACTOR * input_bytes) {
        fputs("the photos are far larger than the network's input; shrink them with: ", out);
        write_pack_command(out, dataset, options);
        fprintf(out, " --max-side %" PRId64, 2 * max64(info->height, info->width));
    } else if (index->shards[0].photos) {
        fputs("decoding photos takes cores: if training waits for input, give each rank more, or "
              "use --cache-decoded or pack --decoded",
              out);
    } else if (!options->stage) {
        fputs("if training waits for a shared file system, give --stage DIR on a local disk", out);
    } else {
        fputs("if training waits for input, give each rank more cores, or stage on a faster disk",
              out);
    }
}

static void write_regions(FILE *out, const rondo_dataset *dataset)
{
    const rondo_dataset_info *info = &dataset->info;
    const struct preprocessing *preprocessing = &dataset->preprocessing;
    for (int64_t k = 0; k < preprocessing->mask_value_count; k++)
        fprintf(out, "%s%d", k ? ", " : "; the classes are the values ",
                (int)preprocessing->mask_values[k]);
    if (dataset->resizes)
        fprintf(out, "; resized to %s", region_text(dataset->resized, info->spatial_dims).text);
    if (preprocessing->crops)
        fprintf(out, "; in crops of %s", region_text(input_region(info), info->spatial_dims).text);
}

static void write_text(FILE *out, enum dataset_text which, const rondo_dataset *dataset,
                       const rondo_dataset_options *options)
{
    const struct shard *first = store_index(dataset->store)->shards;
    if (which == DATASET_STORAGE) {
        write_storage(out, first);
    } else if (which == DATASET_ADVICE) {
        write_advice(out, dataset, options);
    } else {
        fprintf(out, "%s%s", first->text[SHARD_READING],
                dataset->info.label_base ? ", counted from 1" : "");
        if (dataset->by_region)
            write_regions(out, dataset);
        else if (dataset->resizes)
            fprintf(out, "; resized to %" PRId64 "x%" PRId64, dataset->info.height,
                    dataset->info.width);
    }
}

static void log_advice(const rondo_dataset *dataset, const rondo_dataset_options *options)
{
    const rondo_dataset_info *info = &dataset->info;
    const struct index *index = store_index(dataset->store);
    if (!index->shards[0].standard || (dataset->by_region && dataset->resizes) ||
        dataset->preprocessing.crops || (info->label_base == 1 && options->label_base < 0))
        rondo_log(RONDO_LOG_INFO, "%s: %s", index->shards[0].text[SHARD_PATH],
                  dataset->text[DATASET_LAYOUT]);
    if (dataset->in_order)
        return;
    const struct survey survey = survey_shards(index);
    if ((survey.block_rows > 0 || survey.chunk_bytes > 0 || survey.locked ||
         index->shards[0].file_per_sample) &&
        !h5_is_thread_safe())
        rondo_log(RONDO_LOG_INFO,
                  "threads read %s through an HDF5 that is not thread-safe; a program that links "
                  "rondo must hold rondo_hdf5_lock while it calls HDF5 itself",
                  options->path);
    if (!info->photos && info->channels != index->shards[0].shape.channels)
        rondo_log(RONDO_LOG_INFO, "the images of %s are read as %s", options->path,
                  info->channels == 1 ? "grey" : "RGB");
    if (dataset->resizes && !options->height && !options->photo_shape[0] && !info->photos &&
        !dataset->by_region)
        rondo_log(RONDO_LOG_INFO,
                  "the images of %s become %" PRId64 "x%" PRId64
                  ", as in training; --size changes that",
                  options->path, info->height, info->width);
    if (dataset->resizes && !options->height && !options->photo_shape[0] &&
        !dataset->preprocessing.crops && !dataset_stored_shape(dataset, false).height &&
        options->role != RONDO_DATA_VALIDATION)
        rondo_log(RONDO_LOG_INFO,
                  "the photos of %s differ in size, so they become %" PRId64 "x%" PRId64
                  "; --size changes that",
                  options->path, info->height, info->width);
    if (options->role == RONDO_DATA_VALIDATION)
        return;
    if (is_wasteful(survey, options))
        rondo_log(RONDO_LOG_WARNING, "%s: %s", options->path, dataset->text[DATASET_ADVICE]);
    if (!info->unlabelled)
        dataset_warn_of_labels(dataset);
}

rondo_status dataset_explain(rondo_dataset *dataset, const rondo_dataset_options *options)
{
    for (enum dataset_text which = DATASET_LAYOUT; which < DATASET_TEXTS; which++) {
        size_t length = 0;
        FILE *out = open_memstream(&dataset->text[which], &length);
        if (out)
            write_text(out, which, dataset, options);
        if (!out || fclose(out) != 0)
            return FAIL(RONDO_ERROR_MEMORY, "out of memory for a string");
    }
    if (rondo_group_rank(dataset->group) == 0)
        log_advice(dataset, options);
    return RONDO_OK;
}
