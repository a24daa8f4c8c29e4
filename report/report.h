/* A page is a section for each kind of result. To add a kind, write its section in a file of its
 * own, and add a row to the table in report.c. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "report/history.h"

enum { MOST_RESULTS = 64 };

struct result_kind;

struct result {
    const struct result_kind *kind;
    const char *name;        /* the user's text */
    struct history *history; /* of a run */
    json_t *json;            /* of any other kind; nothing in it but the list has been checked */
};

struct result_kind {
    const char *name;    /* a JSON result's "kind" */
    const char *heading; /* of its section */
    const char *list;    /* a member that must be a list */
    /* Shows and compares all the page's results of this kind. */
    rondo_status (*write)(FILE *out, const struct result *results, int count);
};

/* In the order of the page, and ended by {0}. The first is that of runs. */
extern const struct result_kind result_kinds[];

rondo_status write_runs(FILE *out, const struct result *results, int count);
rondo_status write_sweeps(FILE *out, const struct result *results, int count);
rondo_status write_allreduces(FILE *out, const struct result *results, int count);
rondo_status write_latencies(FILE *out, const struct result *results, int count);
rondo_status write_loads(FILE *out, const struct result *results, int count);

/* The part of a run's section that shows its evaluation.json, which may be NULL. */
rondo_status write_examples(FILE *out, const json_t *evaluation);

/* Replaces the file `path` with a page. */
rondo_status report_write(const struct result *results, int count, const char *path);

#endif
