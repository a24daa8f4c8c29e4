#include "data/hdf5/discover_dense.h"

#include "data/hdf5/labels.h"
#include "data/hdf5/narrow.h"

enum { MOST_SAMPLE_TARGETS = 16 }; /* in an array that nothing but its shape calls the targets */

void dense_arrays_free(struct dense_arrays *found)
{
    free_selection(&found->inputs);
    free_selection(&found->targets);
}

static bool has_numbers(const struct search *search, const struct array *array)
{
    return array->kind == ARRAY_NUMBERS && array->rank > 0;
}

static bool is_named_targets(const struct search *search, const struct array *array)
{
    return path_names_labels(array->path) || path_names_masks(array->path);
}

static bool is_not_targets(const struct search *search, const struct array *array)
{
    const struct catalog *named = search->options->labels ? search->labels_in : NULL;
    if (named && (named->count == 1 || named->listed) &&
        strcmp(named->file, search->images_in->file) == 0 && catalog_find(named, array->path))
        return false;
    return !is_named_targets(search, array);
}

static bool has_several_axes(const struct search *search, const struct array *array)
{
    return array->rank > 1;
}

static bool is_named_inputs(const struct search *search, const struct array *array)
{
    return path_names_inputs(array->path);
}

static bool has_most_axes(const struct search *search, const struct array *array)
{
    for (int64_t i = 0; i < search->images_in->count; i++) {
        const struct array *other = &search->images_in->arrays[i];
        if (has_numbers(search, other) && is_not_targets(search, other) &&
            other->rank > array->rank)
            return false;
    }
    return true;
}

static rondo_status find_inputs(struct search *search, struct selection *left)
{
    static const array_test preferences[] = {
        is_not_targets, has_several_axes, has_wanted_split, can_validate,
        has_shard_name, is_named_inputs,  has_most_axes,    NULL,
    };
    const struct catalog *catalog = search->images_in;
    TRY(select_all(catalog, left));
    if (!catalog->listed)
        require(search, left, has_numbers);
    for (const array_test *test = preferences; *test && !catalog->listed; test++)
        prefer(search, left, *test);
    if (left->count == 0)
        return fail_for_absence(catalog, "images", "rondo reads arrays of numbers");
    search->images = left->items[0];
    if (left->count > 1 && !catalog->listed)
        return REFUSE(
            "%s holds several arrays that could be the images: %s; name one, as in %s:%s, "
            "or several as channels, as in %s:%s,%s",
            catalog->file, selection_text(*left).text, catalog->file, left->items[0]->path,
            catalog->file, left->items[0]->path, left->items[1]->path);
    return RONDO_OK;
}

static bool is_named_alone(const struct search *search)
{
    return search->options->labels && search->labels_in->count == 1;
}

static bool may_be_targets(const struct search *search, const struct array *array)
{
    const bool is_channel = search->images_in->listed &&
                            strcmp(search->labels_in->file, search->images_in->file) == 0 &&
                            catalog_find(search->images_in, array->path);
    return is_named_alone(search) ||
           (may_go_with_images(search, array) && !is_channel &&
            strcmp(array->path, "/names") != 0 &&
            (array->kind == ARRAY_NUMBERS || is_shard_targets(search, array)));
}

static bool is_wanted_map(const struct search *search, const struct array *array)
{
    return task_is_dense(search->options->task) && covers_images(search, array);
}

static bool is_called_labels(const struct search *search, const struct array *array)
{
    return path_names_labels(array->path);
}

static bool is_near(const struct search *search, const struct array *array)
{
    return paths_share_group(array->path, search->images->path);
}

static bool is_short_list(const struct search *search, const struct array *array)
{
    return array->kind == ARRAY_NUMBERS && array->rank <= 1 && (array->rank == 0 || array->dims[0]);
}

/* It has a map for each sample, though perhaps not of the images' size. */
static bool is_map(const struct search *search, const struct array *array)
{
    return covers_images(search, array) ||
           (array->kind == ARRAY_NUMBERS && array->rank > 2 && !labels_fit(array, array->dims[0]));
}

static bool has_room_for_one_target(const struct search *search, const struct array *array)
{
    const int64_t count = array->rank ? array->dims[0] : 1;
    return search->options->layout >= RONDO_LAYOUT_LC ||
           preprocessing_lacks_rows(search->followed) ||
           (search->in_folder && !has_shard_name(search, search->images) &&
            count <= MOST_SAMPLE_TARGETS && 4 * count <= search->images->dims[0]);
}

static rondo_status find_targets(const struct search *search, struct dense_arrays *found)
{
    static const array_test preferences[] = {
        is_wanted_map, is_shard_targets, is_called_labels, is_named_targets, covers_images, is_near,
        NULL,
    };
    const struct catalog *catalog = found->targets_in;
    const rondo_task task = search->options->task;
    struct selection *left = &found->targets;
    TRY(select_all(catalog, left));
    if (catalog->listed)
        return task && !task_is_dense(task)
                   ? REFUSE("only --task field takes several arrays as its targets")
                   : RONDO_OK;
    require(search, left, may_be_targets);
    if (task && !task_is_dense(task))
        prefer(search, left, is_short_list);
    for (const array_test *test = preferences; *test; test++)
        prefer(search, left, *test);
    const struct array *first = left->count > 0 ? left->items[0] : NULL;
    if (left->count == 1 && is_short_list(search, first) && has_room_for_one_target(search, first))
        found->sample_target = first;
    if (!task_is_dense(task) && (task || !first || !is_map(search, first))) {
        left->count = 0;
        return RONDO_OK;
    }
    const char *flag = labels_flag(search->options);
    if (!first ||
        (!is_map(search, first) && !is_named_targets(search, first) && catalog->count > 1))
        return fail_for_absence(
            catalog, "target for each pixel",
            format_short("if they are in another file, give %s FILE:/path; to forecast the "
                         "images themselves, give --lead 1",
                         flag)
                .text);
    if (left->count > 1)
        return REFUSE("%s holds several arrays that could be the targets: %s; name one, as in %s "
                      "%s:%s",
                      catalog->file, selection_text(*left).text, flag, catalog->file, first->path);
    return RONDO_OK;
}

rondo_status discover_dense(struct search *search, struct dense_arrays *found)
{
    const rondo_dataset_options *options = search->options;
    TRY(find_inputs(search, &found->inputs));
    found->targets_in = search->labels_in;
    if (options->unlabelled)
        return RONDO_OK;
    if (!options->lead || options->labels || (options->task && options->task != RONDO_TASK_FIELD))
        return find_targets(search, found);
    found->targets_in = search->images_in;
    TRY(select_all(search->images_in, &found->targets));
    found->targets.count = found->inputs.count;
    memcpy(found->targets.items, found->inputs.items, (size_t)found->inputs.count * sizeof(void *));
    return RONDO_OK;
}
