/* What the parts of a running pack share. */
#ifndef DATA_PACK_JOB_H
#define DATA_PACK_JOB_H

#include "core/os/lease.h"
#include "data/pack/source.h"
#include "data/pack/writer.h"

struct pack_job {
    const rondo_pack_options *options;
    rondo_group *group;
    struct source *source;
    int64_t shards;
    rondo_pack_progress progress; /* of all ranks, as of the last round */
    struct names skipped;         /* by this rank: what was wrong with each */
    char *drafts;                 /* the hidden folder in which shards wait for each other */
    struct lease lease;           /* rank 0's, on the output folder */
    bool made_out, told_of_alpha, told_of_turn;
};

/* Reports progress while this rank has `done` of its shard's samples behind it. */
void pack_report(const struct pack_job *job, int64_t done);

/* Adds a sample's file name and its row of targets to the shard's, if the source has them. */
rondo_status pack_name(const struct pack_job *job, int64_t sample, struct shard_content *content);

/* Reads, checks and perhaps shrinks these photos, on all threads. */
rondo_status pack_photos(struct pack_job *job, int64_t first, int64_t count,
                         struct shard_content *content);

/* For rank 0 alone, once job->drafts is named. Closing removes whatever was not published. */
rondo_status output_prepare(struct pack_job *job);
rondo_status output_publish(const struct pack_job *job);
void output_close(struct pack_job *job);

#endif
