/* Finding the images and the labels among a file's arrays, and the meaning of their axes. Where two
 * readings are plausible these fail, naming the flag that settles it. For an HDF5 scope. */
#ifndef DATA_HDF5_DISCOVER_H
#define DATA_HDF5_DISCOVER_H

#include "data/hdf5/catalog.h"
#include "data/image/image.h"
#include "data/preprocessing.h"

struct search {
    const rondo_dataset_options *options;
    const struct preprocessing *followed;        /* how other data was read */
    const struct catalog *images_in, *labels_in; /* where to look; may be the same */
    const struct array *images, *labels;         /* what was found */
    bool in_folder;                              /* the file is one of several */
};

rondo_status discover_images(struct search *search);
rondo_status discover_labels(struct search *search); /* after the images */

/* The height, width and channels of the images that were found, and the order of their axes. */
rondo_status discover_layout(const struct search *search, hid_t dataset, struct image_shape *shape,
                             rondo_layout *layout);

const char *layout_name(rondo_layout layout);

/* The flag that names the labels of data in this role. */
static inline const char *labels_flag(const rondo_dataset_options *options)
{
    return options->role == RONDO_DATA_VALIDATION ? "--val-labels" : "--labels";
}

#endif
