/* A thread takes a *band* of the result's rows, one vector of channels at a time. It stages that
 * vector of the source's lines, with their padding, so that each tap reads consecutive vectors
 * under consecutive pixels, whatever the stride. A table of each row's taps then drives one inner
 * loop for all three passes and any window.
 *
 * A group of g channels is staged g times. Copy i has the group's channel i in all of its lanes, so
 * that it is one more tap. */
#include "layers/conv/cpu/depthwise.h"

#include "core/parallel.h"
#include "layers/conv/cpu/depthwise_tiles.h"
#include "layers/window.h"

enum {
    BAND_FLOATS = 40960, /* of a tensor; two bands of two tensors fit the second-level cache */
    SPLIT_PIXELS = 1024,
};

/* A *run* is one phase of one row of the result. Its taps end at this index of the table. */
typedef int64_t run_end;

struct plan {
    const struct depthwise *task;
    struct planes axes[AXES];
    int64_t source[AXES], result[AXES]; /* extents */
    int64_t channels, taps;             /* taps count the staged copies */
    int64_t band_rows, plane_bands, bands, band_lines;
    /* The stride parts a line into phases: the source's in forward, and the result's in backward.
     * With j = w + lead, pixel w is staged at vector j % phases * pitch + j / phases of its line.
     */
    int64_t source_phases, result_phases, lead, pitch, line_floats;
    int64_t weight_step;                     /* the weights are packed as [taps][weight_step] */
    int64_t ends_at, taps_at, thread_floats; /* in a thread's scratch, after the stage */
};

static int64_t reach_of(const struct planes *axis)
{
    return (axis->taps - 1) * axis->dilation;
}

static void plan_lines(struct plan *plan)
{
    const struct planes *across = &plan->axes[AXIS_WIDTH];
    const int64_t overhang = reach_of(across) / across->step;
    const bool backward = plan->task->backward;
    plan->source_phases = backward ? 1 : across->step;
    plan->result_phases = backward ? across->step : 1;
    plan->lead = backward ? overhang : -across->origin;
    const int64_t reached = backward ? (across->extent - 1 - across->origin) / across->step + 1 : 0;
    plan->pitch = overhang + max64(across->grid, reached);
    plan->line_floats = plan->task->group_channels * plan->source_phases * plan->pitch * LANES;
}

/* A band has at least as many lines of its own as it shares with the next. */
static void plan_bands(struct plan *plan)
{
    const struct planes *down = &plan->axes[AXIS_HEIGHT];
    const bool backward = plan->task->backward;
    const int64_t height = plan->result[AXIS_HEIGHT], step = backward ? 1 : down->step;
    const int64_t pixels = max64(step * plan->source[AXIS_WIDTH], plan->result[AXIS_WIDTH]);
    const int64_t most = max64(BAND_FLOATS / (pixels * plan->channels), reach_of(down) / step);
    plan->band_rows = even_part(height, max64(1, most), 1);
    plan->plane_bands = ceil_div(height, plan->band_rows);
    plan->bands = plan->task->x.batch / plan->axes[AXIS_DEPTH].grid * plan->result[AXIS_DEPTH] *
                  plan->plane_bands;
    const int64_t span = (plan->band_rows - 1) * step + reach_of(down);
    plan->band_lines = min64(plan->source[AXIS_HEIGHT], (backward ? span / down->step : span) + 1);
}

static struct plan plan_of(const struct depthwise *task)
{
    const struct patches *x = &task->x;
    struct plan plan = {
        .task = task,
        .axes = {x->depth, patches_axis(x, 0), patches_axis(x, 1)},
        .channels = x->plane_channels,
        .taps = x->depth.taps * patches_taps(x) * task->group_channels,
        .weight_step = spread_stride(x->plane_channels),
    };
    for (int axis = 0; axis < AXES; axis++) {
        plan.source[axis] = task->backward ? plan.axes[axis].grid : plan.axes[axis].extent;
        plan.result[axis] = task->backward ? plan.axes[axis].extent : plan.axes[axis].grid;
    }
    plan_lines(&plan);
    plan_bands(&plan);
    plan.ends_at = round_up(x->depth.taps * plan.band_lines * plan.line_floats, CACHE_LINE_FLOATS);
    plan.taps_at = plan.ends_at + table_floats(plan.band_rows * plan.result_phases);
    plan.thread_floats = plan.taps_at + table_floats(2 * plan.band_rows * plan.taps);
    return plan;
}

/* A line that is mostly padding is not worth staging. */
bool depthwise_applies(const struct patches *x, int64_t group_channels)
{
    const struct planes across = patches_axis(x, 1);
    return LANES % group_channels == 0 &&
           across.grid * across.step + reach_of(&across) <= 4 * across.extent + 1024;
}

int64_t depthwise_row_blocks(const struct depthwise *task)
{
    return plan_of(task).bands;
}

static int64_t split_count(const struct plan *plan)
{
    const int64_t worth = ceil_div(patches_rows(&plan->task->x), SPLIT_PIXELS);
    return min64(ITEMS_WANTED, min64(worth, plan->bands));
}

/* Each thread's part, then the packed weights, or their gradient for each split. */
int64_t depthwise_scratch(const struct depthwise *task)
{
    const struct plan plan = plan_of(task);
    return task->threads * plan.thread_floats + split_count(&plan) * plan.taps * plan.weight_step;
}

/* Where a tap of the result's position `at` lies in the source, which may be in the padding. False
 * if it falls between the pixels of a strided dy. */
static bool find_source(const struct plan *plan, int axis, int64_t at, int64_t tap, int64_t *found)
{
    const struct planes *window = &plan->axes[axis];
    const int64_t offset = window->origin + tap * window->dilation;
    *found = plan->task->backward ? (at - offset) / window->step : at * window->step + offset;
    return !plan->task->backward || *found * window->step == at - offset;
}

static bool find_inside(const struct plan *plan, int axis, int64_t at, int64_t tap, int64_t *found)
{
    return find_source(plan, axis, at, tap, found) && *found >= 0 && *found < plan->source[axis];
}

struct band {
    int64_t sample, z;
    int64_t top, rows;         /* of the result's plane */
    int64_t first_line, lines; /* of each of the source's planes under it */
    struct block block;
};

static struct band band_at(const struct plan *plan, int64_t index, int64_t first_channel,
                           int64_t channels)
{
    const struct planes *down = &plan->axes[AXIS_HEIGHT];
    const int64_t *result = plan->result, plane = index / plan->plane_bands;
    struct band band = {plane / result[AXIS_DEPTH], plane % result[AXIS_DEPTH],
                        .top = index % plan->plane_bands * plan->band_rows};
    band.rows = min64(plan->band_rows, result[AXIS_HEIGHT] - band.top);
    const int64_t bottom = band.top + band.rows - 1;
    int64_t first = band.top * down->step + down->origin;
    int64_t last = bottom * down->step + down->origin + reach_of(down);
    if (plan->task->backward) {
        first = ceil_div(band.top - down->origin - reach_of(down), down->step);
        last = (bottom - down->origin) / down->step;
    }
    band.first_line = max64(0, first);
    band.lines = max64(0, min64(last + 1, plan->source[AXIS_HEIGHT]) - band.first_line);
    band.block = (struct block){(plane * result[AXIS_HEIGHT] + band.top) * result[AXIS_WIDTH],
                                band.rows * result[AXIS_WIDTH], first_channel,
                                min64(channels, plan->channels - first_channel), plan->channels};
    return band;
}

/* The band's first line under a tap in depth, or NULL if it has none. */
static const float *lines_under(const struct plan *plan, const struct band *band, int64_t tap)
{
    const int64_t *source = plan->source;
    int64_t z = 0;
    if (band->lines == 0 || !find_inside(plan, AXIS_DEPTH, band->z, tap, &z))
        return NULL;
    const int64_t line = (band->sample * source[AXIS_DEPTH] + z) * source[AXIS_HEIGHT];
    return plan->task->source + (line + band->first_line) * source[AXIS_WIDTH] * plan->channels;
}

/* Appends the taps that reach a phase of a row from one staged line. `first` has the line's offset,
 * and the weights' for its first tap. */
static struct tap *list_line(const struct plan *plan, int64_t phase, struct tap first,
                             struct tap *taps)
{
    const int64_t copies = plan->task->group_channels, phases = plan->source_phases;
    for (int64_t s = 0, w = 0; s < plan->axes[AXIS_WIDTH].taps; s++) {
        if (!find_source(plan, AXIS_WIDTH, phase, s, &w))
            continue;
        const int64_t j = w + plan->lead, vector = j % phases * plan->pitch + j / phases;
        const int64_t weight = s * plan->axes[AXIS_DEPTH].taps * copies;
        for (int64_t i = 0; i < copies; i++)
            *taps++ = (struct tap){first.staged + (i * phases * plan->pitch + vector) * LANES,
                                   first.weight + (weight + i) * plan->weight_step};
    }
    return taps;
}

/* Lines of padding have no taps. */
static struct tap *list_run(const struct plan *plan, const struct band *band, int64_t row,
                            int64_t phase, struct tap *taps)
{
    const struct planes *axes = plan->axes;
    const int64_t tap_floats = plan->task->group_channels * plan->weight_step;
    for (int64_t t = 0, z = 0; t < axes[AXIS_DEPTH].taps; t++) {
        if (!find_inside(plan, AXIS_DEPTH, band->z, t, &z))
            continue;
        for (int64_t r = 0, h = 0; r < axes[AXIS_HEIGHT].taps; r++) {
            if (!find_inside(plan, AXIS_HEIGHT, row, r, &h))
                continue;
            const struct tap first = {
                (t * plan->band_lines + h - band->first_line) * plan->line_floats,
                (r * axes[AXIS_WIDTH].taps * axes[AXIS_DEPTH].taps + t) * tap_floats};
            taps = list_line(plan, phase, first, taps);
        }
    }
    return taps;
}

static int64_t run_phases(const struct plan *plan)
{
    return min64(plan->result_phases, plan->result[AXIS_WIDTH]);
}

static void list_taps(const struct plan *plan, const struct band *band, run_end *ends,
                      struct tap *taps)
{
    struct tap *end = taps;
    for (int64_t row = band->top; row < band->top + band->rows; row++) {
        for (int64_t phase = 0; phase < run_phases(plan); phase++) {
            end = list_run(plan, band, row, phase, end);
            *ends++ = end - taps;
        }
    }
}

/* The pixels of one phase of each of a plane's lines. */
struct staging {
    const float *from;
    float *to;
    int64_t lines, count, channels;
    int64_t from_line, from_step, to_line, copies, copy_step;
    struct applied_norm norm; /* with its first channel at 0 */
};

SIMD_INLINE void stage_pixels(struct staging on, bool normalized, bool grouped)
{
    const struct affine_vec map =
        normalized ? norm_load(on.norm, 0, on.channels) : (struct affine_vec){0};
    const ivec leaders = lane_numbers() & (int32_t)-on.copies;
    for (int64_t line = 0; line < on.lines; line++, on.from += on.from_line, on.to += on.to_line) {
        for (int64_t i = 0; i < on.count; i++) {
            vec x = vec_load_part(on.from + i * on.from_step, on.channels);
            x = normalized ? norm_apply(map, on.norm.relu, x) : x;
            if (!grouped)
                vec_store(on.to + i * LANES, x);
            for (int32_t copy = 0; grouped && copy < on.copies; copy++)
                vec_store(on.to + copy * on.copy_step + i * LANES, vec_permute(x, leaders + copy));
        }
    }
}

/* Leaves the padding as it is. */
static void stage_plane(const struct plan *plan, const float *from, int64_t lines, int64_t c,
                        float *to)
{
    const int64_t phases = plan->source_phases, width = plan->source[AXIS_WIDTH];
    struct staging on = {
        .lines = lines,
        .channels = plan->channels - c,
        .from_line = width * plan->channels,
        .from_step = phases * plan->channels,
        .to_line = plan->line_floats,
        .copies = plan->task->group_channels,
        .copy_step = phases * plan->pitch * LANES,
        .norm = plan->task->norm,
    };
    if (on.norm.channels)
        on.norm.affine += c;
    for (int64_t w = 0; w < min64(phases, width); w++) {
        const int64_t j = w + plan->lead;
        on.count = min64(ceil_div(width - w, phases), plan->pitch - j / phases);
        on.from = from + w * plan->channels + c;
        on.to = to + (j % phases * plan->pitch + j / phases) * LANES;
        if (on.copies > 1)
            stage_pixels(on, on.norm.channels, true);
        else if (on.norm.channels)
            stage_pixels(on, true, false);
        else
            stage_pixels(on, false, false);
    }
}

/* Memory that is asked for in order, `pace` floats after each tile. A band goes through its memory
 * once for each vector of channels, which the processor would not foresee. */
struct fetch {
    const float *at;
    int64_t left, pace;
};

enum { FETCH_SOURCE, FETCH_PIXELS, FETCH_BESIDE, FETCH_COUNT };

SIMD_INLINE void fetch_more(struct fetch *fetch)
{
    const int64_t floats = min64(fetch->pace, fetch->left);
    for (int64_t i = 0; i < floats; i += CACHE_LINE_FLOATS)
        __builtin_prefetch(fetch->at + i, 0, 2);
    if (floats > 0)
        *fetch = (struct fetch){fetch->at + floats, fetch->left - floats, fetch->pace};
}

/* What the next band will read and write, and what this one's epilogue will read. */
static void plan_fetches(const struct plan *plan, const struct band *band, int64_t index,
                         const float *pixels, struct fetch fetches[FETCH_COUNT])
{
    const float *beside = epilogue_operand(&plan->task->epilogue);
    if (beside)
        fetches[FETCH_BESIDE] = (struct fetch){beside + band->block.first_row * plan->channels,
                                               band->block.rows * plan->channels, 0};
    if (index + 1 < plan->bands) {
        const struct band next = band_at(plan, index + 1, 0, 0);
        const float *lines = lines_under(plan, &next, plan->axes[AXIS_DEPTH].taps - 1);
        fetches[FETCH_SOURCE] = (struct fetch){
            lines, lines ? next.lines * plan->source[AXIS_WIDTH] * plan->channels : 0, 0};
        fetches[FETCH_PIXELS] = (struct fetch){pixels + next.block.first_row * plan->channels,
                                               next.block.rows * plan->channels, 0};
    }
    const int64_t run = ceil_div(plan->result[AXIS_WIDTH], plan->result_phases);
    const int64_t tiles = ceil_div(plan->channels, LANES) * band->rows * run_phases(plan) *
                          ceil_div(run, DEPTHWISE_TILE_PIXELS);
    for (int i = 0; i < FETCH_COUNT; i++)
        fetches[i].pace = round_up(ceil_div(fetches[i].left, tiles), CACHE_LINE_FLOATS);
}

/* The operands of a pass beside its source. */
struct products {
    enum depthwise_target target;
    float *pixels, *weights; /* the result and the packed weights, or dy and their gradient */
};

SIMD_INLINE void multiply_run(enum depthwise_target target, struct depthwise_tile tile,
                              int64_t pixels, struct fetch fetches[FETCH_COUNT])
{
    while (pixels > 0) {
        /* The last two tiles share their pixels evenly, since a short one would mostly wait. */
        const int64_t width = pixels <= DEPTHWISE_TILE_PIXELS      ? pixels
                              : pixels / 2 < DEPTHWISE_TILE_PIXELS ? pixels / 2
                                                                   : DEPTHWISE_TILE_PIXELS;
        for (int i = 0; i < FETCH_COUNT; i++)
            fetch_more(&fetches[i]);
        depthwise_tiles[target][width - 1](&tile);
        tile.staged += width * LANES;
        tile.pixels += width * tile.step;
        pixels -= width;
    }
}

static void multiply_vector(const struct plan *plan, const struct band *band, struct products with,
                            int64_t c, const float *scratch, struct fetch fetches[FETCH_COUNT])
{
    const struct tap *taps = (const struct tap *)(scratch + plan->taps_at);
    const run_end *ends = (const run_end *)(scratch + plan->ends_at);
    const int64_t width = plan->result[AXIS_WIDTH], channels = plan->channels;
    const int64_t shortest = width / plan->result_phases, longer = width % plan->result_phases;
    struct depthwise_tile tile = {
        .taps_end = taps,
        .staged = scratch,
        .weights = with.weights + c,
        .step = plan->result_phases * channels,
        .channels = channels - c,
        .accumulate = plan->task->accumulate,
    };
    for (int64_t row = 0; row < band->rows; row++) {
        for (int64_t phase = 0; phase < run_phases(plan); phase++) {
            tile.taps = tile.taps_end;
            tile.taps_end = taps + *ends++;
            tile.pixels =
                with.pixels + (band->block.first_row + row * width + phase) * channels + c;
            multiply_run(with.target, tile, shortest + (phase < longer), fetches);
        }
    }
}

static void multiply_band(const struct plan *plan, const struct band *band, int64_t index,
                          struct products with, float *scratch)
{
    struct fetch fetches[FETCH_COUNT] = {0};
    plan_fetches(plan, band, index, with.pixels, fetches);
    list_taps(plan, band, (run_end *)(scratch + plan->ends_at),
              (struct tap *)(scratch + plan->taps_at));
    memset(scratch, 0, (size_t)plan->ends_at * sizeof *scratch);
    const int64_t first = band->block.first_channel;
    for (int64_t c = first; c < first + band->block.channels; c += LANES) {
        for (int64_t t = 0; t < plan->axes[AXIS_DEPTH].taps; t++) {
            const float *lines = lines_under(plan, band, t);
            if (lines)
                stage_plane(plan, lines, band->lines, c,
                            scratch + t * plan->band_lines * plan->line_floats);
        }
        multiply_vector(plan, band, with, c, scratch, fetches);
    }
}

/* Backward goes from each group's outputs to its inputs, so the two change places. */
static void pack_weights(const struct plan *plan, float *packed)
{
    const float *w = plan->task->w;
    const int64_t copies = plan->task->group_channels, step = plan->weight_step;
    memset(packed, 0, (size_t)(plan->taps * step) * sizeof *packed);
    if (!plan->task->backward || copies == 1) {
        matrix_transpose((struct matrix){w, plan->channels, plan->taps, plan->taps}, packed, step,
                         false);
        return;
    }
    for (int64_t k = 0; k < plan->channels; k++) {
        float *to = packed + k % copies * step + k / copies * copies;
        for (int64_t tap = 0; tap < plan->taps; tap += copies)
            memcpy(to + tap * step, w + k * plan->taps + tap, (size_t)copies * sizeof *w);
    }
}

void depthwise_correlate(const struct depthwise *task, float *scratch)
{
    const struct plan plan = plan_of(task);
    const struct products with = {INTO_PIXELS, task->result,
                                  scratch + task->threads * plan.thread_floats};
    const struct correlation dense = dense_result(task->result, plan.channels, task->epilogue);
    const int64_t width =
        columns_for_each_item(plan.channels, CACHE_LINE_FLOATS, plan.bands, task->threads);
    pack_weights(&plan, with.weights);
    PARALLEL_FOR(task->threads)
    for (int64_t item = 0; item < plan.bands * ceil_div(plan.channels, width); item++) {
        const int64_t index = item % plan.bands;
        const struct band band = band_at(&plan, index, item / plan.bands * width, width);
        multiply_band(&plan, &band, index, with, thread_scratch(scratch, plan.thread_floats));
        epilogue_run(&dense, band.block, index);
    }
}

void depthwise_weight_gradient(const struct depthwise *task, const float *dy, float *scratch)
{
    const struct plan plan = plan_of(task);
    const int64_t splits = split_count(&plan), floats = plan.taps * plan.weight_step;
    const int64_t width =
        columns_for_each_item(plan.channels, CACHE_LINE_FLOATS, splits, task->threads);
    float *sums = scratch + task->threads * plan.thread_floats;
    memset(sums, 0, (size_t)(splits * floats) * sizeof *sums);
    PARALLEL_FOR(task->threads)
    for (int64_t item = 0; item < splits * ceil_div(plan.channels, width); item++) {
        const int64_t split = item % splits, end = share_begin(plan.bands, splits, split + 1);
        const struct products with = {INTO_WEIGHTS, (float *)dy, sums + split * floats};
        for (int64_t index = share_begin(plan.bands, splits, split); index < end; index++) {
            const struct band band = band_at(&plan, index, item / splits * width, width);
            multiply_band(&plan, &band, index, with, thread_scratch(scratch, plan.thread_floats));
        }
    }
    copies_add(sums, sums + floats, splits - 1, floats, task->threads);
    matrix_transpose((struct matrix){sums, plan.taps, plan.channels, plan.weight_step},
                     task->result, plan.taps, true);
}
