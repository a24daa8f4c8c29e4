/* All that the command prints. Only rank 0 does: results to standard output, and log messages and
 * progress to standard error. Every rank may make these calls, from any thread. */
#ifndef CLI_OUTPUT_CONSOLE_H
#define CLI_OUTPUT_CONSOLE_H

#include "util/status.h"

#include <jansson.h>

enum progress_style { PROGRESS_AUTO, PROGRESS_BAR, PROGRESS_LINES, PROGRESS_NONE };

/* Also routes rondo_log here, which is how commands log and warn. */
void console_open(int rank, enum progress_style style, bool verbose);

/* Fails if results could not be written. */
rondo_status console_close(void);

/* One line of results. The newline is added. */
void print_line(const char *format, ...) RONDO_PRINTF(1);

/* One line on standard error about the job as a whole. What one rank sees goes to rondo_log. */
void print_note(const char *format, ...) RONDO_PRINTF(1);

/* The result of --json, on one line. Takes the reference; NULL, from a failed json_pack, fails. */
rondo_status print_json(json_t *result);

/* Starts the clock of a piece of work that has `total` parts. */
void progress_start(int64_t total);

/* Says that so many of the parts were done before the clock started. */
void progress_skip(int64_t parts);

/* Shows "LABEL [bar] 42%  DETAIL  1:05 left", or now and then a line. Cheap to call often. */
void progress_update(int64_t done, const char *label, const char *detail_format, ...)
    RONDO_PRINTF(3);

/* Takes the bar off the screen. console_close does so too. */
void progress_stop(void);

#endif
