/* Each search starts from all arrays and narrows them down, by one test after another, until one is
 * left. */
#include "data/hdf5/discover.h"

#include "core/scoped.h"
#include "data/hdf5/labels.h"
#include "data/hdf5/narrow.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    FEWEST_IDENTIFIERS = 12, /* fewer distinct numbers may well be one sample a class */
    MOST_LISTED = 12,
};

static bool fits_as_labels(const struct search *search, const struct array *array)
{
    return may_go_with_images(search, array) && labels_fit(array, search->images->dims[0]);
}

static bool fits_as_text_labels(const struct search *search, const struct array *array)
{
    return may_go_with_images(search, array) && text_count(array) > 0 &&
           text_count(array) == search->images->dims[0] &&
           (search->labels_in->count == 1 || strcmp(array->path, "/names") != 0);
}

static bool may_be_images(const struct search *search, const struct array *array)
{
    return array->kind == ARRAY_NUMBERS && array->rank >= 2 && array->rank <= 4 &&
           (array->rank == 4 || array_row_elements(array) > 1);
}

static bool has_given_shape(const struct search *search, const struct array *array)
{
    const int64_t *shape = search->options->shape;
    return array_row_elements(array) == shape[0] * shape[1] * shape[2];
}

/* Images that are shaped like labelled ones count too, since their own labels may be at fault. */
static bool is_labelled(const struct search *search, const struct array *array)
{
    struct search trial = *search;
    for (int64_t i = 0; i < search->images_in->count; i++) {
        trial.images = &search->images_in->arrays[i];
        if (trial.images->rank == array->rank &&
            array_row_elements(trial.images) == array_row_elements(array) &&
            find_any(&trial, search->labels_in, fits_as_labels))
            return true;
    }
    return false;
}

static bool has_rows_and_columns(const struct search *search, const struct array *array)
{
    return array->rank > 2 && !labels_fit(array, array->dims[0]);
}

static bool is_not_named_labels(const struct search *search, const struct array *array)
{
    return !path_names_labels(array->path) && !path_names_masks(array->path) &&
           (array->rank > 2 || array->dims[0] != 1);
}

rondo_status discover_images(struct search *search)
{
    static const array_test preferences[] = {
        has_given_shape,  is_not_named_labels, is_labelled,    has_rows_and_columns,
        has_wanted_split, can_validate,        has_shard_name, NULL,
    };
    const struct catalog *catalog = search->images_in;
    SCOPED_BY(free_selection) struct selection left = {0};
    TRY(select_all(catalog, &left));
    require(search, &left, may_be_images);
    for (const array_test *test = preferences; *test; test++)
        prefer(search, &left, *test);
    if (left.count == 0)
        return fail_for_absence(catalog, "images",
                                "rondo reads numbers shaped [N,H,W,C], [N,C,H,W], [N,H,W] or "
                                "[N,D], and others with --layout");
    if (left.count > MOST_LISTED && left.items[0]->rank < 4)
        return REFUSE("%s holds %" PRId64 " arrays such as %s; if each is one image, stack them in "
                      "one array, and otherwise name one as FILE:/path",
                      catalog->file, left.count, array_text(left.items[0]).text);
    if (left.count > 1)
        return REFUSE(
            "%s holds several arrays that could be the images: %s; name one, as in %s:%s%s",
            catalog->file, selection_text(left).text, catalog->file, left.items[0]->path,
            left.items[0]->rank == 2 && !search->options->shape[0]
                ? ", and give --shape HxWxC for flat rows"
                : "");
    search->images = left.items[0];
    return RONDO_OK;
}

static bool is_named_labels(const struct search *search, const struct array *array)
{
    return path_names_labels(array->path);
}

static bool is_named_and_near(const struct search *search, const struct array *array)
{
    return array->rank > 0 && path_names_labels(io_base_name(array->path)) &&
           may_go_with_images(search, array) &&
           paths_share_group(array->path, search->images->path);
}

static bool is_shard_labels(const struct search *search, const struct array *array)
{
    return path_ends_in(search->images->path, "images") && path_ends_in(array->path, "labels") &&
           paths_share_group(array->path, search->images->path);
}

/* Its group has no other images for it to belong to. */
static bool is_unclaimed(const struct search *search, const struct array *array)
{
    for (int64_t i = 0; i < search->labels_in->count; i++) {
        const struct array *other = &search->labels_in->arrays[i];
        if (paths_share_group(other->path, array->path) &&
            !paths_share_group(other->path, search->images->path) &&
            other->rank == search->images->rank &&
            array_row_elements(other) == array_row_elements(search->images))
            return false;
    }
    return true;
}

static int compare_labels(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* How many different class numbers the array holds, or 0 if it holds anything else. */
static int64_t count_distinct(const struct search *search, const struct array *array)
{
    const int64_t samples = search->images->dims[0];
    SCOPED int32_t *labels = NULL;
    bool one_hot = false;
    int64_t distinct = 0;
    SCOPED_BY(names_free) struct names texts = {0};
    if (ALLOCATE(&labels, samples) != RONDO_OK)
        return 0;
    if (array->kind == ARRAY_TEXT)
        return H5_SCOPE(text_labels_read(search->labels_in, array, labels, &texts)) == RONDO_OK
                   ? texts.count
                   : 0;
    if (H5_SCOPE(labels_read(search->labels_in, array, samples, false, labels, &one_hot)) ==
        RONDO_OK) {
        qsort(labels, (size_t)samples, sizeof *labels, compare_labels);
        for (int64_t i = 0; i < samples && labels[0] >= 0; i++)
            distinct += i == 0 || labels[i] != labels[i - 1];
    }
    return distinct;
}

static bool are_identifiers(int64_t distinct, int64_t samples)
{
    return distinct == samples && samples >= FEWEST_IDENTIFIERS;
}

static bool holds_classes(const struct search *search, const struct array *array)
{
    if (is_named_labels(search, array) || task_has_rows(search->options->task))
        return true;
    const int64_t distinct = count_distinct(search, array);
    return distinct > 1 && !are_identifiers(distinct, search->images->dims[0]);
}

static bool is_mask(const struct search *search, const struct array *array)
{
    return may_go_with_images(search, array) && array->rank > 2 &&
           array->dims[0] == search->images->dims[0] && !labels_fit(array, array->dims[0]);
}

static bool is_vector(const struct search *search, const struct array *array)
{
    return may_go_with_images(search, array) && array->kind == ARRAY_NUMBERS && array->rank == 1;
}

static rondo_status fail_for_misfit(const struct search *search, const struct array *array)
{
    const char *why = "their counts disagree; there must be one label for each image";
    if (is_mask(search, array))
        why = "that is a map for each image, which only --task segment and --task field take";
    else if (array->kind == ARRAY_OTHER)
        why = "labels must be numbers or text; store them in an array of their own";
    else if (labels_fit(array, search->images->dims[search->images->rank - 1]))
        why = "their counts disagree; there must be one label for each image, and the images' "
              "first axis (in MATLAB, the last) must count them";
    return REFUSE("the images %s:%s do not fit the labels %s:%s: %s", search->images_in->file,
                  array_text(search->images).text, search->labels_in->file, array_text(array).text,
                  why);
}

static rondo_status fail_without_labels(const struct search *search)
{
    const struct array *misfit = find_any(search, search->labels_in, is_mask);
    if (!misfit)
        misfit = find_any(search, search->labels_in, is_vector);
    if (misfit && !search->labels_in->broken)
        return fail_for_misfit(search, misfit);
    return fail_for_absence(search->labels_in, "labels for its images",
                            search->options->role == RONDO_DATA_VALIDATION
                                ? "if they are in another file, give --val-labels FILE:/path"
                                : "if they are in another file, give --labels FILE:/path");
}

static rondo_status choose_labels(struct search *search, struct selection left)
{
    const struct catalog *catalog = search->labels_in;
    const char *flag = labels_flag(search->options);
    /* What is called the labels is never passed over for something that merely fits. */
    const struct array *called = find_any(search, catalog, is_shard_labels);
    if (!called && (left.count == 0 || !is_named_and_near(search, left.items[0])))
        called = find_any(search, catalog, is_named_and_near);
    if (called && !fits_as_labels(search, called) && !fits_as_text_labels(search, called))
        return fail_for_misfit(search, called);
    if (left.count == 0)
        return fail_without_labels(search);
    const struct array *first = left.items[0];
    if (left.count > 1)
        return REFUSE(
            "%s holds several arrays that could be the labels: %s; name one, as in %s %s:%s",
            catalog->file, selection_text(left).text, flag, catalog->file, first->path);
    if (catalog->count > 1 && !is_named_labels(search, first)) {
        if (catalog->broken)
            return REFUSE("%s", catalog->broken);
        if (are_identifiers(count_distinct(search, first), search->images->dims[0]))
            return REFUSE(
                "%s has no labels: %s differs for every image, as identifiers do; name the "
                "labels with %s FILE:/path",
                catalog->file, array_text(first).text, flag);
    }
    search->labels = first;
    return RONDO_OK;
}

static rondo_status select_labels(const struct search *search, array_test fits,
                                  struct selection *left)
{
    static const array_test preferences[] = {
        is_shard_labels, is_named_and_near, is_unclaimed, holds_classes, is_named_labels, NULL,
    };
    TRY(select_all(search->labels_in, left));
    require(search, left, fits);
    for (const array_test *test = preferences; *test; test++)
        prefer(search, left, *test);
    return RONDO_OK;
}

/* Text often only spells out the numbers beside it, so it needs the better name to be chosen. */
static bool text_wins(const struct search *search, struct selection text, struct selection numbers)
{
    if (text.count == 0 || numbers.count == 0)
        return text.count > 0;
    return is_shard_labels(search, text.items[0]) || (is_named_and_near(search, text.items[0]) &&
                                                      !is_named_and_near(search, numbers.items[0]));
}

rondo_status discover_labels(struct search *search)
{
    SCOPED_BY(free_selection) struct selection numbers = {0}, text = {0};
    TRY(select_labels(search, fits_as_labels, &numbers));
    TRY(select_labels(search, fits_as_text_labels, &text));
    return choose_labels(search, text_wins(search, text, numbers) ? text : numbers);
}
