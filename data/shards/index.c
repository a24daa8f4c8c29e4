#include "data/shards/index.h"

#include "core/scoped.h"
#include "data/shards/join_labels.h"
#include "data/shards/sample_files.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct build {
    const rondo_dataset_options *options;
    const struct preprocessing *followed;
    rondo_group *group;
    struct index *index;
    struct location images, labels;
    bool labels_in_shards; /* --labels names the folder itself: a path in each shard */
    struct names paths;
};

static rondo_status locate(struct build *build)
{
    const char *labels = build->options->labels;
    TRY(location_parse(build->options->path, &build->images));
    if (labels)
        TRY(location_parse(labels, &build->labels));
    const char *file = build->images.file;
    build->labels_in_shards = labels && strcmp(file, build->labels.file) == 0;
    if (rondo_group_rank(build->group) != 0)
        return RONDO_OK;
    if (!io_is_folder(file))
        return names_add(&build->paths, "%s", file);
    TRY(shards_list(file, &build->paths));
    if (labels && !build->labels_in_shards && build->paths.count > 1)
        return REFUSE(
            "the labels %s are one file, but %s holds %" PRId64
            " shards; name one of them as the data, or give the labels inside each as %s:/path",
            labels, file, build->paths.count, file);
    return RONDO_OK;
}

static int64_t first_shard_of(const struct build *build, int rank)
{
    return share_begin(build->index->count, rondo_group_size(build->group), rank);
}

/* Keeps the first class names that this rank meets; hashes stand for the rest. */
static rondo_status scan_shard(struct build *build, int64_t i, struct shard *shard)
{
    struct index *index = build->index;
    const struct location images = {build->paths.items[i], build->images.inside,
                                    build->paths.count > 1};
    const struct location labels = {build->labels_in_shards ? images.file : build->labels.file,
                                    build->labels.inside, false};
    SCOPED_BY(names_free) struct names names = {0};
    return shard_scan(images, labels.file ? &labels : NULL, build->options, build->followed, shard,
                      index->class_names.count ? &names : &index->class_names);
}

/* Takes over the first shard, which rank 0 has examined. */
static rondo_status scan_own_shards(struct build *build, struct shard *first, bool file_per_sample)
{
    struct index *index = build->index;
    const int64_t count = file_per_sample ? 1 : build->paths.count;
    TRY(ALLOCATE(&index->shards, count));
    index->count = count;
    index->files = build->paths.count;
    index->shards[0] = *first;
    *first = (struct shard){0};
    const int rank = rondo_group_rank(build->group);
    for (int64_t i = max64(1, first_shard_of(build, rank)); i < first_shard_of(build, rank + 1);
         i++)
        TRY(scan_shard(build, i, &index->shards[i]));
    return RONDO_OK;
}

/* A place in a message that holds shards. One function measures, writes and reads them. */
struct cursor {
    enum { CURSOR_MEASURE, CURSOR_WRITE, CURSOR_READ } mode;
    uint8_t *message;
    int64_t at;
};

static void move_bytes(struct cursor *cursor, void *data, int64_t bytes)
{
    if (cursor->mode == CURSOR_WRITE && bytes > 0)
        memcpy(cursor->message + cursor->at, data, (size_t)bytes);
    if (cursor->mode == CURSOR_READ && bytes > 0)
        memcpy(data, cursor->message + cursor->at, (size_t)bytes);
    cursor->at += bytes;
}

static rondo_status move_array(struct cursor *cursor, void **array, int64_t bytes)
{
    move_bytes(cursor, &bytes, sizeof bytes);
    if (cursor->mode == CURSOR_READ && bytes > 0)
        TRY(allocate_zeroed(array, bytes, 1));
    move_bytes(cursor, *array, bytes);
    return RONDO_OK;
}

static rondo_status move_text(struct cursor *cursor, char **text)
{
    return move_array(cursor, (void **)text, *text ? (int64_t)strlen(*text) + 1 : 0);
}

/* When reading, the message tells the count. */
#define MOVE_LIST(cursor, list, count) \
    move_array(cursor, (void **)(list), *(list) ? (count) * (int64_t)sizeof **(list) : 0)

static rondo_status move_variables(struct cursor *cursor, struct shard *shard)
{
    if (cursor->mode == CURSOR_READ && shard->variable_count > 0)
        TRY(ALLOCATE(&shard->variables, shard->variable_count));
    for (int i = 0; i < shard->variable_count; i++) {
        struct variable *variable = &shard->variables[i];
        move_bytes(cursor, variable, offsetof(struct variable, file));
        variable->examined_here &= cursor->mode != CURSOR_READ;
        TRY(move_text(cursor, &variable->file));
        TRY(move_text(cursor, &variable->path));
    }
    return RONDO_OK;
}

static rondo_status move_shard(struct cursor *cursor, struct shard *shard)
{
    move_bytes(cursor, shard, offsetof(struct shard, text)); /* the pointers come last */
    shard->examined_here &= cursor->mode != CURSOR_READ;
    for (int i = 0; i < SHARD_TEXTS; i++)
        TRY(move_text(cursor, &shard->text[i]));
    TRY(MOVE_LIST(cursor, &shard->labels, shard->samples));
    TRY(MOVE_LIST(cursor, &shard->targets, shard->samples * shard->columns));
    TRY(MOVE_LIST(cursor, &shard->offsets, shard->samples + 1));
    TRY(MOVE_LIST(cursor, &shard->mask_offsets, shard->samples + 1));
    TRY(MOVE_LIST(cursor, &shard->sizes, 2 * shard->samples));
    return move_variables(cursor, shard);
}

static rondo_status move_shards_of(struct build *build, int rank, struct cursor *cursor)
{
    for (int64_t i = first_shard_of(build, rank); i < first_shard_of(build, rank + 1); i++)
        TRY(move_shard(cursor, &build->index->shards[i]));
    return RONDO_OK;
}

/* A rank that fails to read one share still takes part in sending the rest. */
static rondo_status send_shards(struct build *build, const int64_t *sizes, uint8_t *message)
{
    const int own = rondo_group_rank(build->group);
    rondo_status status = RONDO_OK;
    for (int rank = 0; rank < rondo_group_size(build->group) && sizes[rank] > 0; rank++) {
        struct cursor cursor = {rank == own ? CURSOR_WRITE : CURSOR_READ, message, 0};
        if (rank == own)
            TRY(move_shards_of(build, rank, &cursor));
        TRY(group_broadcast(build->group, message, sizes[rank], rank));
        if (rank != own && status == RONDO_OK)
            status = move_shards_of(build, rank, &cursor);
    }
    return rondo_group_agree(build->group, status);
}

static rondo_status exchange_shards(struct build *build)
{
    struct cursor measure = {CURSOR_MEASURE, NULL, 0};
    TRY(move_shards_of(build, rondo_group_rank(build->group), &measure));
    SCOPED int64_t *sizes = NULL;
    int64_t largest = 0;
    TRY(group_all_gather(build->group, &measure.at, sizeof measure.at, (void **)&sizes));
    for (int rank = 0; rank < rondo_group_size(build->group); rank++)
        largest = max64(largest, sizes[rank]);
    SCOPED uint8_t *message = NULL;
    TRY(rondo_group_agree(build->group, ALLOCATE(&message, largest)));
    return send_shards(build, sizes, message);
}

static rondo_status exchange_class_names(struct build *build)
{
    struct index *index = build->index;
    for (int64_t i = 0, rank = 0; i < index->count; i++) {
        if (i == first_shard_of(build, (int)rank + 1))
            rank++;
        if (!index->shards[i].class_names)
            continue;
        if (rank != rondo_group_rank(build->group))
            names_free(&index->class_names);
        return names_broadcast(&index->class_names, build->group, (int)rank);
    }
    return RONDO_OK;
}

static rondo_status check_class_names(const struct index *index)
{
    const struct shard *named = NULL;
    for (const struct shard *shard = index->shards; shard < index->shards + index->count; shard++) {
        if (named && shard->class_names && shard->class_names != named->class_names)
            return REFUSE(
                "the shards %s and %s name different classes; pack them together, or keep "
                "each data set in its own folder",
                named->text[SHARD_PATH], shard->text[SHARD_PATH]);
        if (!named && shard->class_names)
            named = shard;
    }
    return RONDO_OK;
}

static rondo_status check_alike(const struct shard *a, const struct shard *b)
{
    const bool floats = a->storage.number.kind == NUMBER_FLOAT;
    const bool same_images =
        region_same_size(shard_region(a), shard_region(b)) && (a->inputs > 0) == (b->inputs > 0) &&
        shard_spatial_dims(a) == shard_spatial_dims(b) &&
        a->file_per_sample == b->file_per_sample && a->shape.channels == b->shape.channels &&
        a->shape.type == b->shape.type && floats == (b->storage.number.kind == NUMBER_FLOAT);
    if (a->photos == b->photos && (a->task != b->task || a->columns == b->columns) &&
        (a->photos ? image_channels_convert(a->shape.channels, b->shape.channels) : same_images))
        return RONDO_OK;
    return REFUSE(
        "the shards do not match: %s has %s, but %s has %s; keep each data set in its own "
        "folder",
        a->text[SHARD_PATH], a->text[SHARD_READING], b->text[SHARD_PATH], b->text[SHARD_READING]);
}

static rondo_status join_shards(struct index *index, const char *path)
{
    TRY(check_class_names(index));
    const int64_t scanned = index->count;
    index->count = 0;
    for (int64_t i = 0; i < scanned; i++) {
        struct shard *shard = &index->shards[i];
        shard->first = index->samples;
        index->samples += shard->samples;
        if (shard->samples > 0)
            index->shards[index->count++] = *shard;
        else
            shard_free(shard);
    }
    if (index->samples == 0)
        return REFUSE("%s holds no samples", path);
    for (int64_t i = 1; i < index->count; i++)
        TRY(check_alike(&index->shards[0], &index->shards[i]));
    return index_join_labels(index);
}

static rondo_status build_index(struct build *build)
{
    TRY(rondo_group_agree(build->group, locate(build)));
    TRY(names_broadcast(&build->paths, build->group, 0));
    SCOPED_BY(shard_free) struct shard first = {0};
    const bool leads = rondo_group_rank(build->group) == 0;
    TRY(rondo_group_agree(build->group, leads ? scan_shard(build, 0, &first) : RONDO_OK));
    bool file_per_sample = first.file_per_sample;
    TRY(group_broadcast(build->group, &file_per_sample, sizeof file_per_sample, 0));
    TRY(rondo_group_agree(build->group, scan_own_shards(build, &first, file_per_sample)));
    if (rondo_group_size(build->group) > 1) {
        TRY(exchange_shards(build));
        TRY(exchange_class_names(build));
    }
    if (file_per_sample) {
        build->index->sample_files = build->paths;
        build->paths = (struct names){0};
        TRY(index_adopt_sample_files(build->index, build->options, build->group));
    }
    return join_shards(build->index, build->options->path);
}

rondo_status index_build(const rondo_dataset_options *options, const struct preprocessing *followed,
                         rondo_group *group, struct index *index)
{
    struct build build = {.options = options, .followed = followed, .group = group, .index = index};
    index->began = io_now();
    const rondo_status status = build_index(&build);
    location_free(&build.images);
    location_free(&build.labels);
    names_free(&build.paths);
    return status;
}

const struct shard *index_find(const struct index *index, int64_t sample)
{
    const struct shard *shard = index->shards;
    for (int64_t count = index->count; count > 1; count -= count / 2) {
        if (shard[count / 2].first <= sample)
            shard += count / 2;
    }
    return shard;
}

void index_free(struct index *index)
{
    for (int64_t i = 0; i < index->count; i++)
        shard_free(&index->shards[i]);
    free(index->shards);
    names_free(&index->class_names);
    names_free(&index->sample_files);
    names_free(&index->staged_files);
}
