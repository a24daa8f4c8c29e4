/* What the names in a file say. They only ever choose among arrays whose shapes fit. */
#ifndef DATA_HDF5_NAME_HINTS_H
#define DATA_HDF5_NAME_HINTS_H

#include <stdbool.h>

enum split { SPLIT_NONE, SPLIT_TRAIN, SPLIT_VALIDATION, SPLIT_TEST };

/* The split that the last telling part of a path names. */
enum split path_split(const char *path);

/* Whether the last part of the path is a split's name and nothing else. */
bool path_is_only_split(const char *path);

bool path_names_labels(const char *path);
bool path_names_inputs(const char *path);
bool path_names_masks(const char *path);
bool path_names_classes(const char *path);

/* Whether the last part of the path is exactly `name`. */
bool path_ends_in(const char *path, const char *name);

bool paths_share_group(const char *a, const char *b);

/* Whether `path` lies in the group of `other`, or in a group around that one. */
bool path_is_around(const char *path, const char *other);

#endif
