/* WebP, through libwebp. */
#include "data/image/codec.h"

#include <webp/decode.h>
#include <webp/demux.h>

static rondo_status fail_as_damaged(void)
{
    return REFUSE("the WebP is damaged or cut off");
}

static rondo_status take_header(struct image_decoder *decoder, const WebPDemuxer *file)
{
    if (WebPDemuxGetI(file, WEBP_FF_FORMAT_FLAGS) & ANIMATION_FLAG)
        return REFUSE(
            "the WebP is an animation; save the frame that you want as a file of its own");
    decoder->shape =
        (struct image_shape){WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT),
                             WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH), 3, RONDO_PIXEL_UINT8};
    WebPChunkIterator exif, xmp;
    if (WebPDemuxGetChunk(file, "XMP ", 1, &xmp)) {
        codec_take_xmp(decoder, xmp.chunk.bytes, (int64_t)xmp.chunk.size);
        WebPDemuxReleaseChunkIterator(&xmp);
    }
    if (!WebPDemuxGetChunk(file, "EXIF", 1, &exif))
        return RONDO_OK;
    const rondo_status status =
        codec_take_exif(decoder, exif.chunk.bytes, (int64_t)exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);
    return status;
}

static rondo_status begin(struct image_decoder *decoder)
{
    WebPDemuxer *file = WebPDemux(&(WebPData){decoder->file, (size_t)decoder->bytes});
    const rondo_status status = file ? take_header(decoder, file) : fail_as_damaged();
    WebPDemuxDelete(file);
    return status;
}

static rondo_status decode(struct image_decoder *decoder, struct image_shape wanted, bool to_end,
                           struct box *box, struct image *decoded)
{
    const struct image_shape shape = decoder->shape;
    TRY(image_in_buffer(&decoder->pixels, shape, decoded));
    return WebPDecodeRGBInto(decoder->file, (size_t)decoder->bytes, decoded->pixels,
                             (size_t)image_bytes(shape), (int)(shape.width * shape.channels))
               ? RONDO_OK
               : fail_as_damaged();
}

const struct codec webp_codec = {begin, decode, NULL, NULL, NULL};
