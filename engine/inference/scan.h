/* The logits of every sample of a data set, exactly once, across the ranks.
 *
 * The data is cut into batches whatever the number of ranks, and each rank takes whole batches. So
 * nothing is padded, and the logits have the same bits on any number of ranks. */
#ifndef ENGINE_INFERENCE_SCAN_H
#define ENGINE_INFERENCE_SCAN_H

#include "engine/inference/inference.h"
#include "engine/program/prefetcher.h"

enum partition {
    PARTITION_CONTIGUOUS,  /* each rank reads one range, which suits compressed chunks */
    PARTITION_ROUND_ROBIN, /* batch b goes to rank b % ranks, so results come in the data's order */
};

struct scan {
    rondo_dataset *data;
    struct inference inference;
    struct prefetcher prefetcher;
    int64_t samples, batch;
    int64_t first, stride, count;         /* this rank's batches are first + i x stride */
    int64_t requested, started, finished; /* of those */
    float *logits;                        /* [batch][classes], of the latest */
};

/* Samples `first` to `first + count - 1`. */
struct sample_range {
    int64_t first, count;
};

/* Collective. `batch` is as for rondo_evaluate. Close it also after a failure. */
rondo_status scan_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                       enum partition partition, struct scan *scan);

/* Fills scan->logits with this rank's next batch. After the last, the count is 0. */
rondo_status scan_next(struct scan *scan, struct sample_range *range);

/* Starts again, once the last batch has been taken. */
void scan_rewind(struct scan *scan);

/* The samples of a batch, counted through all ranks; none for one past the end. */
struct sample_range scan_range(const struct scan *scan, int64_t batch);

/* With PARTITION_CONTIGUOUS: the samples of a rank, and the most that any has. */
struct sample_range scan_share(const struct scan *scan, int ranks, int rank);
int64_t scan_room(const struct scan *scan, int ranks);

/* Fails if a sample's logits are not finite. */
rondo_status scan_check(const struct scan *scan, int64_t sample, const float *logits);

void scan_close(struct scan *scan);

#endif
