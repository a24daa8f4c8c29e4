/* The contact sheet, which shows a wrong layout, label base or augmentation at a glance. */
#include "data/dataset/state.h"
#include "data/image/caption.h"
#include "data/image/encoded.h"
#include "data/loader/draw.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/numeric.h"
#include "util/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SAMPLES = 1024, LEAST_SIDE = 112, MOST_SIDE = 256, MARGIN = 4 };

struct sheet {
    const rondo_dataset *dataset;
    int64_t columns;
    int64_t tile_height, tile_width; /* of a sample on the sheet */
    int64_t cell_height, cell_width; /* with its caption and margins */
    struct image page, sample;
};

/* Small images grow by a whole factor, so that their pixels stay square. */
static rondo_status lay_out(struct sheet *sheet, int64_t samples)
{
    const struct image_shape shape = sheet->sample.shape;
    const int64_t side = max64(shape.height, shape.width);
    const int64_t shown = min64(MOST_SIDE, round_up(LEAST_SIDE, side));
    sheet->tile_height = max64(1, shape.height * shown / side);
    sheet->tile_width = max64(1, shape.width * shown / side);
    sheet->cell_height = sheet->tile_height + CAPTION_HEIGHT + 3 * (int64_t)MARGIN;
    sheet->cell_width = max64(sheet->tile_width, LEAST_SIDE) + MARGIN;
    sheet->columns = (int64_t)ceil(sqrt((double)samples));
    sheet->page.shape =
        (struct image_shape){ceil_div(samples, sheet->columns) * sheet->cell_height + MARGIN,
                             sheet->columns * sheet->cell_width + MARGIN, 3, RONDO_PIXEL_UINT8};
    TRY(allocate_zeroed(&sheet->page.pixels, image_bytes(sheet->page.shape), 1));
    memset(sheet->page.pixels, 255, (size_t)image_bytes(sheet->page.shape));
    return allocate_zeroed(&sheet->sample.pixels, image_bytes(shape), 1);
}

/* Stretches a float sample from its least value to its greatest, as bytes in the same memory.
 * Missing values are black. */
static void floats_to_bytes(struct image image)
{
    const float *values = image.pixels;
    double least = INFINITY, most = -INFINITY;
    for (int64_t i = 0; i < image_values(image.shape); i++) {
        least = fmin(least, values[i]);
        most = fmax(most, values[i]);
    }
    const double scale = most > least ? 255 / (most - least) : 0;
    for (int64_t i = 0; i < image_values(image.shape); i++)
        ((uint8_t *)image.pixels)[i] =
            (uint8_t)(isnan(values[i]) ? 0 : lrint((values[i] - least) * scale));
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

/* Shows the first three channels as colours, or the first as grey if there are fewer. */
static void draw_sample(const struct sheet *sheet, int64_t place, int64_t sample)
{
    const struct image_shape shape = sheet->sample.shape;
    if (shape.type == RONDO_PIXEL_FLOAT)
        floats_to_bytes(sheet->sample);
    const int64_t top = MARGIN + place / sheet->columns * sheet->cell_height;
    const int64_t left = MARGIN + place % sheet->columns * sheet->cell_width;
    for (int64_t y = 0; y < sheet->tile_height; y++) {
        uint8_t *out =
            (uint8_t *)sheet->page.pixels + ((top + y) * sheet->page.shape.width + left) * 3;
        const int64_t row = y * shape.height / sheet->tile_height * shape.width;
        for (int64_t x = 0; x < sheet->tile_width; x++) {
            const uint8_t *pixel = (const uint8_t *)sheet->sample.pixels +
                                   (row + x * shape.width / sheet->tile_width) * shape.channels;
            for (int c = 0; c < 3; c++)
                *out++ = pixel[shape.channels < 3 ? 0 : c];
        }
    }
    caption_draw(sheet->page, top + sheet->tile_height + MARGIN, left, sheet->cell_width - MARGIN,
                 caption_of(sheet->dataset, sample).text);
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
        int32_t label = 0;
        loader_submit(loader, (struct loader_request){place / epoch, place % epoch, 1,
                                                      sheet->sample.pixels, &label, NULL});
        TRY(loader_wait(loader));
        draw_sample(sheet, place, loader_sample_at(loader, place / epoch, place % epoch));
    }
    return file_replace(path, write_png, &sheet->page);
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
    struct sheet sheet = {.dataset = dataset, .sample.shape = dataset_shape(dataset)};
    const rondo_status status = draw_sheet(&sheet, loader, options.samples, path);
    loader_close(loader);
    free(sheet.page.pixels);
    free(sheet.sample.pixels);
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
