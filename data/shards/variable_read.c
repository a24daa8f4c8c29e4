#include "data/shards/variable_read.h"

#include "data/hdf5/hyperslab.h"

struct reading {
    struct store *store;
    struct store_reader *reader;
    const struct shard *shard;
    int64_t row;
    struct region box;
    struct image out;
    int64_t channel; /* of `out`, where the next variable begins */
};

/* Whether the stored values come in the order of the image's, and are all of those. */
static bool keeps_order(const struct reading *r, struct steps steps, int64_t channels)
{
    int64_t step = channels;
    bool keeps = channels == r->out.shape.channels && (channels == 1 || steps.channel == 1);
    for (int axis = AXES - 1; axis >= 0; step *= r->box.size[axis--])
        keeps &= r->box.size[axis] == 1 || steps.spatial[axis] == step;
    return keeps;
}

static void interleave(const struct reading *r, const uint8_t *stored, struct number_type number,
                       const struct packing *packing, struct steps steps, int64_t channels)
{
    const int64_t height = r->box.size[AXIS_HEIGHT], width = r->box.size[AXIS_WIDTH];
    const int64_t all = r->out.shape.channels;
    for (int64_t row = 0; row < r->out.shape.height; row++) {
        const int64_t first =
            row / height * steps.spatial[AXIS_DEPTH] + row % height * steps.spatial[AXIS_HEIGHT];
        for (int64_t c = 0; c < channels; c++)
            convert_run(stored + (first + c * steps.channel) * number.bytes, number, packing,
                        steps.spatial[AXIS_WIDTH], r->out.pixels,
                        row * width * all + r->channel + c, all, width);
    }
}

static rondo_status read_variable(struct reading *r, int index)
{
    const int64_t row = r->row + r->shard->variables[index].lead;
    const struct variable *variable = NULL;
    TRY(store_open_variable(r->store, r->reader, r->shard, index, row, &variable));
    const int64_t channels = variable_channels(variable);
    const struct hyperslab slab = axes_select(variable->axes.letters, row, 1, r->box, channels);
    const struct steps steps = axes_steps(variable->axes.letters, slab.size);
    const struct number_type number = variable_number(variable);
    const struct packing *packing = variable->cf.packs ? &variable->cf.packing
                                    : number_pixel_type(number) != r->out.shape.type ? &as_floats
                                                                                     : NULL;
    const bool in_order = keeps_order(r, steps, channels);
    if (in_order && !packing && convert_is_copy(number, RONDO_LAYOUT_NHWC, r->out.shape))
        return store_read_box(r->store, r->reader, r->shard, index, &slab, r->out.pixels);
    struct buffer *stored = &r->reader->box;
    TRY(buffer_reserve(stored, hyperslab_elements(&slab) * number.bytes));
    TRY(store_read_box(r->store, r->reader, r->shard, index, &slab, stored->data));
    if (in_order)
        convert_run(stored->data, number, packing, 1, r->out.pixels, 0, 1,
                    image_values(r->out.shape));
    else
        interleave(r, stored->data, number, packing, steps, channels);
    r->channel += channels;
    return RONDO_OK;
}

rondo_status variables_read(struct store *store, struct store_reader *reader,
                            const struct shard *shard, bool targets, int64_t row, struct region box,
                            struct image out)
{
    struct reading reading = {store, reader, shard, row, box, out, 0};
    const int end = targets ? shard->variable_count : shard->inputs;
    for (int index = targets ? shard->inputs : 0; index < end; index++)
        TRY(read_variable(&reading, index));
    return RONDO_OK;
}
