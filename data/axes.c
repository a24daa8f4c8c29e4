#include "data/axes.h"

#include "util/numeric.h"

#include <string.h>

static const char spatial_letters[] = "dhw";

const char *layout_word(rondo_layout layout)
{
    static const char *const words[] = {"",      "nhwc", "nchw", "ncwh", "nlc", "ncl",  "ndhwc",
                                        "ncdhw", "lc",   "cl",   "hwc",  "chw", "dhwc", "cdhw"};
    return (unsigned)layout < COUNT_OF(words) ? words[layout] : NULL;
}

struct axes_name layout_axes(rondo_layout layout)
{
    struct axes_name axes = axes_without(layout_word(layout), ' ');
    char *length = strchr(axes.letters, 'l');
    if (length)
        *length = 'w';
    return axes;
}

struct axes_name axes_without(const char *axes, char letter)
{
    struct axes_name result = {""};
    for (int count = 0; *axes && count < MAX_AXES; axes++) {
        if (*axes != letter)
            result.letters[count++] = *axes;
    }
    return result;
}

int64_t axes_spatial_dims(const char *axes)
{
    return !!strchr(axes, 'd') + !!strchr(axes, 'h') + !!strchr(axes, 'w');
}

int64_t axes_size(const char *axes, const int64_t *dims, char letter)
{
    const char *found = strchr(axes, letter);
    return found ? dims[found - axes] : 1;
}

struct region axes_region(const char *axes, const int64_t *dims)
{
    return region_sized(axes_size(axes, dims, 'd'), axes_size(axes, dims, 'h'),
                        axes_size(axes, dims, 'w'));
}

struct hyperslab axes_select(const char *axes, int64_t row, int64_t rows, struct region box,
                             int64_t channels)
{
    struct hyperslab slab = {.rank = (int)strlen(axes)};
    for (int i = 0; i < slab.rank; i++) {
        const char *spatial = strchr(spatial_letters, axes[i]);
        slab.start[i] = spatial ? box.start[spatial - spatial_letters] : axes[i] == 'n' ? row : 0;
        slab.size[i] = spatial          ? box.size[spatial - spatial_letters]
                       : axes[i] == 'n' ? rows
                                        : max64(1, channels);
    }
    return slab;
}

struct steps axes_steps(const char *axes, const int64_t *dims)
{
    struct steps steps = {0};
    int64_t step = 1;
    for (int i = (int)strlen(axes) - 1; i >= 0; step *= dims[i--]) {
        const char *spatial = strchr(spatial_letters, axes[i]);
        if (spatial)
            steps.spatial[spatial - spatial_letters] = step;
        if (axes[i] == 'c')
            steps.channel = step;
    }
    return steps;
}
