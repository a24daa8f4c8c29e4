/* Keeping a run folder's report.html up to date, from a thread of its own. It reads the folder's
 * files, as 'rondo report' does. No failure here reaches the run: the first becomes a warning. */
#ifndef ENGINE_RUN_LIVE_REPORT_H
#define ENGINE_RUN_LIVE_REPORT_H

#include "engine/run/folder.h"

struct history;

/* Starts zeroed, and must not move while it runs. */
struct live_report {
    const struct run_folder *_Atomic folder; /* NULL until it is started */
    struct history *history;
    struct ticker ticker;
    pthread_mutex_t lock;
    bool warned;
};

/* The folder is open, and must outlive the report. */
void live_report_start(struct live_report *report, const struct run_folder *folder);

/* Writes the page now, if the report is started. For any thread. */
void live_report_refresh(struct live_report *report);

/* Writes the page a last time. This thread's error message stays as it was. */
void live_report_finish(struct live_report *report);

#endif
