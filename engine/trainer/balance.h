/* Sharing a step's micro-batches out by how fast the ranks are. Every rank is told the same times
 * and does the same arithmetic on them, so all decide alike with no further exchange. */
#ifndef ENGINE_TRAINER_BALANCE_H
#define ENGINE_TRAINER_BALANCE_H

#include "engine/trainer/batch_schedule.h"

enum { BALANCE_WINDOW = 5 }; /* times of each rank, whose median makes one decision */

struct workload {
    int ranks;
    double *costs;   /* [ranks]: seconds for a whole micro-batch */
    int64_t *shares; /* [ranks]: micro-batches */
    double missing;  /* the fraction that the last rank's last micro-batch falls short by */
};

struct balance {
    double *window;       /* [ranks][BALANCE_WINDOW] of costs */
    int *noted;           /* [ranks]: how much of that is filled */
    int full;             /* ranks that have filled theirs */
    struct workload work; /* with the medians */
    double gap;           /* before the latest move; 0 once the gap after it has been logged */
};

/* Moves micro-batches from the ranks that finish last to those that would finish first. A rank
 * keeps one, so that its speed stays known. Returns whether that shortens the step by more than
 * noise would. */
bool balance_shares(const struct workload *work);

/* (longest - shortest) / longest, of the ranks' compute times. */
double balance_gap(const struct workload *work);

/* Close it also after a failure. */
rondo_status balance_open(const struct batch_schedule *schedule, struct balance *balance);

/* Notes how long a rank computed for in a step. */
void balance_note(struct balance *balance, const struct batch_schedule *schedule, int64_t step,
                  int rank, double seconds);

/* Once every rank's window is full, decides, and empties them. Any new shares begin far enough
 * after step `started` that no rank can have asked for their samples yet. */
void balance_decide(struct balance *balance, struct batch_schedule *schedule, int64_t started,
                    bool logs);

void balance_close(struct balance *balance);

#endif
