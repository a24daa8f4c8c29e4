/* The transform stage on a GPU: what the loader tells it of each sample, and its kernels. It gives
 * the bytes that the host's transform would give from the same pixels. */
#ifndef DATA_LOADER_TRANSFORM_H
#define DATA_LOADER_TRANSFORM_H

#include "core/device.h"
#include "data/image/effects.h"

enum source_place {
    SOURCE_STAGED,   /* uploaded with its batch */
    SOURCE_RESIDENT, /* in the GPU's copy of the whole data set */
    SOURCE_DECODED,  /* by the GPU, from a JPEG */
    SOURCE_PLACES
};

struct rectangle {
    int top, bottom, left, right;
};

/* The steps come in the order of the fields. */
struct transform_job {
    enum source_place place;
    int64_t source, pitch; /* in bytes: of pixel (0, 0) from the place's start, and between rows */
    /* The staged filters of a resize: int32 first rows [H] and columns [W], then float weights
     * [H][row_taps] and [W][column_taps]. With no taps, the source has the size of the result. */
    int64_t filters;
    int row_taps, column_taps;
    int down, right; /* pixel (y, x) becomes the old (y + down, x + right), or black */
    bool transposed, upside_down, mirrored;
    struct effects effects;
    struct rectangle erased;
    int partner; /* the sample that it is mixed with, or itself */
    bool cuts;   /* they exchange `cut`, and are otherwise blended */
    struct rectangle cut;
    float own_weight;
};

/* All pointers are to the GPU's memory. */
struct transform_batch {
    const struct transform_job *jobs;
    const uint8_t *places[SOURCE_PLACES];
    const uint8_t *erased_colour; /* [C] */
    uint8_t *images, *scratch;    /* [count,H,W,C]; only effects need the second */
    int count, height, width, channels;
};

/* A JPEG in host memory, and where its RGB pixels go among the decoded ones. */
struct jpeg_job {
    const uint8_t *file;
    int64_t bytes, place, pitch;
};

struct gpu_decoder;

/* Under the name "transform". Their work goes on the upload stream. */
struct transform_kernels {
    rondo_status (*transform)(struct device *, const struct transform_batch *batch);
    /* Fails with RONDO_ERROR_UNAVAILABLE without nvJPEG. Close it also after a failure. */
    rondo_status (*decoder_open)(struct device *, struct gpu_decoder **decoder, bool *in_hardware);
    /* The files stay in place until the stream is done. A failure is RONDO_ERROR_INPUT. */
    rondo_status (*decode)(struct gpu_decoder *decoder, const struct jpeg_job *jobs, int count,
                           uint8_t *decoded);
    void (*decoder_close)(struct gpu_decoder *decoder); /* accepts NULL */
};

#endif
