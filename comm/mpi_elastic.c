/* Going on without lost ranks, on MPI's user-level fault mitigation (ULFM).
 *
 * MPI tells of ranks that die, and shrinks a communicator to the others. It knows nothing of one
 * that stalls, nor for many minutes of a host that is cut off, and a shrink would wait for those.
 * A timeout finds them, and the ranks that answer its roll call then join up without them,
 * and kill those that are on their own hosts. */
#include "comm/mpi_group.h"

#include "core/scoped.h"
#include "util/clock.h"

#include <math.h>
#include <unistd.h>

/* Weak, so that one build runs on Open MPI 4, which lacks them, and on 5, which shares its ABI. */
// NOLINTBEGIN(readability-redundant-declaration)
#define ULFM __attribute__((weak, visibility("default")))
ULFM int MPIX_Comm_revoke(MPI_Comm comm);
ULFM int MPIX_Comm_is_revoked(MPI_Comm comm, int *flag);
ULFM int MPIX_Comm_ack_failed(MPI_Comm comm, int num_to_ack, int *num_acked);
ULFM int MPIX_Comm_agree(MPI_Comm comm, int *flag);
ULFM int MPIX_Comm_iagree(MPI_Comm comm, int *flag, MPI_Request *request);
ULFM int MPIX_Comm_shrink(MPI_Comm comm, MPI_Comm *newcomm);
// NOLINTEND(readability-redundant-declaration)

#ifdef OPEN_MPI

static bool has_ulfm(void)
{
    return MPIX_Comm_revoke && MPIX_Comm_is_revoked && MPIX_Comm_ack_failed && MPIX_Comm_agree &&
           MPIX_Comm_iagree && MPIX_Comm_shrink;
}

/* Unless this variable is set, Open MPI's calls above only pretend. */
static bool fault_tolerance_is_on(void)
{
    int provided = 0, index = 0, count = 0;
    int64_t value = 0; /* room for any type of flag */
    MPI_T_cvar_handle handle;
    if (MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) != MPI_SUCCESS)
        return false;
    if (MPI_T_cvar_get_index("mpi_ft_enable", &index) == MPI_SUCCESS &&
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS) {
        MPI_T_cvar_read(handle, &value);
        MPI_T_cvar_handle_free(&handle);
    }
    MPI_T_finalize();
    return value != 0;
}

#else /* MPICH declares such calls too, but recovery is written for Open MPI's. */

static bool has_ulfm(void)
{
    return false;
}

static bool fault_tolerance_is_on(void)
{
    return false;
}

#endif

static rondo_status check_ulfm(void)
{
    if (!has_ulfm())
        return FAIL(RONDO_ERROR_UNAVAILABLE,
                    "--elastic needs the fault tolerance (ULFM) of Open MPI 5, which this MPI "
                    "lacks; 'rondo launch' restarts a job on any MPI");
    if (!fault_tolerance_is_on())
        return FAIL(RONDO_ERROR_UNAVAILABLE,
                    "--elastic needs MPI's fault tolerance, which is off; give mpirun '--with-ft "
                    "ulfm', or have 'rondo launch' restart the job");
    return RONDO_OK;
}

rondo_status mpi_set_elastic(rondo_group *group)
{
    struct mpi_group *self = (struct mpi_group *)group;
    MPI_Comm control;
    TRY(rondo_group_agree(group, check_ulfm()));
    TRY(CALL_MPI(MPI_Comm_dup, self->communicator, &control));
    self->control = control;
    group->elastic = true;
    for (int rank = 0; rank < group->size; rank++) {
        if (self->members[rank].host == self->members[group->rank].host)
            self->members[rank].handle = process_open(self->members[rank].process);
    }
    return RONDO_OK;
}

static void close_handle(const struct member *member)
{
    if (member->handle >= 0)
        close(member->handle);
}

void mpi_close_elastic(struct mpi_group *self)
{
    for (int rank = 0; rank < self->base.size; rank++)
        close_handle(&self->members[rank]);
    MPI_Comm_free(&self->control);
}

int mpi_count_dead(struct mpi_group *self)
{
    int dead = 0;
    MPIX_Comm_ack_failed(self->control, self->base.size, &dead);
    return dead;
}

rondo_status mpi_check_survivors(struct mpi_group *self)
{
    int revoked = 0;
    if (!self->base.elastic || self->agreement)
        return RONDO_OK;
    MPIX_Comm_is_revoked(self->communicator, &revoked);
    if (!revoked && mpi_count_dead(self) == 0)
        return RONDO_OK;
    error_keep(&self->failure, FAIL(RONDO_ERROR_COMM, "another rank has died or failed"));
    return RONDO_ERROR_COMM;
}

static rondo_status start_agreement(struct mpi_group *self, int flags)
{
    TRY(ALLOCATE(&self->agreement, 1));
    self->agreement->flags = flags;
    return CALL_MPI(MPIX_Comm_iagree, self->control, &self->agreement->flags,
                    &self->agreement->request);
}

/* An agreement that reports dead ranks has been reached all the same. */
static bool is_agreed(const struct mpi_group *self)
{
    int done = 0;
    return MPI_Test(&self->agreement->request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done;
}

int mpi_agree_on_flags(rondo_group *group, int flags)
{
    struct mpi_group *self = (struct mpi_group *)group;
    if (self->present) /* the ranks that answered all know of the timeout */
        return 0;
    if (!(flags & GROUP_INTACT))
        MPIX_Comm_revoke(self->communicator);
    rondo_status status = start_agreement(self, flags);
    for (const double since = clock_seconds(); status == RONDO_OK && !is_agreed(self);)
        status = group_keep_waiting(group, since, group_wait_limit(group, 0));
    if (status != RONDO_OK)
        return 0;
    flags = self->agreement->flags;
    free(self->agreement);
    self->agreement = NULL;
    return flags;
}

static rondo_status shrink(MPI_Comm *communicator)
{
    TRY(CALL_MPI(MPIX_Comm_shrink, *communicator, communicator));
    return CALL_MPI(MPI_Comm_set_errhandler, *communicator, MPI_ERRORS_RETURN);
}

static rondo_status join_those_present(const struct mpi_group *self, MPI_Comm *joined)
{
    SCOPED int *ranks = NULL;
    TRY(ALLOCATE(&ranks, self->base.size));
    int count = 0;
    for (int rank = 0; rank < self->base.size; rank++) {
        if (self->present[rank])
            ranks[count++] = rank;
    }
    MPI_Group all, present;
    TRY(CALL_MPI(MPI_Comm_group, self->control, &all));
    TRY(CALL_MPI(MPI_Group_incl, all, count, ranks, &present));
    const rondo_status status = CALL_MPI(MPI_Comm_create_group, self->control, present, 0, joined);
    MPI_Group_free(&present);
    MPI_Group_free(&all);
    TRY(status);
    return CALL_MPI(MPI_Comm_set_errhandler, *joined, MPI_ERRORS_RETURN);
}

/* Which frees their GPUs and any lease, and lets the launcher end. */
static void kill_all_but(const struct mpi_group *self, const bool *kept)
{
    for (int rank = 0; rank < self->base.size; rank++) {
        if (!kept[rank])
            process_kill(self->members[rank].handle);
    }
}

static bool can_be_killed(const struct mpi_group *self, const bool *kept, int rank)
{
    const struct member *lost = &self->members[rank];
    for (int other = 0; lost->process.space != 0 && other < self->base.size; other++) {
        if (kept[other] && self->members[other].host == lost->host &&
            self->members[other].process.space == lost->process.space)
            return true;
    }
    return false;
}

/* Once MPI knows of one death, it makes no communicator but by shrinking, for which the silent
 * ranks must die too. On other hosts, the roll call's messages may show MPI that they cannot be
 * reached. */
static rondo_status shrink_if_all_are_dead(struct mpi_group *self, MPI_Comm *shrunk)
{
    static const double longest_wait = 30;
    const double end = self->polled_at + fmin(group_wait_limit(&self->base, 0), longest_wait);
    kill_all_but(self, self->present);
    if (!self->agreement)
        TRY(start_agreement(self, 0));
    while (!is_agreed(self)) {
        if (clock_seconds() > end)
            return error_restore(&self->failure);
        heartbeat_tick(&self->base.waiting);
        clock_sleep(1e-3);
    }
    *shrunk = self->control;
    return shrink(shrunk);
}

static rondo_status drop_the_absent(struct mpi_group *self, MPI_Comm *joined)
{
    /* A stalled rank may wake, and would take the roll call that it missed for one under way. */
    int dropped = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, DROPPED_TAG, self->control, &dropped, MPI_STATUS_IGNORE);
    if (dropped)
        return FAIL(RONDO_ERROR_LEFT_OUT, "the other ranks have gone on without this one, which "
                                          "did not answer within --timeout");
    for (int rank = 0; rank < self->base.size; rank++) {
        if (!self->present[rank])
            mpi_notify(self, rank, DROPPED_TAG);
    }
    if (mpi_count_dead(self) == 0 && join_those_present(self, joined) == RONDO_OK)
        return RONDO_OK;
    return shrink_if_all_are_dead(self, joined);
}

/* A death may fail the duplication on some ranks only. An agreement ends alike on all. */
static rondo_status duplicate_together(MPI_Comm *control, MPI_Comm *duplicate)
{
    for (;;) {
        int made = MPI_Comm_dup(*control, duplicate) == MPI_SUCCESS;
        if (MPIX_Comm_agree(*control, &made) == MPI_SUCCESS && made)
            return RONDO_OK;
        TRY(shrink(control));
    }
}

static rondo_status keep_members(struct mpi_group *self, MPI_Comm control)
{
    SCOPED bool *kept = NULL;
    MPI_Group before, after;
    TRY(ALLOCATE(&kept, self->base.size));
    TRY(CALL_MPI(MPI_Comm_group, self->control, &before));
    TRY(CALL_MPI(MPI_Comm_group, control, &after));
    for (int rank = 0; rank < self->base.size; rank++) {
        int now = MPI_UNDEFINED;
        MPI_Group_translate_ranks(before, 1, &rank, after, &now);
        kept[rank] = now != MPI_UNDEFINED;
    }
    MPI_Group_free(&before);
    MPI_Group_free(&after);
    mpi_name_absent(self, kept, &self->base.lost);
    kill_all_but(self, kept);
    for (int rank = 0; self->present && rank < self->base.size; rank++)
        self->base.silent_ranks += !kept[rank] && !can_be_killed(self, kept, rank);
    for (int rank = 0, count = 0; rank < self->base.size; rank++) {
        if (kept[rank])
            self->members[count++] = self->members[rank];
        else
            close_handle(&self->members[rank]);
    }
    return RONDO_OK;
}

/* The ranks of a host die together, but are reported one by one. Open MPI 5.0.11 crashes if it
 * hears of a death during the last exchange of making a communicator, so wait for the news to end.
 */
static void await_last_death(struct mpi_group *self)
{
    static const double quiet_seconds = 0.1;
    int dead = 0, flag = 0;
    for (double since = clock_seconds(); clock_seconds() - since < quiet_seconds;
         clock_sleep(1e-3)) {
        MPI_Iprobe(self->base.rank, PRESENT_TAG, self->control, &flag, MPI_STATUS_IGNORE);
        const int before = dead;
        dead = mpi_count_dead(self);
        since = dead > before ? clock_seconds() : since;
    }
}

/* The old communicators and buffers stay, since MPI may still be working on abandoned requests.
 */
rondo_status mpi_shrink(rondo_group *group)
{
    struct mpi_group *self = (struct mpi_group *)group;
    MPI_Comm control = self->control, communicator;
    await_last_death(self);
    TRY(self->present ? drop_the_absent(self, &control) : shrink(&control));
    TRY(duplicate_together(&control, &communicator));
    TRY(keep_members(self, control));
    free(self->present);
    self->present = NULL;
    self->transit = NULL;
    self->agreement = NULL;
    self->failure.status = RONDO_OK;
    self->control = control;
    self->communicator = communicator;
    mpi_place_rank(self);
    return RONDO_OK;
}
