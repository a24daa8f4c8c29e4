/* The image files under a folder. */
#ifndef DATA_PACK_LISTING_H
#define DATA_PACK_LISTING_H

#include "data/pack/source.h"

enum { MAX_NESTING = 16 };

#define PHOTO_EXTENSIONS \
    ".jpg .jpeg .png .jpe .jfif .bmp .gif .webp .tif .tiff .heic .avif .ppm .pgm"

/* Whether a file is meant as a photo, by its name or else its content. */
bool path_is_photo(const char *path);

/* Whether a folder's name is one that archivers and file servers leave behind. */
bool folder_is_litter(const char *name);

/* Adds the paths from `root` of the photos at any depth, each folder's own before its folders'. The
 * folder `left_out`, which may be NULL, is not entered. */
rondo_status photos_list(const char *root, const char *left_out, struct names *photos);

/* The mean size of some of these files, which are paths from `root`. */
int64_t photos_typical_bytes(const char *root, const struct names *photos);

rondo_status photo_file_read(const char *root, const char *path, struct photo_file *photo);
void photo_file_free(struct photo_file *photo);

#endif
