/* Defining a model by the caller's options, a weights file and the data, in that order. */
#ifndef ENGINE_MODEL_SOURCES_H
#define ENGINE_MODEL_SOURCES_H

#include "engine/model/weights.h"

struct sources {
    rondo_model_options options;
    struct weights weights; /* all zeros without a file */
    struct adaptation adaptation;
    bool new_scale;         /* the file's mean and std are not for this data */
    rondo_graph *own_graph; /* becomes options.graph, unless the caller gave one */
    bool has_stored_graph;
};

/* Fills in the model's info, all but the values of the mean and std and the count of parameters. */
rondo_status model_describe(rondo_model *model, struct sources *sources);

/* The parts of that which name the network first, and last make its graph. */
rondo_status model_choose_network(rondo_model *model, struct sources *sources);
rondo_status model_finish_network(rondo_model *model, struct sources *sources);

/* The parts of that which set the task and the loss, and then, once the classes are known, the
 * targets' scale and the class weights. */
rondo_status model_choose_task(rondo_model *model, const struct sources *sources,
                               const rondo_dataset_info *data);
rondo_status model_choose_weighting(rondo_model *model, const struct sources *sources);

/* Collective. Sets the mean and std. */
rondo_status model_choose_normalization(rondo_model *model, const struct sources *sources);

/* Collective. Inspects the data, if there is any, and notes how the model's was read. */
rondo_status model_take_preprocessing(rondo_model *model, const struct sources *sources);

#endif
