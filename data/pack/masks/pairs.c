#include "data/pack/masks/pairs.h"

#include "data/pack/listing.h"
#include "data/unicode.h"
#include "util/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

/* What data sets add to a name to say which of the two a file is. */
static const char *const MASK_WORDS[] = {
    "mask",       "masks",       "label",  "labels",  "seg",      "segmentation", "gt",
    "annotation", "annotations", "target", "targets", "labelids", "gtfine",       NULL};
static const char *const OTHER_WORDS[] = {
    "image", "images", "img", "imgs", "input", "inputs", "raw", "sat", "l", "leftimg8bit", NULL};

/* Two ways to know a file. The first that finds a mask counts. */
enum { KEY_STEM, KEY_WORDS, KEYS };

struct keys {
    char *text[KEYS];
    bool says_mask;
};

static void keys_free(struct keys *keys)
{
    for (int k = 0; k < KEYS; k++)
        free(keys->text[k]);
}

/* The word itself, or for such as "mask12", its number. */
static const char *without_role(const char *word, const char *const *roles)
{
    for (; *roles; roles++) {
        const size_t length = strlen(*roles);
        if (strncmp(word, *roles, length) == 0 &&
            !word[length + strspn(word + length, "0123456789")])
            return word + length;
    }
    return word;
}

/* The path without its extension; and its words in small letters, without those above. */
static rondo_status make_keys(const char *path, struct keys *keys)
{
    TRY(unicode_compose(path, &keys->text[KEY_STEM]));
    char *stem = keys->text[KEY_STEM];
    if (io_has_extension(stem, PHOTO_EXTENSIONS))
        *strrchr(stem, '.') = '\0';
    SCOPED char *small = NULL;
    TRY(format_text(&small, "%s", stem));
    for (char *letter = small; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    TRY(ALLOCATE(&keys->text[KEY_WORDS], (int64_t)strlen(stem) + 2));
    char *end = keys->text[KEY_WORDS], *rest = small;
    for (const char *word; (word = strtok_r(rest, "/_-. ", &rest));) {
        const char *kept = without_role(word, MASK_WORDS);
        keys->says_mask |= kept != word;
        kept = without_role(kept, OTHER_WORDS);
        if (*kept && !io_has_extension(format_short(".%s", kept).text, PHOTO_EXTENSIONS))
            end = stpcpy(stpcpy(end, kept), "/");
    }
    return RONDO_OK;
}

/* In one folder, masks are told from images by their names. */
static rondo_status list_mixed(const char *root, struct names *images, struct names *masks)
{
    SCOPED_BY(names_free) struct names all = {0};
    TRY(photos_list(root, NULL, &all));
    for (int64_t i = 0; i < all.count; i++) {
        SCOPED_BY(keys_free) struct keys keys = {0};
        TRY(make_keys(all.items[i], &keys));
        TRY(names_add(keys.says_mask ? masks : images, "%s", all.items[i]));
    }
    return RONDO_OK;
}

static int compare_naturally(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static rondo_status list_files(struct pairs *pairs, struct names *masks)
{
    const bool mixed = io_same_file(pairs->image_root, pairs->mask_root);
    if (mixed) {
        TRY(list_mixed(pairs->image_root, &pairs->images, masks));
    } else {
        TRY(photos_list(pairs->image_root, pairs->mask_root, &pairs->images));
        TRY(photos_list(pairs->mask_root, pairs->image_root, masks));
    }
    if (masks->count == 0 && mixed)
        return REFUSE("no image file of %s is named as a mask is, such as a_mask.png; rename the "
                      "masks, or move them to a folder of their own",
                      pairs->mask_root);
    if (masks->count == 0 || pairs->images.count == 0)
        return REFUSE("%s holds no image files; name a folder of images, and with --masks, one of "
                      "their masks",
                      masks->count ? pairs->image_root : pairs->mask_root);
    qsort(pairs->images.items, (size_t)pairs->images.count, sizeof(char *), compare_naturally);
    return RONDO_OK;
}

struct lookup {
    struct names masks;
    json_t *places[KEYS]; /* by key, a list of places in `masks` */
    const char **owners;  /* each mask's image, or NULL */
};

static void lookup_free(struct lookup *lookup)
{
    names_free(&lookup->masks);
    for (int k = 0; k < KEYS; k++)
        json_decref(lookup->places[k]);
    free(lookup->owners);
}

static rondo_status add_mask(struct lookup *lookup, int64_t place)
{
    SCOPED_BY(keys_free) struct keys keys = {0};
    TRY(make_keys(lookup->masks.items[place], &keys));
    for (int k = 0; k < KEYS; k++) {
        if (!json_object_get(lookup->places[k], keys.text[k]))
            json_object_set_new_nocheck(lookup->places[k], keys.text[k], json_array());
        if (json_array_append_new(json_object_get(lookup->places[k], keys.text[k]),
                                  json_integer(place)))
            return FAIL(RONDO_ERROR_MEMORY, "out of memory for file names");
    }
    return RONDO_OK;
}

static rondo_status pair_image(struct pairs *pairs, struct lookup *lookup, const char *image)
{
    SCOPED_BY(keys_free) struct keys keys = {0};
    TRY(make_keys(image, &keys));
    const json_t *found = NULL;
    for (int k = 0; k < KEYS && !found; k++)
        found = json_object_get(lookup->places[k], keys.text[k]);
    if (!found)
        return REFUSE("the image %s of %s has no mask in %s; give it one named as %s.png or "
                      "%s_mask.png, or move the image out",
                      image, pairs->image_root, pairs->mask_root, keys.text[KEY_STEM],
                      keys.text[KEY_STEM]);
    const int64_t place = json_integer_value(json_array_get(found, 0));
    const char *mask = lookup->masks.items[place];
    if (json_array_size(found) > 1)
        return REFUSE("the image %s fits the masks %s and %s of %s; keep one of them", image, mask,
                      lookup->masks.items[json_integer_value(json_array_get(found, 1))],
                      pairs->mask_root);
    if (lookup->owners[place])
        return REFUSE("the mask %s fits the images %s and %s of %s; keep one of them, or give each "
                      "a mask of its own name",
                      mask, lookup->owners[place], image, pairs->image_root);
    lookup->owners[place] = image;
    return names_add(&pairs->masks, "%s", mask);
}

rondo_status pairs_find(struct pairs *pairs)
{
    SCOPED_BY(lookup_free) struct lookup lookup = {.places = {json_object(), json_object()}};
    TRY(list_files(pairs, &lookup.masks));
    TRY(ALLOCATE(&lookup.owners, lookup.masks.count));
    for (int64_t i = 0; i < lookup.masks.count; i++)
        TRY(add_mask(&lookup, i));
    for (int64_t i = 0; i < pairs->images.count; i++)
        TRY(pair_image(pairs, &lookup, pairs->images.items[i]));
    int64_t spare = 0;
    while (spare < lookup.masks.count && lookup.owners[spare])
        spare++;
    if (spare < lookup.masks.count)
        rondo_log(RONDO_LOG_WARNING,
                  "left out %" PRId64 " of the masks in %s, which have no image, such as %s",
                  lookup.masks.count - pairs->masks.count, pairs->mask_root,
                  lookup.masks.items[spare]);
    return RONDO_OK;
}
