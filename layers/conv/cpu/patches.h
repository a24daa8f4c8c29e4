/* A convolution's source, seen as a matrix of patches. */
#ifndef LAYERS_CONV_CPU_PATCHES_H
#define LAYERS_CONV_CPU_PATCHES_H

#include "layers/batch_norm/cpu_rows.h"
#include "layers/conv/cpu/gemm.h"

#define patches_pitch PER_ISA(patches_pitch)
#define patches_staged_floats PER_ISA(patches_staged_floats)
#define patches_stage PER_ISA(patches_stage)
#define patches_under PER_ISA(patches_under)

/* The window along a volume's depth, in the terms of struct patches. An image has 1 of each, and an
 * origin of 0. */
struct planes {
    int64_t extent, grid, taps, step, origin, dilation;
};

/* The matrix has one row for each pixel of a grid, holding the source under that pixel's window. It
 * is never built whole. Pairs are {height, width}.
 *
 * Each plane of a volume's grid counts as an image, whose channels are those of all the source's
 * planes under its window. So the algorithms are 2-D, and only their loads know of depth. */
struct patches {
    const float *source; /* [samples][depth.extent][extent][pixel_floats] */
    struct planes depth;
    int64_t batch; /* of images: samples x depth.grid */
    int64_t extent[2];
    int64_t channels;       /* depth.taps x plane_channels */
    int64_t plane_channels; /* that are read of each of the source's pixels */
    int64_t pixel_floats;   /* more than that where those are one group's */
    int64_t grid[2];
    /* Tap t of pixel g is at g * step + origin + t * dilation. */
    int64_t taps[2], step[2], origin[2], dilation[2];
    struct applied_norm norm;   /* to apply to the source, but not to its padding */
    bool staged_apart;          /* rows share nothing, and lie an odd number of cache lines apart */
    enum cpu_products products; /* in which the direct algorithm multiplies them */
};

/* The window along the height (0) or the width (1). */
static inline struct planes patches_axis(const struct patches *p, int axis)
{
    return (struct planes){p->extent[axis], p->grid[axis],   p->taps[axis],
                           p->step[axis],   p->origin[axis], p->dilation[axis]};
}

static inline int64_t patches_rows(const struct patches *patches)
{
    return patches->batch * patches->grid[0] * patches->grid[1];
}

static inline int64_t patches_taps(const struct patches *patches)
{
    return patches->taps[0] * patches->taps[1];
}

static inline int64_t patches_columns(const struct patches *patches)
{
    return patches_taps(patches) * patches->channels;
}

/* Whether each row lies over one pixel of the source, in order, as for a 1x1 convolution. */
static inline bool patches_are_pixels(const struct patches *p)
{
    return patches_taps(p) * p->step[0] * p->step[1] == 1 && !p->origin[0] && !p->origin[1] &&
           p->grid[0] == p->extent[0] && p->grid[1] == p->extent[1] &&
           p->depth.taps * p->depth.step == 1 && !p->depth.origin &&
           p->depth.grid == p->depth.extent;
}

/* The source's plane, counted through the batch, under an image's tap `tap`; -1 in the padding. */
static inline int64_t patches_plane(const struct patches *p, int64_t image, int64_t tap)
{
    const struct planes *depth = &p->depth;
    const int64_t z = image % depth->grid * depth->step + depth->origin + tap * depth->dilation;
    return z < 0 || z >= depth->extent ? -1 : image / depth->grid * depth->extent + z;
}

/* A run of an image's channels that come from one plane. */
struct channel_run {
    int64_t tap, first, count; /* `first` is counted within the plane */
};

/* The longest that begins at channel `begin`, and ends by `end`. */
static inline struct channel_run patches_channel_run(const struct patches *p, int64_t begin,
                                                     int64_t end)
{
    const int64_t first = begin % p->plane_channels;
    return (struct channel_run){begin / p->plane_channels, first,
                                min64(end - begin, p->plane_channels - first)};
}

/* *Staging* copies some channels of some rows into the cache. A staged row is [taps across][taps
 * down][channels]. In that order, neighbouring windows can share the columns of taps in which they
 * overlap, so a 7x7 window with a step of 2 takes 14 copies and not 49. */

/* The distance between the staged rows of neighbouring pixels. */
int64_t patches_pitch(const struct patches *patches, int64_t channels);

/* Room for any `rows` rows, of up to `channels` channels. */
int64_t patches_staged_floats(const struct patches *patches, int64_t rows, int64_t channels);

/* Row i of the block then begins at staged[at[i]], a multiple of the pitch. Returns how many
 * pitches they take. */
int64_t patches_stage(const struct patches *patches, struct block block, float *staged,
                      int64_t *at);

/* The source that staging a block would read, roughly; nothing for rows past the last. */
struct lookahead patches_under(const struct patches *patches, struct block block);

#endif
