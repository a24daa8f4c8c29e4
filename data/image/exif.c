/* An encoded image's orientation, through libexif. */
#include "core/scoped.h"
#include "data/image/orientation.h"
#include "util/numeric.h"

#include <libexif/exif-data.h>
#include <string.h>

enum { MOST_BYTES = 1 << 16 }; /* what fits in a JPEG's segment, and all that libexif reads */

static const uint8_t lead[6] = "Exif";

static int64_t find_orientation(ExifData *exif)
{
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    const ExifByteOrder order = exif_data_get_byte_order(exif);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        return exif_get_short(entry->data, order);
    if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
        return exif_get_long(entry->data, order);
    return ORIENTATION_UNSAID;
}

static rondo_status parse(const uint8_t *block, int64_t bytes, int *orientation)
{
    ExifData *exif = exif_data_new();
    if (!exif)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for a photo's EXIF");
    exif_data_unset_option(exif, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION); /* which adds tags */
    exif_data_load_data(exif, block, (unsigned)bytes);
    const int64_t found = find_orientation(exif);
    exif_data_unref(exif);
    *orientation = found >= 1 && found <= ORIENTATION_LAST ? (int)found : ORIENTATION_UNSAID;
    return RONDO_OK;
}

rondo_status exif_orientation(const uint8_t *block, int64_t bytes, int *orientation)
{
    bytes = min64(bytes, MOST_BYTES);
    if (bytes >= (int64_t)sizeof lead && memcmp(block, lead, sizeof lead) == 0)
        return parse(block, bytes, orientation);
    SCOPED uint8_t *led = NULL;
    TRY(ALLOCATE(&led, (int64_t)sizeof lead + bytes));
    memcpy(led, lead, sizeof lead);
    memcpy(led + sizeof lead, block, (size_t)bytes);
    return parse(led, (int64_t)sizeof lead + bytes, orientation);
}
