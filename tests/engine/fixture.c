#include "tests/engine/fixture.h"

#include "tests/support/test.h"

rondo_context *context;
rondo_dataset *data;
rondo_graph *graph;
rondo_model *model;

void set_up(void)
{
    rondo_context_options options = RONDO_CONTEXT_OPTIONS_INIT;
    options.device = RONDO_DEVICE_CPU;
    options.threads = 1;
    ck_ok(rondo_context_open(&options, test_group(), &context));
    ck_ok(rondo_graph_create(&graph));
    test_take_log();
}

void tear_down(void)
{
    rondo_model_destroy(model);
    rondo_graph_destroy(graph);
    rondo_dataset_close(data);
    rondo_context_close(context);
    model = NULL;
    data = NULL;
}
