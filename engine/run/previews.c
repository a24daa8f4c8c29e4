#include "engine/run/previews.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <math.h>

enum { PREVIEW_SIDE = 256, MOST_STEP = 3, LONGEST_SIGNAL = 1024, MOST_LEGEND_ENTRIES = 24 };

/* Around the middle of a tile's own part. */
static struct preview place_preview(const struct input_reader *reader, int64_t number,
                                    int64_t column)
{
    const struct tile tile = dataset_tile(reader->data, number);
    const int64_t *size = tile.frame.size;
    const bool signal = reader->model->spatial_dims == 1;
    struct preview preview = {.tile = number, tile.whole, column, tile.frame};
    preview.step = signal ? 1 : ceil_div(max64(size[AXIS_HEIGHT], size[AXIS_WIDTH]), PREVIEW_SIDE);
    preview.step = min64(preview.step, MOST_STEP);
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t most = axis == AXIS_DEPTH ? 1
                             : signal           ? LONGEST_SIGNAL
                                                : PREVIEW_SIDE * preview.step;
        const int64_t length = min64(size[axis], most), first = tile.frame.start[axis];
        const int64_t middle =
            tile.input.start[axis] + tile.own.start[axis] + tile.own.size[axis] / 2;
        preview.window.start[axis] =
            max64(first, min64(middle - length / 2, first + size[axis] - length));
        preview.window.size[axis] = ceil_div(length, preview.step);
    }
    return preview;
}

static int64_t preview_bytes(const struct preview *preview)
{
    return region_pixels(preview->window) * (int64_t)sizeof *preview->pixels;
}

rondo_status previews_open(const struct input_reader *reader, struct previews *previews)
{
    const int64_t tiles = rondo_dataset_describe(reader->data)->samples;
    const int64_t columns = model_regresses(reader->model) ? reader->model->classes : 1;
    for (int64_t i = 0; i < MOST_PREVIEWS; i++) {
        const struct preview next =
            place_preview(reader, (2 * i + 1) * tiles / (2 * (int64_t)MOST_PREVIEWS), i % columns);
        bool repeated = false;
        for (const struct preview *old = previews->items; old < previews->items + previews->count;
             old++)
            repeated |= old->whole == next.whole && old->column == next.column &&
                        memcmp(&old->window, &next.window, sizeof next.window) == 0;
        if (repeated)
            continue;
        TRY(ALLOCATE(&next.pixels, region_pixels(next.window)));
        previews->items[previews->count++] = next;
    }
    return RONDO_OK;
}

void previews_clear(struct previews *previews)
{
    for (int i = 0; i < previews->count; i++) {
        memset(previews->items[i].pixels, 0, (size_t)preview_bytes(&previews->items[i]));
        previews->items[i].painted = false;
    }
}

void previews_close(struct previews *previews)
{
    for (int i = 0; i < previews->count; i++)
        free(previews->items[i].pixels);
}

static struct preview_pixel pixel_of_tile(const struct input_reader *reader,
                                          const struct scanned *tile, int64_t index, int64_t column)
{
    const rondo_model_info *model = reader->model;
    const struct image input = {{.type = model->pixel_type}, reader->pixels};
    const float *outputs = tile->outputs + index * model->classes;
    struct preview_pixel pixel = {0};
    for (int64_t c = 0; c < min64(model->channels, SHOWN_CHANNELS); c++)
        pixel.input[c] = image_value(input, index * model->channels + c);
    if (model_regresses(model)) {
        pixel.target = ((const float *)tile->targets)[index * model->classes + column];
        pixel.predicted = output_in_units(model, column, outputs[column]);
    } else {
        const int32_t label = ((const int32_t *)tile->targets)[index];
        pixel.target = label < 0 ? NAN : (float)label;
        pixel.predicted = (float)logits_top_class(outputs, model->classes);
    }
    return pixel;
}

static rondo_status paint(struct preview *preview, struct input_reader *reader,
                          const struct scanned *scanned, const struct tile *tile)
{
    int64_t begin[AXES], end[AXES], origin[AXES];
    const int64_t step = preview->step, *side = tile->input.size;
    for (int axis = 0; axis < AXES; axis++) {
        origin[axis] = preview->window.start[axis] - tile->input.start[axis];
        const int64_t own = tile->own.start[axis] - origin[axis];
        begin[axis] = max64(0, ceil_div(own, step));
        end[axis] = min64(preview->window.size[axis], ceil_div(own + tile->own.size[axis], step));
        if (begin[axis] >= end[axis])
            return RONDO_OK;
    }
    TRY(input_read(reader, scanned->sample));
    for (int64_t y = begin[AXIS_HEIGHT]; y < end[AXIS_HEIGHT]; y++) {
        const int64_t row = origin[AXIS_DEPTH] * side[AXIS_HEIGHT] + origin[AXIS_HEIGHT] + y * step;
        for (int64_t x = begin[AXIS_WIDTH]; x < end[AXIS_WIDTH]; x++)
            preview->pixels[y * preview->window.size[AXIS_WIDTH] + x] = pixel_of_tile(
                reader, scanned, row * side[AXIS_WIDTH] + origin[AXIS_WIDTH] + x * step,
                preview->column);
    }
    preview->painted = true;
    return RONDO_OK;
}

rondo_status previews_paint(struct previews *previews, struct input_reader *reader,
                            const struct scanned *tile)
{
    const struct tile place = dataset_tile(reader->data, tile->sample);
    for (int i = 0; i < previews->count; i++) {
        if (previews->items[i].whole == place.whole)
            TRY(paint(&previews->items[i], reader, tile, &place));
    }
    return RONDO_OK;
}

static rondo_status gather_one(const struct preview *preview, rondo_group *group)
{
    const int64_t bytes = preview_bytes(preview), own_rank = rondo_group_rank(group);
    float *own = (float *)preview->pixels;
    SCOPED bool *painted = NULL;
    SCOPED float *received = NULL;
    TRY(rondo_group_agree(group, allocate_zeroed((void **)&received, bytes, 1)));
    TRY(group_all_gather(group, &preview->painted, sizeof *painted, (void **)&painted));
    for (int rank = 1; rank < rondo_group_size(group); rank++) {
        if (!painted[rank])
            continue;
        TRY(group_broadcast(group, rank == own_rank ? own : received, bytes, rank));
        for (int64_t i = 0; own_rank == 0 && i < bytes / (int64_t)sizeof *own; i++)
            own[i] += received[i];
    }
    return RONDO_OK;
}

rondo_status previews_gather(struct previews *previews, rondo_group *group)
{
    for (int i = 0; i < previews->count; i++)
        TRY(gather_one(&previews->items[i], group));
    return RONDO_OK;
}

enum panel_kind { PANEL_INPUT, PANEL_TARGET, PANEL_PREDICTED, PANEL_ERROR, PANEL_KINDS };

/* One preview on its way to pictures. */
struct drawing {
    const struct preview *preview;
    rondo_dataset_info shape; /* as if the preview were a sample with one column */
    bool field;
    void *values;             /* of one panel */
    struct value_range range; /* of a field's target, which its prediction takes too */
};

static void draw_input(const struct drawing *drawing, struct panel panel)
{
    const int64_t channels = drawing->shape.channels;
    for (int64_t i = 0; i < region_pixels(drawing->preview->window) * channels; i++) {
        const float value = drawing->preview->pixels[i / channels].input[i % channels];
        if (drawing->shape.pixel_type == RONDO_PIXEL_UINT8)
            ((uint8_t *)drawing->values)[i] = (uint8_t)value;
        else
            ((float *)drawing->values)[i] = value;
    }
    panel_draw_input(panel, &drawing->shape, drawing->values);
}

/* Where the target is unknown nothing was learnt, so the prediction is left out too. Returns the
 * range of a field's colours. */
static struct value_range draw_answer(struct drawing *drawing, enum panel_kind kind,
                                      struct panel panel)
{
    for (int64_t i = 0; i < region_pixels(drawing->preview->window); i++) {
        const struct preview_pixel *pixel = &drawing->preview->pixels[i];
        const float gap = pixel->predicted - pixel->target;
        const float value = kind == PANEL_TARGET || isnan(pixel->target) ? pixel->target
                            : kind == PANEL_PREDICTED                    ? pixel->predicted
                            : drawing->field                             ? gap
                                                                         : (float)(gap != 0);
        if (drawing->field)
            ((float *)drawing->values)[i] = value;
        else
            ((int32_t *)drawing->values)[i] = isnan(value) ? LABEL_IGNORED : (int32_t)value;
    }
    if (!drawing->field)
        panel_draw_mask(panel, &drawing->shape, drawing->values);
    if (drawing->field && kind != PANEL_PREDICTED)
        drawing->range = field_range(&drawing->shape, drawing->values, 0);
    if (drawing->field)
        panel_draw_field(panel, &drawing->shape, drawing->values, 0, drawing->range);
    return drawing->range;
}

static rondo_status add_panel(struct drawing *drawing, enum panel_kind kind, json_t *panels)
{
    static const char *const titles[2][PANEL_KINDS] = {
        {"input", "target", "prediction", "mistakes, in colour"},
        {"input", "target", "prediction", "prediction - target"}};
    struct short_text title = format_short("%s", titles[drawing->field][kind]);
    struct panel panel;
    TRY(picture_open(&drawing->shape, PREVIEW_SIDE, &panel));
    if (kind == PANEL_INPUT) {
        draw_input(drawing, panel);
    } else {
        const struct value_range range = draw_answer(drawing, kind, panel);
        if (drawing->field && range.least <= range.most)
            text_append(&title, ", drawn from %.4g to %.4g", range.least, range.most);
    }
    json_t *entry = json_pack("{ss so*}", "title", title.text, "png", picture_finish(panel));
    return json_array_append_new(panels, entry) == 0 ? RONDO_OK : OUT_OF_MEMORY();
}

static struct short_text describe_place(const struct preview *preview,
                                        const rondo_model_info *model)
{
    static const char *const names[] = {"plane", "rows", "columns"};
    struct short_text note = {""};
    if (model_regresses(model))
        note = class_title(model, preview->column);
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t first = preview->window.start[axis], size = preview->window.size[axis];
        const int64_t length = axis == AXIS_DEPTH ? 1 : size * preview->step;
        if (length >= preview->frame.size[axis])
            continue;
        text_append(&note, "%s%s %" PRId64, note.text[0] ? ", " : "",
                    model->spatial_dims == 1 ? "positions" : names[axis], first);
        if (axis != AXIS_DEPTH)
            text_append(&note, " to %" PRId64, first + length - 1);
    }
    return note;
}

static rondo_status add_preview(const struct preview *preview, const struct input_reader *reader,
                                json_t *list)
{
    const rondo_model_info *model = reader->model;
    SCOPED float *values = NULL;
    TRY(ALLOCATE(&values, region_pixels(preview->window) * SHOWN_CHANNELS));
    struct drawing drawing = {.preview = preview,
                              {.depth = 1,
                               .height = preview->window.size[AXIS_HEIGHT],
                               .width = preview->window.size[AXIS_WIDTH],
                               .channels = min64(model->channels, SHOWN_CHANNELS),
                               .spatial_dims = min64(model->spatial_dims, 2),
                               .pixel_type = model->pixel_type,
                               .task = model->task,
                               .classes = model_regresses(model) ? 1 : model->classes},
                              model_regresses(model),
                              values};
    json_auto_t *panels = json_array();
    for (enum panel_kind kind = 0; kind < PANEL_KINDS; kind++)
        TRY(add_panel(&drawing, kind, panels));
    json_t *entry =
        json_pack("{ss ss sO}", "sample", sample_title(reader->data, preview->tile).text, "note",
                  describe_place(preview, model).text, "panels", panels);
    return json_array_append_new(list, entry) == 0 ? RONDO_OK : OUT_OF_MEMORY();
}

static json_t *legend_of(const rondo_model_info *model)
{
    const rondo_dataset_info dot = {.depth = 1, .height = 1, .width = 1, .spatial_dims = 2};
    json_t *legend = json_array();
    for (int32_t k = 0; k < min64(model->classes, MOST_LEGEND_ENTRIES); k++) {
        uint8_t color[3];
        const struct image page = {{1, 1, 3, RONDO_PIXEL_UINT8}, color};
        panel_draw_mask((struct panel){page, 0, 0, 1, 1}, &dot, &k);
        json_array_append_new(legend, json_pack("{ss s[iii]}", "name", class_title(model, k).text,
                                                "color", color[0], color[1], color[2]));
    }
    return legend;
}

rondo_status previews_to_json(const struct previews *previews, const struct input_reader *reader,
                              json_t *evaluation)
{
    json_auto_t *list = json_array();
    for (int i = 0; i < previews->count; i++)
        TRY(add_preview(&previews->items[i], reader, list));
    if (reader->model->task == RONDO_TASK_SEGMENT)
        json_object_set_new(evaluation, "legend", legend_of(reader->model));
    return json_object_set(evaluation, "previews", list) == 0 ? RONDO_OK : OUT_OF_MEMORY();
}
