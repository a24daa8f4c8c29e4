/* Mixup and cutmix, on batches in host memory.
 *
 * Sample i of a micro-batch of n is paired with sample n - 1 - i, so each pair is mixed in place.
 * One draw serves the whole micro-batch, and depends on the seed, the epoch and its place alone. */
#ifndef DATA_LOADER_MIXUP_H
#define DATA_LOADER_MIXUP_H

#include "data/loader/loader.h"

#include <rondo/train.h>

enum { AUGMENT_MIXING = RONDO_AUGMENT_MIXUP | RONDO_AUGMENT_CUTMIX };

struct mix {
    float weight; /* of a sample's own image, and of its label */
    bool cut;     /* the box comes from the other image; else all pixels are blended */
    int64_t top, bottom, left, right, front, back;
};

struct mix mix_draw(const rondo_train_options *options, const rondo_dataset_info *data,
                    int64_t epoch, int64_t first);

/* Mixes each micro-batch of a request that has been read, or tells its staged jobs how to. A
 * sample's targets take `target_bytes`. A class becomes a struct mixed_label. Dense targets are cut
 * as their pixels are. Floats, which for a task with rows lie in place of the labels, are otherwise
 * blended if both are known. So the micro-batch keeps its number of known targets, and a mask's of
 * each class. */
void mix_request(const rondo_train_options *options, const rondo_dataset_info *data,
                 int64_t target_bytes, int threads, const struct loader_request *request);

#endif
