/* Timing some of a trainer's steps layer by layer and bucket by bucket. */
#ifndef ENGINE_TRAINER_PROFILE_H
#define ENGINE_TRAINER_PROFILE_H

#include "engine/trainer/trace.h"
#include "engine/trainer/trainer.h"

#include <rondo/measure.h>

struct profile {
    rondo_trainer *trainer;
    int64_t to_skip, to_start, to_finish;       /* steps */
    struct bucket_timing_events *timing_events; /* [STEPS_IN_FLIGHT][buckets] */

    int64_t steps, samples; /* of this rank, in the steps that have finished */
    double *pass_seconds;   /* [the program's passes], summed over those */
    int64_t *pass_bytes;    /* the same, of the bytes moved */
    rondo_layer_time *layers;
    int layer_count;
    rondo_bucket_time *buckets;
    struct bucket_cuts cuts;

    struct trace trace;    /* open if it has a path */
    struct event *origin;  /* the trace's time 0 */
    double origin_seconds; /* the same, by clock_seconds */
    int64_t steps_written;
};

/* Each of these accepts NULL, for a trainer with no profile. */

/* Before a step is queued: sets it up to be profiled or not, and says which. */
bool profile_begin_step(struct profile *profile, int64_t step);

/* After a batch has arrived for a profiled step. */
rondo_status profile_note_read(struct profile *profile, int64_t samples);

/* Collective, after a profiled step has finished. */
rondo_status profile_finish_step(struct profile *profile, int64_t step);

/* Collective. Brings the trace's file up to date. */
rondo_status profile_write(struct profile *profile);

/* Ends the trainer's profile, if it has one. */
void profile_destroy(rondo_trainer *trainer);

/* In profile_timeline.c: adds a finished step's spans to the trace. */
rondo_status profile_trace_step(struct profile *profile, int64_t step);

/* In profile_summary.c: derives `layers` and `buckets` from the steps so far. */
void profile_summarize(struct profile *profile);

static inline const char *layer_label(const struct layer *layer)
{
    return layer->name[0] ? layer->name : layer->type->name;
}

static inline struct bucket_timing_events *profile_timing_events(const struct profile *profile,
                                                                 int64_t step)
{
    return profile->timing_events +
           step % STEPS_IN_FLIGHT * profile->trainer->step.buckets.cuts.count;
}

#endif
