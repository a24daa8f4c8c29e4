#include "cli/commands/scale/sweep.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct path job_path(const struct sweep *sweep, const struct trial *trial, int64_t repeat,
                     const char *ending)
{
    return path_in(sweep->folder,
                   format_short("jobs/ranks-%" PRId64 "-batch-%" PRId64 "-run-%" PRId64 ".%s",
                                trial->ranks, trial->batch_size, repeat, ending)
                       .text);
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static rondo_status write_line(FILE *out, const void *text)
{
    fprintf(out, "%s\n", (const char *)text);
    return RONDO_OK;
}

rondo_status replace_with_json(const char *path, json_t *value)
{
    char *text = format_json(value, JSON_INDENT(1));
    json_decref(value);
    const rondo_status status = text ? file_replace(path, write_line, text) : OUT_OF_MEMORY();
    free(text);
    return status;
}
