/* The orientation in an XMP packet. As in Pillow, it is searched for and the XML is not parsed. */
#include "data/image/orientation.h"

#include <string.h>

int xmp_orientation(const void *packet, int64_t bytes)
{
    static const char *const leads[] = {"tiff:Orientation=\"", "tiff:Orientation='",
                                        "tiff:Orientation>", NULL};
    for (const char *const *lead = leads; *lead && bytes > 1; lead++) {
        const char *found = memmem(packet, (size_t)bytes - 1, *lead, strlen(*lead));
        const int digit = found ? found[strlen(*lead)] - '0' : 0;
        if (digit >= ORIENTATION_UPRIGHT && digit <= ORIENTATION_LAST)
            return digit;
    }
    return ORIENTATION_UNSAID;
}
