/* Which axis of the images is which. */
#include "data/hdf5/discover.h"

#include "data/hdf5/name_hints.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { FEW_CHANNELS = 4 }; /* no image is this narrow, so such an axis holds channels */

const char *layout_name(rondo_layout layout)
{
    return layout == RONDO_LAYOUT_NHWC ? "NHWC" : layout == RONDO_LAYOUT_NCHW ? "NCHW" : "NCWH";
}

/* h5py's dims[axis].label. */
static bool is_labelled_channels(hid_t dataset, unsigned axis)
{
    if (H5Aexists(dataset, "DIMENSION_LABELS") <= 0)
        return false;
    const hid_t attribute = h5_hold(H5Aopen(dataset, "DIMENSION_LABELS", H5P_DEFAULT));
    const hid_t type = h5_hold(H5Aget_type(attribute));
    char *labels[4] = {0};
    if (H5Sget_simple_extent_npoints(h5_hold(H5Aget_space(attribute))) != 4 ||
        H5Tis_variable_str(type) <= 0 || H5Aread(attribute, type, labels) < 0)
        return false;
    const char *label = labels[axis] ? labels[axis] : "";
    const bool channels = strncasecmp(label, "chan", 4) == 0 ||
                          strncasecmp(label, "band", 4) == 0 || strcasecmp(label, "c") == 0;
    for (int i = 0; i < 4; i++)
        H5free_memory(labels[i]);
    return channels;
}

/* Of four axes; RONDO_LAYOUT_AUTO if nothing tells. */
static rondo_layout infer_layout(const struct search *search, hid_t dataset)
{
    const int64_t a = search->images->dims[1], b = search->images->dims[2];
    const int64_t c = search->images->dims[3], *given = search->options->shape;
    if (h5_integer_attribute(search->images_in->root, "rondo_format", 0) > 0 ||
        is_labelled_channels(dataset, 3))
        return RONDO_LAYOUT_NHWC;
    if (is_labelled_channels(dataset, 1))
        return RONDO_LAYOUT_NCHW;
    if (given[0] && a != c)
        return c == given[2] ? RONDO_LAYOUT_NHWC : RONDO_LAYOUT_NCHW;
    if (path_ends_in(search->images->path, "images") && (c <= FEW_CHANNELS || (a >= c && b != c)))
        return RONDO_LAYOUT_NHWC;
    if ((a <= FEW_CHANNELS) != (c <= FEW_CHANNELS))
        return c <= FEW_CHANNELS ? RONDO_LAYOUT_NHWC : RONDO_LAYOUT_NCHW;
    if (a == b && b != c) /* images are often square, and seldom as wide as they have channels */
        return RONDO_LAYOUT_NHWC;
    const bool named_as_shard = path_ends_in(search->images->path, "images");
    return b == c && a != b && !named_as_shard ? RONDO_LAYOUT_NCHW : RONDO_LAYOUT_AUTO;
}

static rondo_status ask_for_shape(const struct search *search)
{
    const int64_t values = search->images->dims[1];
    char example[64] = "";
    for (int channels = 3; channels >= 1; channels -= 2) {
        const int64_t side = llround(sqrt((double)values / channels));
        if (side < INT32_MAX / 2 && side * side * channels == values)
            snprintf(example, sizeof example, ", such as --shape %dx%dx%d", (int)side, (int)side,
                     channels);
    }
    return REFUSE(
        "%s:%s holds flat rows, which do not say how wide an image is; give --shape HxWxC%s",
        search->images_in->file, array_text(search->images).text, example);
}

static struct image_shape shape_from_axes(const struct array *array, rondo_layout layout)
{
    const int64_t *dims = array->dims, *last = dims + array->rank - 2;
    const int64_t planes = array->rank == 4 ? dims[1] : 1;
    if (layout == RONDO_LAYOUT_NCWH)
        return (struct image_shape){.height = last[1], .width = last[0], .channels = planes};
    if (layout == RONDO_LAYOUT_NCHW || array->rank == 3)
        return (struct image_shape){.height = last[0], .width = last[1], .channels = planes};
    return (struct image_shape){.height = dims[1], .width = dims[2], .channels = dims[3]};
}

/* --shape unfolds flat rows, [N,D], and flat planes or pixels, [N,C,D] or [N,D,C]. */
static rondo_status apply_given_shape(const struct search *search, struct image_shape *shape,
                                      rondo_layout *layout)
{
    const struct array *array = search->images;
    const int64_t *given = search->options->shape, pixels = given[0] * given[1];
    const struct image_shape wanted = {given[0], given[1], given[2], RONDO_PIXEL_UINT8};
    const bool planes = array->rank == 3 && array->dims[1] == given[2] && array->dims[2] == pixels;
    const bool flat = array->rank == 2 || planes || (array->rank == 3 && array->dims[1] == pixels);
    if (array_row_elements(array) != image_values(wanted) ||
        (!flat && !image_same_size(shape_from_axes(array, *layout), wanted)))
        return REFUSE(
            "--shape %" PRId64 "x%" PRId64 "x%" PRId64 " does not fit %s:%s; correct it, or "
            "use --size to resize images",
            given[0], given[1], given[2], search->images_in->file, array_text(array).text);
    if (planes && *layout == RONDO_LAYOUT_NHWC && !search->options->layout)
        *layout = RONDO_LAYOUT_NCHW;
    *shape = wanted;
    return RONDO_OK;
}

static rondo_status find_layout(const struct search *search, hid_t dataset,
                                struct image_shape *shape, rondo_layout *layout)
{
    const struct array *array = search->images;
    *layout = search->options->layout;
    if (!*layout && array->matlab)
        *layout = RONDO_LAYOUT_NCWH;
    if (!*layout)
        *layout = array->rank == 4 ? infer_layout(search, dataset) : RONDO_LAYOUT_NHWC;
    if (!*layout)
        return REFUSE("%s:%s could have %" PRId64 " channels last or %" PRId64
                      " first; give --layout nhwc or --layout nchw",
                      search->images_in->file, array_text(array).text, array->dims[3],
                      array->dims[1]);
    if (search->options->shape[0])
        return apply_given_shape(search, shape, layout);
    if (array->rank == 2)
        return ask_for_shape(search);
    *shape = shape_from_axes(array, *layout);
    return RONDO_OK;
}

/* Whether what flags said of the followed data's axes can be meant for these too: the file does not
 * tell its own, and has the same flat rows, or the same channels on the same axis. */
static bool resembles_followed(const struct search *search, hid_t dataset)
{
    const struct preprocessing *followed = search->followed;
    const struct array *array = search->images;
    int rank = 1;
    while (rank <= PREPROCESSING_MOST_AXES && followed->axes[rank - 1])
        rank++;
    if (array->rank != rank || (array->matlab && !followed->shape[0]) ||
        h5_integer_attribute(search->images_in->root, "rondo_format", 0) > 0 ||
        is_labelled_channels(dataset, 1) || is_labelled_channels(dataset, 3))
        return false;
    if (followed->shape[0])
        return memcmp(array->dims + 1, followed->axes, (size_t)(rank - 1) * sizeof *array->dims) ==
               0;
    const int channels = followed->layout == RONDO_LAYOUT_NHWC ? 3 : 1;
    return rank == 3 || array->dims[channels] == followed->axes[channels - 1];
}

rondo_status discover_layout(const struct search *search, hid_t dataset, struct image_shape *shape,
                             rondo_layout *layout)
{
    rondo_dataset_options options = *search->options;
    struct search following = *search;
    following.options = &options;
    if (resembles_followed(search, dataset)) {
        if (!options.layout && !search->images->matlab)
            options.layout = search->followed->layout;
        if (!options.shape[0])
            memcpy(options.shape, search->followed->shape, sizeof options.shape);
    }
    return find_layout(&following, dataset, shape, layout);
}
