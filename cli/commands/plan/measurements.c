#include "cli/commands/plan/measurements.h"

#include "cli/commands/bench/profile.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { NEWEST_FORMAT = 1 };

/* The repeat whose speed is nearest to the point's median. */
static json_t *typical_run(const json_t *runs, double rate)
{
    json_t *best = NULL, *run = NULL;
    double least = INFINITY;
    size_t i = 0;
    json_array_foreach(runs, i, run)
    {
        const double off = fabs(member_number(run, "images_per_second") - rate);
        if (off < least) {
            least = off;
            best = run;
        }
    }
    return best;
}

/* json_unpack, with its complaint as the message. */
static rondo_status unpack(json_t *value, const char *format, ...)
{
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    const int result = json_vunpack_ex(value, &error, 0, format, arguments);
    va_end(arguments);
    return result == 0 ? RONDO_OK : REFUSE("%s", error.text);
}

static rondo_status read_buckets(const json_t *list, struct measured_point *point)
{
    if (json_array_size(list) == 0)
        return REFUSE("it lists no buckets");
    TRY(ALLOCATE(&point->buckets, (int64_t)json_array_size(list)));
    for (; point->bucket_count < (int64_t)json_array_size(list); point->bucket_count++) {
        json_int_t bytes = 0;
        double lead = 0;
        TRY(unpack(json_array_get(list, (size_t)point->bucket_count), "{sI sF}", "bytes", &bytes,
                   "lead", &lead));
        if (bytes < 0 || lead < 0 || lead > 1)
            return REFUSE("a bucket's size or lead is out of range");
        point->buckets[point->bucket_count] = (rondo_bucket_time){bytes, lead};
    }
    return RONDO_OK;
}

/* Stretches the parts to the step's whole time, which includes the gaps between steps. */
static rondo_status read_split(json_t *run, double step_seconds, rondo_time_split *split)
{
    TRY(unpack(run, "{s{sF sF sF sF sF} sF}", "split", "compute", &split->compute, "communication",
               &split->communication, "waiting", &split->waiting, "input", &split->input,
               "optimizer", &split->optimizer, "borrowed_seconds", &split->borrowed));
    double *const parts[] = {&split->compute, &split->communication, &split->waiting,
                             &split->input,   &split->optimizer,     &split->borrowed};
    const double stretch = step_seconds / split_seconds(split);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        *parts[i] *= stretch;
        if (!(*parts[i] >= 0) || !isfinite(*parts[i]) || !(split->compute > 0))
            return REFUSE("its split of the step is out of range");
    }
    split->steps = 1;
    return RONDO_OK;
}

static rondo_status read_link(json_t *run, struct link *link)
{
    json_int_t local_ranks = 0;
    TRY(unpack(run, "{s{sF sF s?I}}", "link", "latency_seconds", &link->latency_seconds,
               "bytes_per_second", &link->bytes_per_second, "local_ranks", &local_ranks));
    link->local_ranks = local_ranks;
    return local_ranks >= 0 && link->latency_seconds >= 0 && link->bytes_per_second > 0
               ? RONDO_OK
               : REFUSE("its link is out of range");
}

static rondo_status add_point(json_t *object, struct measurements *measured)
{
    json_int_t ranks = 0, batch_size = 0, micro_batch = 0;
    double rate = 0;
    json_t *runs = NULL;
    TRY(unpack(object, "{sI sI sI sF so}", "ranks", &ranks, "batch_size", &batch_size,
               "micro_batch", &micro_batch, "images_per_second", &rate, "runs", &runs));
    json_t *run = typical_run(runs, rate);
    if (ranks < 1 || batch_size < 1 || micro_batch < 1 || !(rate > 0) || !run)
        return REFUSE("its ranks, batches, speed or runs are out of range");
    struct measured_point *point = &measured->points[measured->count++];
    point->job = (struct job){ranks, batch_size, micro_batch};
    TRY(read_split(run, (double)batch_size / rate, &point->split));
    TRY(read_buckets(json_object_get(run, "buckets"), point));
    const json_t *layers = json_object_get(run, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        point->norms += member_is(json_array_get(layers, i), "type", "batch_norm");
    measured->sample_bytes = json_number_value(json_object_get(run, "sample_bytes"));
    return ranks > 1 ? read_link(run, &point->link) : RONDO_OK;
}

static void read_options(const json_t *options, struct measurements *measured)
{
    const bool fixed =
        member_is_true(options, "reproducible") || member_is_true(options, "balance");
    const int64_t given = json_integer_value(json_object_get(options, "micro-batch"));
    measured->micro_batch = given > 0 ? given : fixed ? RONDO_FIXED_MICRO_BATCH : 0;
    measured->sync_bn = member_is_true(options, "sync-bn");
}

static rondo_status read_sweep(const json_t *root, const char *path, struct measurements *measured)
{
    const json_t *points = json_object_get(root, "points");
    measured->batch_size = json_integer_value(json_object_get(root, "batch_size"));
    if (!member_is(root, "kind", "scaling"))
        return REFUSE("--from: %s is not a scaling.json from 'rondo scale'", path);
    if (json_integer_value(json_object_get(root, "format")) > NEWEST_FORMAT)
        return REFUSE("--from: %s is from a newer rondo; upgrade to read it", path);
    if (!json_is_array(points) || measured->batch_size < 1)
        return REFUSE("--from: %s is damaged: it lacks its points or its batch_size", path);
    read_options(json_object_get(root, "options"), measured);
    TRY(ALLOCATE(&measured->points, (int64_t)json_array_size(points) + 1));
    for (size_t i = 0; i < json_array_size(points); i++) {
        json_t *point = json_array_get(points, i);
        const bool usable =
            member_is(point, "state", "done") && !member_is_true(point, "oversubscribed");
        const rondo_status status = usable ? add_point(point, measured) : RONDO_OK;
        if (status != RONDO_OK)
            return FAIL(status, "--from: point %zu of %s is damaged: %s", i + 1, path,
                        rondo_error_message());
    }
    return measured->count > 0
               ? RONDO_OK
               : REFUSE("--from: %s has no finished point that was not oversubscribed; run "
                        "'rondo scale' again, with no more ranks than cores or GPUs",
                        path);
}

rondo_status measurements_read(const char *given, struct measurements *measured)
{
    *measured = (struct measurements){0};
    struct stat facts;
    const bool folder = stat(given, &facts) == 0 && S_ISDIR(facts.st_mode);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", given, folder ? "/scaling.json" : "");
    json_error_t error;
    json_t *root = json_load_file(path, 0, &error);
    if (!root)
        return json_error_code(&error) == json_error_cannot_open_file
                   ? REFUSE("--from: %s", error.text)
                   : REFUSE("--from: %s is damaged at line %d: %s", path, error.line, error.text);
    const rondo_status status = read_sweep(root, path, measured);
    json_decref(root);
    return status;
}

void measurements_release(struct measurements *measured)
{
    for (int64_t i = 0; i < measured->count; i++)
        free(measured->points[i].buckets);
    free(measured->points);
    *measured = (struct measurements){0};
}
