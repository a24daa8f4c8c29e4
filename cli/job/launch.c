#include "cli/job/launch.h"

#include "cli/job/deadline.h"
#include "cli/job/stop.h"
#include "cli/job/supervisor.h"
#include "cli/output/console.h"
#include "cli/output/format.h"
#include "util/clock.h"
#include "util/numeric.h"

#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rondo/context.h>
#include <rondo/mpi.h>

/* How long a rank that has failed waits for the others. */
static const double patience_seconds = 4;

/* How long an orderly way out may take, when it may be stuck behind a dead disk or link. */
static const double grace_seconds = 0.5;

/* MPI takes seconds to start or end on a busy host, however short a step may be. */
static const double least_mpi_seconds = 5;

static int rank, ranks = 1;
static double timeout = INFINITY;
static const char *awaited; /* what the other ranks have yet to do */

/* With --elastic: the group, and as it was when the command ended. */
static rondo_group *elastic_group;
static struct {
    bool has_shrunk, has_silent;
} survivors;

/* Kept for ending the job, so that those messages cannot meet an unfinished collective. */
static MPI_Comm shutdown_comm = MPI_COMM_NULL;

/* What Open MPI, PMIx, PMI, ALPS and Slurm tell the processes that they start, the innermost first.
 * Slurm's comes last, and is also set in a batch script, where nothing has been launched. */
static const char *const rank_variables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                             "ALPS_APP_PE", "SLURM_PROCID"};
static const char *const size_variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                             "SLURM_STEP_NUM_TASKS"};

static const char *first_set(const char *const *variables, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (getenv(variables[i]))
            return variables[i];
    }
    return NULL;
}

static int number_in(const char *variable)
{
    const char *value = variable ? getenv(variable) : NULL;
    return value ? (int)strtol(value, NULL, 10) : 0;
}

int launch_claimed_rank(void)
{
    return number_in(first_set(rank_variables, COUNT_OF(rank_variables)));
}

bool launch_is_open_mpi(void)
{
#ifdef OPEN_MPI
    return true;
#else
    return false;
#endif
}

/* MPICH and its relatives speak PMI-2 unless they were built otherwise; Open MPI 5 cannot. */
static const char *usual_slurm_plugin(void)
{
    return launch_is_open_mpi() ? "pmix" : "pmi2";
}

const char *launch_slurm_plugin(void)
{
    const char *chosen = getenv("SLURM_MPI_TYPE");
    return chosen && *chosen ? chosen : usual_slurm_plugin();
}

/* Open MPI's processes share a folder in /tmp, which each removes as it ends, so MPI_Init can fail
 * when many commands run at once. A process that runs alone therefore does without it. Other MPIs
 * have launchers whose variables are not known here. */
static bool can_do_without_mpi(void)
{
    return launch_is_open_mpi() && !first_set(rank_variables, COUNT_OF(rank_variables) - 1) &&
           number_in(first_set(size_variables, COUNT_OF(size_variables))) <= 1;
}

static void give_up_waiting(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const struct short_text message = format_short(
        "rank %d on %s: not every rank %s within --timeout %g s; check the other hosts and the "
        "network between them, or raise --timeout if they are only slow",
        launch_claimed_rank(), host, awaited, timeout);
    launch_give_up(message.text);
}

/* For MPI's blocking calls, until deadline_clear. The ranks cannot agree on who speaks, so the
 * higher ones wait a little longer, in which time the launcher usually ends them. */
static void await_ranks(const char *to_have)
{
    awaited = to_have;
    deadline_set(fmax(timeout, least_mpi_seconds) + 3 * (launch_claimed_rank() > 0),
                 give_up_waiting);
}

/* With a launcher that does not match the MPI library, every process is rank 0 of a world of 1, and
 * each would train alone into the same folder. */
static rondo_status check_launcher(void)
{
    const char *variable = first_set(size_variables, COUNT_OF(size_variables));
    if (ranks > 1 || number_in(variable) <= 1)
        return RONDO_OK;
    return REFUSE("%d tasks were launched (%s), but MPI sees only this one; use 'srun --mpi=%s', "
                  "or the mpirun of the MPI library that rondo was built with",
                  number_in(variable), variable, usual_slurm_plugin());
}

static rondo_status start_mpi(rondo_group **group)
{
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_dup(MPI_COMM_WORLD, &shutdown_comm);
    MPI_Comm_rank(shutdown_comm, &rank);
    MPI_Comm_size(shutdown_comm, &ranks);
    TRY(check_launcher());
    TRY(rondo_group_open_mpi(MPI_COMM_WORLD, group));
    return rondo_group_set_timeout(*group, timeout);
}

rondo_status launch_start(double timeout_seconds, rondo_group **group)
{
    rondo_prefer_nccl_ring();
    if (can_do_without_mpi())
        return RONDO_OK;
    timeout = timeout_seconds;
    await_ranks("started");
    const rondo_status status = start_mpi(group);
    deadline_clear();
    return status;
}

rondo_status launch_set_elastic(rondo_group *group)
{
    TRY(rondo_group_set_elastic(group));
    elastic_group = group;
    MPI_Comm_set_errhandler(shutdown_comm, MPI_ERRORS_RETURN);
    return RONDO_OK;
}

double launch_largest(double value)
{
    if (ranks == 1)
        return value;
    await_ranks("answered");
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    deadline_clear();
    return value;
}

bool launch_is_broken(rondo_status status)
{
    return status == RONDO_ERROR_COMM || status == RONDO_ERROR_DEVICE;
}

bool launch_is_fault(rondo_status status)
{
    return launch_is_broken(status) || status == RONDO_ERROR_CORRUPT;
}

static int exit_status(rondo_status status)
{
    if (status == RONDO_OK)
        return EXIT_SUCCESS;
    if (status == RONDO_INTERRUPTED)
        return EXIT_STOPPED;
    const bool bad_input = status == RONDO_ERROR_INPUT || status == RONDO_ERROR_MEMORY ||
                           status == RONDO_ERROR_UNAVAILABLE;
    return bad_input ? EXIT_BAD_INPUT : EXIT_RUN_FAILED;
}

static void print_failure(rondo_status status, bool with_place)
{
    if (status != RONDO_ERROR_LEFT_OUT)
        supervisor_end(status, exit_status(status), rondo_error_message());
    if (!with_place) {
        fprintf(stderr, "rondo: error: %s\n", show_text(rondo_error_message()).text);
        return;
    }
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    int length = 0;
    MPI_Get_processor_name(host, &length);
    fprintf(stderr, "rondo: error: rank %d on %s: %s\n", rank, host,
            show_text(rondo_error_message()).text);
}

/* Under ULFM, a rank that dies by a signal is reported to the others at once, and leaves mpirun's
 * status to them. One that exits is neither. */
static void leave_elastic_job(void)
{
    raise(SIGKILL);
}

void launch_give_up(const char *message)
{
    stop_by_force(grace_seconds, EXIT_RUN_FAILED);
    progress_stop();
    if (!elastic_group) /* whose other ranks may go on */
        supervisor_end(RONDO_ERROR_COMM, EXIT_RUN_FAILED, message);
    fprintf(stderr, "rondo: error: %s\n", message);
    if (rondo_group_rank(elastic_group) > 0) /* if all stall, rank 0 must give the job a status */
        leave_elastic_job();
}

static void abort_mpi(rondo_status status)
{
    stop_by_force(grace_seconds, exit_status(status));
    MPI_Abort(MPI_COMM_WORLD, exit_status(status));
    _exit(exit_status(status)); /* MPICH's may return before its launcher has acted */
}

/* MPI fails a request only once a rank of an elastic job has died. */
static bool wait_until(MPI_Request *request, double deadline, bool failure_counts)
{
    for (bool failed = false;;) {
        int done = 0;
        failed = failed || MPI_Test(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS;
        done = failed ? failure_counts : done;
        if (done || clock_seconds() > deadline)
            return done;
        clock_sleep(1e-3);
    }
}

/* Many ranks may have failed while one never comes. The first to give up tells the others, who
 * leave the message to it. */
static void abort_job(rondo_status status)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, shutdown_comm, &request);
    if (!wait_until(&request, clock_seconds() + 0.5 * log2(rank + 1), false)) {
        print_failure(status, true);
        for (int other = 0; other < ranks; other++) {
            if (other != rank)
                MPI_Isend(NULL, 0, MPI_BYTE, other, 0, shutdown_comm, &request);
        }
    }
    abort_mpi(status);
}

/* The survivors have agreed on their status already. */
static void settle_among_survivors(rondo_status status, bool failed)
{
    survivors.has_shrunk = true;
    survivors.has_silent = rondo_group_silent_ranks(elastic_group) > 0;
    rank = rondo_group_rank(elastic_group);
    if (rank == 0 && failed)
        print_failure(status, false);
    else if (rank == 0)
        supervisor_end(status, exit_status(status), "");
    rondo_group_agree(elastic_group, RONDO_OK); /* no rank may end the job before that is said */
}

rondo_status launch_settle(rondo_status status)
{
    if (status == RONDO_ERROR_LEFT_OUT) {
        print_failure(status, true);
        leave_elastic_job();
    }
    if (status == RONDO_ERROR_COMM && ranks > 1) /* some rank has been waited for already */
        abort_job(status);
    const bool failed = status != RONDO_OK && status != RONDO_INTERRUPTED;
    if (elastic_group && rondo_group_size(elastic_group) < ranks) {
        settle_among_survivors(status, failed);
        return status;
    }
    if (shutdown_comm == MPI_COMM_NULL) {
        if (failed)
            print_failure(status, false);
        return status;
    }
    struct {
        int rank, status;
    } mine = {failed ? rank : INT_MAX, (int)status}, first = mine;
    await_ranks("finished");
    MPI_Request request;
    MPI_Iallreduce(&mine, &first, 1, MPI_2INT, MPI_MINLOC, shutdown_comm, &request);
    if (!wait_until(&request, failed ? clock_seconds() + patience_seconds : INFINITY, true))
        abort_job(status);
    if (first.rank != INT_MAX)
        status = (rondo_status)first.status;
    if (first.rank == rank)
        print_failure(status, rank != 0 || (ranks > 1 && launch_is_broken(status)));
    MPI_Barrier(shutdown_comm); /* no rank may end the job before that is said */
    deadline_clear();
    return status;
}

int launch_end(rondo_status status)
{
    if (rank == 0 && !survivors.has_shrunk && (status == RONDO_OK || status == RONDO_INTERRUPTED))
        supervisor_end(status, exit_status(status), "");
    if ((ranks > 1 && launch_is_broken(status)) || (rank == 0 && survivors.has_silent))
        abort_mpi(status);
    if (survivors.has_shrunk) /* MPI_Finalize may wait for the lost */
        _exit(exit_status(status));
    if (shutdown_comm != MPI_COMM_NULL) {
        await_ranks("finished");
        MPI_Comm_free(&shutdown_comm);
        MPI_Finalize();
        deadline_clear();
    }
    return exit_status(status);
}
