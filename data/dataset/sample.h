/* Turning one stored sample into the image that the network sees. */
#ifndef DATA_DATASET_SAMPLE_H
#define DATA_DATASET_SAMPLE_H

#include "core/random.h"
#include "data/dataset/state.h"
#include "data/image/augment.h"
#include "data/image/encoded.h"
#include "data/image/resample.h"

/* Outside training and with no augmentation, the transform is evaluation's, and the seed and epoch
 * do not matter. */
struct transform {
    unsigned augment;
    const float *fill;    /* [C], of erased and missing pixels; NULL: black and NaN */
    const float *padding; /* [C], around a crop; NULL: black */
    float limit;          /* if not 0, an array's value of a greater magnitude is refused */
    uint64_t seed;
    int64_t epoch;
    bool training; /* a crop's place is random */
    struct augment_strengths strengths;
};

static inline struct random transform_random(const struct transform *transform, int64_t sample)
{
    return random_stream(transform->seed, RANDOM_AUGMENT, (uint64_t)transform->epoch,
                         (uint64_t)sample);
}

/* One thread's state, for one data set. Starts zeroed. */
struct sample_reader {
    struct store_reader store;
    struct image_decoder decoder;
    struct buffer whole, converted, scratch, fetched, resampled;
    struct resampler resampler;
    struct image decoded; /* an array's latest row, as it was before any resizing */
    int64_t missing;      /* the values of it that were filled in */
};

/* A sample's stored pixels, and all that was drawn for it. */
struct fetched {
    struct image source; /* with the input's channels and type; valid until the reader's next use */
    bool resized;        /* from `box`; otherwise the source has the input's size */
    struct box box;
    struct augmentation augmentation;
};

/* For a data set that is not read by region. The source may be put in `room`, which has the input's
 * shape. With `may_defer`, it gets no pixels if a GPU can have them without the host: those of an
 * array of the input's size, or of the JPEG that the reader's decoder has begun. */
rondo_status sample_fetch(const rondo_dataset *dataset, struct sample_reader *reader,
                          int64_t sample, const struct transform *transform, bool may_defer,
                          struct image room, struct fetched *fetched);

/* decode_header for a row of a shard of photos. The decoder then has the data set's cache. */
rondo_status sample_begin_photo(const rondo_dataset *dataset, struct sample_reader *reader,
                                struct place place, struct image_shape *shape);

/* Asks the processor for what reading a small sample will wait for. */
void sample_prefetch(const rondo_dataset *dataset, int64_t sample);

/* Fetches a sample, and transforms it on the host. */
rondo_status sample_read(const rondo_dataset *dataset, struct sample_reader *reader, int64_t sample,
                         const struct transform *transform, void *pixels, int32_t *label);

/* The steps from an array's decoded values to the network's, for whole rows and for boxes. */

static inline bool sample_is_masked(const rondo_dataset *dataset, struct decoding decoding)
{
    return decoding.packing || dataset->preprocessing.fill;
}

/* The message of a failure names no file. */
rondo_status sample_check_values(const rondo_dataset *dataset, const struct transform *transform,
                                 struct image image, bool masked);

/* For convert_pixels. */
float sample_white(const rondo_dataset *dataset, struct decoding decoding);

static inline bool sample_needs_converting(struct decoding decoding, float white,
                                           struct image_shape wanted)
{
    return !image_same_pixels(decoding.shape, wanted) ||
           (wanted.type == RONDO_PIXEL_FLOAT && white != 1);
}

/* Returns how many were filled. With nothing to fill them with, they stay NaN unless the image is
 * about to be `resampled`. */
int64_t sample_fill_missing(const rondo_dataset *dataset, const struct transform *transform,
                            bool resampled, struct image image);

/* Sample `pick` of `picks`, one from each of the equal parts of the data; at random within it,
 * since data often repeats its classes. */
int64_t sample_pick(int64_t samples, int64_t picks, int64_t pick);

void sample_reader_free(struct sample_reader *reader);

#endif
