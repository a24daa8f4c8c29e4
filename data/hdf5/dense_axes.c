/* Which axis is which, among all the readings that an array's rank allows. As in discover.c, one
 * test after another narrows them down. */
#include "data/hdf5/discover_dense.h"

#include "data/hdf5/name_hints.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>

enum { FEW_CHANNELS = 4, MOST_READINGS = 8 };

static const char *const all_axes[] = {"nhwc", "nchw", "nhw", "ndhwc", "ncdhw", "ndhw",
                                       "nwc",  "ncw",  "nw",  "hwc",   "chw",   "hw",
                                       "dhwc", "cdhw", "dhw", "wc",    "cw",    "w"};

struct readings {
    const struct search *search;
    const struct dense_arrays *found;
    const int64_t *dims;
    struct axes_name items[MOST_READINGS];
    int count;
};

typedef bool (*reading_test)(const struct readings *r, const char *axes);

static struct axes_name with_channels(const char *axes, bool first)
{
    const int before = first ? axes[0] == 'n' : (int)strlen(axes);
    struct axes_name result;
    snprintf(result.letters, sizeof result.letters, "%.*sc%.4s", before & 7, axes, axes + before);
    return result;
}

struct axes_name axes_flag(const char *axes)
{
    struct axes_name flag =
        strchr(axes, 'c') ? axes_without(axes, ' ') : with_channels(axes, false);
    if (axes_spatial_dims(axes) == 1)
        *strchr(flag.letters, 'w') = 'l';
    return flag;
}

static bool has_channels_first(const char *axes)
{
    return axes[axes[0] == 'n'] == 'c';
}

bool axes_match(const char *axes, const int64_t *dims, const struct array *array,
                struct axes_name *own)
{
    const struct axes_name bare = axes_without(axes, 'c');
    const bool first = has_channels_first(axes);
    const struct axes_name choices[] = {bare, with_channels(bare.letters, first),
                                        with_channels(bare.letters, !first)};
    for (int i = 0; i < COUNT_OF(choices) && array->kind == ARRAY_NUMBERS; i++) {
        const char *choice = choices[i].letters;
        bool fits = (int)strlen(choice) == array->rank;
        for (const char *letter = bare.letters; fits && *letter; letter++)
            fits = axes_size(choice, array->dims, *letter) == axes_size(axes, dims, *letter);
        if (fits) {
            *own = choices[i];
            return true;
        }
    }
    return false;
}

static bool is_packed(const struct search *search)
{
    return h5_integer_attribute(search->images_in->root, "rondo_format", 0) > 0;
}

/* A layout may name a channel axis and a sample axis that the array lacks. */
static void list_readings(struct readings *r)
{
    const struct array *images = r->search->images;
    rondo_layout layout = r->search->options->layout;
    if (!layout && is_packed(r->search))
        layout = images->rank == 3   ? RONDO_LAYOUT_NLC
                 : images->rank == 5 ? RONDO_LAYOUT_NDHWC
                                     : RONDO_LAYOUT_NHWC;
    if (!layout && images->matlab)
        layout = RONDO_LAYOUT_NCWH;
    struct axes_name axes = layout_axes(layout);
    for (const char *optional = "cn"; *optional && (int)strlen(axes.letters) > images->rank;)
        axes = axes_without(axes.letters, *optional++);
    if (layout && (int)strlen(axes.letters) == images->rank)
        r->items[r->count++] = axes;
    for (int i = 0; !layout && i < COUNT_OF(all_axes); i++) {
        if ((int)strlen(all_axes[i]) == images->rank)
            r->items[r->count++] = axes_without(all_axes[i], ' ');
    }
}

/* Flat rows, [N,D], that --shape or the followed data's unfolds. */
static bool unfold(const struct search *search, struct axes_name *axes, int64_t *dims)
{
    const rondo_dataset_options *o = search->options;
    const struct preprocessing *followed = search->followed;
    const int64_t *shape = o->shape[0] ? o->shape : followed->shape;
    const int64_t depth = o->shape[0] ? o->shape_depth : followed->shape_depth;
    const struct array *images = search->images;
    const struct region size = region_sized(max64(1, depth), shape[0], shape[1]);
    if (images->rank != 2 || !shape[0] || images->dims[1] != region_pixels(size) * shape[2])
        return false;
    rondo_layout layout = o->layout ? o->layout : o->shape[0] ? 0 : followed->layout;
    if (!layout)
        layout = depth ? RONDO_LAYOUT_NDHWC : RONDO_LAYOUT_NHWC;
    *axes = layout_axes(layout);
    const struct hyperslab all = axes_select(axes->letters, 0, images->dims[0], size, shape[2]);
    memcpy(dims, all.size, sizeof all.size);
    return axes->letters[0] == 'n' && region_same_size(axes_region(axes->letters, dims), size);
}

bool covers_images(const struct search *search, const struct array *array)
{
    struct readings r = {.search = search};
    struct axes_name own;
    int64_t dims[MAX_AXES];
    if (unfold(search, r.items, dims))
        return axes_match(r.items->letters, dims, array, &own);
    list_readings(&r);
    for (int i = 0; i < r.count; i++) {
        /* One number for each row of an image is a label, unless signals were asked for. */
        if ((array->rank > 1 || search->options->layout) &&
            axes_match(r.items[i].letters, search->images->dims, array, &own))
            return true;
    }
    return false;
}

/* Returns whether any passed. If none does, all stay. */
static bool narrow(struct readings *r, reading_test test)
{
    int kept = 0;
    for (int i = 0; i < r->count; i++) {
        if (test(r, r->items[i].letters))
            r->items[kept++] = r->items[i];
    }
    r->count = kept ? kept : r->count;
    return kept > 0;
}

static int64_t channels_of(const struct readings *r, const char *axes)
{
    return axes_size(axes, r->dims, 'c');
}

static bool has_given_shape(const struct readings *r, const char *axes)
{
    const rondo_dataset_options *o = r->search->options;
    return channels_of(r, axes) == o->shape[2] &&
           (axes_spatial_dims(axes) == 3) == !!o->shape_depth &&
           region_same_size(axes_region(axes, r->dims),
                            region_sized(max64(1, o->shape_depth), o->shape[0], o->shape[1]));
}

static const struct array *first_target(const struct readings *r)
{
    return r->found->targets.count > 0 ? r->found->targets.items[0] : NULL;
}

static bool fits_targets(const struct readings *r, const char *axes)
{
    struct axes_name own;
    return first_target(r) && axes_match(axes, r->dims, first_target(r), &own);
}

static bool has_given_dims(const struct readings *r, const char *axes)
{
    const rondo_dataset_options *o = r->search->options;
    return axes_spatial_dims(axes) == (o->depth || o->crop[AXIS_DEPTH] ? 3
                                       : o->crop[AXIS_HEIGHT]          ? 2
                                                                       : 0);
}

static bool has_followed_dims(const struct readings *r, const char *axes)
{
    const struct preprocessing *followed = r->search->followed;
    return followed->height && axes_spatial_dims(axes) == preprocessing_spatial_dims(followed);
}

static bool has_followed_channels(const struct readings *r, const char *axes)
{
    return r->search->followed->height && r->found->inputs.count == 1 &&
           channels_of(r, axes) == r->search->followed->channels;
}

static bool has_followed_axes(const struct readings *r, const char *axes)
{
    return strcmp(axes, r->search->followed->input_axes.letters) == 0;
}

static bool gives_one_class_a_pixel(const struct readings *r, const char *axes)
{
    const struct array *targets = first_target(r);
    const rondo_dataset_options *o = r->search->options;
    struct axes_name own;
    return targets &&
           (o->task ? o->task == RONDO_TASK_SEGMENT : !array_holds_floats(targets) && !o->lead) &&
           axes_match(axes, r->dims, targets, &own) &&
           axes_size(own.letters, targets->dims, 'c') == 1;
}

static bool is_named_as_shard(const struct readings *r)
{
    return path_ends_in(r->search->images->path, "images");
}

static bool suits_sample_target(const struct readings *r, const char *axes)
{
    return r->found->sample_target && axes[0] != 'n';
}

/* Rows of signals look like one image, which they are taken for only in a folder. */
static bool suits_rows(const struct readings *r, const char *axes)
{
    const bool signals = axes_spatial_dims(r->items[0].letters) == 1 && first_target(r) &&
                         !is_named_as_shard(r) && !r->search->options->lead;
    if (!signals)
        return axes[0] == 'n';
    return axes_spatial_dims(axes) == 2 || (!r->search->in_folder && axes[0] == 'n');
}

static bool is_rows_of_images(const struct readings *r, const char *axes)
{
    return axes[0] == 'n' && axes_spatial_dims(axes) == 2;
}

static bool agree_but_for_channels(const struct readings *r)
{
    return r->count == 2 && strcmp(axes_without(r->items[0].letters, 'c').letters,
                                   axes_without(r->items[1].letters, 'c').letters) == 0;
}

static bool has_plausible_channels(const struct readings *r, const char *axes)
{
    const int64_t channels = channels_of(r, axes);
    if (!agree_but_for_channels(r))
        return axes[0] != 'n' && r->items[0].letters[0] != 'n' && strchr(axes, 'c') &&
               channels <= FEW_CHANNELS;
    bool fewest = true;
    for (const char *letter = axes; *letter; letter++)
        fewest &= strchr("nc", *letter) || channels < axes_size(axes, r->dims, *letter);
    return fewest;
}

static bool is_as_in_shards(const struct readings *r, const char *axes)
{
    return is_named_as_shard(r) && agree_but_for_channels(r) && !has_channels_first(axes);
}

/* So that the same images are read alike in every task. */
static rondo_status settle_as_images(struct readings *r)
{
    const struct catalog *catalog = r->search->images_in;
    hid_t dataset = H5I_INVALID_HID;
    struct image_shape shape;
    rondo_layout layout = RONDO_LAYOUT_AUTO;
    TRY(h5_open_object(catalog->root, catalog->file, r->search->images->path, &dataset));
    TRY(discover_layout(r->search, dataset, &shape, &layout));
    r->items[0] = layout_axes(layout);
    r->count = 1;
    return RONDO_OK;
}

static rondo_status refuse_readings(const struct readings *r)
{
    struct short_text choices = {""};
    for (int i = 0; i < r->count; i++) {
        const char *axes = r->items[i].letters;
        text_append(&choices, "%s--layout %s for %" PRId64 " of %sx%" PRId64, i ? ", or " : "",
                    axes_flag(axes).letters, axes_size(axes, r->dims, 'n'),
                    region_text(axes_region(axes, r->dims), axes_spatial_dims(axes)).text,
                    channels_of(r, axes));
    }
    return REFUSE("%s:%s can be read in several ways; give %s", r->search->images_in->file,
                  array_text(r->search->images).text, choices.text);
}

rondo_status discover_axes(const struct search *search, const struct dense_arrays *found,
                           struct axes_name *axes, int64_t *dims)
{
    static const reading_test preferences[] = {
        fits_targets,        has_given_dims,
        has_followed_dims,   has_followed_channels,
        has_followed_axes,   gives_one_class_a_pixel,
        suits_sample_target, suits_rows,
        is_rows_of_images,   NULL,
    };
    if (unfold(search, axes, dims))
        return RONDO_OK;
    memcpy(dims, search->images->dims, sizeof search->images->dims);
    struct readings r = {.search = search, .found = found, .dims = dims};
    list_readings(&r);
    if (r.count == 0)
        return REFUSE("%s:%s has %d axes, which %s; give --layout as they are stored",
                      search->images_in->file, array_text(search->images).text,
                      search->images->rank,
                      search->options->layout ? "is not what --layout names" : "no layout has");
    if (search->options->shape[0] && !narrow(&r, has_given_shape))
        return REFUSE("--shape does not fit %s:%s; correct it, or use --size to resize samples",
                      search->images_in->file, array_text(search->images).text);
    for (const reading_test *test = preferences; *test; test++)
        narrow(&r, *test);
    if (r.count > 1 && strcmp(r.items[0].letters, "nhwc") == 0)
        TRY(settle_as_images(&r));
    narrow(&r, has_plausible_channels);
    narrow(&r, is_as_in_shards);
    *axes = r.items[0];
    return r.count > 1 ? refuse_readings(&r) : RONDO_OK;
}
