#include "tests/data/pictures.h"

#include "core/random.h"
#include "data/image/encoded.h"

#include <stdio.h>

#include <jpeglib.h>
#include <png.h>

enum { MOST_WIDTH = 1024 };

bool picture_is_grey(enum picture_kind kind)
{
    return kind == JPEG_GREY || kind >= PNG_GREY;
}

/* Sixteen levels a channel, where the picture has to fit a palette. */
uint8_t picture_value(enum picture_kind kind, int64_t height, int64_t width, int64_t index_in_rgb)
{
    const int64_t channel = picture_is_grey(kind) ? 0 : index_in_rgb % 3, pixel = index_in_rgb / 3;
    const int64_t value = channel == 0   ? 40 + pixel % width * 160 / width
                          : channel == 1 ? 40 + pixel / width * 160 / height
                                         : 90;
    return (uint8_t)(kind == PNG_PALETTE && channel < 2 ? value & 0xf0 : value);
}

static void write_jpeg(FILE *out, enum picture_kind kind, int64_t height, int64_t width)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct state = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&state);
    jpeg_stdio_dest(&state, out);
    const int channels = kind == JPEG_GREY ? 1 : kind >= JPEG_CMYK ? 4 : 3;
    state.image_height = (JDIMENSION)height;
    state.image_width = (JDIMENSION)width;
    state.input_components = channels;
    state.in_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 4 ? JCS_CMYK : JCS_RGB;
    jpeg_set_defaults(&state);
    jpeg_set_quality(&state, 97, TRUE);
    if (kind == JPEG_FULL_COLOUR)
        state.comp_info[0].h_samp_factor = state.comp_info[0].v_samp_factor = 1;
    if (kind == JPEG_PROGRESSIVE)
        jpeg_simple_progression(&state);
    if (kind == JPEG_YCCK)
        jpeg_set_colorspace(&state, JCS_YCCK);
    state.restart_interval = kind == JPEG_RESTARTS ? 2 : 0;
    jpeg_start_compress(&state, TRUE);
    for (int64_t y = 0; y < height; y++) {
        uint8_t row[4 * MOST_WIDTH];
        for (int64_t i = 0; i < width * channels; i++) {
            const int value =
                picture_value(kind, height, width, (y * width + i / channels) * 3 + i % channels);
            /* With a fifth of black, the other inks leave a quarter more light. */
            row[i] = (uint8_t)(channels < 4 ? value : i % 4 == 3 ? 204 : value * 5 / 4);
        }
        jpeg_write_scanlines(&state, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&state);
    jpeg_destroy_compress(&state);
}

static void fill_png_row(enum picture_kind kind, int64_t height, int64_t width, int64_t y,
                         uint8_t *row)
{
    const int repeats = kind == PNG_16_BITS || kind == PNG_GREY_ALPHA_16_BITS ? 2 : 1;
    const int colours = picture_is_grey(kind) ? 1 : 3;
    const int channels = colours + (kind == PNG_ALPHA || kind == PNG_GREY_ALPHA_16_BITS);
    for (int64_t x = 0; x < width; x++) {
        uint8_t values[4];
        for (int c = 0; c < 4; c++)
            values[c] =
                c < colours ? picture_value(kind, height, width, (y * width + x) * 3 + c) : 99;
        if (kind == PNG_PALETTE)
            *row++ = values[0] | values[1] >> 4;
        for (int i = 0; kind != PNG_PALETTE && i < channels * repeats; i++)
            *row++ = values[i / repeats];
    }
}

static void write_png(FILE *out, enum picture_kind kind, int64_t height, int64_t width)
{
    static const int types[] = {PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA,    PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_PALETTE, PNG_COLOR_TYPE_GRAY,
                                PNG_COLOR_TYPE_GA};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, out);
    png_set_IHDR(png, info, (png_uint_32)width, (png_uint_32)height,
                 kind == PNG_16_BITS || kind == PNG_GREY_ALPHA_16_BITS ? 16 : 8,
                 types[kind - PNG_RGB], kind == PNG_INTERLACED, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    if (kind == PNG_PALETTE) {
        png_color palette[256];
        for (int i = 0; i < 256; i++)
            palette[i] = (png_color){(png_byte)(i & 0xf0), (png_byte)(i << 4), 90};
        png_set_PLTE(png, info, palette, 256);
        png_set_tRNS(png, info, (png_byte[40]){0}, 40, NULL);
    }
    png_write_info(png, info);
    for (int64_t y = 0, rows = png_set_interlace_handling(png) * height; y < rows; y++) {
        uint8_t row[6 * MOST_WIDTH];
        fill_png_row(kind, height, width, y % height, row);
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
}

struct bytes picture_file(enum picture_kind kind, int64_t height, int64_t width)
{
    ck_assert_int_le(width, MOST_WIDTH);
    char *data = NULL;
    size_t count = 0;
    FILE *out = open_memstream(&data, &count);
    (kind < PNG_RGB ? write_jpeg : write_png)(out, kind, height, width);
    ck_assert_int_eq(fclose(out), 0);
    return (struct bytes){(uint8_t *)data, (int64_t)count};
}

void write_picture(const char *path, enum picture_kind kind, int64_t height, int64_t width)
{
    const struct bytes file = picture_file(kind, height, width);
    write_bytes(path, file.data, file.count);
    free(file.data);
}

static void write_noise(const char *path, int64_t height, int64_t width, struct random *random)
{
    struct image image = {{height, width, 3, RONDO_PIXEL_UINT8}, NULL};
    ck_ok(allocate_zeroed(&image.pixels, image_bytes(image.shape), 1));
    for (int64_t i = 0; i < image_values(image.shape); i++)
        ((uint8_t *)image.pixels)[i] =
            (uint8_t)(picture_value(JPEG_RGB, height, width, i) / 2 + random_below(random, 128));
    char *file = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&file, &bytes);
    ck_ok(encode_image(image, UINT8_MAX, FILE_JPEG, out));
    fclose(out);
    write_bytes(path, file, (int64_t)bytes);
    free(file);
    free(image.pixels);
}

int64_t write_photo_folder(const char *folder)
{
    enum { NOISY = 12 };
    struct random random = {1};
    int64_t count = 0;
    for (; count < NOISY; count++)
        write_noise(test_path("%s/%d/noise-%02d.jpg", folder, (int)count % 2, (int)count),
                    17 + count * count * 2, 20 + random_below(&random, 40 + count * 20), &random);
    for (int kind = 0; kind < PICTURE_KINDS; kind++) {
        if (kind == PNG_16_BITS || kind == PNG_GREY_ALPHA_16_BITS)
            continue;
        write_picture(
            test_path("%s/1/picture-%02d.%s", folder, kind, kind < PNG_RGB ? "jpg" : "png"), kind,
            90 + kind, 131 - kind);
        count++;
    }
    return count;
}
