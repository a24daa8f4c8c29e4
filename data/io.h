/* Reading plain files and folders, with messages that name them. */
#ifndef DATA_IO_H
#define DATA_IO_H

#include "core/group.h"
#include "core/scoped.h"

#include <sys/stat.h>

/* Opens a regular file for reading. */
rondo_status io_open(const char *path, int *descriptor, struct stat *status);

/* Reads exactly `bytes`, or fails as a file that is cut off. */
rondo_status io_read(int descriptor, const char *path, void *to, int64_t bytes, int64_t offset);

/* Reads a whole file of at most `limit` bytes. A zero byte follows the content. */
rondo_status io_read_file(const char *path, int64_t limit, struct buffer *content, int64_t *bytes);

/* What tells one version of a file from the next. */
struct stamp {
    int64_t bytes;
    int64_t modified; /* in nanoseconds, as io_now gives them */
};

int64_t io_now(void);
struct stamp io_stamp_of(const struct stat *status);

/* Of the open file, or with a descriptor of -1, of whatever `path` now names. */
rondo_status io_stamp(int descriptor, const char *path, struct stamp *stamp);

/* Fails, naming the file, unless it still has this stamp. A write moves the time before it changes
 * any byte, so a check that follows a read vouches for that read. */
rondo_status io_check_unchanged(int descriptor, const char *path, struct stamp before);

rondo_status io_fail_as_changed(const char *path, bool shorter);

bool io_is_folder(const char *path);
bool io_same_file(const char *a, const char *b);

/* What follows the last slash. */
const char *io_base_name(const char *path);

/* Whether the name ends, in any letter case, in one of `extensions`, such as ".h5 .hdf5". */
bool io_has_extension(const char *name, const char *extensions);

/* A list of strings that owns them. Starts zeroed. */
struct names {
    char **items;
    int64_t count;
};

rondo_status names_add(struct names *names, const char *format, ...) RONDO_PRINTF(2);
void names_sort_unique(struct names *names); /* into byte order, dropping repeats */
void names_free(struct names *names);

/* Collective. Gives every rank the list of `root`; the other ranks' lists must be empty. */
rondo_status names_broadcast(struct names *names, rondo_group *group, int root);

/* Adds the names in a folder that are not hidden to `files` and `folders`, each in byte order.
 * Links count as what they point to, and as files if that is missing. */
rondo_status io_list(const char *folder, struct names *files, struct names *folders);

/* FNV-1a, continuing from `hash`. */
uint64_t hash_text(uint64_t hash, const char *text);

#endif
