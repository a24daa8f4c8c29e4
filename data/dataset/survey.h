/* What a look at dense targets finds, and the classes that follow from it. */
#ifndef DATA_DATASET_SURVEY_H
#define DATA_DATASET_SURVEY_H

#include "data/dataset/state.h"

enum { MOST_MASK_CLASSES = 1024 }; /* that are told from the masks alone */

struct mask_census {
    int64_t count;
    bool overflowed; /* there are more values */
    struct mask_value {
        int32_t value;
        int64_t pixels;
        int64_t first;           /* the earliest whole sample with it */
    } values[MOST_MASK_CLASSES]; /* rising */
};

/* Local, and alike on all ranks. Settles the classes and the value of each, by the options, then by
 * the preprocessing that is followed, and last by the masks. */
rondo_status dataset_settle_mask_classes(rondo_dataset *dataset,
                                         const rondo_dataset_options *options,
                                         const struct mask_census *census);

/* Fails, naming the row, for a value that is no class. */
rondo_status dataset_mask_class(const rondo_dataset *dataset, int64_t whole, float value,
                                int32_t *class);

#endif
