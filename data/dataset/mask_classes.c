/* From the values that masks hold to classes, and back. */
#include "data/dataset/survey.h"

#include "data/dataset/fetch.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <string.h>

enum {
    FEW_CLASSES = 32,          /* so many need no explaining, whatever gaps they leave */
    LARGEST_UNNAMED = 1 << 12, /* a class number that is taken on the masks' word */
};

static struct short_text list_classes(const rondo_dataset *dataset)
{
    const struct preprocessing *p = &dataset->preprocessing;
    struct short_text text = {""};
    for (int64_t k = 0; k < p->mask_value_count; k++)
        text_append(&text, "%s%d", k ? "," : "", (int)p->mask_values[k]);
    return text.text[0] ? text : format_short("0 to %" PRId64, dataset->info.classes - 1);
}

rondo_status dataset_mask_class(const rondo_dataset *dataset, int64_t whole, float value,
                                int32_t *class)
{
    const struct preprocessing *p = &dataset->preprocessing;
    int64_t k = 0;
    while (k < p->mask_value_count && (float)p->mask_values[k] != value)
        k++;
    if (p->mask_value_count == 0)
        k = value >= 0 && value < 0x1p31F && value == floorf(value) ? (int64_t)value : INT32_MAX;
    *class = (int32_t)k;
    if (k < dataset->info.classes)
        return RONDO_OK;
    return REFUSE(
        "%s: the mask value %.9g is not among the %" PRId64
        " classes, %s; if it marks unlabelled pixels, give --ignore-label %.9g, and if it "
        "is a class, train with all of them in --mask-values",
        fetch_target_name(dataset, whole).text, value, dataset->info.classes,
        list_classes(dataset).text, value);
}

static rondo_status find_model_class(const rondo_dataset *dataset, int64_t whole, float value,
                                     int32_t *label)
{
    int32_t class = 0;
    TRY(dataset_mask_class(dataset, whole, value, &class));
    *label = dataset->model_classes[class];
    if (*label >= 0)
        return RONDO_OK;
    return REFUSE("%s: the model has no class for the mask value %.9g; correct it, or leave it out "
                  "with --ignore-label %.9g",
                  fetch_target_name(dataset, whole).text, value, value);
}

rondo_status dataset_number_mask(const rondo_dataset *dataset, int64_t whole, struct image mask)
{
    const int64_t count = image_values(mask.shape);
    uint8_t *at = mask.pixels;
    float latest = NAN;
    int32_t label = LABEL_IGNORED;
    for (int64_t i = 0; i < count; i++, at += sizeof label) {
        float value = 0;
        memcpy(&value, at, sizeof value);
        if (isnan(value))
            label = LABEL_IGNORED;
        else if (value != latest)
            TRY(find_model_class(dataset, whole, value, &label));
        latest = value;
        memcpy(at, &label, sizeof label);
    }
    return RONDO_OK;
}

int32_t dataset_mask_value(const rondo_dataset *dataset, int32_t class)
{
    return preprocessing_mask_value(&dataset->preprocessing, class);
}

static rondo_status take_values(rondo_dataset *dataset, const float *values, int64_t count)
{
    struct preprocessing *p = &dataset->preprocessing;
    bool from_zero = true;
    for (int64_t k = 0; k < count; k++) {
        if (values[k] != floorf(values[k]) || !(fabsf(values[k]) <= LARGEST_MASK_VALUE))
            return REFUSE("--mask-values takes whole numbers up to %d, not %g", LARGEST_MASK_VALUE,
                          values[k]);
        from_zero &= values[k] == (float)k;
        for (int64_t before = 0; before < k; before++) {
            if (values[before] == values[k])
                return REFUSE("--mask-values has %d twice", (int)values[k]);
        }
    }
    if (!from_zero && count > MOST_MASK_VALUES)
        return REFUSE("--mask-values takes at most %d; store more classes as numbers from 0",
                      MOST_MASK_VALUES);
    p->classes = count;
    p->mask_value_count = from_zero ? 0 : count;
    for (int64_t k = 0; k < p->mask_value_count; k++)
        p->mask_values[k] = (int32_t)values[k];
    return RONDO_OK;
}

/* Whether the values are grey levels or signs, such as 0 and 255, and not numbers from 0. */
static bool are_codes(const struct mask_census *census, int64_t names)
{
    const struct mask_value *values = census->values;
    const int64_t count = census->count, least = values[0].value, most = values[count - 1].value;
    if (count < 2 || count > MOST_MASK_VALUES || (names > 0 && count != names))
        return false;
    if (least < 0)
        return count == 2 && least == -1 && most == 1;
    if (names > 0 && least == 1 && most == names)
        return true;
    return values[1].value - least > 1 && most >= (names > 0 ? names : FEW_CLASSES);
}

static struct short_text describe_as_identifiers(const rondo_dataset *dataset,
                                                 const struct mask_census *census)
{
    return format_short(
        "%.200s holds %s%" PRId64
        " different values, up to %d, which look like instance ids (one for "
        "each object) or measurements, and not like classes; derive a mask of classes from ids, "
        "such as boundary and inside, or give --task field for measurements",
        store_index(dataset->store)->shards[0].text[SHARD_LABELS],
        census->overflowed ? "over " : "", census->count,
        (int)census->values[census->count - 1].value);
}

/* A value far above the others, such as 255 beside 0 to 20, is no class, and so will be refused. */
static rondo_status infer_count(rondo_dataset *dataset, const struct mask_census *census)
{
    const int64_t count = census->count, most = census->values[count - 1].value;
    const int64_t next = count > 1 ? census->values[count - 2].value : most;
    const bool stands_out = most - next >= FEW_CLASSES && next < 2 * count;
    if (!stands_out && (census->overflowed || most >= LARGEST_UNNAMED))
        return REFUSE("%s", describe_as_identifiers(dataset, census).text);
    if (!stands_out && count > FEW_CLASSES && rondo_group_rank(dataset->group) == 0)
        rondo_log(RONDO_LOG_WARNING, "%s; if they are classes, name them in /classes",
                  describe_as_identifiers(dataset, census).text);
    dataset->preprocessing.classes = max64(2, (stands_out ? next : most) + 1);
    return RONDO_OK;
}

static rondo_status infer(rondo_dataset *dataset, const struct mask_census *census, int64_t names)
{
    if (census->count == 0)
        return REFUSE("every target of %s is missing or ignored", dataset->info.path);
    if (census->count == 1 && rondo_group_rank(dataset->group) == 0)
        rondo_log(RONDO_LOG_WARNING,
                  "%s: every pixel looked at is in one class, so there is nothing to learn; check "
                  "the masks",
                  dataset->info.path);
    dataset->preprocessing.classes = names;
    dataset->preprocessing.mask_value_count = 0;
    if (!are_codes(census, names))
        return names > 0 ? RONDO_OK : infer_count(dataset, census);
    float values[MOST_MASK_VALUES];
    for (int64_t k = 0; k < census->count; k++)
        values[k] = (float)census->values[k].value;
    return take_values(dataset, values, census->count);
}

rondo_status dataset_settle_mask_classes(rondo_dataset *dataset,
                                         const rondo_dataset_options *options,
                                         const struct mask_census *census)
{
    struct preprocessing *p = &dataset->preprocessing;
    const int64_t names = store_index(dataset->store)->class_names.count;
    if (options->mask_value_count > 0)
        TRY(take_values(dataset, options->mask_values, options->mask_value_count));
    else if (p->classes == 0 || (names > 0 && names != p->classes))
        TRY(infer(dataset, census, names));
    if (names > 0 && names != p->classes)
        return REFUSE("%s names %" PRId64 " classes, but --mask-values has %" PRId64,
                      dataset->info.path, names, p->classes);
    dataset->info.classes = p->classes;
    return RONDO_OK;
}

rondo_status dataset_check_mask_classes(const rondo_dataset *dataset, int64_t classes, bool by_name,
                                        const int32_t *map)
{
    const rondo_dataset_info *info = &dataset->info;
    for (int32_t k = 0; k < info->classes; k++) {
        if (map[k] < 0 && info->class_counts[k] > 0)
            return REFUSE("%s has the mask value %d%s%s, which is none of the model's %" PRId64
                          " classes; correct it, or leave it out with --ignore-label %d",
                          info->path, (int)dataset_mask_value(dataset, k), by_name ? ", for " : "",
                          by_name ? info->class_names[k] : "", classes,
                          (int)dataset_mask_value(dataset, k));
    }
    return RONDO_OK;
}
