#include "data/image/resample.h"

#include "data/image/resize.h"
#include "util/numeric.h"

#include <math.h>
#include <string.h>

static bool keeps_axis(const struct resampling *r, int axis)
{
    return r->step[axis] == 1 && r->origin[axis] == floor(r->origin[axis]);
}

bool resampling_is_copy(const struct resampling *resampling)
{
    return keeps_axis(resampling, AXIS_DEPTH) && keeps_axis(resampling, AXIS_HEIGHT) &&
           keeps_axis(resampling, AXIS_WIDTH);
}

static double length_of(const struct resampling *r, int axis)
{
    return (double)r->to.size[axis] * r->step[axis];
}

struct region resampling_footprint(const struct resampling *resampling, struct region stored)
{
    const struct resampling *r = resampling;
    struct region from;
    for (int axis = 0; axis < AXES; axis++) {
        const double margin = keeps_axis(r, axis) ? 0 : fmax(1, r->step[axis]);
        const int64_t end = (int64_t)ceil(r->origin[axis] + length_of(r, axis) + margin);
        from.start[axis] = max64(0, (int64_t)floor(r->origin[axis] - margin));
        from.size[axis] = min64(stored.size[axis], end) - from.start[axis];
    }
    return from;
}

static double origin_in_memory(const struct resampling *r, int axis)
{
    return r->origin[axis] - (double)r->from.start[axis];
}

static int64_t nearest(const struct resampling *r, int axis, int64_t i)
{
    const double centre = origin_in_memory(r, axis) + ((double)i + 0.5) * r->step[axis];
    return min64(max64(0, (int64_t)centre), r->from.size[axis] - 1);
}

static void take_nearest(const struct resampling *r, struct image from, struct image to)
{
    const int64_t bytes = image_pixel_bytes(to.shape), *size = r->to.size;
    uint8_t *out = to.pixels;
    for (int64_t row = 0; row < to.shape.height; row++) {
        const int64_t z = nearest(r, AXIS_DEPTH, row / size[AXIS_HEIGHT]),
                      y = nearest(r, AXIS_HEIGHT, row % size[AXIS_HEIGHT]);
        const uint8_t *in = (const uint8_t *)from.pixels +
                            (z * r->from.size[AXIS_HEIGHT] + y) * from.shape.width * bytes;
        for (int64_t x = 0; x < size[AXIS_WIDTH]; x++, out += bytes)
            memcpy(out, in + nearest(r, AXIS_WIDTH, x) * bytes, (size_t)bytes);
    }
}

static struct image plane_of(struct image volume, int64_t height, int64_t z)
{
    volume.shape.height = height;
    volume.pixels = (uint8_t *)volume.pixels + z * image_bytes(volume.shape);
    return volume;
}

/* The same memory as an image with one row for each plane. */
static struct image planes_as_rows(struct image volume, int64_t depth)
{
    volume.shape.width *= volume.shape.height / depth;
    volume.shape.height = depth;
    return volume;
}

/* Each plane by itself, and then along the depth. */
static rondo_status blend(struct resampler *resampler, const struct resampling *r,
                          struct image from, struct image to)
{
    const int64_t depth = r->from.size[AXIS_DEPTH], height = r->to.size[AXIS_HEIGHT];
    struct image planes = to;
    if (!keeps_axis(r, AXIS_DEPTH))
        TRY(image_in_buffer(&resampler->planes,
                            region_shape(region_sized(depth, height, to.shape.width), to.shape),
                            &planes));
    const struct box box = {origin_in_memory(r, AXIS_HEIGHT), origin_in_memory(r, AXIS_WIDTH),
                            length_of(r, AXIS_HEIGHT), length_of(r, AXIS_WIDTH), false};
    for (int64_t z = 0; z < depth; z++)
        TRY(resize_image(plane_of(from, r->from.size[AXIS_HEIGHT], z), box,
                         plane_of(planes, height, z), &resampler->filters));
    if (keeps_axis(r, AXIS_DEPTH))
        return RONDO_OK;
    const struct box along = {origin_in_memory(r, AXIS_DEPTH), 0, length_of(r, AXIS_DEPTH),
                              (double)(height * to.shape.width), false};
    return resize_image(planes_as_rows(planes, depth), along,
                        planes_as_rows(to, r->to.size[AXIS_DEPTH]), &resampler->filters);
}

static rondo_status make_room_for_weights(struct buffer *buffer, struct image_shape shape,
                                          struct image *image)
{
    shape.channels *= 2;
    return image_in_buffer(buffer, shape, image);
}

/* Blends pairs of a value and its weight, which are both 0 for NaN, and then divides. */
static rondo_status blend_known(struct resampler *resampler, const struct resampling *r,
                                struct image from, struct image to)
{
    struct image weighted, resized;
    TRY(make_room_for_weights(&resampler->weighted, from.shape, &weighted));
    TRY(make_room_for_weights(&resampler->resized, to.shape, &resized));
    float *pairs = weighted.pixels, *out = to.pixels;
    for (int64_t i = 0; i < image_values(from.shape); i++) {
        const float value = image_value(from, i);
        pairs[2 * i] = isnan(value) ? 0 : value;
        pairs[2 * i + 1] = isnan(value) ? 0 : 1;
    }
    TRY(blend(resampler, r, weighted, resized));
    take_nearest(r, from, to);
    pairs = resized.pixels;
    for (int64_t i = 0; i < image_values(to.shape); i++)
        out[i] = isnan(out[i]) ? NAN : pairs[2 * i] / pairs[2 * i + 1];
    return RONDO_OK;
}

rondo_status resample(struct resampler *resampler, const struct resampling *resampling,
                      enum interpolation interpolation, struct image from, struct image to)
{
    if (interpolation != INTERPOLATE_NEAREST)
        return (interpolation == INTERPOLATE_KNOWN ? blend_known : blend)(resampler, resampling,
                                                                          from, to);
    take_nearest(resampling, from, to);
    return RONDO_OK;
}

void resampler_free(struct resampler *resampler)
{
    buffer_free(&resampler->filters);
    buffer_free(&resampler->planes);
    buffer_free(&resampler->weighted);
    buffer_free(&resampler->resized);
}
