/* Decoding one mask. */
#ifndef DATA_PACK_MASKS_MASK_FILE_H
#define DATA_PACK_MASKS_MASK_FILE_H

#include "data/image/encoded.h"
#include "data/pack/source.h"

/* What a pixel of a mask holds: a kind, and a number, a colour 0xRRGGBB, or an index and its
 * colour. Only all masks together tell which class that is. */
typedef int64_t mask_code;
enum code_kind { CODE_NUMBER, CODE_COLOUR, CODE_INDEX };
enum { NO_CODE = -1 }; /* of a value that can be no class */

static inline enum code_kind code_kind(mask_code code)
{
    return (enum code_kind)(code >> 32);
}

static inline int32_t code_index(mask_code code)
{
    return (int32_t)(code >> 24 & 0xff);
}

/* The number, or the colour. */
static inline int32_t code_value(mask_code code)
{
    return (int32_t)(code & 0xffffff);
}

/* One thread's memory, and the mask that it read last. Starts zeroed, but for the decoder's style.
 */
struct mask_file {
    struct photo_file file;
    struct image_decoder decoder;
    struct image image; /* as stored */
    struct buffer values, turned, shrunk, deflated;
};

rondo_status mask_file_read(struct mask_file *mask, const char *root, const char *path);
void mask_file_free(struct mask_file *mask);

/* Of a mask with 1 or 3 channels. */
mask_code mask_code_at(const struct mask_file *mask, int64_t pixel);

#endif
