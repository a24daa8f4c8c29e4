/* What the engine needs of a data set beyond the public API. */
#ifndef DATA_DATASET_DATASET_H
#define DATA_DATASET_DATASET_H

#include "data/preprocessing.h"
#include "data/targets.h"

#include <rondo/data.h>

/* Returns the data set, which now lasts until one more rondo_dataset_close. */
rondo_dataset *dataset_retain(rondo_dataset *dataset);

/* Collective. Makes the labels those of a model with these classes. Where both sides name their
 * classes (`names` may be NULL), labels are matched by name from now on. Fails, naming the file,
 * the row and the value, if a sample has no class in the model. */
rondo_status dataset_match_classes(rondo_dataset *dataset, int64_t classes,
                                   const char *const *names);

/* How it is read, with nothing left open but a range that rondo_dataset_check has yet to find. */
const struct preprocessing *dataset_preprocessing(const rondo_dataset *dataset);

/* Whether rondo_dataset_check found integers that were divided by their full scale. */
bool dataset_divides(const rondo_dataset *dataset);

/* For a program that gives no rondo_preprocessing, and meets weights or a checkpoint of format 1:
 * ignores what rondo 0.1.0 ignored, and if `resuming`, reads in format 1 altogether. Nothing may be
 * reading. */
void dataset_read_as_before(rondo_dataset *dataset, bool resuming);

/* Local. Lists the samples of a data set that was split off, for rondo_dataset_split_as. Writes
 * nothing for any other. */
rondo_status dataset_write_split(const rondo_dataset *held_out, const char *path);

/* The label that the loader gives out with a sample, which may be LABEL_IGNORED. */
int32_t dataset_label(const rondo_dataset *dataset, int64_t sample);

/* For a task that has rows: a sample's targets in the `columns` of the model that was last matched,
 * with NaN for those that are unknown. */
void dataset_targets(const rondo_dataset *dataset, int64_t sample, int64_t columns, float *targets);

/* The same in the data's own columns, [classes]. */
const float *dataset_row(const rondo_dataset *dataset, int64_t sample);

/* Where a sample lies in the whole one that it is cut from. The tiles of a whole sample have
 * consecutive numbers, in row-major order. Without crops, each is its only tile. */
struct tile {
    int64_t whole;
    struct region input; /* in the whole sample, once resized; it may reach past the end */
    struct region own;   /* in the tile: the pixels that no other tile answers for */
    struct region frame; /* in the whole sample: what the data set covers of it */
    int64_t index[AXES], count[AXES];
};
struct tile dataset_tile(const rondo_dataset *dataset, int64_t sample);

/* Of a field, [classes] each, from the pixels that class_counts counts. A constant column has
 * std 1. */
void dataset_target_moments(const rondo_dataset *dataset, float *mean, float *std);

/* For a dense task. False if every target that a loader gives out is sure to be known. */
bool dataset_may_miss_targets(const rondo_dataset *dataset, unsigned augment);

/* What the user's masks hold for a class. */
int32_t dataset_mask_value(const rondo_dataset *dataset, int32_t class);

/* In words, such as "60000 samples of 28x28x1 in 10 classes, content 0123456789abcdef". */
struct fingerprint {
    char text[160];
};

/* Collective. Covers every label, and every image of small data or a fixed sample of large data. It
 * does not depend on paths, on how the samples are sharded and stored, or on the ranks. Fails if
 * the ranks see different data. */
rondo_status dataset_fingerprint(const rondo_dataset *dataset, struct fingerprint *result);

#endif
