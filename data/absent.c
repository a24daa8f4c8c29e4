/* Stands in for each optional library that the build did not find. */
#include "data/image/codec.h"
#include "data/image/orientation.h"
#include "data/numpy/numpy.h"
#include "data/table/table.h"
#include "data/unicode.h"

#define ABSENCE(library, format, package)                                                 \
    "this rondo was built without " library ", so it has no " format "; install " package \
    " and build it again"

#ifdef WITHOUT_JPEG
const struct codec jpeg_codec = {.absence = ABSENCE("libjpeg-turbo", "JPEG", "libjpeg-dev")};
#endif
#ifdef WITHOUT_PNG
const struct codec png_codec = {.absence = ABSENCE("libpng", "PNG", "libpng-dev")};
#endif
#ifdef WITHOUT_TIFF
const struct codec tiff_codec = {.absence = ABSENCE("libtiff 4.5 or later", "TIFF", "libtiff-dev")};
#endif
#ifdef WITHOUT_WEBP
const struct codec webp_codec = {.absence = ABSENCE("libwebp", "WebP", "libwebp-dev")};
#endif
#ifdef WITHOUT_BMP
const struct codec bmp_codec = {.absence = ABSENCE("stb_image", "BMP", "libstb-dev")};
#endif

#ifdef WITHOUT_EXIF
rondo_status exif_orientation(const uint8_t *block, int64_t bytes, int *orientation)
{
    return FAIL(RONDO_ERROR_UNAVAILABLE,
                "this rondo was built without libexif, so it cannot tell whether a photo is stored "
                "sideways; install libexif-dev and build it again, or give --exif-rotation ignore");
}
#endif

#ifdef WITHOUT_CSV
rondo_status csv_split(const char *text, char separator, struct table *table)
{
    return FAIL(RONDO_ERROR_UNAVAILABLE, ABSENCE("libcsv", "CSV", "libcsv-dev"));
}
#endif

#ifdef WITHOUT_ZIP
rondo_status npz_visit(const char *path, int64_t entry, numpy_visitor *visit, void *user)
{
    return FAIL(RONDO_ERROR_UNAVAILABLE, ABSENCE("libzip", ".npz", "libzip-dev"));
}
#endif

#ifdef WITHOUT_UNICODE
rondo_status unicode_compose(const char *text, char **composed)
{
    return format_text(composed, "%s", text);
}
#endif
