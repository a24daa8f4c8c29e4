/* Input, target and prediction side by side, for a few places in a dense task's validation data.
 *
 * A preview is a window on one plane of a sample, which may span tiles and so ranks. Each tile
 * paints its own part, and the rest stays zero, so the ranks' paintings add up to the whole. */
#ifndef ENGINE_RUN_PREVIEWS_H
#define ENGINE_RUN_PREVIEWS_H

#include "engine/inference/tiles.h"
#include "engine/run/pictures.h"

enum { MOST_PREVIEWS = 4, SHOWN_CHANNELS = 3 };

struct preview_pixel {
    float input[SHOWN_CHANNELS];
    float target, predicted; /* a class, or a value of the preview's column; NaN if unknown */
};

struct preview {
    int64_t tile, whole, column;
    struct region frame;  /* of the sample */
    struct region window; /* it shows every `step`th pixel from its start, and so many of them */
    int64_t step;
    struct preview_pixel *pixels;
    bool painted; /* by this rank */
};

struct previews {
    struct preview items[MOST_PREVIEWS];
    int count;
};

/* Chooses the places, alike on every rank. Close it also after a failure. */
rondo_status previews_open(const struct input_reader *reader, struct previews *previews);
void previews_clear(struct previews *previews);
void previews_close(struct previews *previews);

rondo_status previews_paint(struct previews *previews, struct input_reader *reader,
                            const struct scanned *tile);

/* Collective. Rank 0 gets the whole of each. */
rondo_status previews_gather(struct previews *previews, rondo_group *group);

/* Adds "previews", and for masks "legend". */
rondo_status previews_to_json(const struct previews *previews, const struct input_reader *reader,
                              json_t *evaluation);

#endif
