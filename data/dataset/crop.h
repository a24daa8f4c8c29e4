/* A sample on its way to the network in three steps: drawing the transform, which reads nothing;
 * fetching the stored pixels that it needs (fetch.h); and applying it to those. */
#ifndef DATA_DATASET_CROP_H
#define DATA_DATASET_CROP_H

#include "data/dataset/sample.h"
#include "data/image/augment.h"

/* All that is random about a sample. The regions are of the network's input, before the flips. */
struct crop {
    struct resampling
        resampling;       /* `to` is the part that lies in the sample; the rest is padding */
    struct region scored; /* the part whose targets count */
    struct flips flips;
    struct effects effects;
    struct box erased; /* in every plane, after the flips; perhaps empty */
};

/* `stored` is all of the whole sample that `sample` is cut from. */
struct crop crop_draw(const rondo_dataset *dataset, int64_t sample, struct region stored,
                      const struct transform *transform);

/* sample_read for a data set that is read `by_region`. */
rondo_status crop_read_pixels(const rondo_dataset *dataset, struct sample_reader *reader,
                              int64_t sample, const struct transform *transform, void *pixels);

/* The dense targets that go with those pixels, which it does not read. */
rondo_status crop_read_targets(const rondo_dataset *dataset, struct sample_reader *reader,
                               int64_t sample, const struct transform *transform, void *targets);

#endif
