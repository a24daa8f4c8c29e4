/* Ranks that wait for a stalled one name it themselves, a little sooner; see comm/mpi_stragglers.c.
 * This thread is for when nobody waits: one rank alone, or all of them stuck on one file system. */
#include "engine/run/run.h"

#include <inttypes.h>
#include <math.h>

/* Counting ticks, not reading the clock, leaves out any time for which the job was suspended. */
static double tick_seconds(const struct run *run)
{
    return fmin(run->trainer->options.timeout / 32, 1);
}

static void raise_alarm(struct run *run)
{
    static const char *const phases[] = {[PHASE_STARTING] = "while starting after",
                                         [PHASE_STEP] = "in",
                                         [PHASE_EVALUATING] = "while evaluating after",
                                         [PHASE_SAVING] = "while saving after",
                                         [PHASE_RECOVERING] = "while recovering after"};
    const int rank = rondo_group_rank(run->context->group);
    const int64_t step = run->watchdog.step;
    const enum run_phase phase = run->watchdog.phase;
    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message,
             "rank %d on %s stalled %s step %" PRId64
             " for --timeout %g s; check its disks and its device, or raise --timeout if it is "
             "only slow",
             rank, run->context->placement.host, phases[phase], step,
             run->trainer->options.timeout);
    run->options.stalled(message, run->options.user);
    if (run->folder.metrics)
        run_folder_set_state(&run->folder, "failed", step - (phase == PHASE_STEP), message);
    live_report_refresh(&run->report);
}

static bool check_heartbeat(void *user)
{
    struct run *run = user;
    struct watchdog *watchdog = &run->watchdog;
    const rondo_group *group = run->context->group;
    const int64_t heartbeat = heartbeat_count(&run->context->device->heartbeat) +
                              (group ? heartbeat_count(&group->waiting) : 0);
    watchdog->still_ticks = heartbeat == watchdog->heartbeat ? watchdog->still_ticks + 1 : 0;
    watchdog->heartbeat = heartbeat;
    /* The stall began up to a tick before the first still one. */
    if ((watchdog->still_ticks + 2) * tick_seconds(run) < run->trainer->options.timeout)
        return true;
    raise_alarm(run);
    return false;
}

rondo_status watchdog_start(struct run *run)
{
    watchdog_note(run, PHASE_STARTING, run->trainer->progress.step);
    return run->options.stalled
               ? ticker_start(&run->watchdog.ticker, tick_seconds(run), check_heartbeat, run)
               : RONDO_OK;
}

void watchdog_note(struct run *run, enum run_phase phase, int64_t step)
{
    run->watchdog.phase = phase;
    run->watchdog.step = step;
    heartbeat_tick(&run->context->device->heartbeat);
}
