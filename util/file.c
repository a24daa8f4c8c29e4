#include "util/file.h"

#include "util/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct path path_in(const char *folder, const char *name)
{
    struct path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= PATH_MAX)
        path.text[0] = '\0';
    return path;
}

rondo_status file_read_text(const char *path, size_t most, char **text, size_t *size)
{
    TRY(ALLOCATE(text, (int64_t)most + 2));
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL_TO_READ(path);
    *size = fread(*text, 1, most + 1, file);
    const rondo_status status = ferror(file) ? FAIL_TO_READ(path) : RONDO_OK;
    fclose(file);
    if (*size <= most && strncmp(*text, "\xEF\xBB\xBF", 3) == 0) {
        *size -= 3;
        memmove(*text, *text + 3, *size + 1);
    }
    return status;
}

static rondo_status make_folder(const char *path)
{
    struct stat existing;
    if (mkdir(path, 0777) == 0)
        return RONDO_OK;
    const int error = errno;
    if (stat(path, &existing) != 0)
        return REFUSE("cannot make the folder %s: %s", path, strerror(error));
    if (!S_ISDIR(existing.st_mode))
        return REFUSE("%s is a file, not a folder; choose another name", path);
    return RONDO_OK;
}

rondo_status make_folders(const char *path)
{
    char *prefix = NULL;
    TRY(format_text(&prefix, "%s", path));
    rondo_status status = RONDO_OK;
    for (char *end = prefix; *end && status == RONDO_OK; end++) {
        if (*end == '/' && end > prefix) {
            *end = '\0';
            status = make_folder(prefix);
            *end = '/';
        }
    }
    free(prefix);
    return status == RONDO_OK ? make_folder(path) : status;
}

rondo_status file_draft_name(const char *path, char **draft)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    return format_text(draft, "%.*s.%s.%d.part", (int)(name - path), path, name, (int)getpid());
}

rondo_status file_check_writable(const char *path)
{
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return REFUSE("%s is not a file; name the file to write", path);
    char *draft = NULL;
    TRY(file_draft_name(path, &draft));
    const int descriptor = open(draft, O_WRONLY | O_CREAT | O_CLOEXEC, 0666), error = errno;
    if (descriptor >= 0) {
        close(descriptor);
        unlink(draft);
    }
    free(draft);
    return descriptor >= 0 ? RONDO_OK
                           : REFUSE("cannot write %s: %s; check its folder", path, strerror(error));
}

void file_remove_drafts(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (fnmatch(".*.[0-9]*.part", entry->d_name, 0) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

rondo_status file_set_aside(const char *path, const char *suffix)
{
    char *aside = NULL;
    TRY(format_text(&aside, "%s.%s", path, suffix));
    const rondo_status status = rename(path, aside) == 0 ? RONDO_OK : FAIL_TO_WRITE(aside);
    free(aside);
    return status;
}

rondo_status file_publish(const char *draft, const char *path)
{
    const int descriptor = open(draft, O_WRONLY | O_CLOEXEC);
    const bool published = descriptor >= 0 && fsync(descriptor) == 0 && rename(draft, path) == 0;
    const rondo_status status = published ? RONDO_OK : FAIL_TO_WRITE(path);
    if (descriptor >= 0)
        close(descriptor);
    if (!published)
        unlink(draft);
    return status;
}

static rondo_status write_draft(const char *draft, const char *path,
                                rondo_status (*writer)(FILE *, const void *), const void *content)
{
    FILE *file = fopen(draft, "wbe");
    if (!file)
        return FAIL_TO_WRITE(path);
    rondo_status status = writer(file, content);
    const bool failed = ferror(file);
    if ((fclose(file) != 0 || failed) && status == RONDO_OK)
        status = FAIL_TO_WRITE(path);
    if (status != RONDO_OK)
        unlink(draft);
    return status;
}

rondo_status file_replace(const char *path, rondo_status (*writer)(FILE *, const void *),
                          const void *content)
{
    char *draft = NULL;
    TRY(file_draft_name(path, &draft));
    rondo_status status = write_draft(draft, path, writer, content);
    if (status == RONDO_OK)
        status = file_publish(draft, path);
    free(draft);
    return status;
}
