#include "layers/conv/cpu_conv.h"

#include "core/parallel.h"

/* Covers a run of up to twice `piece` floats, and at least `piece`, with two copies. */
SIMD_INLINE void copy_both_ends(float *to, const float *from, int64_t count, int64_t piece)
{
    memcpy(to, from, (size_t)piece * sizeof *to);
    memcpy(to + count - piece, from + count - piece, (size_t)piece * sizeof *to);
}

/* Runs here are short, and a call to memcpy for each would cost as much as the copy. */
SIMD_INLINE void copy_run(float *to, const float *from, int64_t count)
{
    if (count >= LANES) {
        for (int64_t i = 0; i < count - LANES; i += LANES)
            vec_store(to + i, vec_load(from + i));
        vec_store(to + count - LANES, vec_load(from + count - LANES));
    } else if (count >= 8) {
        copy_both_ends(to, from, count, 8);
    } else if (count >= 4) {
        copy_both_ends(to, from, count, 4);
    } else if (count >= 2) {
        copy_both_ends(to, from, count, 2);
    } else {
        *to = *from;
    }
}

/* One row of a window is one run of the source. Clips each to the image and to the block. */
SIMD_INLINE void gather_pixel(const struct patches *p, const float *image, int64_t top,
                              int64_t left, int64_t first, int64_t count, float *to)
{
    const int64_t run = p->taps[1] * p->channels, pitch = p->extent[1] * p->channels;
    const int64_t skip = max64(0, -left) * p->channels;
    const int64_t stop = min64(p->taps[1], p->extent[1] - left) * p->channels;
    const int64_t first_tap = max64(0, -top), end_tap = min64(p->taps[0], p->extent[0] - top);
    if (skip > 0 || stop < run || first_tap > 0 || end_tap < p->taps[0])
        memset(to, 0, (size_t)count * sizeof *to);
    for (int64_t r = first_tap; r < end_tap; r++) {
        const int64_t begin = max64(r * run + skip, first),
                      end = min64(r * run + stop, first + count);
        if (begin < end)
            copy_run(to + begin - first,
                     image + ((top + r) * pitch + left * p->channels + begin - r * run),
                     end - begin);
    }
}

/* Most windows lie inside the image and are wanted whole, which needs no clipping. */
SIMD_INLINE bool gather_whole_pixel(const struct patches *p, const float *image, int64_t top,
                                    int64_t left, int64_t count, float *to)
{
    const int64_t run = p->taps[1] * p->channels, pitch = p->extent[1] * p->channels;
    if (count != p->taps[0] * run || top < 0 || left < 0 || top + p->taps[0] > p->extent[0] ||
        left + p->taps[1] > p->extent[1])
        return false;
    const float *from = image + top * pitch + left * p->channels;
    for (int64_t r = 0; r < p->taps[0]; r++)
        copy_run(to + r * run, from + r * pitch, run);
    return true;
}

/* With dilation or groups, each tap is a run of its own. */
static void gather_spaced_pixel(const struct patches *p, const float *image, int64_t top,
                                int64_t left, int64_t first, int64_t count, float *to)
{
    memset(to, 0, (size_t)count * sizeof *to);
    for (int64_t r = 0, at = 0; r < p->taps[0]; r++) {
        for (int64_t s = 0; s < p->taps[1]; s++, at += p->channels) {
            const int64_t h = top + r * p->dilation[0], w = left + s * p->dilation[1];
            const int64_t begin = max64(at, first), end = min64(at + p->channels, first + count);
            if (begin < end && h >= 0 && h < p->extent[0] && w >= 0 && w < p->extent[1])
                copy_run(to + begin - first,
                         image + (h * p->extent[1] + w) * p->pixel_floats + begin - at,
                         end - begin);
        }
    }
}

void patches_gather(const struct patches *patches, struct block block, float *to)
{
    const struct patches p = *patches;
    const int64_t image_floats = p.extent[0] * p.extent[1] * p.pixel_floats;
    const bool spaced = p.dilation[0] > 1 || p.dilation[1] > 1 || p.pixel_floats > p.channels;
    int64_t w = block.first_row % p.grid[1], h = block.first_row / p.grid[1] % p.grid[0];
    const float *image = p.source + block.first_row / (p.grid[0] * p.grid[1]) * image_floats;
    for (int64_t row = 0; row < block.rows; row++, to += block.stride) {
        if (block.channels % LANES != 0)
            vec_store(to + block.channels / LANES * LANES, (vec){0});
        const int64_t top = h * p.step[0] + p.origin[0], left = w * p.step[1] + p.origin[1];
        if (spaced)
            gather_spaced_pixel(patches, image, top, left, block.first_channel, block.channels, to);
        else if (!gather_whole_pixel(&p, image, top, left, block.channels, to))
            gather_pixel(&p, image, top, left, block.first_channel, block.channels, to);
        if (++w < p.grid[1])
            continue;
        w = 0;
        if (++h == p.grid[0]) {
            h = 0;
            image += image_floats;
        }
    }
}

/* Packs one tap of one panel: [channels][width]. */
static void pack_tap(const struct filter *filter, const float *from, int64_t outputs, int64_t width,
                     float *to)
{
    const int64_t channel_step = filter->channel_step, output_step = filter->output_step;
    if (outputs < width)
        memset(to, 0, (size_t)(filter->channels * width) * sizeof *to);
    if (output_step == 1) {
        for (int64_t c = 0; c < filter->channels; c++)
            copy_run(to + c * width, from + c * channel_step, outputs);
        return;
    }
    /* A transpose, by whole cache lines of the source, whose rows may all share one cache set. */
    for (int64_t first = 0; first < filter->channels; first += CACHE_LINE_FLOATS) {
        const int64_t end = min64(filter->channels, first + CACHE_LINE_FLOATS);
        for (int64_t k = 0; k < outputs; k++) {
            UNROLLED
            for (int64_t c = first; c < end; c++)
                to[c * width + k] = from[c * channel_step + k * output_step];
        }
    }
}

void filter_pack(const struct filter *filter, int threads, float *packed)
{
    const int64_t taps = filter->taps[0] * filter->taps[1], width = packed_width(filter->outputs);
    const int64_t items = ceil_div(filter->outputs, PANEL) * taps;
    PARALLEL_FOR(threads)
    for (int64_t item = 0; item < items; item++) {
        const int64_t first = item / taps * PANEL, tap = item % taps;
        const float *from = filter->first + first * filter->output_step +
                            tap / filter->taps[1] * filter->tap_step[0] +
                            tap % filter->taps[1] * filter->tap_step[1];
        pack_tap(filter, from, min64(PANEL, filter->outputs - first), width,
                 packed + item * filter->channels * width);
    }
}

void epilogue_run(const struct epilogue *epilogue, float *y, struct block block, int64_t index)
{
    if (epilogue->affine)
        affine_apply(epilogue->affine, epilogue->tail, y, epilogue->residual, y, block);
    if (epilogue->partials)
        moments_of_block(y, block, epilogue->partials + index * PARTIAL_ROWS * block.stride);
}

void splits_join(float *dw, const float *copies, int64_t splits, int64_t floats, int threads)
{
    const int64_t block = 1024;
    if (splits == 1)
        return;
    PARALLEL_FOR(threads)
    for (int64_t first = 0; first < floats; first += block) {
        const int64_t end = min64(floats, first + block);
        for (int64_t copy = 0; copy < splits - 1; copy++) {
            for (int64_t i = first; i < end; i++)
                dw[i] += copies[copy * floats + i];
        }
    }
}
