#include "layers/conv/cuda_choice_cache.h"

#include "core/file.h"
#include "core/memory.h"
#include "core/numeric.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Enough for a dozen networks. Past that, the oldest choice is left to the disk. */
enum { REMEMBERED = 1024 };

static struct {
    struct choice_key key;
    struct choice choice;
} memory[REMEMBERED];
static int64_t ever_remembered;
static pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER;

/* As the XDG specification says, a relative path in the variable counts as none. */
static rondo_status folder_of(const struct choice_key *key, char **folder)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    const bool has_cache = cache && cache[0] == '/';
    if (!has_cache && !(home && home[0]))
        return FAIL(RONDO_ERROR_IO, "neither XDG_CACHE_HOME nor HOME names a folder");
    char model[sizeof key->model] = "";
    for (int i = 0; key->model[i]; i++)
        model[i] = isalnum((unsigned char)key->model[i]) ? key->model[i] : '-';
    return format_text(folder, "%s%s/rondo/kernels-" RONDO_VERSION "/%s", has_cache ? cache : home,
                       has_cache ? "" : "/.cache", model);
}

static struct choice read_choice(const struct choice_key *key)
{
    struct choice choice = {""};
    char *folder = NULL, *path = NULL;
    FILE *file = NULL;
    if (folder_of(key, &folder) == RONDO_OK &&
        format_text(&path, "%s/%s", folder, key->job) == RONDO_OK)
        file = fopen(path, "re");
    if (file) {
        if (fscanf(file, "%31s", choice.text) != 1)
            choice.text[0] = '\0';
        fclose(file);
    }
    free(folder);
    free(path);
    return choice;
}

static rondo_status write_line(FILE *file, const void *text)
{
    fprintf(file, "%s\n", (const char *)text);
    return RONDO_OK;
}

static rondo_status write_choice(const struct choice_key *key, const char *name)
{
    char *folder = NULL, *path = NULL;
    TRY(folder_of(key, &folder));
    rondo_status status = make_folders(folder);
    if (status == RONDO_OK)
        status = format_text(&path, "%s/%s", folder, key->job);
    if (status == RONDO_OK)
        status = file_replace(path, write_line, name);
    free(folder);
    free(path);
    return status;
}

struct choice choice_recall(const struct choice_key *key)
{
    struct choice choice = {""};
    pthread_mutex_lock(&memory_lock);
    for (int i = 0; i < min64(ever_remembered, REMEMBERED); i++) {
        if (strcmp(memory[i].key.job, key->job) == 0 &&
            strcmp(memory[i].key.model, key->model) == 0)
            choice = memory[i].choice;
    }
    pthread_mutex_unlock(&memory_lock);
    return choice.text[0] ? choice : read_choice(key);
}

void choice_remember(const struct choice_key *key, const char *name)
{
    pthread_mutex_lock(&memory_lock);
    const int64_t slot = ever_remembered++ % REMEMBERED;
    memory[slot].key = *key;
    snprintf(memory[slot].choice.text, sizeof memory[slot].choice.text, "%s", name);
    pthread_mutex_unlock(&memory_lock);
    if (write_choice(key, name) != RONDO_OK)
        rondo_log(RONDO_LOG_DEBUG, "the next run will choose this kernel again: %s",
                  rondo_error_message());
}
