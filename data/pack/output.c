/* The output folder. Shards are written in a hidden folder inside it, and move out together at the
 * end. Their names give their number, so a reader notices even a move that was cut short. */
#include "data/pack/job.h"

#include "core/scoped.h"
#include "util/file.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void remove_drafts(const char *drafts)
{
    DIR *listing = opendir(drafts);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strstr(entry->d_name, "shard-"))
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
    rmdir(drafts);
}

static bool is_packed_shard(const char *name)
{
    int64_t index = 0, count = 0;
    return shard_name_parse(name, &index, &count);
}

static rondo_status check_file(const rondo_pack_options *options, const char *name)
{
    if (is_packed_shard(name) && !options->overwrite)
        return REFUSE("%s holds shards already; give --overwrite to replace them, or another --out",
                      options->out);
    if (!is_packed_shard(name) && shard_has_hdf5_name(name))
        return REFUSE("%s holds %s, which would pass for one of the shards; give another --out",
                      options->out, name);
    return RONDO_OK;
}

static rondo_status remove_if_shard(const rondo_pack_options *options, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", options->out, name);
    if (is_packed_shard(name) && unlink(path) != 0)
        return FAIL(RONDO_ERROR_IO, "cannot replace %s: %s", path, strerror(errno));
    return RONDO_OK;
}

static rondo_status for_each_file(const rondo_pack_options *options,
                                  rondo_status (*visit)(const rondo_pack_options *, const char *))
{
    SCOPED_BY(names_free) struct names files = {0}, folders = {0};
    TRY(io_list(options->out, &files, &folders));
    for (int64_t i = 0; i < files.count; i++)
        TRY(visit(options, files.items[i]));
    return RONDO_OK;
}

rondo_status output_prepare(struct pack_job *job)
{
    job->made_out = access(job->options->out, F_OK) != 0;
    TRY(make_folders(job->options->out));
    TRY(lease_take(job->options->out, LEASE_SECONDS, &job->lease));
    TRY(for_each_file(job->options, check_file));
    remove_drafts(job->drafts); /* of a pack that was killed */
    return make_folders(job->drafts);
}

rondo_status output_publish(const struct pack_job *job)
{
    TRY(lease_check(&job->lease));
    TRY(for_each_file(job->options, check_file));
    TRY(for_each_file(job->options, remove_if_shard));
    for (int64_t i = 0; i < job->shards; i++) {
        char draft[PATH_MAX], path[PATH_MAX];
        snprintf(draft, sizeof draft, "%s/%s", job->drafts, shard_name(i, job->shards).text);
        snprintf(path, sizeof path, "%s/%s", job->options->out, shard_name(i, job->shards).text);
        if (rename(draft, path) != 0)
            return FAIL(RONDO_ERROR_IO, "cannot write %s: %s; all ranks must share that folder",
                        path, strerror(errno));
    }
    return RONDO_OK;
}

void output_close(struct pack_job *job)
{
    struct kept_error error; /* checking the lease may set a message of its own */
    error_keep(&error, RONDO_ERROR_IO);
    if (job->lease.open && lease_check(&job->lease) == RONDO_OK)
        remove_drafts(job->drafts);
    lease_release(&job->lease);
    if (job->made_out)
        rmdir(job->options->out); /* which succeeds only if it is empty */
    error_restore(&error);
}
