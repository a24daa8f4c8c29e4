/* Splitting text into cells, with libcsv. */
#include "data/table/table.h"

#include <csv.h>
#include <ctype.h>
#include <string.h>

struct splitting {
    struct table *table;
    struct table_row row;
    int ending; /* of the row before */
    rondo_status status;
};

static void end_cell(void *content, size_t bytes, void *user)
{
    struct splitting *s = user;
    const char *text = bytes ? content : "";
    while (bytes > 0 && isspace((unsigned char)text[bytes - 1]))
        bytes--;
    for (; bytes > 0 && isspace((unsigned char)*text); bytes--)
        text++;
    if (s->status == RONDO_OK)
        s->status = names_add(&s->row.cells, "%.*s", (int)bytes, text);
}

static void end_row(int ending, void *user)
{
    struct splitting *s = user;
    s->row.number += !(s->ending == '\r' && ending == '\n' && s->row.cells.count == 0);
    s->ending = ending;
    if (s->status == RONDO_OK)
        s->status = table_add_row(s->table, &s->row);
}

rondo_status csv_split(const char *text, char separator, struct table *table)
{
    struct csv_parser parser;
    struct splitting s = {.table = table};
    table->separator = separator;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)separator);
    const size_t bytes = strlen(text);
    const bool whole = csv_parse(&parser, text, bytes, end_cell, end_row, &s) == bytes;
    csv_set_opts(&parser, CSV_REPALL_NL | CSV_STRICT | CSV_STRICT_FINI);
    table->open_quote = csv_fini(&parser, end_cell, end_row, &s) != 0;
    csv_set_opts(&parser, CSV_REPALL_NL);
    csv_fini(&parser, end_cell, end_row, &s); /* ends such a cell */
    csv_free(&parser);
    names_free(&s.row.cells);
    return whole ? s.status : FAIL(RONDO_ERROR_MEMORY, "out of memory for %s", table->path);
}
