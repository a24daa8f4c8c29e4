/* A convolution's source, seen as a matrix of patches. */
#ifndef LAYERS_CONV_CPU_PATCHES_H
#define LAYERS_CONV_CPU_PATCHES_H

#include "layers/batch_norm/cpu_rows.h"
#include "layers/conv/cpu/gemm.h"

#define patches_pitch PER_ISA(patches_pitch)
#define patches_staged_floats PER_ISA(patches_staged_floats)
#define patches_stage PER_ISA(patches_stage)
#define patches_under PER_ISA(patches_under)

/* The matrix has one row for each pixel of a grid, holding the source under that pixel's window. It
 * is never built whole. Pairs are {height, width}. */
struct patches {
    const float *source; /* [batch][extent][pixel_floats] */
    int64_t batch, extent[2], channels;
    int64_t pixel_floats; /* more than `channels` where those are one group's */
    int64_t grid[2];
    /* Tap t of pixel g is at g * step + origin + t * dilation. */
    int64_t taps[2], step[2], origin[2], dilation[2];
    struct applied_norm norm; /* to apply to the source, but not to its padding */
    bool staged_apart;        /* rows share nothing, and lie an odd number of cache lines apart */
};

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
           p->grid[0] == p->extent[0] && p->grid[1] == p->extent[1];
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
