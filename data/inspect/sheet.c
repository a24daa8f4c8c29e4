/* The contact sheet, which shows a wrong layout, label base or augmentation at a glance. */
#include "data/dataset/state.h"
#include "data/image/caption.h"
#include "data/image/encoded.h"
#include "data/inspect/panel.h"
#include "data/loader/draw.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/numeric.h"
#include "util/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_SAMPLES = 1024,
    LEAST_SIDE = 112,
    MOST_SIDE = 256,
    MARGIN = 4,
    MOST_COLUMNS = 3 /* of a field, that are shown */
};

struct sheet {
    rondo_dataset *dataset;
    int64_t columns;
    int64_t panels;                  /* of a sample: its input, and any dense targets beside that */
    struct panel panel;              /* the page, and the size of each */
    int64_t cell_height, cell_width; /* of a sample, with its caption and margins */
    void *pixels, *targets;
};

/* Small images grow by a whole factor, so that their pixels stay square. */
static rondo_status lay_out(struct sheet *sheet, int64_t samples)
{
    const rondo_dataset_info *info = &sheet->dataset->info;
    const int64_t side = info->spatial_dims == 1 ? MOST_SIDE : max64(info->height, info->width);
    struct panel *panel = &sheet->panel;
    *panel = panel_sized(info, min64(MOST_SIDE, round_up(LEAST_SIDE, side)));
    sheet->panels = 1;
    if (task_is_dense(info->task)) {
        sheet->panels += min64(MOST_COLUMNS, dense_target_columns(info));
        TRY(allocate_zeroed(&sheet->targets, dense_target_values(info), sizeof(float)));
    }
    sheet->cell_height = panel->height + CAPTION_HEIGHT + 3 * (int64_t)MARGIN;
    sheet->cell_width =
        max64(sheet->panels * (panel->width + 1) - 1, LEAST_SIDE) + MARGIN * sheet->panels;
    sheet->columns = (int64_t)ceil(sqrt((double)samples / (double)sheet->panels));
    panel->page.shape =
        (struct image_shape){ceil_div(samples, sheet->columns) * sheet->cell_height + MARGIN,
                             sheet->columns * sheet->cell_width + MARGIN, 3, RONDO_PIXEL_UINT8};
    TRY(allocate_zeroed(&panel->page.pixels, image_bytes(panel->page.shape), 1));
    memset(panel->page.pixels, 255, (size_t)image_bytes(panel->page.shape));
    return allocate_zeroed(&sheet->pixels, image_bytes(image_shape_of(info)), 1);
}

static struct short_text caption_of(const rondo_dataset *dataset, int64_t sample)
{
    const rondo_dataset_info *info = &dataset->info;
    struct short_text text = {""};
    const int32_t label = dataset_label(dataset, sample);
    const float *row = task_has_rows(info->task) ? dataset_row(dataset, sample) : NULL;
    for (int64_t k = 0; k < info->classes; k++) {
        const char *gap = text.text[0] ? " " : "";
        if (row && info->task == RONDO_TASK_REGRESS)
            text_append(&text, "%s%.3g", gap, row[k]);
        else if (row ? row[k] == 1 : dataset->model_classes[k] == label)
            text_append(&text, "%s%" PRId64 " %s", gap, k,
                        info->class_names ? info->class_names[k] : "");
    }
    return text;
}

static rondo_status draw_sample(const struct sheet *sheet, int64_t place, int64_t sample)
{
    const rondo_dataset_info *info = &sheet->dataset->info;
    struct panel panel = sheet->panel;
    panel.top = MARGIN + place / sheet->columns * sheet->cell_height;
    panel.left = MARGIN + place % sheet->columns * sheet->cell_width;
    int64_t number = 0;
    const char *name = NULL;
    if (sheet->targets)
        TRY(rondo_dataset_identify(sheet->dataset, sample, &number, &name));
    const struct short_text caption = !sheet->targets ? caption_of(sheet->dataset, sample)
                                      : name          ? format_short("%s", name)
                                                      : format_short("sample %" PRId64, number);
    caption_draw(panel.page, panel.top + panel.height + MARGIN, panel.left,
                 sheet->cell_width - MARGIN, caption.text);
    panel_draw_input(panel, info, sheet->pixels);
    for (int64_t k = 0; k < sheet->panels - 1; k++) {
        panel.left += panel.width + 1;
        if (info->task == RONDO_TASK_SEGMENT)
            panel_draw_mask(panel, info, sheet->targets);
        else
            panel_draw_field(panel, info, sheet->targets, k, field_range(info, sheet->targets, k));
    }
    return RONDO_OK;
}

static rondo_status write_png(FILE *file, const void *page)
{
    return encode_image(*(const struct image *)page, UINT8_MAX, FILE_PNG, file);
}

static rondo_status draw_sheet(struct sheet *sheet, struct loader *loader, int64_t samples,
                               const char *path)
{
    TRY(lay_out(sheet, samples));
    const int64_t epoch = sheet->dataset->info.samples;
    for (int64_t place = 0; place < samples; place++) {
        loader_submit(loader, (struct loader_request){place / epoch, place % epoch, 1,
                                                      sheet->pixels, NULL, sheet->targets, NULL});
        TRY(loader_wait(loader));
        TRY(draw_sample(sheet, place, loader_sample_at(loader, place / epoch, place % epoch)));
    }
    return file_replace(path, write_png, &sheet->panel.page);
}

static rondo_status write_sheet(rondo_dataset *dataset, const rondo_draw_options *given,
                                const char *path)
{
    rondo_draw_options options;
    struct loader_options loading;
    TRY(draw_adopt(given, &options, &loading));
    if (options.samples > MOST_SAMPLES)
        return REFUSE("a contact sheet holds at most %d samples; lower --samples", MOST_SAMPLES);
    if (!io_has_extension(path, ".png")) /* which also keeps a slip from replacing the data */
        return REFUSE("the contact sheet's name, %s, must end in .png", path);
    struct loader *loader = NULL;
    TRY(loader_open(dataset, &loading, &loader));
    struct sheet sheet = {.dataset = dataset};
    const rondo_status status = draw_sheet(&sheet, loader, options.samples, path);
    loader_close(loader);
    free(sheet.panel.page.pixels);
    free(sheet.pixels);
    free(sheet.targets);
    return status;
}

rondo_status rondo_dataset_write_sheet(rondo_dataset *dataset, const rondo_draw_options *options,
                                       const char *path)
{
    REQUIRE(dataset);
    REQUIRE(path);
    const bool writes = rondo_group_rank(dataset->group) == 0;
    return rondo_group_agree(dataset->group,
                             writes ? write_sheet(dataset, options, path) : RONDO_OK);
}
