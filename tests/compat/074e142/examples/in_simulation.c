/* A surrogate trained inside an MPI simulation, from data that never leaves memory:
 *   mpirun -np 4 ./in_simulation [STEPS]
 * Every rank solves a reaction-diffusion equation on rings of cells. The even ranks, on a
 * communicator of their own, also teach one network to jump from a ring's start to its end. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rondo/mpi.h>
#include <rondo/rondo.h>

enum { RINGS = 16, CELLS = 8, SOLVER_STEPS = 20 };

static float start[RINGS][CELLS], end[RINGS][CELLS];

static void simulate(unsigned *random)
{
    for (int ring = 0; ring < RINGS; ring++) {
        for (int i = 0; i < CELLS; i++) {
            *random = *random * 1664525 + 1013904223;
            end[ring][i] = start[ring][i] = (float)(*random >> 8) / (1 << 23) - 1;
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

static rondo_status make_network(rondo_context *context, rondo_network **network)
{
    rondo_graph *g = NULL;
    rondo_graph_create(&g);
    const rondo_value x = rondo_input(g, 1, 1, CELLS), target = rondo_input(g, 1, 1, CELLS);
    const rondo_value y =
        rondo_linear(g, "out", rondo_silu(g, rondo_linear(g, "in", x, 32)), CELLS);
    rondo_output(g, y);
    rondo_output(g, rondo_mse_loss(g, y, target));
    const rondo_network_options options = RONDO_NETWORK_OPTIONS_INIT(RINGS);
    const rondo_status status = rondo_network_create(context, g, &options, network);
    rondo_graph_destroy(g);
    return status;
}

/* Takes one step on the latest rings, and gives the sum of all learners' losses. */
static bool learn(rondo_context *context, rondo_network *network, double lr, float *loss)
{
    float losses[RINGS];
    const rondo_tensor inputs[] = {rondo_floats(*start, RINGS, 1, 1, CELLS),
                                   rondo_floats(*end, RINGS, 1, 1, CELLS)};
    const rondo_tensor outputs[] = {{0}, rondo_floats(losses, RINGS, 1, 1, 1)};
    rondo_update_options update = RONDO_UPDATE_OPTIONS_INIT(lr);
    update.optimizer = RONDO_OPTIMIZER_ADAMW;
    if (rondo_network_forward(network, inputs, 2, outputs, 2) ||
        rondo_network_backward(network, NULL, 0, NULL, 0) || rondo_network_update(network, &update))
        return false;
    *loss = 0;
    for (int ring = 0; ring < RINGS; ring++)
        *loss += losses[ring];
    return rondo_all_reduce(context, loss, 1) == RONDO_OK;
}

static void check(bool succeeded)
{
    if (!succeeded) {
        fprintf(stderr, "%s\n", rondo_error_message());
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    int provided = 0, rank = 0;
    MPI_Comm learners = MPI_COMM_NULL;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2 ? MPI_UNDEFINED : 0, rank, &learners);

    const rondo_context_options where = RONDO_CONTEXT_OPTIONS_INIT;
    rondo_group *group = NULL;
    rondo_context *context = NULL;
    rondo_network *network = NULL;
    if (learners != MPI_COMM_NULL) {
        check(!rondo_group_open_mpi(learners, &group) &&
              !rondo_context_open(&where, group, &context) && !make_network(context, &network));
        MPI_Comm_free(&learners);
    }

    const long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 200;
    unsigned random = (unsigned)rank;
    for (long step = 1; step <= steps; step++) {
        float loss = NAN;
        simulate(&random);
        check(!network || learn(context, network, 0.02, &loss));
        MPI_Barrier(MPI_COMM_WORLD); /* where a real simulation would exchange its halos */
        if (rank == 0 && (step == 1 || step == steps))
            printf("step %ld: mean squared error %.5f on %d ranks, %s\n", step,
                   loss / (float)(RINGS * rondo_group_size(group)), rondo_group_size(group),
                   rondo_context_placement(context, 0)->device);
    }

    rondo_network_destroy(network);
    rondo_context_close(context);
    rondo_group_close(group);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
