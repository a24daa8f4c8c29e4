/* EXIF and XMP in a PNG's text chunks. libpng gets to those after the pixels only by decoding. */
#include "data/image/codec.h"

#include "util/text.h"

#include <ctype.h>
#include <string.h>
#include <zlib.h>

enum { MOST_BYTES = 1 << 20 }; /* of inflated text, as in Pillow */

struct text {
    const uint8_t *at, *end;
};

static void skip_past(struct text *text, char mark)
{
    const uint8_t *found = memchr(text->at, mark, (size_t)(text->end - text->at));
    text->at = found ? found + 1 : text->end;
}

static int take_byte(struct text *text)
{
    return text->at < text->end ? *text->at++ : 0;
}

/* Passes over what lies between the keyword and the text, and says if that is compressed. */
static bool skip_header(struct text *text, uint8_t type)
{
    const bool compressed = type == 'z' || (type == 'i' && take_byte(text));
    if (type != 't')
        take_byte(text);                       /* the method */
    for (int i = 0; type == 'i' && i < 2; i++) /* the language and the translated keyword */
        skip_past(text, '\0');
    return compressed;
}

/* ImageMagick's profiles are three lines of header, then hexadecimal. `room` may be the text. */
static struct text decode_profile(struct text text, uint8_t *room)
{
    for (int line = 0; line < 3; line++)
        skip_past(&text, '\n');
    int64_t digits = 0;
    for (; text.at < text.end && digits / 2 < MOST_BYTES; text.at++) {
        if (!isxdigit(*text.at))
            continue;
        const int value = isdigit(*text.at) ? *text.at - '0' : tolower(*text.at) - 'a' + 10;
        room[digits / 2] = (uint8_t)(digits % 2 ? room[digits / 2] | value : value << 4);
        digits++;
    }
    return (struct text){room, room + digits / 2};
}

rondo_status codec_take_png_text(struct image_decoder *decoder, const uint8_t *type,
                                 const uint8_t *data, int64_t bytes)
{
    static const char *const exif[] = {"exif", "Raw profile type exif", "Raw profile type APP1",
                                       NULL};
    static const char *const xmp[] = {"XML:com.adobe.xmp", "Raw profile type xmp", NULL};
    const char *keyword = (const char *)data;
    const bool is_text = memcmp(type, "tEXt", 4) == 0 || memcmp(type, "zTXt", 4) == 0 ||
                         memcmp(type, "iTXt", 4) == 0;
    if (!decoder->style.upright || !is_text || !memchr(data, 0, (size_t)bytes) ||
        !(is_among(keyword, exif) || is_among(keyword, xmp)))
        return RONDO_OK;
    TRY(buffer_reserve(&decoder->scratch, MOST_BYTES));
    uint8_t *room = decoder->scratch.data;
    struct text text = {data + strlen(keyword) + 1, data + bytes};
    if (skip_header(&text, type[0])) {
        uLongf count = MOST_BYTES;
        uncompress(room, &count, text.at, (uLong)(text.end - text.at)); /* a start may do */
        text = (struct text){room, room + count};
    }
    if (keyword[0] == 'R')
        text = decode_profile(text, room);
    if (is_among(keyword, exif))
        return codec_take_exif(decoder, text.at, text.end - text.at);
    codec_take_xmp(decoder, text.at, text.end - text.at);
    return RONDO_OK;
}
