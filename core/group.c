#include "core/group.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int rondo_group_rank(const rondo_group *group)
{
    return group ? group->rank : 0;
}

int rondo_group_size(const rondo_group *group)
{
    return group ? group->size : 1;
}

int group_host(const rondo_group *group)
{
    return group ? group->host : 0;
}

int group_local_rank(const rondo_group *group)
{
    return group ? group->local_rank : 0;
}

int group_local_size(const rondo_group *group)
{
    return group ? group->local_size : 1;
}

void rondo_group_close(rondo_group *group)
{
    if (group)
        group->ops->close(group);
}

rondo_status rondo_group_set_timeout(rondo_group *group, double seconds)
{
    if (!(seconds > 0))
        return REFUSE("--timeout must be above 0, not %g", seconds);
    if (group)
        group->timeout = seconds;
    return RONDO_OK;
}

double group_wait_limit(const rondo_group *group, double own)
{
    enum { USUAL_SECONDS = 600 };
    return own > 0 ? own : group && isfinite(group->timeout) ? group->timeout : USUAL_SECONDS;
}

rondo_status group_keep_waiting(rondo_group *group, double since, double timeout)
{
    if (rondo_group_size(group) == 1)
        return RONDO_OK;
    heartbeat_tick(&group->waiting);
    return group->ops->keep_waiting(group, since, timeout);
}

rondo_status group_broadcast(rondo_group *group, void *data, int64_t bytes, int root)
{
    return group ? group->ops->broadcast(group, data, bytes, root) : RONDO_OK;
}

rondo_status group_all_gather(rondo_group *group, const void *mine, int64_t bytes, void **all)
{
    TRY(allocate_zeroed(all, rondo_group_size(group) * bytes, 1));
    if (!group) {
        memcpy(*all, mine, (size_t)bytes);
        return RONDO_OK;
    }
    const rondo_status status = group->ops->all_gather(group, mine, bytes, *all);
    if (status != RONDO_OK) {
        free(*all);
        *all = NULL;
    }
    return status;
}

rondo_status group_all_reduce(rondo_group *group, double *values, int count)
{
    return group ? group->ops->all_reduce(group, values, count, REDUCE_SUM) : RONDO_OK;
}

rondo_status group_all_reduce_min(rondo_group *group, double *values, int count)
{
    return group ? group->ops->all_reduce(group, values, count, REDUCE_MIN) : RONDO_OK;
}

rondo_status rondo_group_set_elastic(rondo_group *group)
{
    if (!group)
        return FAIL(RONDO_ERROR_UNAVAILABLE,
                    "--elastic needs ranks to lose; start them with 'mpirun --with-ft ulfm', or "
                    "have 'rondo launch' restart a lone process");
    return group->elastic ? RONDO_OK : group->ops->set_elastic(group);
}

int rondo_group_silent_ranks(const rondo_group *group)
{
    return group ? group->silent_ranks : 0;
}

int group_agree_on_flags(rondo_group *group, int flags)
{
    return group->ops->agree_on_flags(group, flags);
}

rondo_status group_shrink(rondo_group *group)
{
    return group->ops->shrink(group);
}

rondo_status rondo_group_agree(rondo_group *group, rondo_status status)
{
    enum { STATUSES = 1 << 16 };
    /* After a transport's failure the other ranks may never answer. */
    if (rondo_group_size(group) == 1 || status == RONDO_ERROR_COMM)
        return status;
    /* The first rank that failed, with its status; and whether all did. */
    const bool failed = status != RONDO_OK;
    double least[] = {failed ? (double)group->rank * STATUSES + (uint16_t)status : INFINITY,
                      failed};
    TRY(group_all_reduce_min(group, least, COUNT_OF(least)));
    if (isinf(least[0]))
        return RONDO_OK;
    const int first = (int)(least[0] / STATUSES);
    const rondo_status agreed = (rondo_status)fmod(least[0], STATUSES);

    char message[MESSAGE_BYTES] = "";
    snprintf(message, sizeof message, "%s", rondo_error_message());
    TRY(group_broadcast(group, message, sizeof message, first));
    if (first == 0 || least[1] > 0)
        return rondo_fail(agreed, "%s", message);
    return rondo_fail(agreed, "%s (on rank %d)", message, first);
}

rondo_status group_relay_warning(rondo_group *group, char *warning)
{
    const bool has_own = warning[0] != '\0';
    const rondo_status status =
        rondo_group_agree(group, has_own ? REFUSE("%s", warning) : RONDO_OK);
    warning[0] = '\0';
    if (status != RONDO_ERROR_INPUT)
        return status;
    if (!has_own && rondo_group_rank(group) == 0)
        rondo_log(RONDO_LOG_WARNING, "%s", rondo_error_message());
    return RONDO_OK;
}

static rondo_status compare_lines(const char *first, const char *mine, int rank)
{
    size_t line = 0, i = 0;
    for (; first[i] == mine[i] && mine[i]; i++) {
        if (mine[i] == '\n')
            line = i + 1;
    }
    if (first[i] == mine[i])
        return RONDO_OK;
    first += line;
    mine += line;
    return REFUSE("the ranks disagree: rank 0 has %.*s, but rank %d has %.*s; give every rank the "
                  "same options and data",
                  (int)strcspn(first, "\n"), first, rank, (int)strcspn(mine, "\n"), mine);
}

rondo_status rondo_group_check_same(rondo_group *group, const char *text)
{
    REQUIRE(text);
    int64_t bytes = (int64_t)strlen(text) + 1;
    TRY(group_broadcast(group, &bytes, sizeof bytes, 0));
    SCOPED char *first = NULL;
    TRY(ALLOCATE(&first, bytes));
    snprintf(first, (size_t)bytes, "%s", text);
    const rondo_status status = group_broadcast(group, first, bytes, 0);
    return rondo_group_agree(
        group, status == RONDO_OK ? compare_lines(first, text, rondo_group_rank(group)) : status);
}
