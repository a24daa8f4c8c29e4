#include "data/dataset/crop.h"

#include "util/numeric.h"

/* A box in the pixels of the resized sample, which may reach past its edges. */
struct view {
    double start[AXES], length[AXES];
};

static struct view place_view(const rondo_dataset *dataset, struct region frame, struct tile tile,
                              const struct transform *transform, struct random *random)
{
    struct view view;
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t spare = max64(0, frame.size[axis] - tile.input.size[axis]);
        int64_t start = transform->training ? frame.start[axis] + random_below(random, spare + 1)
                        : dataset->dense    ? tile.input.start[axis]
                                            : frame.start[axis] + spare / 2;
        if (transform->augment & RONDO_AUGMENT_CROP && axis >= AXES - dataset->info.spatial_dims)
            start += random_below(random, 2 * CROP_PADDING + 1) - CROP_PADDING;
        view.start[axis] = (double)start;
        view.length[axis] = (double)tile.input.size[axis];
    }
    return view;
}

/* RandomResizedCrop within the view. A volume keeps its depth. */
static void zoom_view(const rondo_dataset_info *info, struct view *view, struct random *random)
{
    const struct image_shape plane = {info->height, info->width, 1, RONDO_PIXEL_UINT8};
    const struct box box =
        info->spatial_dims == 1 ? random_span(plane, random) : random_box(plane, random);
    view->start[AXIS_HEIGHT] += box.top;
    view->start[AXIS_WIDTH] += box.left;
    view->length[AXIS_HEIGHT] = box.height;
    view->length[AXIS_WIDTH] = box.width;
}

/* The first of `count` pixels whose centre is at `edge` or past it. */
static int64_t first_past(double start, double step, int64_t count, int64_t edge)
{
    return min64(count, max64(0, (int64_t)ceil(((double)edge - start) / step - 0.5)));
}

static struct resampling resampling_of(const rondo_dataset *dataset, struct view view,
                                       struct region frame, struct region stored)
{
    const struct region input = input_region(&dataset->info),
                        resized = dataset_resized(dataset, stored);
    struct resampling r = {0};
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t count = input.size[axis], edge = frame.start[axis];
        const double start = view.start[axis], step = view.length[axis] / (double)count;
        const double scale = (double)stored.size[axis] / (double)resized.size[axis];
        r.to.start[axis] = first_past(start, step, count, edge);
        r.to.size[axis] =
            first_past(start, step, count, edge + frame.size[axis]) - r.to.start[axis];
        r.origin[axis] = (start + (double)r.to.start[axis] * step) * scale;
        r.step[axis] = step * scale;
    }
    r.from = resampling_footprint(&r, stored);
    return r;
}

struct crop crop_draw(const rondo_dataset *dataset, int64_t sample, struct region stored,
                      const struct transform *transform)
{
    const rondo_dataset_info *info = &dataset->info;
    struct random random = transform_random(transform, sample);
    const struct tile tile = dataset_tile(dataset, sample);
    const struct region frame = dataset_frame(dataset, stored);
    struct view view = place_view(dataset, frame, tile, transform, &random);
    if (transform->augment & RONDO_AUGMENT_RESIZED_CROP)
        zoom_view(info, &view, &random);
    struct crop crop = {.resampling = resampling_of(dataset, view, frame, stored)};
    crop.scored = transform->training ? crop.resampling.to : tile.own;
    crop.flips = flips_draw(transform->augment, &random);
    const struct image_shape plane = {info->height, info->width, info->channels, info->pixel_type};
    effects_draw(plane, transform->augment, transform->strengths, &random, &crop.effects);
    crop.erased = erasure_draw(plane, info->spatial_dims == 1, transform->augment,
                               transform->strengths.erase_probability, &random);
    return crop;
}
