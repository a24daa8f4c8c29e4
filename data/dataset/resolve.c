/* Settling how a data set is read: by its options, then by the preprocessing that it follows, and
 * last by what its files hold. */
#include "data/dataset/survey.h"

#include <inttypes.h>
#include <string.h>

static rondo_status check_region_options(const rondo_dataset_options *o)
{
    const int64_t *crop = o->crop;
    if (crop[AXIS_DEPTH] < 0 || crop[AXIS_HEIGHT] < (crop[AXIS_DEPTH] > 0) ||
        crop[AXIS_WIDTH] < (crop[AXIS_HEIGHT] > 0))
        return REFUSE("--crop takes a side, HxW or DxHxW, each of at least 1");
    if (o->lead < 0 || o->lead > INT32_MAX)
        return REFUSE("--lead must be from 1 to %d", INT32_MAX);
    if (o->mask_value_count < 0 || o->mask_value_count > MOST_MASK_CLASSES ||
        (o->mask_value_count > 0 && !o->mask_values))
        return REFUSE("--mask-values takes up to %d values", MOST_MASK_CLASSES);
    if ((unsigned)o->fill > RONDO_FILL_VALUE || !(fabs(o->fill_value) <= FLT_MAX))
        return REFUSE("--fill-missing takes \"mean\" or a finite number");
    return task_check(o->task);
}

static void follow_targets(rondo_dataset_options *options, const struct preprocessing *followed)
{
    if (!options->task)
        options->task = followed->task;
    if (!options->lead)
        options->lead = followed->lead;
    if (!options->ignores_label) {
        options->ignores_label = followed->ignores;
        options->ignore_label = followed->ignore_label;
    }
}

rondo_status dataset_adopt_options(const rondo_dataset_options *given,
                                   rondo_dataset_options *options, struct preprocessing *followed)
{
    *options = (rondo_dataset_options)RONDO_DATASET_OPTIONS_INIT;
    TRY(options_adopt(options, given, "rondo_dataset_options"));
    if (!layout_word(options->layout) || (unsigned)options->role > RONDO_DATA_VALIDATION ||
        (unsigned)options->exif_rotation > RONDO_METADATA_IGNORE ||
        (unsigned)options->cf_attributes > RONDO_METADATA_IGNORE)
        return REFUSE(
            "the data's layout or role, or its use of metadata, is not one that rondo knows");
    TRY(check_region_options(options));
    TRY(preprocessing_parse(options->preprocessing ? options->preprocessing->text : NULL,
                            followed));
    follow_targets(options, followed);
    if (!options->exif_rotation)
        options->exif_rotation = followed->exif_rotation;
    if (!options->cf_attributes)
        options->cf_attributes = followed->cf_attributes;
    return RONDO_OK;
}

struct image_shape dataset_stored_shape(const rondo_dataset *dataset, bool cf_attributes)
{
    const struct index *index = store_index(dataset->store);
    struct image_shape shape = {0};
    for (int64_t i = 0; i < index->count; i++) {
        const struct shard *shard = &index->shards[i];
        const struct image_shape own =
            shard->photos ? shard->shape : shard_decoding(shard, cf_attributes).shape;
        shape = i ? photo_common_shape(shape, own) : own;
    }
    return shape;
}

static void settle_size(const rondo_dataset_options *options, const struct preprocessing *followed,
                        bool photos, struct image_shape *shape)
{
    if (options->height || options->width) {
        shape->height = options->height;
        shape->width = options->width;
        return;
    }
    if (followed->height && (photos || followed->resizes)) {
        shape->height = followed->height;
        shape->width = followed->width;
    }
    const int64_t *wanted = options->photo_shape;
    if (photos) {
        shape->height = wanted[0] ? wanted[0] : shape->height ? shape->height : DEFAULT_PHOTO_SIDE;
        shape->width = wanted[1] ? wanted[1] : shape->width ? shape->width : DEFAULT_PHOTO_SIDE;
    }
}

/* Channels that only the followed reading asks for may be missed: the model adapts or refuses. */
static rondo_status settle_channels(const rondo_dataset_options *options,
                                    const struct preprocessing *followed, bool photos,
                                    struct image_shape *shape)
{
    int64_t asked = options->channels ? options->channels : photos ? options->photo_shape[2] : 0;
    if (!photos && followed->format == PREPROCESSING_FORMAT_1)
        asked = 0;
    if (asked && !image_channels_convert(shape->channels, asked))
        return REFUSE("the images of %s have %" PRId64 " channel%s, and cannot be given %" PRId64
                      "; --channels only turns grey and RGB, 1 or 3 channels, into each other",
                      options->path, shape->channels, shape->channels == 1 ? "" : "s", asked);
    if (asked)
        shape->channels = asked;
    else if (image_channels_convert(shape->channels, followed->channels) &&
             (photos || followed->converts))
        shape->channels = followed->channels;
    return RONDO_OK;
}

/* NULL unless the samples are rows of arrays. */
static const struct shard *first_array(const rondo_dataset *dataset)
{
    return dataset->info.photos ? NULL : store_index(dataset->store)->shards;
}

bool dataset_is_masked(const rondo_dataset *dataset)
{
    const struct index *index = dataset->store ? store_index(dataset->store) : &(struct index){0};
    for (int64_t i = 0; dataset_applies_cf(dataset) && i < index->count; i++) {
        if (index->shards[i].cf.packs ||
            (dataset->preprocessing.fill && index->shards[i].storage.number.kind == NUMBER_FLOAT))
            return true;
    }
    return false;
}

/* Plain integers can be brought to uint8, and to floats whose range is known. Floats have no full
 * scale, and uint8 has no NaN, so other arrays stay as they are. */
static void settle_type(rondo_dataset *dataset, const struct preprocessing *followed,
                        struct image_shape *shape)
{
    const struct shard *array = first_array(dataset);
    const struct decoding decoding =
        array ? shard_decoding(array, dataset_applies_cf(dataset)) : (struct decoding){0};
    const bool integers = decoding.number.kind != NUMBER_FLOAT && !dataset_is_masked(dataset);
    if (followed->pixel_type == RONDO_PIXEL_FLOAT && followed->range != PIXELS_UNKNOWN)
        shape->type = RONDO_PIXEL_FLOAT;
    if ((followed->pixel_type == RONDO_PIXEL_UINT8 && integers) ||
        (!array && followed->format == PREPROCESSING_FORMAT_1))
        shape->type = RONDO_PIXEL_UINT8;
    dataset->unscaled = followed->range == PIXELS_UNSCALED && shape->type == RONDO_PIXEL_FLOAT;
    /* As far as the type tells; rondo_dataset_check looks at the values. */
    if (shape->type == RONDO_PIXEL_UINT8 || ((decoding.bytes || !array) && !dataset->unscaled))
        dataset->preprocessing.range = PIXELS_UNIT;
    else if (integers)
        dataset->preprocessing.range = PIXELS_UNSCALED;
}

static bool all_packed_upright(const rondo_dataset *dataset)
{
    const struct index *index = dataset->store ? store_index(dataset->store) : &(struct index){0};
    for (int64_t i = 0; i < index->count; i++) {
        if (index->shards[i].photos && !index->shards[i].upright)
            return false;
    }
    return true;
}

static void note_flags(rondo_dataset *dataset, const rondo_dataset_options *options)
{
    struct preprocessing *preprocessing = &dataset->preprocessing;
    const struct shard *array = first_array(dataset);
    preprocessing->lead = options->lead;
    if (options->fill) {
        preprocessing->fill = options->fill;
        preprocessing->fill_value = options->fill_value;
    }
    if (array && array->inputs > 0)
        preprocessing->input_axes = array->variables->axes;
    if (array && array->inputs > 0 && array->variable_count > array->inputs)
        preprocessing->target_axes = array->variables[array->inputs].axes;
    if (!array || !(options->layout || options->shape[0]))
        return;
    preprocessing->layout = options->layout;
    preprocessing->shape_depth = options->shape_depth;
    memcpy(preprocessing->shape, options->shape, sizeof preprocessing->shape);
    for (int axis = 0; axis < PREPROCESSING_MOST_AXES; axis++)
        preprocessing->axes[axis] =
            axis + 1 < array->storage.rank ? array->storage.dims[axis + 1] : 0;
}

rondo_status dataset_settle_fill(rondo_dataset *dataset)
{
    if (dataset->preprocessing.fill != RONDO_FILL_VALUE)
        return RONDO_OK;
    TRY(ALLOCATE(&dataset->fill, dataset->info.channels));
    for (int64_t c = 0; c < dataset->info.channels; c++)
        dataset->fill[c] = (float)dataset->preprocessing.fill_value;
    return RONDO_OK;
}

rondo_status dataset_settle_preprocessing(rondo_dataset *dataset,
                                          const rondo_dataset_options *options,
                                          const struct preprocessing *followed,
                                          struct image_shape stored)
{
    struct preprocessing *preprocessing = &dataset->preprocessing;
    rondo_dataset_info *info = &dataset->info;
    *preprocessing = *followed;
    preprocessing->range = PIXELS_UNKNOWN;
    preprocessing->cf_attributes =
        options->cf_attributes ? options->cf_attributes : RONDO_METADATA_APPLY;
    preprocessing->exif_rotation = options->exif_rotation        ? options->exif_rotation
                                   : all_packed_upright(dataset) ? RONDO_METADATA_APPLY
                                                                 : RONDO_METADATA_IGNORE;
    dataset->follows = options->preprocessing || options->exif_rotation || options->cf_attributes;
    note_flags(dataset, options);

    struct image_shape shape = stored;
    TRY(settle_channels(options, followed, info->photos, &shape));
    settle_type(dataset, followed, &shape);
    preprocessing->converts = true;
    preprocessing->channels = info->channels = shape.channels;
    preprocessing->pixel_type = (int)(info->pixel_type = shape.type);
    TRY(dataset_settle_fill(dataset));
    if (dataset->by_region)
        return dataset_settle_extent(dataset, options, followed,
                                     first_array(dataset)
                                         ? shard_region(first_array(dataset))
                                         : region_sized(1, stored.height, stored.width));
    settle_size(options, followed, info->photos, &shape);
    dataset->resizes = !image_same_size(shape, stored);
    preprocessing->resizes |= options->height || dataset->resizes;
    info->depth = 1;
    preprocessing->height = info->height = shape.height;
    preprocessing->width = info->width = shape.width;
    return image_check_shape(shape, options->path);
}

const struct preprocessing *dataset_preprocessing(const rondo_dataset *dataset)
{
    return &dataset->preprocessing;
}

bool dataset_divides(const rondo_dataset *dataset)
{
    return dataset->divides;
}

rondo_status rondo_dataset_preprocessing(const rondo_dataset *dataset,
                                         rondo_preprocessing *preprocessing)
{
    REQUIRE(dataset);
    REQUIRE(preprocessing);
    return preprocessing_write(&dataset->preprocessing, preprocessing);
}

void dataset_read_as_before(rondo_dataset *dataset, bool resuming)
{
    if (dataset->follows)
        return;
    const rondo_pixel_type type =
        dataset->store ? dataset_stored_shape(dataset, false).type : dataset->info.pixel_type;
    if (resuming)
        dataset->preprocessing.format = PREPROCESSING_FORMAT_1;
    /* Buffers may have been sized for the present type; the run's fingerprint then refuses it. */
    if (type != dataset->info.pixel_type && (resuming || dataset->users > 0))
        return;
    dataset->preprocessing.exif_rotation = dataset->preprocessing.cf_attributes =
        RONDO_METADATA_IGNORE;
    dataset->preprocessing.pixel_type = (int)(dataset->info.pixel_type = type);
}
