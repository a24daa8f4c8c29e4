/* Numbers, grey levels and palette indices are stored as they are, for training to number, so that
 * data which is packed apart agrees. Colours get names, by which classes are matched. */
#include "data/pack/masks/legend.h"

#include "data/dataset/state.h"
#include "util/text.h"

#include <inttypes.h>
#include <string.h>

enum { GREY = 0x010101, MOST_LISTED = 24 };

/* The classes that the options name. Starts zeroed. */
struct classes {
    const char *source; /* NULL if they name none */
    struct names colours;
    int32_t *values;
    int64_t count; /* of those */
};

static void classes_free(struct classes *classes)
{
    names_free(&classes->colours);
    free(classes->values);
}

static rondo_status copy_classes(const rondo_dataset *dataset, struct classes *classes)
{
    const rondo_dataset_info *info = &dataset->info;
    if (info->task != RONDO_TASK_SEGMENT)
        return REFUSE("--classes-from: %s has no masks of classes", info->path);
    TRY(ALLOCATE(&classes->values, info->classes));
    for (int32_t k = 0; k < info->classes; k++) {
        classes->values[classes->count++] = dataset_mask_value(dataset, k);
        if (info->class_names && info->class_names[0][0] == '#')
            TRY(names_add(&classes->colours, "%s", info->class_names[k]));
    }
    return RONDO_OK;
}

static rondo_status find_classes(const rondo_pack_options *options, struct classes *classes)
{
    const rondo_dataset_options *given = options->reading;
    if (!options->classes_from) {
        classes->source = given->mask_values ? "--mask-values" : NULL;
        TRY(ALLOCATE(&classes->values, given->mask_value_count));
        for (; given->mask_values && classes->count < given->mask_value_count; classes->count++)
            classes->values[classes->count] = given->mask_values[classes->count];
        return RONDO_OK;
    }
    rondo_dataset_options reading = *given;
    reading.path = classes->source = options->classes_from;
    rondo_dataset *dataset = NULL;
    TRY(dataset_open_in_order(&reading, NULL, &dataset));
    const rondo_status status = copy_classes(dataset, classes);
    rondo_dataset_close(dataset);
    return status;
}

static int32_t colour_of(mask_code code)
{
    return code_kind(code) == CODE_NUMBER ? code_value(code) * GREY : code_value(code);
}

static bool is_coloured(mask_code code)
{
    return code_kind(code) != CODE_NUMBER && code_value(code) != (code_value(code) & 0xff) * GREY;
}

/* Indices are classes only if all masks share one palette: optimisers give each file its own. They
 * also make a mask that is all black a grey one. */
static bool share_a_palette(const struct code_set *codes)
{
    const bool black = codes->entries[0].code == 0;
    for (int64_t i = black; i < codes->count; i++) {
        const mask_code code = codes->entries[i].code;
        const mask_code before = i > 0 ? codes->entries[i - 1].code : NO_CODE;
        if (code_kind(code) != CODE_INDEX || (i > 0 && code_index(before) == code_index(code) &&
                                              code_value(before) != code_value(code)))
            return false;
    }
    return codes->count > black;
}

static const char *file_of(const struct pairs *pairs, struct code_entry entry)
{
    return pairs->masks.items[entry.sample];
}

/* Beside colours, a grey file's 1 is more likely a class number than a colour. */
static rondo_status check_one_kind(const struct code_set *codes, const struct pairs *pairs)
{
    const struct code_entry *number = NULL, *colour = NULL;
    for (const struct code_entry *e = codes->entries; e < codes->entries + codes->count; e++) {
        if (code_kind(e->code) == CODE_NUMBER && e->code != 0 && e->code != UINT8_MAX)
            number = e;
        if (is_coloured(e->code))
            colour = e;
    }
    if (number && colour)
        return REFUSE("the masks of %s are of two kinds: %s holds numbers, and %s colours; save "
                      "them all in one way",
                      pairs->mask_root, file_of(pairs, *number), file_of(pairs, *colour));
    return RONDO_OK;
}

static rondo_status refuse_stray(const struct pairs *pairs, struct code_entry entry,
                                 const char *value, const struct classes *classes, bool colour)
{
    return REFUSE("the mask %s of %s holds %s, which is not among the classes of %s; correct it%s",
                  file_of(pairs, entry), pairs->mask_root, value, classes->source,
                  colour ? ", or pack without --classes-from"
                         : ", or if that marks pixels without a class, give --ignore-label");
}

static rondo_status name_colours(struct legend *legend, const struct pairs *pairs,
                                 const struct classes *classes, struct names *names)
{
    const struct code_set *codes = &legend->codes;
    for (int64_t k = 0; k < classes->colours.count; k++)
        TRY(names_add(names, "%s", classes->colours.items[k]));
    for (int64_t i = 0; !classes->source && i < codes->count; i++)
        TRY(names_add(names, "#%06x", colour_of(codes->entries[i].code)));
    if (!classes->source)
        names_sort_unique(names);
    for (int64_t i = 0; i < codes->count; i++) {
        const struct short_text name = format_short("#%06x", colour_of(codes->entries[i].code));
        int64_t k = 0;
        while (k < names->count && strcmp(names->items[k], name.text) != 0)
            k++;
        if (k == names->count)
            return refuse_stray(pairs, codes->entries[i], name.text, classes, true);
        legend->values[i] = (uint16_t)k;
    }
    return RONDO_OK;
}

static rondo_status keep_numbers(struct legend *legend, const struct pairs *pairs, bool indexed,
                                 const struct classes *classes,
                                 const rondo_dataset_options *reading)
{
    for (int64_t i = 0; i < legend->codes.count; i++) {
        const struct code_entry entry = legend->codes.entries[i];
        const int32_t value = indexed ? code_index(entry.code)
                              : code_kind(entry.code) == CODE_NUMBER
                                  ? code_value(entry.code)
                                  : code_value(entry.code) / GREY;
        bool known = !classes->source || (reading->ignores_label && value == reading->ignore_label);
        for (int64_t k = 0; k < classes->count; k++)
            known |= classes->values[k] == value;
        if (!known)
            return refuse_stray(pairs, entry, format_short("%d", value).text, classes, false);
        legend->values[i] = (uint16_t)value;
    }
    return RONDO_OK;
}

static void tell(const struct legend *legend, const char *root, bool indexed,
                 const struct names *names)
{
    bool used[UINT16_MAX + 1] = {0};
    for (int64_t i = 0; i < legend->codes.count; i++)
        used[legend->values[i]] = true;
    struct short_text list = {""};
    int count = 0;
    for (int value = 0; value <= UINT16_MAX; value++) {
        if (!used[value] || count++ >= MOST_LISTED)
            continue;
        text_append(&list, "%s%d", count > 1 ? ", " : "", value);
        if (legend->colours)
            text_append(&list, " for %s", names->items[value]);
    }
    if (count > MOST_LISTED)
        text_append(&list, " and %d more", count - MOST_LISTED);
    rondo_log(RONDO_LOG_INFO, "%s: the task is segment, with the %s %s", root,
              indexed ? "palette indices" : "values", list.text);
    if (count == 1)
        rondo_log(RONDO_LOG_WARNING,
                  "every pixel of the masks in %s has the same value; if their transparency marks "
                  "the objects, save that channel as the mask",
                  root);
}

rondo_status legend_settle(struct legend *legend, const struct pairs *pairs,
                           const rondo_pack_options *options, bool tells, struct names *names)
{
    SCOPED_BY(classes_free) struct classes classes = {0};
    TRY(find_classes(options, &classes));
    const struct code_set *codes = &legend->codes;
    TRY(check_one_kind(codes, pairs));
    bool coloured = false;
    for (int64_t i = 0; i < codes->count; i++)
        coloured |= is_coloured(codes->entries[i].code);
    const bool indexed = classes.colours.count == 0 && share_a_palette(codes);
    legend->colours = classes.colours.count > 0 || (coloured && !indexed);
    TRY(legend->colours ? name_colours(legend, pairs, &classes, names)
                        : keep_numbers(legend, pairs, indexed, &classes, options->reading));
    if (tells && codes->count > 0)
        tell(legend, pairs->mask_root, indexed, names);
    return RONDO_OK;
}
