#include "tests/data/picture_formats.h"

#include <stdio.h>
#include <tiffio.h>
#include <webp/encode.h>
#include <zlib.h>

enum { BLOCK = 16, MOST_SAMPLES = 8 };

double tiff_value(struct tiff_plan plan, int64_t pixel, int channel)
{
    const double value = (double)((pixel * 7 + channel * 31L) % 251);
    return plan.format == SAMPLEFORMAT_IEEEFP ? value / 8 - 3
           : plan.format == SAMPLEFORMAT_INT  ? value - 100
           : plan.bits == 16                  ? value * 3
                                              : value;
}

static void put_number(struct tiff_plan plan, uint8_t *block, int64_t index, double value)
{
    if (plan.format == SAMPLEFORMAT_IEEEFP)
        ((float *)block)[index] = (float)value;
    else if (plan.bits == 16)
        ((int16_t *)block)[index] = (int16_t)value;
    else
        block[index] = (uint8_t)value;
}

static void write_block(TIFF *tiff, struct tiff_plan plan, int channel, int plane, uint32_t top,
                        uint32_t left)
{
    _Alignas(float) uint8_t block[sizeof(float) * BLOCK * TIFF_WIDTH * MOST_SAMPLES];
    const int64_t samples = plan.planar ? 1 : plan.samples, width = plan.tiled ? BLOCK : TIFF_WIDTH;
    const int64_t count = (plan.tiled ? BLOCK : min64(BLOCK, TIFF_HEIGHT - top)) * width * samples;
    for (int64_t i = 0; i < count; i++)
        put_number(plan, block, i,
                   tiff_value(plan,
                              (top + i / samples / width) * TIFF_WIDTH + left + i / samples % width,
                              channel + plane + (int)(i % samples)));
    const tmsize_t bytes = count * plan.bits / 8;
    ck_assert_int_eq(
        plan.tiled ? TIFFWriteEncodedTile(
                         tiff, TIFFComputeTile(tiff, left, top, 0, (uint16_t)plane), block, bytes)
                   : TIFFWriteEncodedStrip(tiff, TIFFComputeStrip(tiff, top, (uint16_t)plane),
                                           block, bytes),
        bytes);
}

static void describe_page(TIFF *tiff, struct tiff_plan plan)
{
    uint16_t extras[MOST_SAMPLES] = {plan.alpha ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED};
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, TIFF_HEIGHT);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, TIFF_WIDTH);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, plan.bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, plan.format);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, plan.photometric);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, plan.samples);
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES,
                 plan.samples - (plan.photometric == PHOTOMETRIC_RGB ? 3 : 1), extras);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
                 plan.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, plan.tiled ? COMPRESSION_LZW : COMPRESSION_NONE);
    TIFFSetField(tiff, plan.tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, BLOCK);
    if (plan.tiled)
        TIFFSetField(tiff, TIFFTAG_TILEWIDTH, BLOCK);
    if (plan.software)
        TIFFSetField(tiff, TIFFTAG_SOFTWARE, plan.software);
    if (plan.description)
        TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, plan.description);
    if (plan.xmp)
        TIFFSetField(tiff, TIFFTAG_XMLPACKET, (uint32_t)strlen(plan.xmp), plan.xmp);
    static const TIFFFieldInfo nodata = {TIFFTAG_GDAL_NODATA, -1, -1, TIFF_ASCII,
                                         FIELD_CUSTOM,        1,  0,  (char *)"GDALNoDataValue"};
    if (plan.nodata && TIFFMergeFieldInfo(tiff, &nodata, 1) == 0)
        TIFFSetField(tiff, TIFFTAG_GDAL_NODATA, plan.nodata);
    if (plan.orientation)
        TIFFSetField(tiff, TIFFTAG_ORIENTATION, plan.orientation);
    uint16_t ramp[256]; /* a palette of greys */
    for (int i = 0; i < 256; i++)
        ramp[i] = (uint16_t)(i * 257);
    if (plan.photometric == PHOTOMETRIC_PALETTE)
        TIFFSetField(tiff, TIFFTAG_COLORMAP, ramp, ramp, ramp);
}

struct bytes tiff_file(struct tiff_plan plan)
{
    const char *path = test_path("made.tif");
    TIFF *tiff = TIFFOpen(path, plan.big_endian ? "wb8" : "wl");
    ck_assert_ptr_nonnull(tiff);
    for (int page = 0; page < plan.pages + plan.thumbnail; page++) {
        describe_page(tiff, plan);
        TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, page < plan.pages ? 0 : FILETYPE_REDUCEDIMAGE);
        for (int plane = 0; plane < (plan.planar ? plan.samples : 1); plane++) {
            for (uint32_t top = 0; top < TIFF_HEIGHT; top += BLOCK) {
                for (uint32_t left = 0; left < TIFF_WIDTH; left += plan.tiled ? BLOCK : TIFF_WIDTH)
                    write_block(tiff, plan, page * plan.samples, plane, top, left);
            }
        }
        ck_assert(TIFFWriteDirectory(tiff));
    }
    TIFFClose(tiff);
    return read_bytes(path);
}

struct output {
    FILE *stream;
    char *data;
    size_t count;
};

static void start(struct output *out)
{
    out->stream = open_memstream(&out->data, &out->count);
    ck_assert_ptr_nonnull(out->stream);
}

static struct bytes finish(struct output *out)
{
    ck_assert_int_eq(fclose(out->stream), 0);
    return (struct bytes){(uint8_t *)out->data, (int64_t)out->count};
}

static void put(struct output *out, const void *bytes, int64_t count)
{
    fwrite(bytes, 1, (size_t)count, out->stream);
}

/* Little-endian, or with a negative count of bytes, big-endian. */
static void put_integer(struct output *out, int64_t value, int bytes)
{
    const unsigned count = (unsigned)abs(bytes);
    for (unsigned i = 0; i < count; i++)
        fputc((uint8_t)((uint64_t)value >> 8 * (bytes > 0 ? i : count - 1 - i)), out->stream);
}

struct bytes webp_file(struct image image)
{
    uint8_t *encoded = NULL;
    const int width = (int)image.shape.width;
    const size_t count =
        WebPEncodeLosslessRGB(image.pixels, width, (int)image.shape.height, 3 * width, &encoded);
    struct output out;
    start(&out);
    put(&out, encoded, (int64_t)count);
    WebPFree(encoded);
    return finish(&out);
}

struct bytes bmp_file(struct image image, bool top_down)
{
    const int64_t height = image.shape.height, width = image.shape.width,
                  row = round_up(3 * width, 4);
    const int64_t header[] = {54 + row * height,
                              0,
                              54,
                              40,
                              width,
                              top_down ? -height : height,
                              24 << 16 | 1,
                              0,
                              0,
                              0,
                              0,
                              0,
                              0};
    struct output out;
    start(&out);
    put(&out, "BM", 2);
    for (int i = 0; i < COUNT_OF(header); i++)
        put_integer(&out, header[i], 4);
    for (int64_t y = 0; y < height; y++) {
        const uint8_t *rgb =
            (const uint8_t *)image.pixels + (top_down ? y : height - 1 - y) * 3 * width;
        for (int64_t i = 0; i < row; i++)
            put_integer(&out, i < 3 * width ? rgb[i - i % 3 + 2 - i % 3] : 0, 1);
    }
    return finish(&out);
}

struct bytes add_chunk(struct bytes file, const void *chunk, int64_t bytes)
{
    const bool jpeg = file.data[0] == 0xff;
    const int64_t head = jpeg ? 2 : 33;
    struct output out;
    start(&out);
    put(&out, file.data, head);
    put_integer(&out, jpeg ? 0xffe10002 + bytes : bytes - 4, -4);
    put(&out, chunk, bytes);
    if (!jpeg)
        put_integer(&out, (int64_t)crc32(0, chunk, (uInt)bytes), -4);
    put(&out, file.data + head, file.count - head);
    free(file.data);
    return finish(&out);
}

struct bytes add_exif(struct bytes file, struct image_shape shape, int orientation)
{
    /* A PNG chunk's type, then a big-endian TIFF header and one entry: a short with the tag 0x112.
     */
    uint8_t chunk[30] = "eXIfMM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1";
    const uint8_t *block = chunk + 4;
    const int64_t bytes = sizeof chunk - 4;
    chunk[23] = (uint8_t)orientation;
    const int64_t head = file.data[0] == 0xff ? 2 : file.data[0] == 'R' ? 12 : 33;
    struct output out;
    start(&out);
    if (file.data[0] == 'R') {
        put(&out, "RIFF", 4);
        put_integer(&out, file.count + 18 + bytes, 4);
        put(&out, "WEBPVP8X\x0a\0\0\0\x08\0\0\0", 16);
        put_integer(&out, (shape.width - 1) | (shape.height - 1) << 24, 6);
        put(&out, file.data + head, file.count - head);
        put(&out, "EXIF", 4);
        put_integer(&out, bytes, 4);
        put(&out, block, bytes);
    } else if (file.data[0] == 0xff) {
        put(&out, "\xff\xd8\xff\xe1\0\x07http:\xff\xe1", 13); /* after one that is not EXIF */
        put_integer(&out, bytes + 8, -2);
        put(&out, "Exif\0", 6);
        put(&out, block, bytes);
        put(&out, file.data + head, file.count - head);
    } else {
        put(&out, file.data, head);
        put_integer(&out, bytes, -4);
        put(&out, chunk, sizeof chunk);
        put_integer(&out, (int64_t)crc32(0, chunk, sizeof chunk), -4);
        put(&out, file.data + head, file.count - head);
    }
    free(file.data);
    return finish(&out);
}
