#include "engine/run/pictures.h"

#include "core/scoped.h"
#include "data/image/encoded.h"
#include "util/json.h"
#include "util/numeric.h"

rondo_status input_read(struct input_reader *reader, int64_t sample)
{
    const struct loader_options options = {.mean = reader->model->mean, .std = reader->model->std};
    const struct image_shape shape = image_shape_of(rondo_dataset_describe(reader->data));
    if (!reader->pixels)
        TRY(allocate_zeroed(&reader->pixels, image_bytes(shape), 1));
    if (!reader->loader)
        TRY(loader_open(reader->data, &options, &reader->loader));
    loader_submit(reader->loader,
                  (struct loader_request){.first = sample, .count = 1, .images = reader->pixels});
    return loader_wait(reader->loader);
}

void input_reader_close(struct input_reader *reader)
{
    loader_close(reader->loader);
    free(reader->pixels);
}

struct short_text sample_title(rondo_dataset *data, int64_t sample)
{
    int64_t number = sample;
    const char *name = NULL;
    const bool named = rondo_dataset_identify(data, sample, &number, &name) == RONDO_OK && name;
    const struct short_text title = format_short("%s", named ? name : "");
    return named && is_utf8(title.text) ? title : format_short("sample %" PRId64, number);
}

struct short_text class_title(const rondo_model_info *model, int64_t index)
{
    const struct short_text name =
        format_short("%.200s", model->class_names ? model->class_names[index] : "");
    if (name.text[0] && is_utf8(name.text))
        return name;
    return format_short("%s %" PRId64, model_regresses(model) ? "target" : "class", index);
}

rondo_status picture_open(const rondo_dataset_info *shape, int64_t most_side, struct panel *panel)
{
    const int64_t side = max64(shape->height, shape->width);
    *panel = panel_sized(shape, shape->spatial_dims == 1 ? 2 * most_side : min64(side, most_side));
    panel->page.shape = (struct image_shape){panel->height, panel->width, 3, RONDO_PIXEL_UINT8};
    TRY(allocate_zeroed(&panel->page.pixels, image_bytes(panel->page.shape), 1));
    memset(panel->page.pixels, UINT8_MAX, (size_t)image_bytes(panel->page.shape));
    return RONDO_OK;
}

static json_t *base64(const uint8_t *bytes, int64_t count)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    SCOPED char *text = NULL;
    if (ALLOCATE(&text, 4 * ceil_div(count, 3) + 1) != RONDO_OK)
        return NULL;
    for (int64_t at = 0; at < count; at += 3) {
        uint32_t bits = 0;
        for (int64_t i = at; i < at + 3; i++)
            bits = bits << 8 | (i < count ? bytes[i] : 0);
        for (int i = 0; i < 4; i++)
            text[at / 3 * 4 + i] =
                (char)(at + i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
    }
    return json_string(text);
}

json_t *picture_finish(struct panel panel)
{
    SCOPED char *file = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&file, &bytes);
    const bool encoded = out && encode_image(panel.page, UINT8_MAX, FILE_PNG, out) == RONDO_OK;
    const bool closed = out && fclose(out) == 0;
    free(panel.page.pixels);
    return encoded && closed ? base64((const uint8_t *)file, (int64_t)bytes) : NULL;
}
