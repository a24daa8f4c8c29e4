/* A context on one CPU thread and an empty graph for each test, which may add data and a model. */
#ifndef TESTS_ENGINE_FIXTURE_H
#define TESTS_ENGINE_FIXTURE_H

#include "engine/model/model.h"

extern rondo_context *context;
extern rondo_dataset *data;
extern rondo_graph *graph;
extern rondo_model *model;

void set_up(void);
void tear_down(void);

#endif
