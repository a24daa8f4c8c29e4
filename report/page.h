/* The page around the charts. */
#ifndef REPORT_PAGE_H
#define REPORT_PAGE_H

#include "report/quantity.h"

#include <stdio.h>

#include <rondo/base.h>

enum { PAGE_COLORS = 8 }; /* the classes c0 to c7 */

/* printf for markup, and the only way in which text reaches a page. The format is markup, and takes
 * %s, whose argument is escaped, %d, %% and %f, which has two decimals. */
void markup(FILE *out, const char *format, ...) RONDO_PRINTF(2);

void page_begin(FILE *out, const char *title);
void page_end(FILE *out);

/* A headline figure, for inside <div class="tiles">. */
void page_tile(FILE *out, const char *label, const char *value, const char *detail);

/* A table, which scrolls sideways on a narrow screen. `headings` ends with NULL. A row is <tr> and
 * then cells. */
void table_begin(FILE *out, const char *const *headings);
void table_number(FILE *out, double value, enum unit unit);
void table_value(FILE *out, const json_t *value);
void table_end(FILE *out);

/* A table of a JSON object's members. */
void page_facts(FILE *out, const char *title, json_t *object);

#endif
