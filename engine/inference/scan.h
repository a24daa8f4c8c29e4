/* The outputs of every sample of a data set, across the ranks.
 *
 * A partition cuts the data into batches whatever the number of ranks, and each rank takes whole
 * batches. So nothing is padded, and the outputs have the same bits on any number of ranks. */
#ifndef ENGINE_INFERENCE_SCAN_H
#define ENGINE_INFERENCE_SCAN_H

#include "engine/inference/inference.h"
#include "engine/program/prefetcher.h"

enum partition {
    PARTITION_CONTIGUOUS,  /* each rank reads one range, which suits compressed chunks */
    PARTITION_ROUND_ROBIN, /* batch b goes to rank b % ranks, so results come in the data's order */
};

/* Samples `first` to `first + count - 1`. */
struct sample_range {
    int64_t first, count;
};

/* Valid until the next one is taken. */
struct scanned {
    int64_t sample; /* -1 after the last */
    const float *outputs;
    const void *targets; /* if they are dense, and were asked for */
};

struct scan {
    rondo_dataset *data;
    struct inference inference;
    struct prefetcher prefetcher;
    int64_t samples, batch;
    struct sample_range *ranges;          /* this rank's batches */
    int64_t count;                        /* of those, */
    int64_t requested, started, finished; /* and how far they are */
    float *outputs;                       /* [batch][outputs], of the latest, */
    struct sample_range left;             /* and what scan_next_sample has yet to give of it */
};

/* Collective. `batch` is as for rondo_evaluate. The scan has no samples until they are added. Close
 * it also after a failure. */
rondo_status scan_open(rondo_model *model, rondo_dataset *data, int64_t batch, bool with_targets,
                       struct scan *scan);

/* Adds samples to this rank's, filling up its last batch if they follow that. */
rondo_status scan_add(struct scan *scan, struct sample_range range);

/* Adds this rank's part of all the samples. */
rondo_status scan_add_share(struct scan *scan, enum partition partition);

/* Fills scan->outputs with this rank's next batch. After the last, the count is 0. Fails for
 * outputs that are not finite. */
rondo_status scan_next(struct scan *scan, struct sample_range *range);

/* The same, a sample at a time. */
rondo_status scan_next_sample(struct scan *scan, struct scanned *scanned);

/* Starts again, once the last batch has been taken. */
void scan_rewind(struct scan *scan);

/* With PARTITION_CONTIGUOUS: the samples of a rank, and the most that any has. */
struct sample_range scan_share(const struct scan *scan, int ranks, int rank);
int64_t scan_room(const struct scan *scan, int ranks);

void scan_close(struct scan *scan);

#endif
