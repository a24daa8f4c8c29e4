/* A classifier of your own, on rondo's data-parallel trainer:
 *   mpirun -np 4 ./custom_model SHARDS RUN_FOLDER */
#include <stdio.h>

#include <rondo/mpi.h>
#include <rondo/rondo.h>

static rondo_status build(const rondo_dataset_info *data, rondo_graph **result)
{
    rondo_graph_create(result);
    rondo_graph *g = *result;
    const rondo_conv_options stem = RONDO_CONV_OPTIONS_INIT(16, 3, 2, 1);
    const rondo_conv_options grow = RONDO_CONV_OPTIONS_INIT(16, 3, 1, 1);
    rondo_value x = rondo_input(g, data->height, data->width, data->channels);
    x = rondo_silu(g, rondo_batch_norm(g, "bn1", rondo_conv(g, "conv1", x, &stem)));
    rondo_value y = rondo_silu(g, rondo_batch_norm(g, "bn2", rondo_conv(g, "conv2", x, &grow)));
    x = rondo_max_pool(g, rondo_concatenate(g, x, y), (rondo_window)RONDO_WINDOW(3, 2, 1));
    rondo_linear(g, "fc", rondo_dropout(g, rondo_flatten(g, x), 0.2), data->classes);
    return rondo_graph_status(g);
}

static rondo_status train(rondo_model *model, rondo_dataset *data, const char *folder)
{
    rondo_train_options recipe = RONDO_TRAIN_OPTIONS_INIT;
    recipe.epochs = 3;
    recipe.batch_size = 32;
    recipe.lr = 0.02;
    rondo_run_options run = RONDO_RUN_OPTIONS_INIT;
    run.folder = folder;
    rondo_trainer *trainer = NULL;
    rondo_status status = rondo_trainer_create(model, data, &recipe, &trainer);
    if (status == RONDO_OK)
        status = rondo_trainer_run(trainer, &run);
    rondo_trainer_destroy(trainer);
    return status;
}

int main(int argc, char **argv)
{
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    rondo_group *group = NULL;
    rondo_context *context = NULL;
    rondo_graph *graph = NULL;
    rondo_model *model = NULL;
    const rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    rondo_dataset_options source = RONDO_DATASET_OPTIONS_INIT;
    rondo_model_options options = RONDO_MODEL_OPTIONS_INIT;
    rondo_scores scores = {0};

    source.path = argv[1];
    bool failed = rondo_group_open_mpi(MPI_COMM_WORLD, &group) ||
                  (argc != 3 && rondo_fail(RONDO_ERROR_INPUT, "give SHARDS and RUN_FOLDER")) ||
                  rondo_context_open(&where, group, &context) ||
                  rondo_dataset_open(&source, group, &options.data) ||
                  rondo_group_agree(group, build(rondo_dataset_describe(options.data), &graph));
    options.graph = graph;
    failed = failed || rondo_model_create(context, &options, &model) ||
             train(model, options.data, argv[2]) || rondo_evaluate(model, options.data, 0, &scores);
    if (rondo_group_rank(group) == 0 && failed)
        fprintf(stderr, "%s\n", rondo_error_message());
    else if (rondo_group_rank(group) == 0)
        printf("training loss %.3f, top-1 %.3f\n", scores.loss, scores.top1);

    rondo_model_destroy(model);
    rondo_graph_destroy(graph);
    rondo_dataset_close(options.data);
    rondo_context_close(context);
    rondo_group_close(group);
    MPI_Finalize();
    return failed;
}
