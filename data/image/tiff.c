/* TIFF, through libtiff. A file's pages are the channels of one image, as microscopes write them.
 * Thumbnails, the smaller levels of a pyramid and masks are passed over. */
#include "data/image/codec.h"

#include "core/scoped.h"
#include "data/image/convert.h"
#include "data/image/orientation.h"
#include "data/image/stack.h"
#include "util/numeric.h"

#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

#define MAX_BLOCK_BYTES ((int64_t)1 << 31)

struct file {
    FILE *stream;
    TIFF *tiff;
    int64_t bytes;   /* of one that is read */
    bool classes;    /* as in the decoder's style */
    char cause[256]; /* libtiff's first error */
};

static tmsize_t read_stream(thandle_t file, void *to, tmsize_t bytes)
{
    return (tmsize_t)fread(to, 1, (size_t)bytes, ((struct file *)file)->stream);
}

static tmsize_t write_stream(thandle_t file, void *from, tmsize_t bytes)
{
    return (tmsize_t)fwrite(from, 1, (size_t)bytes, ((struct file *)file)->stream);
}

/* A stream in memory forgets its end when it seeks back, so `bytes` remembers it. */
static toff_t seek_stream(thandle_t handle, toff_t offset, int whence)
{
    struct file *file = handle;
    file->bytes = max64(file->bytes, ftello(file->stream));
    const bool from_end = whence == SEEK_END;
    if (fseeko(file->stream, (off_t)(offset + (from_end ? (toff_t)file->bytes : 0)),
               from_end ? SEEK_SET : whence) != 0)
        return (toff_t)-1;
    return (toff_t)ftello(file->stream);
}

static toff_t stream_size(thandle_t file)
{
    return (toff_t)((struct file *)file)->bytes;
}

static int leave_open(thandle_t file)
{
    return 0;
}

/* Returning 1 keeps libtiff from printing. Warnings, which come with no `user`, are about tags. */
static int keep_cause(TIFF *tiff, void *user, const char *module, const char *format,
                      va_list arguments)
{
    struct file *file = user;
    if (file && !file->cause[0])
        vsnprintf(file->cause, sizeof file->cause, format, arguments);
    return 1;
}

static rondo_status fail_in(const struct file *file)
{
    return REFUSE("the TIFF is damaged, cut off or unsupported (%s)",
                  file->cause[0] ? file->cause : "no reason given");
}

static rondo_status open_tiff(struct file *file, const char *mode)
{
    TIFFOpenOptions *options = file->stream ? TIFFOpenOptionsAlloc() : NULL;
    if (!options)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for a TIFF");
    TIFFOpenOptionsSetErrorHandlerExtR(options, keep_cause, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, keep_cause, NULL);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, MAX_BLOCK_BYTES);
    file->tiff = TIFFClientOpenExt("image", mode, file, read_stream, write_stream, seek_stream,
                                   leave_open, stream_size, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return file->tiff ? RONDO_OK : fail_in(file);
}

struct page {
    struct image_shape shape; /* without alpha */
    struct number_type number;
    float white;
    uint16_t samples, planar, orientation;
    bool masked; /* values equal to `nodata` are missing */
    double nodata;
    bool inverted;   /* 0 is white */
    bool from_array; /* the last two axes of an array */
    bool rendered;   /* palettes, inks and the like, which libtiff turns into RGB */
};

static uint16_t short_field(TIFF *tiff, uint32_t tag, uint16_t fallback)
{
    uint16_t value = fallback;
    TIFFGetField(tiff, tag, &value);
    return value;
}

static const char *description(TIFF *tiff)
{
    const char *text = "";
    TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text);
    return text;
}

/* libtiff gives a tag that it does not know with a count, which is 32 bits wide. */
static bool find_nodata(TIFF *tiff, double *nodata)
{
    const TIFFField *field = TIFFFindField(tiff, TIFFTAG_GDAL_NODATA, TIFF_ASCII);
    const char *stored = NULL;
    uint32_t count = UINT8_MAX;
    if (!field ||
        !(TIFFFieldPassCount(field) ? TIFFGetField(tiff, TIFFTAG_GDAL_NODATA, &count, &stored)
                                    : TIFFGetField(tiff, TIFFTAG_GDAL_NODATA, &stored)) ||
        !stored)
        return false;
    char text[64], *end = NULL;
    snprintf(text, sizeof text, "%.*s", (int)min64(count, sizeof text), stored);
    *nodata = strtod(text, &end);
    return end > text;
}

static bool is_from_tifffile(TIFF *tiff)
{
    const char *software = NULL;
    return TIFFGetField(tiff, TIFFTAG_SOFTWARE, &software) && strcmp(software, "tifffile.py") == 0;
}

/* Only in what looks like a photo: tifffile marks the last of any four channels as alpha. */
static bool ends_in_alpha(TIFF *tiff, int colours, int bits)
{
    uint16_t count = 0, *kinds = NULL;
    return bits == 8 && short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) == colours + 1 &&
           !(is_from_tifffile(tiff) &&
             short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE) &&
           TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1 &&
           kinds[0] != EXTRASAMPLE_UNSPECIFIED;
}

static rondo_status describe_page(struct file *file, struct page *page)
{
    TIFF *tiff = file->tiff;
    uint32_t height = 0, width = 0;
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    const int bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    const int format = short_field(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    const int photometric = short_field(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    const bool indexed = file->classes && photometric == PHOTOMETRIC_PALETTE && bits >= 8;
    const int colours = photometric <= PHOTOMETRIC_MINISBLACK || indexed ? 1 : 3;
    const enum number_kind kind = format == SAMPLEFORMAT_IEEEFP ? NUMBER_FLOAT
                                  : format == SAMPLEFORMAT_INT  ? NUMBER_SIGNED
                                                                : NUMBER_UNSIGNED;
    *page = (struct page){
        .shape = {height, width, colours, RONDO_PIXEL_UINT8},
        .number = {kind, bits / 8, false},
        .white = UINT8_MAX,
        .samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1),
        .planar = short_field(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG),
        .orientation = short_field(tiff, TIFFTAG_ORIENTATION, ORIENTATION_UNSAID),
        .inverted = photometric == PHOTOMETRIC_MINISWHITE && !file->classes,
        .from_array = is_from_tifffile(tiff) && short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) == 1,
        .rendered = (photometric > PHOTOMETRIC_RGB && !indexed) || bits < 8,
    };
    if (page->rendered)
        return RONDO_OK;
    if (format > SAMPLEFORMAT_VOID || bits > 64 || (bits & (bits - 1)) ||
        (kind == NUMBER_FLOAT && bits == 8))
        return REFUSE("the TIFF holds %d-bit %s; save it with 8 or 16 bits, or as float32", bits,
                      format > SAMPLEFORMAT_VOID ? "complex numbers" : "numbers");
    page->shape.channels = page->samples - ends_in_alpha(tiff, colours, bits);
    page->shape.type = number_pixel_type(page->number);
    page->masked = !file->classes && find_nodata(tiff, &page->nodata);
    if (kind == NUMBER_FLOAT && bits == 32) /* GDAL prints the lowest float with few digits */
        page->nodata = isfinite(page->nodata) && fabs(page->nodata) > 3.4028e38
                           ? copysign(FLT_MAX, page->nodata)
                           : (float)page->nodata;
    page->white = kind != NUMBER_UNSIGNED || bits > 16 ? 0 : (float)((1 << bits) - 1);
    return RONDO_OK;
}

/* A page's part of the image: `channel` is the first that it fills. */
struct target {
    struct image_decoder *decoder;
    struct image image;
    int64_t channel;
};

static void put_value(const struct target *target, int64_t pixel, int64_t channel, double value)
{
    const struct image_shape shape = target->image.shape;
    const int64_t index = target->decoder->pages_are_rows
                              ? target->channel * shape.width * shape.channels + pixel
                              : pixel * shape.channels + target->channel + channel;
    if (target->image.shape.type == RONDO_PIXEL_UINT8)
        ((uint8_t *)target->image.pixels)[index] = (uint8_t)value;
    else
        ((float *)target->image.pixels)[index] = (float)value;
}

/* Asked for the page's own orientation, libtiff leaves the pixels in their stored order. */
static rondo_status render_page(struct file *file, const struct page *page,
                                const struct target *target)
{
    const int64_t pixels = page->shape.height * page->shape.width;
    struct buffer *scratch = &target->decoder->scratch;
    TRY(buffer_reserve(scratch, pixels * (int64_t)sizeof(uint32_t)));
    uint32_t *colours = (uint32_t *)scratch->data;
    if (!TIFFReadRGBAImageOriented(file->tiff, (uint32_t)page->shape.width,
                                   (uint32_t)page->shape.height, colours,
                                   page->orientation ? page->orientation : ORIENTATION_UPRIGHT, 1))
        return fail_in(file);
    for (int64_t i = 0; i < pixels; i++) {
        for (int c = 0; c < page->shape.channels; c++)
            put_value(target, i, c, colours[i] >> 8 * c & UINT8_MAX);
    }
    return RONDO_OK;
}

/* A strip or a tile: [height][width][samples], of which the first is sample `plane`. */
struct block {
    int64_t top, left, height, width, plane, samples;
};

static void copy_block(const struct page *page, struct block block, const uint8_t *stored,
                       const struct target *target)
{
    const int64_t rows = min64(block.height, page->shape.height - block.top);
    const int64_t columns = min64(block.width, page->shape.width - block.left);
    for (int64_t y = 0; y < rows; y++) {
        const int64_t first = (block.top + y) * page->shape.width + block.left;
        for (int64_t x = 0, at = y * block.width * block.samples; x < columns; x++) {
            for (int64_t c = block.plane; c < block.plane + block.samples; c++) {
                const double value = stored_number(stored, page->number, at++);
                if (c == page->shape.channels)
                    target->decoder->dropped_alpha |= value != page->white;
                else if (page->masked && value == page->nodata)
                    put_value(target, first + x, c, NAN);
                else
                    put_value(target, first + x, c,
                              page->inverted && page->white > 0 ? page->white - value : value);
            }
        }
    }
}

static rondo_status read_block(struct file *file, const struct page *page, struct block block,
                               const struct target *target)
{
    TIFF *tiff = file->tiff;
    const uint32_t top = (uint32_t)block.top, left = (uint32_t)block.left;
    const uint16_t plane = (uint16_t)block.plane;
    const bool tiled = TIFFIsTiled(tiff);
    const int64_t rows = tiled ? block.height : min64(block.height, page->shape.height - block.top);
    const int64_t row_bytes = block.width * block.samples * page->number.bytes;
    if (rows > MAX_BLOCK_BYTES / row_bytes)
        return REFUSE("the TIFF has strips or tiles of over 2 GiB; save it in smaller ones");
    const tmsize_t bytes = rows * row_bytes;
    struct buffer *scratch = &target->decoder->scratch;
    TRY(buffer_reserve(scratch, bytes));
    if ((tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane),
                                     scratch->data, bytes)
               : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), scratch->data,
                                      bytes)) != bytes)
        return fail_in(file);
    copy_block(page, block, scratch->data, target);
    return RONDO_OK;
}

static rondo_status read_page(struct file *file, const struct page *page,
                              const struct target *target)
{
    if (page->rendered)
        return render_page(file, page, target);
    uint32_t height = (uint32_t)page->shape.height, width = (uint32_t)page->shape.width;
    TIFFGetField(file->tiff, TIFFIsTiled(file->tiff) ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP,
                 &height);
    TIFFGetField(file->tiff, TIFFTAG_TILEWIDTH, &width);
    if (height == 0 || width == 0)
        return fail_in(file);
    struct block block = {.height = height,
                          .width = width,
                          .samples = page->planar == PLANARCONFIG_SEPARATE ? 1 : page->samples};
    for (; block.plane < page->samples; block.plane += block.samples) {
        for (block.top = 0; block.top < page->shape.height; block.top += height) {
            for (block.left = 0; block.left < page->shape.width; block.left += width)
                TRY(read_block(file, page, block, target));
        }
    }
    return RONDO_OK;
}

/* ImageJ gives a large stack one directory, and puts the other planes right after the first. */
static rondo_status visit_bare_planes(struct file *file, struct page page, struct target *target)
{
    TIFF *tiff = file->tiff;
    const int64_t values = page.shape.height * page.shape.width * page.samples;
    const int64_t planes = stack_planes(description(tiff), values),
                  bytes = values * page.number.bytes;
    if (planes == 1)
        return RONDO_OK;
    const uint64_t offset = TIFFGetStrileOffset(tiff, 0);
    if (page.rendered || TIFFIsTiled(tiff) ||
        (page.samples > 1 && page.planar != PLANARCONFIG_CONTIG) ||
        short_field(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE) != COMPRESSION_NONE)
        return REFUSE("the TIFF's description counts more planes than its one page, which is "
                      "compressed, tiled or has a palette; save it with a page for each plane");
    if (offset > (uint64_t)file->bytes ||
        planes > (file->bytes - (int64_t)offset) / max64(1, bytes))
        return REFUSE(
            "the TIFF is cut off: it lacks some of the planes that its description counts");
    page.number.swapped = TIFFIsByteSwapped(tiff);
    const struct block block = {0, 0, page.shape.height, page.shape.width, 0, page.samples};
    for (int64_t plane = 1; plane < planes; plane++, target->channel += page.shape.channels) {
        if (target->image.pixels)
            copy_block(&page, block, target->decoder->file + offset + plane * bytes, target);
    }
    return RONDO_OK;
}

static void take_orientation(TIFF *tiff, const struct page *page, struct image_decoder *decoder)
{
    if (decoder->style.upright && page->orientation <= ORIENTATION_LAST)
        decoder->orientation = page->orientation;
    uint32_t bytes = 0;
    const void *packet = NULL;
    if (TIFFGetField(tiff, TIFFTAG_XMLPACKET, &bytes, &packet))
        codec_take_xmp(decoder, packet, bytes);
}

static rondo_status add_page(TIFF *tiff, struct image_decoder *decoder, const struct page *page,
                             int64_t channel)
{
    if (channel == 0) {
        decoder->shape = page->shape;
        decoder->white = page->white;
        decoder->floats = page->number.kind == NUMBER_FLOAT;
        decoder->pages_are_rows = page->from_array;
        take_orientation(tiff, page, decoder);
    } else if (!image_same_size(page->shape, decoder->shape) || page->white != decoder->white) {
        return REFUSE("the TIFF's pages differ in size or type, so they cannot be "
                      "the channels of one image; save each as a file of its own");
    }
    decoder->masked |= page->masked;
    return image_check_shape(page->shape, "too large");
}

static rondo_status settle_shape(struct file *file, struct image_decoder *decoder, int64_t channels)
{
    struct image_shape *shape = &decoder->shape;
    shape->channels = channels;
    if (decoder->masked)
        shape->type = RONDO_PIXEL_FLOAT;
    if (!TIFFSetDirectory(file->tiff, 0))
        return fail_in(file);
    if (decoder->pages_are_rows)
        TRY(stack_pages_are_rows(description(file->tiff), *shape, &decoder->pages_are_rows));
    if (decoder->pages_are_rows)
        *shape = (struct image_shape){shape->channels, shape->height, shape->width, shape->type};
    return RONDO_OK;
}

/* Reads the pixels if the target has room for them, and otherwise describes them. */
static rondo_status visit_pages(struct file *file, struct target target)
{
    TRY(open_tiff(file, "rm"));
    for (;;) {
        uint32_t kind = 0;
        TIFFGetField(file->tiff, TIFFTAG_SUBFILETYPE, &kind);
        if (!(kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK))) {
            struct page page;
            TRY(describe_page(file, &page));
            TRY(target.image.pixels ? read_page(file, &page, &target)
                                    : add_page(file->tiff, target.decoder, &page, target.channel));
            target.channel += page.shape.channels;
            if (TIFFCurrentDirectory(file->tiff) == 0 && TIFFLastDirectory(file->tiff))
                TRY(visit_bare_planes(file, page, &target));
        }
        if (TIFFLastDirectory(file->tiff))
            break;
        if (!TIFFReadDirectory(file->tiff))
            return fail_in(file);
    }
    if (target.channel == 0)
        return REFUSE("the TIFF holds only a thumbnail or a mask");
    return target.image.pixels ? RONDO_OK : settle_shape(file, target.decoder, target.channel);
}

static rondo_status read_tiff(struct image_decoder *decoder, struct image image)
{
    struct file file = {.stream = fmemopen((void *)decoder->file, (size_t)decoder->bytes, "r"),
                        .bytes = decoder->bytes,
                        .classes = decoder->style.classes};
    const rondo_status status = visit_pages(&file, (struct target){decoder, image, 0});
    if (file.tiff)
        TIFFClose(file.tiff);
    if (file.stream)
        fclose(file.stream);
    return status;
}

static rondo_status begin(struct image_decoder *decoder)
{
    return read_tiff(decoder, (struct image){0});
}

static rondo_status decode(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded)
{
    TRY(image_in_buffer(&decoder->pixels, decoder->shape, decoded));
    return read_tiff(decoder, *decoded);
}

static rondo_status write_page(struct file *file, struct image_shape shape, int bytes, void *pixels)
{
    TRY(open_tiff(file, "w"));
    TIFF *tiff = file->tiff;
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)shape.height);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)shape.width);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)shape.height);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)shape.channels);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * bytes);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, bytes == 4 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 shape.channels == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    const bool written =
        TIFFWriteEncodedStrip(tiff, 0, pixels, image_values(shape) * bytes) >= 0 && TIFFFlush(tiff);
    TIFFClose(tiff);
    seek_stream(file, 0, SEEK_END);
    return written ? RONDO_OK : FAIL(RONDO_ERROR_IO, "cannot write a TIFF: %s", file->cause);
}

static rondo_status encode(struct image image, float white, FILE *out)
{
    struct file file = {.stream = out};
    if (white != UINT16_MAX)
        return write_page(&file, image.shape, image.shape.type == RONDO_PIXEL_UINT8 ? 1 : 4,
                          image.pixels);
    SCOPED uint16_t *rounded = NULL;
    TRY(image_round_to_16_bits(image, &rounded));
    return write_page(&file, image.shape, 2, rounded);
}

const struct codec tiff_codec = {begin, decode, encode, NULL, NULL};
