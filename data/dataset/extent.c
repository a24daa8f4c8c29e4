/* Settling the size that whole samples are brought to, and the crop of them that the network sees,
 * for a data set that is read by region. */
#include "data/dataset/state.h"

#include "util/numeric.h"

#include <inttypes.h>

/* Of one large sample, for 1 to 3 spatial axes. */
static const int64_t default_crop_sides[] = {0, 4096, 256, 64};

static const char *const kinds[] = {"", "signals", "images", "volumes"};
static const char *const forms[] = {"", "L", "HxW", "DxHxW"};

static rondo_status refuse_form(const rondo_dataset_info *info, const char *flag)
{
    return REFUSE("%s holds %s, so give %s %s; if it is read wrongly, give --layout", info->path,
                  kinds[info->spatial_dims], flag, forms[info->spatial_dims]);
}

static rondo_status take_size(const rondo_dataset_info *info, const rondo_dataset_options *o,
                              struct region *size)
{
    const bool fits = info->spatial_dims == 3
                          ? o->depth > 0
                          : !o->depth && (info->spatial_dims == 2 || o->height == o->width ||
                                          o->height == 1); /* --size L arrives as LxL */
    *size = region_sized(max64(1, o->depth), info->spatial_dims > 1 ? o->height : 1, o->width);
    return fits ? RONDO_OK : refuse_form(info, "--size");
}

static rondo_status take_crop(const rondo_dataset_info *info, const int64_t *given,
                              struct region *crop)
{
    const int count = 1 + (given[AXIS_HEIGHT] > 0) + (given[AXIS_DEPTH] > 0);
    *crop = region_sized(1, 1, 1);
    for (int64_t axis = AXES - info->spatial_dims; axis < AXES; axis++)
        crop->size[axis] = given[count == 1 ? AXIS_WIDTH : axis];
    return count == 1 || count == info->spatial_dims ? RONDO_OK : refuse_form(info, "--crop");
}

static struct region default_crop(int64_t spatial_dims, struct region whole)
{
    for (int axis = 0; axis < AXES; axis++)
        whole.size[axis] = min64(whole.size[axis], default_crop_sides[spatial_dims]);
    return whole;
}

/* Empty regions stand for none. */
struct sizes {
    struct region resized, crop;
};

static struct sizes follow(const rondo_dataset *dataset, const struct preprocessing *followed,
                           struct region stored)
{
    const struct region input =
        region_sized(max64(1, followed->depth), followed->height, followed->width);
    const struct sizes none = {.crop.size = {0}};
    if (preprocessing_spatial_dims(followed) != dataset->info.spatial_dims)
        return none;
    if (followed->crops)
        return (struct sizes){followed->resized, input};
    const bool differs = dataset->info.photos && !region_same_size(stored, input);
    if (followed->resizes || (differs && !dataset->dense))
        return (struct sizes){.resized = input};
    /* A network that never saw resized data gets tiles, at the scale that it knows. */
    return differs ? (struct sizes){.crop = input} : none;
}

static bool is_one_large_sample(const rondo_dataset *dataset)
{
    const struct shard *shard = dataset->store ? store_index(dataset->store)->shards : NULL;
    return shard && dataset->dense && !dataset->in_order && dataset->info.whole_samples == 1 &&
           !shard->photos && !variable_has_rows(shard->variables);
}

static rondo_status choose(const rondo_dataset *dataset, const rondo_dataset_options *options,
                           const struct preprocessing *followed, struct region stored,
                           struct sizes *sizes)
{
    const rondo_dataset_info *info = &dataset->info;
    *sizes = follow(dataset, followed, stored);
    if (options->height) {
        TRY(take_size(info, options, &sizes->resized));
        sizes->crop = followed->crops ? sizes->crop : (struct region){0};
    }
    if (options->crop[AXIS_WIDTH])
        return take_crop(info, options->crop, &sizes->crop);
    if (region_pixels(sizes->crop) > 0 || region_pixels(sizes->resized) > 0)
        return RONDO_OK;
    const int64_t *wanted = options->photo_shape;
    if (info->photos && (wanted[0] || region_pixels(stored) == 0))
        sizes->resized = region_sized(1, wanted[0] ? wanted[0] : DEFAULT_PHOTO_SIDE,
                                      wanted[1] ? wanted[1] : DEFAULT_PHOTO_SIDE);
    else if (is_one_large_sample(dataset))
        sizes->crop = default_crop(info->spatial_dims, stored);
    return RONDO_OK;
}

rondo_status dataset_settle_extent(rondo_dataset *dataset, const rondo_dataset_options *options,
                                   const struct preprocessing *followed, struct region stored)
{
    struct preprocessing *preprocessing = &dataset->preprocessing;
    rondo_dataset_info *info = &dataset->info;
    struct sizes sizes;
    TRY(choose(dataset, options, followed, stored, &sizes));
    preprocessing->resizes = region_pixels(sizes.resized) > 0;
    preprocessing->crops = region_pixels(sizes.crop) > 0;
    preprocessing->resized = dataset->resized = sizes.resized;
    preprocessing->spatial_dims = info->spatial_dims;
    dataset->resizes = preprocessing->resizes && !region_same_size(sizes.resized, stored);
    const struct region input =
        preprocessing->crops ? sizes.crop : dataset_resized(dataset, stored);
    preprocessing->depth = info->depth = input.size[AXIS_DEPTH];
    preprocessing->height = info->height = input.size[AXIS_HEIGHT];
    preprocessing->width = info->width = input.size[AXIS_WIDTH];
    return region_check(input, info->channels, options->path);
}
