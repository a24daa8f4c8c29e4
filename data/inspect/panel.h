/* Pictures of one sample of the shape in `info`: of a volume its middle plane, and of a signal a
 * trace. */
#ifndef DATA_INSPECT_PANEL_H
#define DATA_INSPECT_PANEL_H

#include "data/image/image.h"

/* A rectangle of a uint8 RGB image. */
struct panel {
    struct image page;
    int64_t top, left, height, width;
};

/* A height and width in the sample's proportions, the longer of which is `side`. */
struct panel panel_sized(const rondo_dataset_info *info, int64_t side);

/* The first three channels as colours, or the first as grey if there are fewer. Floats are
 * stretched from their least value to their greatest, and missing ones are black. */
void panel_draw_input(struct panel panel, const rondo_dataset_info *info, const void *pixels);

/* Class 0 is black, the others have colours, and ignored pixels are grey. */
void panel_draw_mask(struct panel panel, const rondo_dataset_info *info, const int32_t *mask);

struct value_range {
    double least, most;
};

/* Of what is shown of a column. Give a target and its prediction the same. */
struct value_range field_range(const rondo_dataset_info *info, const float *field, int64_t column);

/* From dark blue to yellow, and grey for NaN. */
void panel_draw_field(struct panel panel, const rondo_dataset_info *info, const float *field,
                      int64_t column, struct value_range range);

#endif
