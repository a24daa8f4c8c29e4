#include "data/io.h"

#include "core/scoped.h"
#include "util/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

rondo_status io_open(const char *path, int *descriptor, struct stat *status)
{
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would block here */
    if (*descriptor < 0)
        return FAIL_TO_READ(path);
    if (fstat(*descriptor, status) == 0 && S_ISREG(status->st_mode))
        return RONDO_OK;
    close(*descriptor);
    *descriptor = -1;
    return REFUSE("cannot read %s: it is not a regular file", path);
}

rondo_status io_read(int descriptor, const char *path, void *to, int64_t bytes, int64_t offset)
{
    for (int64_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(descriptor, (char *)to + done, (size_t)(bytes - done), offset + done);
        if (got == 0)
            return REFUSE("%s is cut off; copy or download it again", path);
        if (got < 0 && errno != EINTR)
            return FAIL_TO_READ(path);
        done += got > 0 ? got : 0;
    }
    return RONDO_OK;
}

static rondo_status read_content(int descriptor, const char *path, int64_t bytes, int64_t limit,
                                 struct buffer *content)
{
    if (bytes > limit)
        return REFUSE("%s holds %s, past the limit of %s for such a file", path,
                      format_bytes(bytes).text, format_bytes(limit).text);
    TRY(buffer_reserve(content, bytes + 1));
    content->data[bytes] = 0;
    return io_read(descriptor, path, content->data, bytes, 0);
}

rondo_status io_read_file(const char *path, int64_t limit, struct buffer *content, int64_t *bytes)
{
    int descriptor = -1;
    struct stat status;
    TRY(io_open(path, &descriptor, &status));
    *bytes = status.st_size;
    const rondo_status result = read_content(descriptor, path, *bytes, limit, content);
    close(descriptor);
    return result;
}

static int64_t nanoseconds(struct timespec time)
{
    /* Unsigned, so that a time centuries away wraps around. */
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

int64_t io_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds(now);
}

struct stamp io_stamp_of(const struct stat *status)
{
    return (struct stamp){status->st_size, nanoseconds(status->st_mtim)};
}

rondo_status io_stamp(int descriptor, const char *path, struct stamp *stamp)
{
    struct stat status;
    if ((descriptor < 0 ? stat(path, &status) : fstat(descriptor, &status)) != 0)
        return FAIL_TO_READ(path);
    *stamp = io_stamp_of(&status);
    return RONDO_OK;
}

rondo_status io_check_unchanged(int descriptor, const char *path, struct stamp before)
{
    struct stamp now = {0};
    TRY(io_stamp(descriptor, path, &now));
    if (now.bytes != before.bytes || now.modified != before.modified)
        return io_fail_as_changed(path, now.bytes < before.bytes);
    return RONDO_OK;
}

rondo_status io_fail_as_changed(const char *path, bool shorter)
{
    return REFUSE("%s was %s after rondo examined it; leave data as it is while it is in use", path,
                  shorter ? "cut off" : "changed");
}

bool io_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool io_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

const char *io_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool io_has_extension(const char *name, const char *extensions)
{
    const char *dot = strrchr(name, '.');
    for (const char *next = extensions; dot && *next; next += strspn(next, " ")) {
        const size_t length = strcspn(next, " ");
        if (strlen(dot) == length && strncasecmp(dot, next, length) == 0)
            return true;
        next += length;
    }
    return false;
}

rondo_status names_add(struct names *names, const char *format, ...)
{
    TRY(GROW(&names->items, names->count));
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&names->items[names->count], format, arguments);
    va_end(arguments);
    if (length < 0)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for a list of names");
    names->count++;
    return RONDO_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_sort_unique(struct names *names)
{
    if (names->count < 2)
        return;
    qsort(names->items, (size_t)names->count, sizeof *names->items, compare_names);
    int64_t kept = 1;
    for (int64_t i = 1; i < names->count; i++) {
        if (strcmp(names->items[i], names->items[kept - 1]) == 0)
            free(names->items[i]);
        else
            names->items[kept++] = names->items[i];
    }
    names->count = kept;
}

void names_free(struct names *names)
{
    for (int64_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (struct names){0};
}

static rondo_status broadcast_joined(struct names *names, rondo_group *group, int root, char *text,
                                     int64_t bytes)
{
    char *end = text;
    for (int64_t i = 0; i < names->count; i++)
        end = stpcpy(end, names->items[i]) + 1;
    TRY(group_broadcast(group, text, bytes, root));
    for (; end < text + bytes; end += strlen(end) + 1)
        TRY(names_add(names, "%s", end));
    return RONDO_OK;
}

rondo_status names_broadcast(struct names *names, rondo_group *group, int root)
{
    if (rondo_group_size(group) == 1)
        return RONDO_OK;
    int64_t bytes = 0;
    for (int64_t i = 0; i < names->count; i++)
        bytes += (int64_t)strlen(names->items[i]) + 1;
    TRY(group_broadcast(group, &bytes, sizeof bytes, root));
    SCOPED char *text = NULL;
    TRY(rondo_group_agree(group, ALLOCATE(&text, bytes)));
    return rondo_group_agree(group, broadcast_joined(names, group, root, text, bytes));
}

static bool entry_is_folder(DIR *listing, const struct dirent *entry)
{
    if (entry->d_type != DT_UNKNOWN && entry->d_type != DT_LNK)
        return entry->d_type == DT_DIR;
    struct stat status;
    return fstatat(dirfd(listing), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

static rondo_status read_listing(DIR *listing, const char *folder, struct names *files,
                                 struct names *folders)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return errno ? FAIL_TO_READ(folder) : RONDO_OK;
        if (entry->d_name[0] != '.')
            TRY(names_add(entry_is_folder(listing, entry) ? folders : files, "%s", entry->d_name));
    }
}

rondo_status io_list(const char *folder, struct names *files, struct names *folders)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return FAIL_TO_READ(folder);
    const rondo_status status = read_listing(listing, folder, files, folders);
    closedir(listing);
    names_sort_unique(files);
    names_sort_unique(folders);
    return status;
}

uint64_t hash_text(uint64_t hash, const char *text)
{
    hash ^= 0xcbf29ce484222325U;
    do
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3U;
    while (*text++);
    return hash;
}
