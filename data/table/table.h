/* A table of text, as spreadsheets save it. */
#ifndef DATA_TABLE_TABLE_H
#define DATA_TABLE_TABLE_H

#include "data/io.h"
#include "util/text.h"

struct table_row {
    struct names cells; /* without the spaces around them */
    int64_t number;     /* from 1, as a spreadsheet shows it */
};

/* Starts zeroed. It leaves out empty rows. */
struct table {
    const char *path; /* for messages */
    char separator;
    struct table_row *rows;
    int64_t count;
    int64_t columns; /* of the widest row; once the headings were sought, of the first */
    bool headed;     /* the first row has headings */
    bool open_quote; /* the text ends inside a quoted cell */
};

/* Reads a file of UTF-8, or of UTF-16 with a byte-order mark, as UTF-8 without one. */
rondo_status table_read_text(const char *path, char **text);

rondo_status csv_split(const char *text, char separator, struct table *table);

/* For csv_split. Takes over the cells. */
rondo_status table_add_row(struct table *table, struct table_row *row);

/* Takes the first of the widest rows above the data for headings, and drops the titles above it. */
void table_find_headings(struct table *table, int64_t first_of_data);

/* Empty past the end of a short row. */
const char *table_cell(const struct table *table, int64_t row, int64_t column);

/* Finds a column by its heading, or else by its number from 1. `flag` is for the message. */
rondo_status table_find_column(const struct table *table, const char *flag, const char *name,
                               int64_t *column);

/* The headings, or else the columns' numbers, with commas between. */
struct short_text table_headings(const struct table *table);

void table_free(struct table *table);

#endif
