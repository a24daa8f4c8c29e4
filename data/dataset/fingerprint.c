/* Telling data sets apart without reading them whole. Checkpoints store the result, so none of this
 * may change. Images are hashed before decoding and resizing, which vary with libraries and
 * processors, but after their layout and type are undone, so that repacked data still matches. */
#include "core/group.h"
#include "core/random.h"
#include "core/scoped.h"
#include "data/dataset/fetch.h"
#include "data/image/orientation.h"
#include "data/shards/variable_read.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

enum {
    MOST_VALUES = 1 << 26, /* data up to this size is hashed whole */
    MOST_PICKS = 4096,     /* of larger data */
    BOX_VALUES = 1 << 20,  /* of a sample that is read by region */
    COMMON_PICKS = 16,     /* which every rank reads from its own copy */
};

static uint64_t hash_pair(int64_t place, uint64_t value)
{
    return random_mix(random_mix((uint64_t)place + 1) ^ value);
}

static uint64_t hash_rows(const rondo_dataset *dataset)
{
    const size_t bytes = (size_t)dataset->info.classes * sizeof(float);
    uint64_t sum = dataset->info.task;
    for (int64_t i = 0; i < dataset->info.samples; i++)
        sum += hash_pair(i, crc32_z(0, (const Bytef *)dataset_row(dataset, i), bytes));
    return sum;
}

static uint64_t hash_labels(const rondo_dataset *dataset)
{
    if (task_has_rows(dataset->info.task))
        return hash_rows(dataset);
    if (dataset->dense) /* those are hashed with their images */
        return hash_pair(dataset->info.task, (uint64_t)region_pixels(dataset->frame));
    uint64_t sum = 0;
    for (int64_t i = 0; dataset->store && i < dataset->info.samples; i++)
        sum += hash_pair(i, (uint64_t)dataset_place(dataset, i).class);
    return sum;
}

/* 0 for a photo that is read as stored, so that such data keeps the fingerprint of format 1. */
static uint64_t photo_treatment(const rondo_dataset *dataset, struct image_decoder *decoder,
                                struct stored_sample stored)
{
    struct image_shape shape;
    decoder->style.upright = true;
    if (!dataset_turns_upright(dataset) ||
        decode_header(decoder, stored.bytes, stored.count, &shape) != RONDO_OK)
        return 0;
    return (uint64_t)(decoder->orientation - ORIENTATION_UPRIGHT) << 32;
}

static rondo_status add_image(const rondo_dataset *dataset, struct sample_reader *reader,
                              int64_t sample, uint64_t *sum)
{
    const struct place place = dataset_place(dataset, sample);
    const struct shard *shard = place.shard;
    struct stored_sample stored;
    TRY(store_read(dataset->store, &reader->store, shard, place.row, NULL, &stored));
    if (!shard->photos) {
        const struct decoding decoding = shard_decoding(shard, dataset_applies_cf(dataset));
        struct image image;
        TRY(image_in_buffer(&reader->whole, decoding.shape, &image));
        convert_image(stored.bytes, decoding.number, decoding.packing, shard->layout, image);
        stored = (struct stored_sample){image.pixels, image_bytes(image.shape)};
    }
    const uint64_t treatment =
        shard->photos ? photo_treatment(dataset, &reader->decoder, stored) : 0;
    *sum += hash_pair(sample, treatment | crc32_z(0, stored.bytes, (size_t)stored.count));
    return RONDO_OK;
}

/* All of a small sample, and of a large one a part that depends on the pick alone. */
static struct region choose_box(const rondo_dataset *dataset, int64_t whole, int64_t pick)
{
    struct region box = dataset_stored_region(dataset, whole);
    struct random random = random_stream(0, RANDOM_SPLIT, 2, (uint64_t)pick);
    int64_t room = max64(1, BOX_VALUES / store_index(dataset->store)->shards[0].shape.channels);
    for (int axis = AXES - 1; axis >= 0; room /= box.size[axis--]) {
        box.start[axis] = random_below(&random, max64(0, box.size[axis] - room) + 1);
        box.size[axis] = min64(room, box.size[axis]);
    }
    return box;
}

static rondo_status add_box(const rondo_dataset *dataset, struct sample_reader *reader,
                            int64_t whole, int64_t pick, bool targets, uint64_t *sum)
{
    const struct place place = dataset_place(dataset, whole);
    const struct region box = choose_box(dataset, whole, pick);
    struct image image;
    TRY(image_in_buffer(&reader->whole,
                        targets ? dataset_target_shape(dataset, box)
                                : region_shape(box, place.shard->shape),
                        &image));
    TRY(targets ? fetch_targets(dataset, reader, whole, box, image)
                : variables_read(dataset->store, &reader->store, place.shard, false, place.row, box,
                                 image));
    *sum += hash_pair(pick, (uint64_t)targets << 32 |
                                crc32_z(0, image.pixels, (size_t)image_bytes(image.shape)));
    return RONDO_OK;
}

/* Of `picks` samples spread evenly over the data, adds those in share `part` of `parts`. */
static rondo_status hash_images(const rondo_dataset *dataset, int64_t picks, int parts, int part,
                                bool with_targets, uint64_t *sum)
{
    SCOPED_BY(sample_reader_free) struct sample_reader reader = {0};
    const int64_t end = dataset->store ? share_begin(picks, parts, part + 1) : 0;
    for (int64_t pick = share_begin(picks, parts, part); pick < end; pick++) {
        const int64_t samples = dataset->info.whole_samples;
        const int64_t whole = picks > samples ? pick % samples : share_begin(samples, picks, pick);
        TRY(store_index(dataset->store)->shards[0].inputs > 0
                ? add_box(dataset, &reader, whole, pick, false, sum)
                : add_image(dataset, &reader, whole, sum));
        if (with_targets)
            TRY(add_box(dataset, &reader, whole, pick, true, sum));
    }
    return RONDO_OK;
}

rondo_status dataset_hash_some(const rondo_dataset *dataset, uint64_t *hash)
{
    return hash_images(dataset, min64(COMMON_PICKS, dataset->info.whole_samples), 1, 0, false,
                       hash);
}

static void describe(const rondo_dataset_info *info, uint64_t hash, struct fingerprint *result)
{
    snprintf(result->text, sizeof result->text,
             "%" PRId64 " samples of %.64sx%" PRId64 " in %" PRId64 " classes, content %016" PRIx64,
             info->whole_samples, region_text(input_region(info), info->spatial_dims).text,
             info->channels, info->classes, hash);
}

static rondo_status check_copies_agree(const rondo_dataset *dataset, uint64_t labels)
{
    TRY(rondo_group_agree(dataset->group, dataset_hash_some(dataset, &labels)));
    struct fingerprint own;
    describe(&dataset->info, labels, &own);
    const rondo_status status = rondo_group_check_same(dataset->group, own.text);
    return status == RONDO_ERROR_INPUT
               ? FAIL(status, "%s: %s", dataset->info.path, rondo_error_message())
               : status;
}

rondo_status dataset_fingerprint(const rondo_dataset *dataset, struct fingerprint *result)
{
    rondo_group *group = dataset->group;
    const int ranks = rondo_group_size(group);
    const int64_t samples = dataset->info.samples;
    const int64_t values = image_values(dataset_shape(dataset));
    const int64_t affordable =
        max64(COMMON_PICKS,
              MOST_VALUES / (dataset->preprocessing.crops ? max64(values, BOX_VALUES) : values));
    const int64_t picks = samples <= affordable ? samples : min64(affordable, MOST_PICKS);
    uint64_t hash = hash_labels(dataset), own = 0, *shares = NULL;
    TRY(check_copies_agree(dataset, hash));
    TRY(rondo_group_agree(group, hash_images(dataset, picks, ranks, rondo_group_rank(group),
                                             task_is_dense(dataset->info.task), &own)));
    TRY(group_all_gather(group, &own, sizeof own, (void **)&shares));
    for (int rank = 0; rank < ranks; rank++)
        hash += shares[rank];
    free(shares);
    describe(&dataset->info, hash, result);
    return RONDO_OK;
}
