#include "data/preprocessing.h"

#include "data/classes.h"
#include "data/targets.h"
#include "util/json.h"
#include "util/numeric.h"

#include <jansson.h>
#include <string.h>

enum { LONGEST_SIDE = 1 << 20 };

/* Each list ends in NULL, and begins with the word for a matter that is open. */
static const char *const pixel_types[] = {"", "uint8", "float", NULL};
static const char *const ranges[] = {"", "unit", "unscaled", "signed", NULL};
static const char *const uses[] = {"", "apply", "ignore", NULL};

/* For packing and unpacking alike. */
static const char fields[] = "{sI s[III] sb sb ss ss ss ss ss s[III] s[III] sI}";

static int find_word(const char *const *words, const char *word, bool *known)
{
    for (int i = 0; words[i]; i++) {
        if (strcmp(words[i], word) == 0)
            return i;
    }
    *known = false;
    return 0;
}

static bool take_sizes(const json_int_t *from, int64_t *to0, int64_t *to1, int64_t *to2)
{
    *to0 = from[0];
    *to1 = from[1];
    *to2 = from[2];
    return min64(from[0], min64(from[1], from[2])) >= 0 &&
           (double)from[0] * (double)from[1] * (double)from[2] <= (double)IMAGE_MAX_VALUES &&
           max64(from[0], max64(from[1], from[2])) <= IMAGE_MAX_VALUES;
}

static rondo_layout find_layout(const char *word, bool *known)
{
    for (rondo_layout layout = 0; layout_word(layout); layout++) {
        if (strcmp(layout_word(layout), word) == 0)
            return layout;
    }
    *known = false;
    return RONDO_LAYOUT_AUTO;
}

static bool take_count(const json_t *number, int64_t most, int64_t *count)
{
    *count = json_integer_value(number);
    return *count >= 0 && *count <= most;
}

/* No letter may come twice, and the samples only first. */
static bool take_axes(const char *text, struct axes_name *axes)
{
    *axes = axes_without(text, ' ');
    bool sound = !text[0] || strchr(text, 'w');
    for (const char *at = text; *at; at++)
        sound &= strchr(at == text ? "ndhwc" : "dhwc", *at) && !strchr(at + 1, *at);
    return sound;
}

static bool unpack_format_3(const json_t *object, struct preprocessing *r)
{
    const json_t *values = json_object_get(object, "mask_values"),
                 *fill = json_object_get(object, "fill_missing");
    r->crops = member_is_true(object, "crop");
    r->fill = json_is_number(fill) ? RONDO_FILL_VALUE : fill ? RONDO_FILL_MEAN : RONDO_FILL_AUTO;
    r->fill_value = json_number_value(fill);
    r->mask_value_count = (int64_t)json_array_size(values);
    bool sound = r->mask_value_count <= MOST_MASK_VALUES;
    for (int64_t k = 0; sound && k < r->mask_value_count; k++)
        r->mask_values[k] = (int32_t)json_integer_value(json_array_get(values, (size_t)k));
    for (size_t axis = 0; axis < AXES; axis++)
        sound &= take_count(json_array_get(json_object_get(object, "resized"), axis), LONGEST_SIDE,
                            &r->resized.size[axis]);
    return sound && take_count(json_object_get(object, "spatial_dims"), 3, &r->spatial_dims) &&
           take_count(json_object_get(object, "depth"), IMAGE_MAX_PIXELS, &r->depth) &&
           take_count(json_object_get(object, "shape_depth"), LONGEST_SIDE, &r->shape_depth) &&
           take_count(json_object_get(object, "lead"), INT32_MAX, &r->lead) &&
           take_count(json_object_get(object, "classes"), MAX_CLASSES, &r->classes) &&
           (r->mask_value_count == 0 || r->mask_value_count == r->classes) &&
           take_axes(member_text(object, "input_axes"), &r->input_axes) &&
           take_axes(member_text(object, "target_axes"), &r->target_axes);
}

static bool unpack(json_t *object, struct preprocessing *r)
{
    json_int_t format = 0, input[3], shape[3], axes[3], base = 0;
    int resizes = 0, converts = 0;
    const char *type = NULL, *range = NULL, *exif = NULL, *cf = NULL, *layout = NULL;
    if (json_unpack(object, fields, "format", &format, "input", &input[0], &input[1], &input[2],
                    "resize", &resizes, "convert", &converts, "pixel_type", &type, "range", &range,
                    "exif_rotation", &exif, "cf_attributes", &cf, "layout", &layout, "shape",
                    &shape[0], &shape[1], &shape[2], "axes", &axes[0], &axes[1], &axes[2],
                    "label_base", &base) != 0)
        return false;
    bool sound = format >= PREPROCESSING_FORMAT_1 && format <= PREPROCESSING_TEXT_FORMAT &&
                 base >= -1 && base <= 1;
    *r = (struct preprocessing){.format = min64(format, PREPROCESSING_FORMAT),
                                .resizes = resizes,
                                .converts = converts,
                                .label_base = base};
    r->pixel_type = find_word(pixel_types, type, &sound) - 1;
    r->range = find_word(ranges, range, &sound);
    r->exif_rotation = find_word(uses, exif, &sound);
    r->cf_attributes = find_word(uses, cf, &sound);
    r->layout = find_layout(layout, &sound);
    r->task = task_named(member_text(object, "task"));
    sound &= r->task || !json_object_get(object, "task");
    r->ignores = json_is_integer(json_object_get(object, "ignore_label"));
    r->ignore_label = json_integer_value(json_object_get(object, "ignore_label"));
    return sound && unpack_format_3(object, r) &&
           take_sizes(input, &r->height, &r->width, &r->channels) &&
           take_sizes(shape, &r->shape[0], &r->shape[1], &r->shape[2]) &&
           take_sizes(axes, &r->axes[0], &r->axes[1], &r->axes[2]);
}

rondo_status preprocessing_parse(const char *text, struct preprocessing *preprocessing)
{
    *preprocessing = PREPROCESSING_OPEN;
    if (!text || !text[0])
        return RONDO_OK;
    json_auto_t *object = json_loadb(text, strnlen(text, sizeof(rondo_preprocessing)), 0, NULL);
    if (unpack(object, preprocessing))
        return RONDO_OK;
    return REFUSE("the record of how the data was read is damaged, or from a newer rondo");
}

#define SIZES(a, b, c) (json_int_t)(a), (json_int_t)(b), (json_int_t)(c)

static json_t *pack_format_3(const struct preprocessing *r)
{
    json_t *values = json_array();
    for (int64_t k = 0; k < r->mask_value_count; k++)
        json_array_append_new(values, json_integer(r->mask_values[k]));
    json_t *fill = r->fill == RONDO_FILL_VALUE ? json_real(r->fill_value)
                   : r->fill                   ? json_string("mean")
                                               : NULL;
    const int64_t *resized = r->resized.size;
    return json_pack("{si sI sI sI sb s[III] ss ss sI so* sI so}", "format",
                     PREPROCESSING_TEXT_FORMAT, "spatial_dims", (json_int_t)r->spatial_dims,
                     "depth", (json_int_t)r->depth, "shape_depth", (json_int_t)r->shape_depth,
                     "crop", r->crops, "resized", SIZES(resized[0], resized[1], resized[2]),
                     "input_axes", r->input_axes.letters, "target_axes", r->target_axes.letters,
                     "lead", (json_int_t)r->lead, "fill_missing", fill, "classes",
                     (json_int_t)r->classes, "mask_values", values);
}

rondo_status preprocessing_write(const struct preprocessing *preprocessing,
                                 rondo_preprocessing *written)
{
    const struct preprocessing *r = preprocessing;
    json_auto_t *object = json_pack(
        fields, "format", (json_int_t)r->format, "input", SIZES(r->height, r->width, r->channels),
        "resize", r->resizes, "convert", r->converts, "pixel_type", pixel_types[r->pixel_type + 1],
        "range", ranges[r->range], "exif_rotation", uses[r->exif_rotation], "cf_attributes",
        uses[r->cf_attributes], "layout", layout_word(r->layout), "shape",
        SIZES(r->shape[0], r->shape[1], r->shape[2]), "axes",
        SIZES(r->axes[0], r->axes[1], r->axes[2]), "label_base", (json_int_t)r->label_base);
    const bool extends = r->spatial_dims || r->fill;
    if ((extends && json_object_update_new(object, pack_format_3(r))) ||
        (r->task && json_object_set_new(object, "task", json_string(rondo_task_name(r->task)))) ||
        (r->ignores && json_object_set_new(object, "ignore_label", json_integer(r->ignore_label))))
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for a string");
    *written = (rondo_preprocessing){""};
    const size_t bytes = json_dumpb(object, written->text, sizeof written->text - 1, JSON_COMPACT);
    return bytes > 0 && bytes < sizeof written->text
               ? RONDO_OK
               : FAIL(RONDO_ERROR_MEMORY, "out of memory for a string");
}

bool options_read_by_region(const rondo_dataset_options *options,
                            const struct preprocessing *followed)
{
    return options->layout > RONDO_LAYOUT_NCWH || options->depth || options->shape_depth ||
           options->crop[AXIS_WIDTH] || options->lead || task_is_dense(options->task) ||
           followed->spatial_dims;
}

void preprocessing_forget_data(struct preprocessing *preprocessing)
{
    struct preprocessing *r = preprocessing;
    r->resizes &= !r->crops;
    r->crops = false;
    r->resized = (struct region){0};
    r->input_axes = r->target_axes = (struct axes_name){""};
    r->lead = r->classes = r->mask_value_count = 0;
    if (!r->resizes)
        r->spatial_dims = r->depth = 0;
}
