/* Paths and whole files. A crash or a full disk never leaves half a file under its real name. */
#ifndef UTIL_FILE_H
#define UTIL_FILE_H

#include "util/status.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* Fail with errno's reason: the first as an I/O error, the second as bad input. */
#define FAIL_TO_WRITE(path) FAIL(RONDO_ERROR_IO, "cannot write %s: %s", path, strerror(errno))
#define FAIL_TO_READ(path) REFUSE("cannot read %s: %s", path, strerror(errno))

struct path {
    char text[PATH_MAX];
};

/* A path that is too long becomes "", which names nothing. */
struct path path_in(const char *folder, const char *name);

/* Reads up to `most` bytes and adds a NUL. Fails as bad input if the file cannot be read, and sets
 * *size above `most` if it is longer. A byte order mark is dropped. Always free *text. */
rondo_status file_read_text(const char *path, size_t most, char **text, size_t *size);

/* Makes a folder and its missing parents. */
rondo_status make_folders(const char *path);

/* A hidden name beside `path` to write under, to be released with free. */
rondo_status file_draft_name(const char *path, char **draft);

/* Tries a draft, so that a mistyped path is refused as bad input before any long work. */
rondo_status file_check_writable(const char *path);

/* Removes the drafts in a folder, for when no process that made them is left. */
void file_remove_drafts(const char *folder);

/* Renames a file to PATH.SUFFIX. */
rondo_status file_set_aside(const char *path, const char *suffix);

/* Syncs a closed draft and renames it to `path`. A draft that fails is removed. */
rondo_status file_publish(const char *draft, const char *path);

/* Replaces `path` with what `writer` writes. Errors of the stream are noticed here. */
rondo_status file_replace(const char *path, rondo_status (*writer)(FILE *file, const void *content),
                          const void *content);

#endif
