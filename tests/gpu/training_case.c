#include "tests/gpu/training_case.h"

#include "tests/gpu/fashion.h"
#include "tests/gpu/patterns.h"
#include "util/status.h"

#include <stdio.h>
#include <unistd.h>

static rondo_status write_patterns(const char *path)
{
    enum { SAMPLES = 21, SIDE = 6 };
    return patterns_write(path, SAMPLES, SIDE, SIDE, 1);
}

static rondo_value conv_norm(rondo_graph *graph, int number, rondo_value x,
                             rondo_conv_options options)
{
    char name[16];
    snprintf(name, sizeof name, "conv%d", number);
    x = rondo_conv(graph, name, x, &options);
    snprintf(name, sizeof name, "bn%d", number);
    return rondo_batch_norm(graph, name, x);
}

#define CONV(...) ((rondo_conv_options)RONDO_CONV_OPTIONS_INIT(__VA_ARGS__))

/* The stem leaves 8x8 pixels, which the simulator can afford and every Hopper kernel takes. After
 * it come a 3x3 and a 1x1 layer around a skip connection, and a strided layer. */
static void build_wide(rondo_graph *graph)
{
    rondo_value x = rondo_input(graph, FASHION_SIDE, FASHION_SIDE, 1);
    const rondo_value skip = rondo_relu(graph, conv_norm(graph, 1, x, CONV(64, 4, 4, 2)));
    x = rondo_relu(graph, conv_norm(graph, 2, skip, CONV(64, 3, 1, 1)));
    x = rondo_relu(graph, rondo_add(graph, conv_norm(graph, 3, x, CONV(64, 1, 1, 0)), skip));
    x = rondo_relu(graph, conv_norm(graph, 4, x, CONV(128, 3, 2, 1)));
    rondo_linear(graph, "fc", rondo_global_avg_pool(graph, x), FASHION_CLASSES);
}

const struct training_case patterns_case = {"patterns", "resnet8", NULL, write_patterns};
const struct training_case fashion_case = {"fashion", "wide", build_wide, fashion_write};

struct setup setup_case(const struct training_case *subject, const char *data, rondo_group *group)
{
    struct setup setup = {subject, data, group, RONDO_CONTEXT_OPTIONS_INIT,
                          RONDO_TRAIN_OPTIONS_INIT};
    setup.context.threads = 1;
    setup.train.steps = STEPS;
    setup.train.batch_size = 8;
    setup.train.lr = 0.01;
    setup.train.bucket_bytes = 80 << 10; /* four buckets for resnet8 */
    return on_cpu(setup);
}

struct setup on_cpu(struct setup setup)
{
    setup.context.device = RONDO_DEVICE_CPU;
    setup.context.precision = setup.train.wire = RONDO_PRECISION_FP32;
    setup.context.kernel = NULL;
    setup.context.isa = "portable"; /* rounds alike on every host */
    return setup;
}

static rondo_status open_data(const struct setup *setup, rondo_dataset **data)
{
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.path = setup->data;
    const bool writes = rondo_group_rank(setup->group) == 0 && access(options.path, F_OK) != 0;
    TRY(rondo_group_agree(setup->group,
                          writes ? setup->subject->write_data(options.path) : RONDO_OK));
    return rondo_dataset_open(&options, setup->group, data);
}

rondo_status training_begin(const struct setup *setup, struct training *training)
{
    *training = (struct training){0};
    TRY(rondo_context_open(&setup->context, setup->group, &training->context));
    TRY(open_data(setup, &training->data));
    if (setup->subject->build) {
        TRY(rondo_graph_create(&training->graph));
        setup->subject->build(training->graph);
    }
    rondo_model_options model = RONDO_MODEL_OPTIONS_INIT;
    model.name = setup->subject->model;
    model.graph = training->graph;
    model.data = training->data;
    TRY(rondo_model_create(training->context, &model, &training->model));
    return rondo_trainer_create(training->model, training->data, &setup->train, &training->trainer);
}

void training_end(struct training *training)
{
    rondo_trainer_destroy(training->trainer);
    rondo_model_destroy(training->model);
    rondo_graph_destroy(training->graph);
    rondo_dataset_close(training->data);
    rondo_context_close(training->context);
}

rondo_status take_steps(rondo_trainer *trainer, double losses[STEPS])
{
    const rondo_progress *progress = rondo_trainer_progress(trainer);
    for (int step = 0; step <= STEPS; step++) {
        TRY(step < STEPS ? rondo_trainer_step(trainer) : rondo_trainer_wait(trainer));
        if (progress->step > 0)
            losses[progress->step - 1] = progress->loss;
    }
    return RONDO_OK;
}
