/* The pictures in a run's evaluation.json. Everything here is local. */
#ifndef ENGINE_RUN_PICTURES_H
#define ENGINE_RUN_PICTURES_H

#include "data/inspect/panel.h"
#include "data/loader/loader.h"
#include "engine/model/model.h"

#include <jansson.h>

/* Reads single inputs of the validation data again. Set the first two fields, and zero the rest. */
struct input_reader {
    const rondo_model_info *model;
    rondo_dataset *data;
    struct loader *loader;
    void *pixels; /* of the latest */
};

rondo_status input_read(struct input_reader *reader, int64_t sample);
void input_reader_close(struct input_reader *reader);

/* "cat/17.jpg", or "sample 17". */
struct short_text sample_title(rondo_dataset *data, int64_t sample);

/* A class's or a column's name, or else its number. */
struct short_text class_title(const rondo_model_info *model, int64_t index);

/* A page of its own, for a sample of this shape, and no larger than that or `most_side`. */
rondo_status picture_open(const rondo_dataset_info *shape, int64_t most_side, struct panel *panel);

/* Frees the page. Returns it as a PNG file in base64, or NULL in a build that cannot write one. */
json_t *picture_finish(struct panel panel);

#endif
