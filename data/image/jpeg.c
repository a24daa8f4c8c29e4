/* JPEG, through libjpeg-turbo, which reports errors by a longjmp to its caller. */
#include "data/image/codec.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum {
    QUALITY = 95,
    MAX_SCANS = 500, /* each scan of a progressive file is a pass over the whole image */
    ROWS_AT_ONCE = 16,
    MOST_PLAIN_SIDE = 8192,
};

struct trap {
    struct jpeg_error_mgr manager;
    jmp_buf exit;
};

struct jpeg_decoder {
    struct jpeg_decompress_struct state;
    struct trap trap;
    struct jpeg_progress_mgr progress;
};

static void leave(j_common_ptr state)
{
    char text[JMSG_LENGTH_MAX];
    state->err->format_message(state, text);
    rondo_fail(RONDO_ERROR_INPUT, "the JPEG is %s (%s)",
               state->err->msg_code == JWRN_JPEG_EOF ? "cut off" : "damaged or unsupported", text);
    longjmp(((struct trap *)state->err)->exit, 1);
}

/* After most warnings libjpeg would make pixels up. These few, common in real files, lose none. */
static void judge_message(j_common_ptr state, int level)
{
    const int code = state->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        leave(state);
}

static void limit_scans(j_common_ptr state)
{
    if (((j_decompress_ptr)state)->input_scan_number <= MAX_SCANS)
        return;
    rondo_fail(RONDO_ERROR_INPUT, "the JPEG is past the limit of %d scans", MAX_SCANS);
    longjmp(((struct trap *)state->err)->exit, 1);
}

static struct jpeg_error_mgr *trap_errors(struct trap *trap)
{
    jpeg_std_error(&trap->manager);
    trap->manager.error_exit = leave;
    trap->manager.emit_message = judge_message;
    return &trap->manager;
}

/* XMP shares the marker APP1, so the block's first bytes tell. */
static rondo_status take_orientation(struct image_decoder *decoder)
{
    for (jpeg_saved_marker_ptr marker = decoder->jpeg->state.marker_list; marker;
         marker = marker->next) {
        if (marker->data_length >= sizeof "Exif" &&
            memcmp(marker->data, "Exif", sizeof "Exif") == 0)
            TRY(codec_take_exif(decoder, marker->data, marker->data_length));
        else
            codec_take_xmp(decoder, marker->data, marker->data_length);
    }
    return RONDO_OK;
}

/* What the hardware decoders of the A100 and H100 take. */
static bool is_plain(struct jpeg_decompress_struct *state)
{
    const jpeg_component_info *parts = state->comp_info;
    return state->jpeg_color_space == JCS_YCbCr && state->data_precision == 8 &&
           !state->arith_code && !jpeg_has_multiple_scans(state) &&
           max64(state->image_height, state->image_width) <= MOST_PLAIN_SIDE &&
           parts[0].h_samp_factor <= 2 && parts[0].v_samp_factor <= 2 &&
           parts[1].h_samp_factor * parts[1].v_samp_factor == 1 &&
           parts[2].h_samp_factor * parts[2].v_samp_factor == 1;
}

static rondo_status begin(struct image_decoder *decoder)
{
    if (!decoder->jpeg)
        TRY(ALLOCATE(&decoder->jpeg, 1));
    struct jpeg_decompress_struct *state = &decoder->jpeg->state;
    if (setjmp(decoder->jpeg->trap.exit))
        return RONDO_ERROR_INPUT;
    /* Afresh each time, or a file that lacks a table would use that of the thread's last JPEG. */
    jpeg_destroy_decompress(state);
    state->err = trap_errors(&decoder->jpeg->trap);
    jpeg_create_decompress(state);
    decoder->jpeg->progress.progress_monitor = limit_scans;
    state->progress = &decoder->jpeg->progress;
    jpeg_mem_src(state, decoder->file, (unsigned long)decoder->bytes);
    jpeg_save_markers(state, JPEG_APP0 + 1, decoder->style.upright ? UINT16_MAX : 0);
    jpeg_read_header(state, TRUE);
    decoder->shape = (struct image_shape){state->image_height, state->image_width,
                                          state->num_components == 1 ? 1 : 3, RONDO_PIXEL_UINT8};
    decoder->block_width = DCTSIZE * (state->num_components == 1 ? 1 : state->max_h_samp_factor);
    decoder->plain_scan = is_plain(state) ? state->src->next_input_byte : NULL;
    return take_orientation(decoder);
}

/* In place. Like Pillow, this takes inks as Adobe's programs store them, with 255 for none. */
static void convert_inks(struct image *image, int64_t channels)
{
    const uint8_t *in = image->pixels;
    uint8_t *out = image->pixels;
    for (int64_t i = 0; i < image->shape.height * image->shape.width; i++, in += 4) {
        unsigned rgb[3];
        for (int c = 0; c < 3; c++)
            rgb[c] = ((unsigned)in[c] * in[3] + 127) / 255;
        if (channels == 1)
            rgb[0] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
        for (int c = 0; c < 3 && c < channels; c++)
            *out++ = (uint8_t)rgb[c];
    }
    image->shape.channels = channels;
}

static void read_rows(struct jpeg_decompress_struct *state, struct image image)
{
    const int64_t row_bytes = image.shape.width * image.shape.channels;
    for (int64_t y = 0; y < image.shape.height;) {
        JSAMPROW rows[ROWS_AT_ONCE];
        const int64_t count = min64(ROWS_AT_ONCE, image.shape.height - y);
        for (int64_t i = 0; i < count; i++)
            rows[i] = (uint8_t *)image.pixels + (y + i) * row_bytes;
        y += jpeg_read_scanlines(state, rows, (JDIMENSION)count);
    }
}

static rondo_status decode_region(struct image_decoder *decoder, struct image_shape wanted,
                                  struct box *box, struct image *decoded)
{
    struct jpeg_decompress_struct *state = &decoder->jpeg->state;
    const bool inks = state->num_components == 4;
    state->out_color_space = inks ? JCS_CMYK : wanted.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    state->scale_num = 1;
    state->scale_denom = (unsigned)decoder->reduction;
    jpeg_start_decompress(state);

    struct image_shape shape = {state->output_height, state->output_width, state->output_components,
                                RONDO_PIXEL_UINT8};
    const struct box region = codec_jpeg_part(decoder, shape, wanted, box);
    JDIMENSION left = (JDIMENSION)region.left, width = (JDIMENSION)region.width;
    jpeg_crop_scanline(state, &left, &width);
    box->left += region.left - left;
    shape.height = (int64_t)region.height;
    shape.width = width;
    TRY(image_in_buffer(&decoder->pixels, shape, decoded));
    if (region.top > 0)
        jpeg_skip_scanlines(state, (JDIMENSION)region.top);
    read_rows(state, *decoded);
    if (inks)
        convert_inks(decoded, wanted.channels);
    return RONDO_OK;
}

static rondo_status decode(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded)
{
    if (setjmp(decoder->jpeg->trap.exit))
        return RONDO_ERROR_INPUT;
    TRY(decode_region(decoder, wanted, box, decoded));
    if (to_end)
        jpeg_finish_decompress(&decoder->jpeg->state);
    return RONDO_OK;
}

static rondo_status compress_image(struct jpeg_compress_struct *state, struct image image,
                                   FILE *out)
{
    if (setjmp(((struct trap *)state->err)->exit))
        return RONDO_ERROR_INPUT;
    jpeg_create_compress(state);
    jpeg_stdio_dest(state, out);
    state->image_height = (JDIMENSION)image.shape.height;
    state->image_width = (JDIMENSION)image.shape.width;
    state->input_components = (int)image.shape.channels;
    state->in_color_space = image.shape.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(state);
    jpeg_set_quality(state, QUALITY, TRUE);
    state->optimize_coding = TRUE;
    jpeg_start_compress(state, TRUE);
    while (state->next_scanline < state->image_height) {
        JSAMPROW row = (uint8_t *)image.pixels +
                       state->next_scanline * image.shape.width * image.shape.channels;
        jpeg_write_scanlines(state, &row, 1);
    }
    jpeg_finish_compress(state);
    return RONDO_OK;
}

static rondo_status encode(struct image image, float white, FILE *out)
{
    struct trap trap;
    struct jpeg_compress_struct state = {.err = trap_errors(&trap)};
    const rondo_status status = compress_image(&state, image, out);
    jpeg_destroy_compress(&state);
    return status;
}

static void release(struct image_decoder *decoder)
{
    if (decoder->jpeg)
        jpeg_destroy_decompress(&decoder->jpeg->state);
    free(decoder->jpeg);
}

const struct codec jpeg_codec = {begin, decode, encode, release, NULL};
