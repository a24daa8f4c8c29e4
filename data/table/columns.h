/* Reading a table's cells as targets. docs/how-to/tasks.md gives the rules. */
#ifndef DATA_TABLE_COLUMNS_H
#define DATA_TABLE_COLUMNS_H

#include "data/table/table.h"
#include "data/targets.h"

struct columns {
    const struct table *table;
    int64_t first_row; /* 1 below a row of headings, or else 0 */
    int64_t *places, count;
};

/* Starts zeroed, but for a task that was asked for. */
struct table_targets {
    rondo_task task;
    struct targets values; /* of a classification, one column of class numbers */
    struct names names;    /* of the classes or columns; may be empty */
};

rondo_status columns_read(const struct columns *columns, struct table_targets *targets);

#endif
