#include "data/pack/masks/survey.h"

#include "util/numeric.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

enum { MASKS_A_ROUND = 1024, FEWEST_BLENDS = 3, MANY_BLENDS = 16, PHOTO_LEVELS = 100 };

int64_t code_set_place(const struct code_set *set, mask_code code)
{
    int64_t low = 0;
    for (int64_t high = set->count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (set->entries[middle].code < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static rondo_status add_entry(struct code_set *set, struct code_entry entry, const char *owner)
{
    const int64_t place = code_set_place(set, entry.code);
    struct code_entry *at = set->entries + place;
    if (place < set->count && at->code == entry.code) {
        at->sample = min64(at->sample, entry.sample);
        return RONDO_OK;
    }
    if (set->count == MAX_CODES)
        return REFUSE("%s has over %d different values, too many for classes; for measurements, "
                      "give --task field, and turn instance numbers or blended edges into classes",
                      owner, MAX_CODES);
    memmove(at + 1, at, (size_t)(set->count++ - place) * sizeof *at);
    *at = entry;
    return RONDO_OK;
}

static rondo_status add_set(struct code_set *set, const struct code_set *other, const char *owner)
{
    for (int64_t i = 0; i < other->count; i++)
        TRY(add_entry(set, other->entries[i], owner));
    return RONDO_OK;
}

static rondo_status find_codes(const struct mask_file *mask, int64_t sample, struct code_set *codes)
{
    const struct image_shape shape = mask->image.shape;
    if (mask->decoder.kind == FILE_JPEG)
        return REFUSE("%s is a JPEG, whose compression changes the values near every edge; save "
                      "the masks as PNG, from their originals or after a threshold",
                      mask->file.name);
    if (shape.channels != 1 && shape.channels != 3)
        return REFUSE("%s has %" PRId64
                      " channels or pages, but a mask has one value or colour for "
                      "each pixel; merge them into class numbers, or give --task field",
                      mask->file.name, shape.channels);
    codes->count = 0;
    mask_code before = NO_CODE;
    for (int64_t pixel = 0; pixel < shape.height * shape.width; pixel++) {
        const mask_code code = mask_code_at(mask, pixel);
        if (code == NO_CODE)
            return REFUSE("%s, row %" PRId64 ", column %" PRId64 ": %g is no class; a mask holds "
                          "whole numbers from 0 to 65535, or 8-bit colours; correct it, or for "
                          "measurements, give --task field",
                          mask->file.name, pixel / shape.width, pixel % shape.width,
                          image_value(mask->image, pixel * shape.channels));
        if (code != before)
            TRY(add_entry(codes, (struct code_entry){code, sample}, mask->file.name));
        before = code;
    }
    return RONDO_OK;
}

/* Marks the codes that fill a square of 2x2 pixels somewhere, and counts each code's pixels.
 * Returns the number of such squares. */
static int64_t measure_codes(const struct mask_file *mask, const struct code_set *codes,
                             bool *solid, int64_t *areas)
{
    const int64_t width = mask->image.shape.width;
    int64_t squares = 0;
    for (int64_t pixel = 0, k = 0; pixel < mask->image.shape.height * width; pixel++) {
        const mask_code code = mask_code_at(mask, pixel);
        k = codes->entries[k].code == code ? k : code_set_place(codes, code);
        const bool square = pixel > width && pixel % width > 0 &&
                            mask_code_at(mask, pixel - 1) == code &&
                            mask_code_at(mask, pixel - width) == code &&
                            mask_code_at(mask, pixel - width - 1) == code;
        areas[k]++;
        solid[k] |= square;
        squares += square;
    }
    return squares;
}

/* Blends are most of a mask's values but few of its pixels, and fill no area. A few of them count
 * only among values that lie far apart, since close ones are as likely to be small objects. */
static rondo_status check_edges(const struct mask_file *mask, const struct code_set *codes)
{
    if (codes->count < FEWEST_BLENDS + 2)
        return RONDO_OK;
    bool solid[MAX_CODES] = {0};
    int64_t areas[MAX_CODES] = {0}, thin = 0, thin_area = 0;
    const int64_t pixels = mask->image.shape.height * mask->image.shape.width;
    if (10 * measure_codes(mask, codes, solid, areas) < pixels && codes->count > PHOTO_LEVELS)
        return REFUSE("%s looks like a photo, with %" PRId64
                      " values and hardly a flat area; check "
                      "that --masks names the masks, or for measurements, give --task field",
                      mask->file.name, codes->count);
    for (int64_t k = 0; k < codes->count; k++) {
        thin += !solid[k];
        thin_area += solid[k] ? 0 : areas[k];
    }
    const int64_t filled = codes->count - thin;
    const int64_t span = codes->entries[codes->count - 1].code - codes->entries[0].code;
    const bool sparse = !mask->decoder.indexed && span > MANY_BLENDS * codes->count;
    if (filled < 2 || thin <= filled || thin < (sparse ? FEWEST_BLENDS : MANY_BLENDS) ||
        4 * thin_area > pixels)
        return RONDO_OK;
    return REFUSE("%s has blended edges, as anti-aliasing, smooth resizing or a JPEG leaves them: "
                  "%" PRId64 " of its %" PRId64 " values fill no area; save the masks without "
                  "smoothing or after a threshold, or for soft targets, give --task field",
                  mask->file.name, thin, codes->count);
}

struct survey {
    const struct pairs *pairs;
    const rondo_pack_options *options;
    struct code_set *codes;
    _Atomic int64_t next, end; /* a failure moves the end to its sample */
    struct kept_error failure;
    rondo_status status;
};

static rondo_status survey_mask(struct survey *survey, int64_t sample, struct mask_file *mask,
                                struct code_set *own)
{
    const struct pairs *pairs = survey->pairs;
    rondo_status status = mask_file_read(mask, pairs->mask_root, pairs->masks.items[sample]);
    if (status == RONDO_ERROR_INPUT) /* packing meets it again, and may be told to skip it */
        return RONDO_OK;
    TRY(status);
    TRY(find_codes(mask, sample, own));
    TRY(check_edges(mask, own));
#pragma omp critical
    status = add_set(survey->codes, own, pairs->mask_root);
    return status;
}

static void survey_on_thread(struct survey *survey)
{
    SCOPED_BY(mask_file_free) struct mask_file mask = {.decoder.style.classes = true};
    struct code_set own;
    for (int64_t sample; (sample = survey->next++) < survey->end;) {
        const rondo_status status = survey_mask(survey, sample, &mask, &own);
#pragma omp critical
        if (status != RONDO_OK && sample < survey->end) {
            survey->end = sample;
            survey->status = status;
            error_keep(&survey->failure, status);
        }
    }
}

static rondo_status survey_range(struct survey *survey, int64_t first, int64_t end)
{
    survey->next = first;
    survey->end = end;
#pragma omp parallel num_threads((int)survey->options->threads)
    survey_on_thread(survey);
    return survey->status == RONDO_OK ? RONDO_OK : error_restore(&survey->failure);
}

rondo_status masks_survey(const struct pairs *pairs, const rondo_pack_options *options,
                          rondo_group *group, struct code_set *codes)
{
    struct survey survey = {.pairs = pairs, .options = options, .codes = codes};
    const int64_t ranks = rondo_group_size(group), rank = rondo_group_rank(group);
    for (int64_t first = 0; first < pairs->masks.count; first += ranks * MASKS_A_ROUND) {
        const int64_t count = min64(ranks * MASKS_A_ROUND, pairs->masks.count - first);
        TRY(rondo_group_agree(group, survey_range(&survey, first + share_begin(count, ranks, rank),
                                                  first + share_begin(count, ranks, rank + 1))));
    }
    SCOPED struct code_set *all = NULL;
    TRY(group_all_gather(group, codes, sizeof *codes, (void **)&all));
    for (int64_t other = 0; other < ranks; other++)
        TRY(add_set(codes, &all[other], pairs->mask_root));
    return RONDO_OK;
}
