#include "data/preprocessing.h"

#include "data/image/image.h"
#include "data/targets.h"
#include "util/json.h"
#include "util/numeric.h"

#include <jansson.h>
#include <string.h>

/* Each list ends in NULL, and begins with the word for a matter that is open. */
static const char *const pixel_types[] = {"", "uint8", "float", NULL};
static const char *const ranges[] = {"", "unit", "unscaled", "signed", NULL};
static const char *const uses[] = {"", "apply", "ignore", NULL};
static const char *const layouts[] = {"", "nhwc", "nchw", "ncwh", NULL};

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
    bool sound = format >= PREPROCESSING_FORMAT_1 && format <= PREPROCESSING_FORMAT && base >= -1 &&
                 base <= 1;
    *r = (struct preprocessing){
        .format = format, .resizes = resizes, .converts = converts, .label_base = base};
    r->pixel_type = find_word(pixel_types, type, &sound) - 1;
    r->range = find_word(ranges, range, &sound);
    r->exif_rotation = find_word(uses, exif, &sound);
    r->cf_attributes = find_word(uses, cf, &sound);
    r->layout = find_word(layouts, layout, &sound);
    r->task = task_named(member_text(object, "task"));
    sound &= r->task || !json_object_get(object, "task");
    r->ignores = json_is_integer(json_object_get(object, "ignore_label"));
    r->ignore_label = json_integer_value(json_object_get(object, "ignore_label"));
    return sound && take_sizes(input, &r->height, &r->width, &r->channels) &&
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

rondo_status preprocessing_write(const struct preprocessing *preprocessing,
                                 rondo_preprocessing *written)
{
    const struct preprocessing *r = preprocessing;
    json_auto_t *object = json_pack(
        fields, "format", (json_int_t)r->format, "input", SIZES(r->height, r->width, r->channels),
        "resize", r->resizes, "convert", r->converts, "pixel_type", pixel_types[r->pixel_type + 1],
        "range", ranges[r->range], "exif_rotation", uses[r->exif_rotation], "cf_attributes",
        uses[r->cf_attributes], "layout", layouts[r->layout], "shape",
        SIZES(r->shape[0], r->shape[1], r->shape[2]), "axes",
        SIZES(r->axes[0], r->axes[1], r->axes[2]), "label_base", (json_int_t)r->label_base);
    if ((r->task && json_object_set_new(object, "task", json_string(rondo_task_name(r->task)))) ||
        (r->ignores && json_object_set_new(object, "ignore_label", json_integer(r->ignore_label))))
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for a string");
    *written = (rondo_preprocessing){""};
    const size_t bytes = json_dumpb(object, written->text, sizeof written->text - 1, JSON_COMPACT);
    return bytes > 0 ? RONDO_OK : FAIL(RONDO_ERROR_MEMORY, "out of memory for a string");
}
