/* Turning one stored sample into the image that the network sees. */
#ifndef DATA_SAMPLE_H
#define DATA_SAMPLE_H

#include "data/dataset_state.h"
#include "data/image/photo.h"

/* With no augmentation, the view is evaluation's, and the rest does not matter. */
struct view {
    unsigned augment;
    const float *erase_fill;
    uint64_t seed;
    int64_t epoch;
};

/* One thread's state, for one data set. Starts zeroed. */
struct sample_reader {
    struct store_reader store;
    struct photo_decoder decoder;
    struct buffer whole, scratch;
};

rondo_status sample_read(const rondo_dataset *dataset, struct sample_reader *reader, int64_t sample,
                         const struct view *view, void *pixels, int32_t *label);

void sample_reader_free(struct sample_reader *reader);

#endif
