/* Inspecting a sample of the images, as the network will see them. Whatever went wrong on their
 * way there shows as blank images, or as values on another scale than the mean and std. */
#include "data/inspect/check.h"

#include "core/random.h"
#include "core/scoped.h"
#include "data/image/orientation.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_PICKS = 256,
    FEWEST_PICKS = 8, /* fewer say little of the data's spread */
    MOST_VALUES = 1 << 22,
    MOST_BYTES = 1 << 26, /* that are read or decompressed */
    BLANK_ONE_IN = 20,
    FAR = 10, /* standard deviations, or ranges of the other values */
    FAINT = 20,
    FAINT_FOR_FEW = 100, /* times less spread than the std */
};

/* Of one channel, after scaling. */
struct channel {
    double sum, squares; /* of differences from the mean, in units of the std */
    float least, next_least, next_most, most; /* distinct values, before resizing */
};

struct inspection {
    rondo_dataset *dataset;
    const float *mean, *std;
    struct sample_reader reader;
    struct image image;
    struct channel *channels;
    int64_t picks; /* that could be read */
    int64_t sideways, narrowed;
    double missing; /* the sum of each pick's share */
    struct flat {
        float value;
        int64_t sample;
    } flats[MOST_PICKS]; /* the picks that have one value throughout */
    int64_t flat_count;
    bool integers; /* some pick had 8 or 16 bits */
};

static int64_t count_picks(const rondo_dataset *dataset)
{
    int64_t picks = MOST_VALUES / image_values(dataset_shape(dataset));
    if (dataset->store && store_index(dataset->store)->shards[0].inputs == 0) {
        const struct index *index = store_index(dataset->store);
        const struct shard *shard = index->shards;
        const int64_t bytes = shard->photos
                                  ? 8 * (dataset->info.file_bytes / index->samples)
                                  : max64(1, store_block_rows(shard)) * shard->storage.row_bytes;
        if (shard->photos || index->samples > MOST_BYTES / shard->storage.row_bytes)
            picks = min64(picks, MOST_BYTES / max64(1, bytes));
    }
    return min64(dataset->info.samples, max64(FEWEST_PICKS, min64(MOST_PICKS, picks)));
}

static float scaled_value(struct image image, int64_t index)
{
    return image_value(image, index) /
           (image.shape.type == RONDO_PIXEL_UINT8 ? (float)UINT8_MAX : 1);
}

static void add_extremes(struct inspection *check, struct image image)
{
    const int64_t channels = image.shape.channels, values = image_values(image.shape);
    for (int64_t c = 0; c < channels; c++) {
        struct channel *channel = &check->channels[c];
        for (int64_t i = c; i < values; i += channels) {
            const float value = scaled_value(image, i);
            if (value < channel->next_least && value != channel->least) {
                channel->next_least = fmaxf(value, channel->least);
                channel->least = fminf(value, channel->least);
            }
            if (value > channel->next_most && value != channel->most) {
                channel->next_most = fminf(value, channel->most);
                channel->most = fmaxf(value, channel->most);
            }
        }
    }
}

static void add_moments(struct inspection *check)
{
    const int64_t channels = check->image.shape.channels, values = image_values(check->image.shape);
    for (int64_t c = 0; c < channels; c++) {
        const double mean = check->mean[c], scale = 1.0 / check->std[c];
        for (int64_t i = c; i < values; i += channels) {
            const double normalised = (scaled_value(check->image, i) - mean) * scale;
            check->channels[c].sum += normalised;
            check->channels[c].squares += normalised * normalised;
        }
    }
}

static bool is_flat(struct image image)
{
    const int64_t pixel = image_pixel_bytes(image.shape), rest = image_bytes(image.shape) - pixel;
    return rest > 0 &&
           memcmp(image.pixels, (const uint8_t *)image.pixels + pixel, (size_t)rest) == 0;
}

/* Begins the photo again, to learn of an orientation that was not asked for. */
static void note_photo(struct inspection *check)
{
    struct image_decoder *decoder = &check->reader.decoder;
    check->integers |= decoder->white > 0;
    check->narrowed += decoder->white > UINT8_MAX && check->image.shape.type == RONDO_PIXEL_UINT8;
    if (decoder->style.upright)
        return;
    struct image_shape shape;
    decoder->style.upright = true;
    check->sideways += decode_header(decoder, decoder->file, decoder->bytes, &shape) == RONDO_OK &&
                       decoder->orientation != ORIENTATION_UPRIGHT;
}

/* A sample that cannot be read is passed over, and refused by whatever comes to use it. */
static rondo_status add_pick(struct inspection *check, int64_t sample)
{
    const rondo_dataset *dataset = check->dataset;
    int32_t label = 0;
    check->reader.decoded = check->image;
    const rondo_status status =
        sample_read(dataset, &check->reader, sample, &(struct transform){.fill = check->mean},
                    check->image.pixels, &label);
    if (status != RONDO_OK)
        return status == RONDO_ERROR_INPUT ? RONDO_OK : status;
    const struct image decoded = check->reader.decoded;
    sample = dataset_tile(dataset, sample).whole;
    check->picks++;
    check->missing += (double)check->reader.missing / (double)image_values(decoded.shape);
    if (dataset->info.photos)
        note_photo(check);
    else if (dataset->store)
        check->integers |=
            shard_decoding(dataset_place(dataset, sample).shard, dataset_applies_cf(dataset)).bytes;
    else
        check->integers |= decoded.shape.type == RONDO_PIXEL_UINT8;
    if (is_flat(decoded)) {
        float sum = 0;
        for (int64_t c = 0; c < decoded.shape.channels; c++)
            sum += (float)(c + 1) * image_value(decoded, c);
        check->flats[check->flat_count++] =
            (struct flat){sum, dataset->members ? dataset->members[sample] : sample};
    }
    add_extremes(check, decoded);
    add_moments(check);
    return RONDO_OK;
}

static const char *loss_of_depth(const struct inspection *check)
{
    return check->narrowed ? "; its 16-bit photos are cut to 8 bits for the weights, or for shards "
                             "of format 1, so stretch them or pack them again"
                           : "";
}

/* Returns whether it warned. Images of one colour each are no fault unless they share it. */
static bool warn_of_blanks(const struct inspection *check)
{
    int64_t most = 0, sample = 0;
    for (int64_t i = 0; i < check->flat_count; i++) {
        int64_t alike = 0;
        for (int64_t j = i; j < check->flat_count; j++)
            alike += check->flats[j].value == check->flats[i].value;
        sample = alike > most ? check->flats[i].sample : sample;
        most = max64(most, alike);
    }
    if (most * BLANK_ONE_IN < check->picks || most < min64(2, check->picks))
        return false;
    rondo_log(RONDO_LOG_WARNING,
              "%s: %" PRId64 " of the %" PRId64
              " images looked at are blank, with one value throughout, such as sample %" PRId64
              "%s",
              check->dataset->info.path, most, check->picks, sample,
              check->narrowed               ? loss_of_depth(check)
              : check->dataset->info.photos ? "; note that alpha is dropped"
                                            : "; check that all were written");
    return true;
}

/* Returns whether it warned. A number such as -9999 stands alone, far from values that have a
 * range. */
static bool warn_of_markers(const struct inspection *check)
{
    for (int64_t c = 0;
         check->image.shape.type == RONDO_PIXEL_FLOAT && c < check->image.shape.channels; c++) {
        const struct channel *channel = &check->channels[c];
        const double range = (double)channel->next_most - channel->next_least;
        const double below = (double)channel->next_least - channel->least,
                     above = (double)channel->most - channel->next_most;
        if (!(range > 0) || fmax(below, above) <= FAR * range)
            continue;
        rondo_log(RONDO_LOG_WARNING,
                  "%s: channel %" PRId64
                  " holds %g among values from %g to %g, which that drowns; if it marks "
                  "missing values, say so with the attribute _FillValue%s",
                  check->dataset->info.path, c, below > above ? channel->least : channel->most,
                  channel->next_least, channel->next_most,
                  dataset_applies_cf(check->dataset) ? "" : ", and give --cf-attributes apply");
        return true;
    }
    return false;
}

/* Integers that are left undivided rest on a guess that they are in the training data's units, so
 * for them a misfit is a refusal. */
static rondo_status check_scale(const struct inspection *check)
{
    const double values =
        (double)(check->picks * check->image.shape.height * check->image.shape.width);
    for (int64_t c = 0; c < check->image.shape.channels; c++) {
        const struct channel *channel = &check->channels[c];
        const double centre = channel->sum / values,
                     spread = sqrt(fmax(0, channel->squares / values - centre * centre));
        const bool faint = channel->least < channel->most &&
                           spread * (check->picks < FEWEST_PICKS ? FAINT_FOR_FEW : FAINT) < 1;
        if (fabs(centre) <= FAR && spread <= FAR && !faint)
            continue;
        char message[MESSAGE_BYTES];
        snprintf(message, sizeof message,
                 "%s: channel %" PRId64 " has mean %.4g and std %.4g, but is normalised with "
                 "--mean %.4g and --std %.4g, so the network sees %s; %s%s",
                 check->dataset->info.path, c, check->mean[c] + centre * check->std[c],
                 spread * check->std[c], check->mean[c], check->std[c],
                 faint ? "nearly constant images" : "huge values",
                 check->integers && check->dataset->unscaled
                     ? "the weights were trained on values in other units than these 8 or 16 bits"
                 : check->integers
                     ? "8-bit pixels are divided by 255, and 16-bit photos by 65535"
                     : "only uint8 is divided by 255, so check the units, and look for outliers",
                 loss_of_depth(check));
        if (check->integers && check->dataset->unscaled)
            return REFUSE("%s", message);
        rondo_log(RONDO_LOG_WARNING, "%s", message);
        break;
    }
    return RONDO_OK;
}

/* With room for what resizing or resampling overshoots. */
static enum pixel_range find_range(const struct inspection *check)
{
    float least = 0, most = 0;
    for (int64_t c = 0; c < check->image.shape.channels; c++) {
        least = fminf(least, check->channels[c].least);
        most = fmaxf(most, check->channels[c].most);
    }
    if (check->integers)
        return check->dataset->unscaled ? PIXELS_UNSCALED : PIXELS_UNIT;
    if (least < -0.25F * most)
        return PIXELS_SIGNED;
    return most > 1.25F || check->dataset->preprocessing.range == PIXELS_UNSCALED ? PIXELS_UNSCALED
                                                                                  : PIXELS_UNIT;
}

static rondo_status report(const struct inspection *check)
{
    const rondo_dataset *dataset = check->dataset;
    if (check->missing > 0)
        rondo_log(RONDO_LOG_INFO,
                  "%s: %.2g%% of the values looked at are marked as missing; the network gets "
                  "%s",
                  dataset->info.path, 100 * check->missing / (double)check->picks,
                  dataset->fill ? format_short("%g", dataset->fill[0]).text
                                : "their channel's mean");
    if (check->sideways > 0 && dataset->preprocessing.format != PREPROCESSING_FORMAT_1)
        rondo_log(RONDO_LOG_INFO,
                  "%s: %" PRId64 " of the %" PRId64
                  " photos looked at have an EXIF rotation, which is not applied; --exif-rotation "
                  "apply turns them upright",
                  dataset->info.path, check->sideways, check->picks);
    const bool blank = warn_of_blanks(check);
    return warn_of_markers(check) || (blank && check->flat_count == check->picks)
               ? RONDO_OK
               : check_scale(check);
}

static void free_inspection(struct inspection *check)
{
    sample_reader_free(&check->reader);
    free(check->image.pixels);
    free(check->channels);
}

static rondo_status inspect(struct inspection *check)
{
    rondo_dataset *dataset = check->dataset;
    TRY(allocate_zeroed(&check->image.pixels, image_bytes(check->image.shape), 1));
    TRY(ALLOCATE(&check->channels, check->image.shape.channels));
    for (int64_t c = 0; c < check->image.shape.channels; c++)
        check->channels[c] = (struct channel){0, 0, INFINITY, INFINITY, -INFINITY, -INFINITY};
    const int64_t picks = count_picks(dataset), samples = dataset->info.samples;
    for (int64_t pick = 0; pick < picks; pick++)
        TRY(add_pick(check, sample_pick(samples, picks, pick)));
    if (check->picks == 0)
        return RONDO_OK;
    dataset->preprocessing.range = find_range(check);
    dataset->divides = check->integers && !dataset->unscaled;
    if (dataset->store && !dataset->held_out && !dataset->checked)
        check_unwritten_rows(dataset);
    return report(check);
}

rondo_status rondo_dataset_check(rondo_dataset *dataset, const float *mean, const float *std)
{
    REQUIRE(dataset);
    REQUIRE(mean);
    REQUIRE(std);
    const bool synthetic = !dataset->store && !dataset->images && !dataset->info.photos;
    uint64_t hash = 1;
    for (int64_t c = 0; c < dataset->info.channels; c++) {
        uint64_t bits = 0;
        memcpy(&bits, ((float[]){mean[c], std[c]}), sizeof bits);
        hash = random_mix(hash ^ bits);
    }
    if (dataset->checked == hash || synthetic)
        return RONDO_OK;
    rondo_group *group = dataset->group;
    SCOPED_BY(free_inspection)
    struct inspection check = {
        .dataset = dataset, .mean = mean, .std = std, .image.shape = dataset_shape(dataset)};
    TRY(rondo_group_agree(group, rondo_group_rank(group) == 0 ? inspect(&check) : RONDO_OK));
    dataset->checked = hash;
    TRY(group_broadcast(group, &dataset->divides, sizeof dataset->divides, 0));
    return group_broadcast(group, &dataset->preprocessing.range,
                           sizeof dataset->preprocessing.range, 0);
}
