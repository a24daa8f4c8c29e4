/* Turning one stored sample into the image that the network sees. */
#ifndef DATA_DATASET_SAMPLE_H
#define DATA_DATASET_SAMPLE_H

#include "data/dataset/state.h"
#include "data/image/encoded.h"

/* With no augmentation, the transform is evaluation's, and the seed and epoch do not matter. */
struct transform {
    unsigned augment;
    const float *fill;    /* [C], of erased and missing pixels; NULL: black and NaN */
    const float *padding; /* [C], around a crop; NULL: black */
    float limit;          /* if not 0, an array's value of a greater magnitude is refused */
    uint64_t seed;
    int64_t epoch;
};

/* One thread's state, for one data set. Starts zeroed. */
struct sample_reader {
    struct store_reader store;
    struct image_decoder decoder;
    struct buffer whole, converted, scratch;
    struct image decoded; /* an array's latest row, as it was before any resizing */
    int64_t missing;      /* the values of it that were filled in */
};

rondo_status sample_read(const rondo_dataset *dataset, struct sample_reader *reader, int64_t sample,
                         const struct transform *transform, void *pixels, int32_t *label);

/* Sample `pick` of `picks`, one from each of the equal parts of the data; at random within it,
 * since data often repeats its classes. */
int64_t sample_pick(int64_t samples, int64_t picks, int64_t pick);

void sample_reader_free(struct sample_reader *reader);

#endif
