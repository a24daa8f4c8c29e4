#include "engine/trainer/trace.h"

#include "core/scoped.h"
#include "util/file.h"
#include "util/numeric.h"

#include <libgen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const track_names[TRACK_COUNT] = {"steps", "layers", "buckets", "loader"};

static rondo_status out_of_memory(void)
{
    return FAIL(RONDO_ERROR_MEMORY, "out of memory for the trace");
}

/* Takes `event`. */
static rondo_status add_event(struct trace *trace, json_t *event)
{
    const bool opens_file = context_is_root(trace->context) && ftello(trace->events) == 0;
    const bool added = event && fputs(opens_file ? "" : ",\n", trace->events) >= 0 &&
                       json_dumpf(event, trace->events, JSON_COMPACT) == 0;
    json_decref(event);
    return added ? RONDO_OK : out_of_memory();
}

/* Names are the user's, and need not be UTF-8. */
static json_t *name_or_mark(const char *name)
{
    json_t *text = json_string(name);
    return text ? text : json_string("?");
}

static rondo_status add_name(struct trace *trace, const char *kind, int thread, const char *name)
{
    return add_event(trace, json_pack("{ss ss si si s{so}}", "ph", "M", "name", kind, "pid",
                                      rondo_group_rank(trace->context->group) + 1, "tid", thread,
                                      "args", "name", name_or_mark(name)));
}

/* Perfetto takes process and thread 0 for the kernel's idle task, and tells threads apart by their
 * number alone. */
static int thread_of(const struct trace *trace, enum track track)
{
    const rondo_group *group = trace->context->group;
    return rondo_group_size(group) + 1 + rondo_group_rank(group) * TRACK_COUNT + (int)track;
}

/* It may lie in a run folder that is yet to be made. */
static rondo_status prepare_path(const char *path)
{
    SCOPED char *folder = NULL;
    TRY(format_text(&folder, "%s", path));
    make_folders(dirname(folder)); /* a failure shows below, under the file's name */
    return file_check_writable(path);
}

rondo_status trace_open(const rondo_context *context, const char *path, struct trace *trace)
{
    *trace = (struct trace){.context = context};
    if (context_is_root(context))
        TRY(prepare_path(path));
    TRY(format_text(&trace->path, "%s", path));
    trace->events = open_memstream(&trace->text, &trace->length);
    if (!trace->events)
        return out_of_memory();
    const int rank = rondo_group_rank(context->group);
    const rondo_placement *placement = &context->placements[rank];
    char name[sizeof *placement + 32];
    snprintf(name, sizeof name, "rank %d on %s, %s", rank, placement->host, placement->device);
    TRY(add_name(trace, "process_name", rank + 1, name));
    for (enum track track = 0; track < TRACK_COUNT; track++)
        TRY(add_name(trace, "thread_name", thread_of(trace, track), track_names[track]));
    return RONDO_OK;
}

/* Times are whole microseconds, so that no rounding makes neighbours overlap. A span lasts one at
 * least, since Perfetto would nest empty ones. */
rondo_status trace_add(struct trace *trace, struct trace_span span)
{
    if (span.end < 0) { /* a batch that was read before the trace began */
        json_decref(span.details);
        return RONDO_OK;
    }
    const int64_t begin = max64(llround(1e6 * span.begin), trace->reached[span.track]);
    const int64_t end = max64(llround(1e6 * span.end), begin + 1);
    trace->reached[span.track] = end;
    return add_event(trace, json_pack("{ss so ss si si sI sI so*}", "ph", "X", "name",
                                      name_or_mark(span.name), "cat", span.category, "pid",
                                      rondo_group_rank(trace->context->group) + 1, "tid",
                                      thread_of(trace, span.track), "ts", (json_int_t)begin, "dur",
                                      (json_int_t)(end - begin), "args", span.details));
}

/* Collective. One rank's events at a time, so that rank 0 never holds them all. */
static rondo_status append_rank(const struct trace *trace, int rank, FILE *file)
{
    rondo_group *group = trace->context->group;
    int64_t length = (int64_t)trace->length;
    TRY(group_broadcast(group, &length, sizeof length, rank));
    SCOPED char *text = NULL;
    TRY(context_agree(trace->context, ALLOCATE(&text, length)));
    if (text && rank == rondo_group_rank(group))
        memcpy(text, trace->text, (size_t)length);
    TRY(group_broadcast(group, text, length, rank));
    if (file)
        fwrite(text, 1, (size_t)length, file);
    return RONDO_OK;
}

/* Collective, with `file` NULL on all ranks but 0. */
static rondo_status gather_events(const struct trace *trace, FILE *file)
{
    if (file)
        fprintf(file, "{\"otherData\":{\"rondo\":\"%s\"},\"traceEvents\":[\n", rondo_version());
    for (int rank = 0; rank < rondo_group_size(trace->context->group); rank++)
        TRY(append_rank(trace, rank, file));
    if (file)
        fputs("\n]}\n", file);
    return RONDO_OK;
}

static rondo_status open_draft(const struct trace *trace, char **draft, FILE **file)
{
    if (fflush(trace->events) != 0)
        return out_of_memory();
    if (!context_is_root(trace->context))
        return RONDO_OK;
    TRY(file_draft_name(trace->path, draft));
    *file = fopen(*draft, "we");
    return *file ? RONDO_OK : FAIL_TO_WRITE(trace->path);
}

static rondo_status close_draft(const struct trace *trace, const char *draft, FILE *file,
                                rondo_status status)
{
    const bool failed = ferror(file);
    if ((fclose(file) != 0 || failed) && status == RONDO_OK)
        status = FAIL_TO_WRITE(trace->path);
    if (status == RONDO_OK)
        return file_publish(draft, trace->path);
    remove(draft);
    return status;
}

rondo_status trace_write(struct trace *trace)
{
    SCOPED char *draft = NULL;
    FILE *file = NULL;
    rondo_status status = context_agree(trace->context, open_draft(trace, &draft, &file));
    if (status == RONDO_OK)
        status = gather_events(trace, file);
    if (file)
        status = close_draft(trace, draft, file, status);
    return context_agree(trace->context, status);
}

void trace_close(struct trace *trace)
{
    if (trace->events)
        fclose(trace->events);
    free(trace->text);
    free(trace->path);
    *trace = (struct trace){0};
}
