#include "engine/run/live_report.h"

#include "report/report.h"
#include "util/memory.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Only new records are read, and a page's size is bounded, so a refresh takes milliseconds. */
static const double refresh_seconds = 10;

static rondo_status write_page(struct live_report *report)
{
    const struct run_folder *folder = report->folder;
    TRY(lease_check(&folder->lease));
    if (!report->history)
        TRY(ALLOCATE(&report->history, 1));
    TRY(history_update(report->history, folder->path));
    char resolved[PATH_MAX];
    const struct result result = {.kind = result_kinds,
                                  .name = realpath(folder->path, resolved) ? basename(resolved)
                                                                           : folder->path,
                                  .history = report->history};
    return report_write(&result, 1, folder->report_path);
}

void live_report_refresh(struct live_report *report)
{
    if (!report->folder)
        return;
    pthread_mutex_lock(&report->lock);
    if (write_page(report) != RONDO_OK && !report->warned) {
        rondo_log(RONDO_LOG_WARNING, "%s; the run does not depend on its report.html",
                  rondo_error_message());
        report->warned = true;
    }
    pthread_mutex_unlock(&report->lock);
}

static bool tick(void *user)
{
    live_report_refresh(user);
    return true;
}

void live_report_start(struct live_report *report, const struct run_folder *folder)
{
    pthread_mutex_init(&report->lock, NULL);
    report->folder = folder;
    if (ticker_start(&report->ticker, refresh_seconds, tick, report) != RONDO_OK)
        rondo_log(RONDO_LOG_WARNING, "%s; report.html will be written only at the end",
                  rondo_error_message());
}

void live_report_finish(struct live_report *report)
{
    if (!report->folder)
        return;
    struct kept_error message;
    error_keep(&message, RONDO_ERROR_IO);
    ticker_stop(&report->ticker);
    live_report_refresh(report);
    error_restore(&message);
    history_free(report->history);
    pthread_mutex_destroy(&report->lock);
    report->folder = NULL;
}
