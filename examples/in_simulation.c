/* A surrogate trained inside an MPI simulation, from data that never leaves memory:
 *   mpirun -np 5 ./in_simulation [STEPS [CHECKPOINT]]
 * The solvers share out the patches of a reaction-diffusion problem, and teach one network to jump
 * from a ring of cells' start to its end. The last of several ranks stands for one with other work.
 * A run goes on from CHECKPOINT, on any number of ranks, to the bits of an unbroken run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rondo/mpi.h>
#include <rondo/rondo.h>

enum { PATCHES = 4, RINGS = 8, CELLS = 8, SOLVER_STEPS = 20 };

static float start[RINGS][CELLS], end[RINGS][CELLS];

static void check(rondo_status status)
{
    if (status != RONDO_OK) {
        fprintf(stderr, "%s\n", rondo_error_message());
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static void simulate(long step, int patch)
{
    unsigned random = (unsigned)(step * PATCHES + patch) * 2654435761U;
    for (int ring = 0; ring < RINGS; ring++) {
        for (int i = 0; i < CELLS; i++) {
            random = random * 1664525 + 1013904223;
            end[ring][i] = start[ring][i] = (float)(random >> 8) / (1 << 23) - 1;
        }
        for (int t = 0; t < SOLVER_STEPS; t++) {
            float u[CELLS];
            memcpy(u, end[ring], sizeof u);
            for (int i = 0; i < CELLS; i++) {
                const float spread = u[(i + 1) % CELLS] + u[(i + CELLS - 1) % CELLS] - 2 * u[i];
                end[ring][i] += 0.02F * (spread + u[i] - u[i] * u[i] * u[i]);
            }
        }
    }
}

static rondo_network *make_network(rondo_context *context)
{
    rondo_graph *g = NULL;
    check(rondo_graph_create(&g));
    const rondo_value x = rondo_input(g, 1, 1, CELLS), target = rondo_input(g, 1, 1, CELLS);
    const rondo_value y =
        rondo_linear(g, "out", rondo_silu(g, rondo_linear(g, "in", x, 32)), CELLS);
    rondo_output(g, y);
    rondo_output(g, rondo_mse_loss(g, y, target));
    rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(RINGS);
    options.reproducible = true;
    options.batch_size = (int64_t)PATCHES * RINGS;
    rondo_network *network = NULL;
    check(rondo_network_create(context, g, &options, &network));
    rondo_graph_destroy(g);
    return network;
}

/* Accumulates gradients over this rank's patches, updates, and gives the sum of their losses. */
static float take_step(rondo_network *network, const rondo_group *group, long step)
{
    const int ranks = rondo_group_size(group);
    float losses[RINGS], loss = 0;
    const rondo_tensor inputs[] = {rondo_floats(*start, RINGS, 1, 1, CELLS),
                                   rondo_floats(*end, RINGS, 1, 1, CELLS)};
    const rondo_tensor outputs[] = {{0}, rondo_floats(losses, RINGS, 1, 1, 1)};
    for (int patch = rondo_group_rank(group); patch < PATCHES; patch += ranks) {
        simulate(step, patch);
        check(rondo_network_forward(network, inputs, 2, outputs, 2));
        check(patch + ranks < PATCHES ? rondo_network_backward(network, NULL, 0, NULL, 0)
                                      : rondo_network_last_backward(network, NULL, 0, NULL, 0));
        for (int ring = 0; ring < RINGS; ring++)
            loss += losses[ring];
    }
    rondo_update_options update = RONDO_UPDATE_OPTIONS_INIT(0.02);
    update.optimizer = RONDO_OPTIMIZER_ADAMW;
    check(rondo_network_update(network, &update));
    return loss;
}

static void learn(MPI_Comm solvers, long steps, const char *checkpoint)
{
    const rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    rondo_group *group = NULL;
    rondo_context *context = NULL;
    check(rondo_group_open_mpi(solvers, &group));
    check(rondo_context_open(&where, group, &context));
    rondo_network *network = make_network(context);
    int resumes = checkpoint && access(checkpoint, F_OK) == 0;
    MPI_Bcast(&resumes, 1, MPI_INT, 0, solvers);
    if (resumes)
        check(rondo_network_load_checkpoint(network, checkpoint));

    for (long step = rondo_network_updates(network) + 1; step <= steps; step++) {
        float loss = take_step(network, group, step);
        check(rondo_all_reduce(context, &loss, 1));
        if (rondo_group_rank(group) == 0 && (step == 1 || step == steps))
            printf("step %ld: mean squared error %.5f on %d ranks, %s\n", step,
                   loss / (PATCHES * RINGS), rondo_group_size(group),
                   rondo_context_placement(context, 0)->device);
    }

    if (checkpoint)
        check(rondo_network_save_checkpoint(network, checkpoint));
    rondo_network_destroy(network);
    rondo_context_close(context);
    rondo_group_close(group);
}

int main(int argc, char **argv)
{
    int provided = 0, rank = 0, ranks = 0;
    MPI_Comm solvers = MPI_COMM_NULL;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0 && rank == ranks - 1 ? MPI_UNDEFINED : 0, rank,
                   &solvers);
    if (solvers != MPI_COMM_NULL) {
        learn(solvers, argc > 1 ? strtol(argv[1], NULL, 10) : 200, argc > 2 ? argv[2] : NULL);
        MPI_Comm_free(&solvers);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
