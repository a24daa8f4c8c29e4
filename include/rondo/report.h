/* Reports: one HTML page of plots, which needs no other file, no network and no scripts. */
#ifndef RONDO_REPORT_H
#define RONDO_REPORT_H

#include <rondo/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Replaces the file `out` with a page that shows up to 64 results, and compares those of one kind.
 * An input is a run folder, a sweep's folder, a folder of those, or a file with the JSON result of
 * a benchmark; see docs/how-to/scaling.md. If one cannot be read, `out` is left as it was. */
RONDO_API rondo_status rondo_report_write(const char *const *inputs, int64_t count,
                                          const char *out);

#ifdef __cplusplus
}
#endif
#endif
