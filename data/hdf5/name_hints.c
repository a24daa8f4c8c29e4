#include "data/hdf5/name_hints.h"

#include "data/io.h"
#include "util/numeric.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Words end at anything but a letter, and where a capital follows a small letter. */
static bool is_word_edge(const char *text, const char *at)
{
    if (at == text)
        return true;
    const unsigned char before = (unsigned char)at[-1], after = (unsigned char)at[0];
    return !isalpha(before) || !isalpha(after) ||
           (isupper(after) && (islower(before) || islower((unsigned char)at[1])));
}

/* Where `word` last occurs, in any letter case, or NULL. */
static const char *find_last(const char *text, const char *word, bool whole)
{
    const char *found = NULL;
    for (const char *at = text; (at = strcasestr(at, word)); at++) {
        if (!whole || (is_word_edge(text, at) && is_word_edge(text, at + strlen(word))))
            found = at;
    }
    return found;
}

enum split path_split(const char *path)
{
    static const struct {
        const char *word;
        bool whole;
        enum split split;
    } words[] = {
        {"train", false, SPLIT_TRAIN},
        {"valid", false, SPLIT_VALIDATION},
        {"val", true, SPLIT_VALIDATION},
        {"test", false, SPLIT_TEST},
    };
    enum split split = SPLIT_NONE;
    const char *latest = path;
    for (int i = 0; i < COUNT_OF(words); i++) {
        const char *found = find_last(path, words[i].word, words[i].whole);
        if (found && found >= latest) {
            latest = found;
            split = words[i].split;
        }
    }
    return split;
}

bool path_is_only_split(const char *path)
{
    static const char *const names[] = {"train",      "training", "val",    "valid",
                                        "validation", "test",     "testing"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(io_base_name(path), names[i]) == 0)
            return true;
    }
    return false;
}

bool path_names_labels(const char *path)
{
    return strcasestr(path, "label") || strcasestr(path, "target") || find_last(path, "y", true);
}

bool path_names_inputs(const char *path)
{
    const char *name = io_base_name(path);
    return strcasestr(name, "image") || strcasestr(name, "input") || find_last(name, "raw", true) ||
           strcasecmp(name, "x") == 0;
}

bool path_names_masks(const char *path)
{
    const char *name = io_base_name(path);
    return strcasestr(name, "mask") || strcasestr(name, "segment") || find_last(name, "seg", true);
}

bool path_names_classes(const char *path)
{
    const char *name = io_base_name(path);
    return strcasestr(name, "class") || strcasestr(name, "categor") || strcasestr(name, "label") ||
           strcasestr(name, "target");
}

bool path_ends_in(const char *path, const char *name)
{
    return strcmp(io_base_name(path), name) == 0;
}

bool path_is_around(const char *path, const char *other)
{
    return strncmp(path, other, (size_t)(io_base_name(path) - path)) == 0;
}

bool paths_share_group(const char *a, const char *b)
{
    return path_is_around(a, b) && path_is_around(b, a);
}
