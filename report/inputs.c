/* Finding and reading the results that a caller names. */
#include "report/report.h"
#include "util/file.h"
#include "util/memory.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include <rondo/report.h>

enum { NEWEST_FORMAT = 1, LARGEST_RESULT = 256 << 20 };

struct inputs {
    struct result results[MOST_RESULTS];
    char *paths[MOST_RESULTS]; /* absolute; each name is the end of one */
    int count;
};

static bool holds(const char *folder, const char *name)
{
    struct stat file;
    return stat(path_in(folder, name).text, &file) == 0 && S_ISREG(file.st_mode);
}

static rondo_status add_result(struct inputs *inputs, const char *path, struct result **result)
{
    if (inputs->count == MOST_RESULTS)
        return REFUSE("a report shows at most %d results, and %s is one more", MOST_RESULTS, path);
    inputs->paths[inputs->count] = realpath(path, NULL);
    if (!inputs->paths[inputs->count])
        return FAIL_TO_READ(path);
    *result = &inputs->results[inputs->count++];
    return RONDO_OK;
}

/* The whole text or else its last line, which is where a command's saved output has its result. */
static rondo_status parse(const char *path, const char *text, size_t size, json_t **json)
{

    json_error_t error;
    *json = json_loadb(text, size, 0, &error);
    while (size > 0 && (text[size - 1] == '\n' || text[size - 1] == '\r'))
        size--;
    const char *line = *json ? NULL : memrchr(text, '\n', size);
    if (line)
        *json = json_loadb(line, (size_t)(text + size - line), 0, NULL);
    return *json
               ? RONDO_OK
               : REFUSE("%s is damaged, or is not JSON in UTF-8 (line %d: %s); repeat the command "
                        "that wrote it",
                        path, error.line, error.text);
}

static rondo_status load(const char *path, json_t **json)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return FAIL_TO_READ(path);
    if (!S_ISREG(facts.st_mode) || facts.st_size > LARGEST_RESULT)
        return REFUSE("%s is no result, which is a plain file of at most %s", path,
                      format_bytes(LARGEST_RESULT).text);
    char *text = NULL;
    size_t size = 0;
    rondo_status status = file_read_text(path, (size_t)facts.st_size, &text, &size);
    if (status == RONDO_OK)
        status = parse(path, text, size, json);
    free(text);
    return status;
}

/* `owner` is the file or its folder, whichever names the result better. */
static rondo_status add_json(struct inputs *inputs, const char *owner, const char *path)
{
    struct result *result = NULL;
    TRY(add_result(inputs, owner, &result));
    TRY(load(path, &result->json));
    const struct result_kind *kind = result_kinds + 1;
    while (kind->name && strcmp(kind->name, member_text(result->json, "kind")) != 0)
        kind++;
    if (!kind->name)
        return REFUSE("%s is no result that a report can show; 'rondo report --help' lists those",
                      path);
    if (member_number(result->json, "format") > NEWEST_FORMAT)
        return REFUSE("%s was written by a newer rondo; use that one", path);
    if (!json_is_array(json_object_get(result->json, kind->list)))
        return REFUSE("%s is damaged: it has no list \"%s\"; repeat the command that wrote it",
                      path, kind->list);
    result->kind = kind;
    return RONDO_OK;
}

static rondo_status add_run(struct inputs *inputs, const char *folder)
{
    struct result *result = NULL;
    TRY(add_result(inputs, folder, &result));
    result->kind = result_kinds;
    TRY(ALLOCATE(&result->history, 1));
    TRY(history_update(result->history, folder));
    if (result->history->damaged_lines > 0)
        rondo_log(RONDO_LOG_WARNING, "%s/metrics.jsonl has damaged lines, which are left out",
                  folder);
    return RONDO_OK;
}

/* Adds nothing for a folder that is neither a run's nor a sweep's. */
static rondo_status add_folder(struct inputs *inputs, const char *folder)
{
    if (holds(folder, "metrics.jsonl"))
        return add_run(inputs, folder);
    return holds(folder, "scaling.json")
               ? add_json(inputs, folder, path_in(folder, "scaling.json").text)
               : RONDO_OK;
}

static rondo_status add_subfolders(struct inputs *inputs, const char *folder)
{
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, NULL, versionsort);
    rondo_status status = count < 0 ? FAIL_TO_READ(folder) : RONDO_OK;
    for (int i = 0; i < count; i++) {
        if (status == RONDO_OK && entries[i]->d_name[0] != '.')
            status = add_folder(inputs, path_in(folder, entries[i]->d_name).text);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static rondo_status add_file(struct inputs *inputs, const char *path)
{
    const char *name = basename(path);
    struct path folder;
    snprintf(folder.text, sizeof folder.text, "%.*s.", (int)(name - path), path);
    if (strcmp(name, "metrics.jsonl") == 0)
        return add_run(inputs, folder.text);
    return add_json(inputs, strcmp(name, "scaling.json") == 0 ? folder.text : path, path);
}

static rondo_status add_input(struct inputs *inputs, const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return FAIL_TO_READ(path);
    if (!S_ISDIR(facts.st_mode))
        return add_file(inputs, path);
    const int before = inputs->count;
    TRY(add_folder(inputs, path));
    if (inputs->count == before)
        TRY(add_subfolders(inputs, path));
    return inputs->count > before
               ? RONDO_OK
               : REFUSE("neither %s nor a folder in it has a metrics.jsonl or a scaling.json; name "
                        "the --out of 'rondo train' or 'rondo scale'",
                        path);
}

/* A name is a path without the folders that all share. */
static void name_results(struct inputs *inputs)
{
    const char *first = inputs->paths[0];
    size_t shared = strlen(first);
    for (int i = 1; i < inputs->count; i++) {
        while (strncmp(first, inputs->paths[i], shared) != 0)
            shared--;
    }
    while (first[shared - 1] != '/')
        shared--;
    for (int i = 0; i < inputs->count; i++)
        inputs->results[i].name = inputs->paths[i] + shared;
}

/* So that a slip such as --out runs/a/metrics.jsonl loses nothing. */
static rondo_status check_out(const char *out)
{
    TRY(file_check_writable(out));
    const char *ending = strrchr(out, '.');
    struct stat existing;
    if (stat(out, &existing) == 0 && existing.st_size > 0 &&
        !(ending && strncasecmp(ending, ".htm", 4) == 0))
        return REFUSE(
            "--out %s would replace a file that is not a page; choose a name that ends in "
            ".html",
            out);
    return RONDO_OK;
}

static rondo_status read_and_write(struct inputs *found, const char *const *inputs, int64_t count,
                                   const char *out)
{
    if (count < 1)
        return REFUSE("a report needs at least one input");
    TRY(check_out(out));
    for (int64_t i = 0; i < count; i++) {
        REQUIRE(inputs[i]);
        TRY(add_input(found, inputs[i]));
    }
    name_results(found);
    return report_write(found->results, found->count, out);
}

rondo_status rondo_report_write(const char *const *inputs, int64_t count, const char *out)
{
    REQUIRE(inputs);
    REQUIRE(out);
    struct inputs found = {0};
    const rondo_status status = read_and_write(&found, inputs, count, out);
    for (int i = 0; i < found.count; i++) {
        free(found.paths[i]);
        history_free(found.results[i].history);
        json_decref(found.results[i].json);
    }
    return status;
}
