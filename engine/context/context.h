#ifndef ENGINE_CONTEXT_CONTEXT_H
#define ENGINE_CONTEXT_CONTEXT_H

#include "comm/buckets.h"

struct rondo_context {
    rondo_group *group;
    struct device *device;
    rondo_context_options settings;
    char isa[16];
    rondo_placement placement;   /* this rank's */
    rondo_placement *placements; /* [ranks] */
    int device_sharers;          /* ranks on this rank's device, itself included */
    bool gpus_are_exclusive;     /* every rank has a whole GPU to itself, as NCCL needs */
    bool has_spare_core;         /* of this rank's share, beyond those that compute */
    int users;                   /* models and networks, each of which closes it once more */

    void *caller_stream; /* see stream_interop.h */
    struct event *handover;
    struct buckets buckets; /* of rondo_all_reduce, over `piece` */
    float *piece;
};

/* This rank's part of its device's free memory. */
rondo_status context_available_bytes(const rondo_context *context, int64_t *bytes);

/* As rondo_group_agree, except that a failed device, whose rank may be out of step with the others,
 * does not wait for them. */
rondo_status context_agree(const rondo_context *context, rondo_status status);

/* What all-reduces gradients. */
const struct collective_ops *context_transport(const rondo_context *context);

/* After the group has shrunk, with every other all-reduce closed: forgets the old ranks' transport,
 * and then, collectively, learns where the new ones run. They keep their threads and devices. */
rondo_status context_regroup(rondo_context *context);

/* Whether this rank speaks for all of them in the log. */
bool context_is_root(const rondo_context *context);

/* By their devices' names after the first word, which holds a GPU's number. */
static inline bool same_kind_of_processor(const rondo_placement *a, const rondo_placement *b)
{
    return strcmp(a->device + strcspn(a->device, " "), b->device + strcspn(b->device, " ")) == 0;
}

#endif
