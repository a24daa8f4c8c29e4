/* Reading a box of a whole sample at its stored size, wherever the data set keeps it. */
#ifndef DATA_DATASET_FETCH_H
#define DATA_DATASET_FETCH_H

#include "data/dataset/sample.h"

/* Begins a photo, as fetch_pixels needs. *stored is its size if that is known, and becomes it. */
rondo_status fetch_photo_header(const rondo_dataset *dataset, struct sample_reader *reader,
                                int64_t whole, struct region *stored);

/* In the network's channels and type. Missing values stay NaN only if nothing says what replaces
 * them, and they are not about to be `resampled`. */
rondo_status fetch_pixels(const rondo_dataset *dataset, struct sample_reader *reader, int64_t whole,
                          struct region box, const struct transform *transform, bool resampled,
                          struct image out);

/* Floats in the user's values, a mask's too, with NaN for what is missing or ignored. */
rondo_status fetch_targets(const rondo_dataset *dataset, struct sample_reader *reader,
                           int64_t whole, struct region box, struct image out);

/* For messages: "masks.h5:/labels, row 7". */
struct short_text fetch_target_name(const rondo_dataset *dataset, int64_t whole);

#endif
