/* A folder of photos, and one of their masks. Rank 0 pairs them, and all ranks survey the masks. */
#include "data/pack/masks/masks.h"

#include "data/image/convert.h"
#include "data/image/orientation.h"
#include "data/image/resize.h"
#include "data/pack/listing.h"
#include "data/pack/masks/legend.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

struct mask_source {
    struct source base;
    struct pairs pairs;
    struct legend legend;
};

/* The values to store, as floats, which hold all of them exactly. */
static rondo_status take_classes(const struct legend *legend, struct mask_file *mask,
                                 struct image *image)
{
    const struct image_shape shape = {image->shape.height, image->shape.width, 1,
                                      RONDO_PIXEL_FLOAT};
    if (image->shape.channels != 1 && image->shape.channels != 3)
        return io_fail_as_changed(mask->file.name, false);
    TRY(image_in_buffer(&mask->values, shape, image));
    const struct code_set *codes = &legend->codes;
    for (int64_t pixel = 0, k = 0; pixel < image_values(shape); pixel++) {
        const mask_code code = mask_code_at(mask, pixel);
        k = codes->entries[k].code == code ? k : code_set_place(codes, code);
        if (k == codes->count || codes->entries[k].code != code)
            return io_fail_as_changed(mask->file.name, false);
        ((float *)image->pixels)[pixel] = legend->values[k];
    }
    return RONDO_OK;
}

static rondo_status take_field(int64_t columns, struct mask_file *mask, struct image *image)
{
    const struct image stored = *image;
    if (stored.shape.channels != columns)
        return REFUSE("%s has %" PRId64 " channels, but the first field has %" PRId64
                      "; save them all in one way",
                      mask->file.name, stored.shape.channels, columns);
    struct image_shape shape = stored.shape;
    shape.type = RONDO_PIXEL_FLOAT;
    TRY(image_in_buffer(&mask->values, shape, image));
    for (int64_t i = 0; i < image_values(shape); i++)
        ((float *)image->pixels)[i] = image_value(stored, i);
    if (image_exceeds(*image, -FLT_MAX, FLT_MAX))
        return REFUSE("%s has a value that is infinite, or too large for float32; store NaN to "
                      "leave it out",
                      mask->file.name);
    return RONDO_OK;
}

/* A mask without an orientation of its own turns with its photo, unless only the upright photo has
 * its size. */
static rondo_status turn(const struct image_decoder *photo, struct mask_file *mask,
                         struct image *image, bool *guessed)
{
    const struct image stored = *image;
    const struct image_shape upright = orient_shape(photo->shape, photo->orientation);
    int orientation = mask->decoder.orientation;
    if (orientation == ORIENTATION_UPRIGHT && image_same_size(stored.shape, photo->shape)) {
        orientation = photo->orientation;
        *guessed = orientation != ORIENTATION_UPRIGHT && image_same_size(stored.shape, upright);
    }
    const struct image_shape shape = orient_shape(stored.shape, orientation);
    if (!image_same_size(shape, upright))
        return REFUSE("its mask %s is %" PRId64 "x%" PRId64 ", but the image is %" PRId64
                      "x%" PRId64 "; save both at one size, with nearest-neighbour resizing for "
                      "classes",
                      mask->file.name, shape.height, shape.width, upright.height, upright.width);
    if (orientation == ORIENTATION_UPRIGHT)
        return RONDO_OK;
    TRY(image_in_buffer(&mask->turned, shape, image));
    orient_image(stored, orientation, *image);
    return RONDO_OK;
}

/* Classes take the value under each pixel's centre, and fields are averaged as photos are. */
static rondo_status shrink(rondo_task task, struct image_shape size, struct mask_file *mask,
                           struct image *image)
{
    const struct image from = *image;
    size.channels = from.shape.channels;
    size.type = RONDO_PIXEL_FLOAT;
    TRY(image_in_buffer(&mask->shrunk, size, image));
    if (task == RONDO_TASK_FIELD)
        return resize_image(from, whole_box(from.shape), *image, &mask->decoder.scratch);
    float *to = image->pixels;
    for (int64_t y = 0; y < size.height; y++) {
        const int64_t row = (2 * y + 1) * from.shape.height / (2 * size.height) * from.shape.width;
        for (int64_t x = 0; x < size.width; x++)
            *to++ = image_value(from, row + (2 * x + 1) * from.shape.width / (2 * size.width));
    }
    return RONDO_OK;
}

/* In place, to the little-endian numbers of a shard. Returns their bytes. */
static int64_t narrow(rondo_task task, struct image image)
{
    const bool field = task == RONDO_TASK_FIELD;
    const int width = field ? 4 : image_exceeds(image, 0, UINT8_MAX) ? 2 : 1;
    uint8_t *to = image.pixels;
    for (int64_t i = 0; i < image_values(image.shape); i++) {
        const float value = image_value(image, i);
        uint32_t bits = field ? 0 : (uint32_t)value;
        if (field)
            memcpy(&bits, &value, sizeof bits);
        for (int byte = 0; byte < width; byte++)
            *to++ = (uint8_t)(bits >> 8 * byte);
    }
    return to - (uint8_t *)image.pixels;
}

static rondo_status deflate_mask(struct mask_file *mask, const void *values, int64_t bytes,
                                 struct packed_mask *packed)
{
    uLongf count = compressBound((uLong)bytes);
    TRY(buffer_reserve(&mask->deflated, (int64_t)count));
    if (compress(mask->deflated.data, &count, values, (uLong)bytes) != Z_OK)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for %s", mask->file.name);
    packed->count = (int64_t)count;
    TRY(ALLOCATE(&packed->bytes, packed->count));
    memcpy(packed->bytes, mask->deflated.data, count);
    return RONDO_OK;
}

rondo_status mask_pack(const struct source *source, int64_t sample,
                       const struct image_decoder *photo, struct image_shape size,
                       struct mask_file *mask, struct packed_mask *packed)
{
    const struct mask_source *self = (const struct mask_source *)source;
    const bool classes = source->task == RONDO_TASK_SEGMENT;
    mask->decoder.style = (struct photo_style){.upright = source->upright, .classes = classes};
    TRY(mask_file_read(mask, self->pairs.mask_root, self->pairs.masks.items[sample]));
    struct image image = mask->image;
    TRY(classes ? take_classes(&self->legend, mask, &image)
                : take_field(source->targets.columns, mask, &image));
    TRY(turn(photo, mask, &image, &packed->guessed_turn));
    if (!image_same_size(image.shape, size))
        TRY(shrink(source->task, size, mask, &image));
    return deflate_mask(mask, image.pixels, narrow(source->task, image), packed);
}

static rondo_status read_photo(const struct source *source, int64_t sample,
                               struct photo_file *photo)
{
    const struct pairs *pairs = &((const struct mask_source *)source)->pairs;
    return photo_file_read(pairs->image_root, pairs->images.items[sample], photo);
}

static rondo_status find_name(struct source *source, int64_t sample, const char **name)
{
    *name = ((struct mask_source *)source)->pairs.images.items[sample];
    return RONDO_OK;
}

static void close_masks(struct source *source)
{
    struct pairs *pairs = &((struct mask_source *)source)->pairs;
    names_free(&pairs->images);
    names_free(&pairs->masks);
}

/* What rank 0 finds out for all. */
struct outline {
    rondo_task task;
    int64_t columns, sample_bytes;
};

static bool is_whole(struct image image)
{
    for (int64_t i = 0; i < image_values(image.shape); i++) {
        if (image_value(image, i) != floorf(image_value(image, i)))
            return false;
    }
    return true;
}

/* The first mask's type chooses the task, unless the options do. */
static rondo_status find_outline(struct pairs *pairs, const rondo_pack_options *options,
                                 struct outline *outline)
{
    TRY(pairs_find(pairs));
    SCOPED_BY(mask_file_free) struct mask_file mask = {0};
    rondo_status status = mask_file_read(&mask, pairs->mask_root, pairs->masks.items[0]);
    for (int64_t i = 1; status != RONDO_OK && options->skip_unreadable && i < pairs->masks.count;
         i++)
        status = mask_file_read(&mask, pairs->mask_root, pairs->masks.items[i]);
    TRY(status);
    const rondo_task asked = options->reading->task;
    const bool field = asked ? asked == RONDO_TASK_FIELD : mask.decoder.floats;
    *outline = (struct outline){field ? RONDO_TASK_FIELD : RONDO_TASK_SEGMENT,
                                field ? mask.image.shape.channels : 1,
                                photos_typical_bytes(pairs->image_root, &pairs->images) +
                                    photos_typical_bytes(pairs->mask_root, &pairs->masks)};
    if (field && (options->classes_from || options->reading->mask_values))
        return REFUSE(
            "%s holds fields, which have no classes; give --task segment, or leave out %s",
            pairs->mask_root, options->classes_from ? "--classes-from" : "--mask-values");
    if (field)
        rondo_log(RONDO_LOG_INFO, "%s: the task is field", pairs->mask_root);
    if (field && !asked && is_whole(mask.image))
        rondo_log(
            RONDO_LOG_WARNING,
            "the floats of %s are all whole numbers; if they are classes, give --task segment",
            mask.file.name);
    return RONDO_OK;
}

static rondo_status create(const rondo_pack_options *options, struct source **source)
{
    if (options->reading->task && !task_is_dense(options->reading->task))
        return REFUSE("--masks is for --task segment and --task field");
    struct mask_source *self = NULL;
    TRY(ALLOCATE(&self, 1));
    *source = &self->base;
    self->base =
        (struct source){.upright = options->reading->exif_rotation != RONDO_METADATA_IGNORE,
                        .read_photo = read_photo,
                        .find_name = find_name,
                        .close = close_masks};
    self->pairs = (struct pairs){.image_root = options->inputs[0], .mask_root = options->masks};
    return RONDO_OK;
}

rondo_status source_open_masks(const rondo_pack_options *options, rondo_group *group,
                               struct source **source)
{
    TRY(rondo_group_agree(group, create(options, source)));
    struct mask_source *self = (struct mask_source *)*source;
    const bool leads = rondo_group_rank(group) == 0;
    struct outline outline = {0};
    TRY(rondo_group_agree(group, leads ? find_outline(&self->pairs, options, &outline) : RONDO_OK));
    TRY(group_broadcast(group, &outline, sizeof outline, 0));
    TRY(names_broadcast(&self->pairs.images, group, 0));
    TRY(names_broadcast(&self->pairs.masks, group, 0));
    self->base.samples = self->pairs.images.count;
    self->base.sample_bytes = outline.sample_bytes;
    self->base.task = outline.task;
    self->base.targets.columns = outline.columns;
    if (outline.task == RONDO_TASK_FIELD)
        return RONDO_OK;
    TRY(masks_survey(&self->pairs, options, group, &self->legend.codes));
    return rondo_group_agree(
        group, legend_settle(&self->legend, &self->pairs, options, leads, &self->base.class_names));
}
