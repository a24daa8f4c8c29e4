#include "data/table/table.h"

#include "util/json.h"
#include "util/numeric.h"

#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* `text` has room for two bytes for each that is stored. */
static bool convert_utf16(char *stored, size_t bytes, char *text)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    const bool whole = iconv(converter, &stored, &bytes, &text, &(size_t){2 * bytes}) != (size_t)-1;
    iconv_close(converter);
    return whole;
}

rondo_status table_read_text(const char *path, char **text)
{
    SCOPED_BY(buffer_free) struct buffer file = {0};
    int64_t bytes = 0;
    TRY(io_read_file(path, INT32_MAX, &file, &bytes));
    char *stored = (char *)file.data;
    TRY(ALLOCATE(text, 2 * bytes + 1));
    bool sound = (int64_t)strlen(stored) == bytes;
    if (strncmp(stored, "\xff\xfe", 2) == 0 || strncmp(stored, "\xfe\xff", 2) == 0) {
        sound = convert_utf16(stored, (size_t)bytes, *text);
    } else {
        const int64_t mark = strncmp(stored, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        memcpy(*text, stored + mark, (size_t)(bytes - mark));
    }
    return sound && is_utf8(*text) ? RONDO_OK
                                   : REFUSE("%s is not UTF-8 text; save it as \"CSV UTF-8\"", path);
}

/* Without the empty cells at its end. */
static int64_t row_width(const struct table_row *row)
{
    int64_t width = row->cells.count;
    while (width > 0 && !row->cells.items[width - 1][0])
        width--;
    return width;
}

rondo_status table_add_row(struct table *table, struct table_row *row)
{
    if (row_width(row) == 0) {
        names_free(&row->cells);
        return RONDO_OK;
    }
    TRY(GROW(&table->rows, table->count));
    table->rows[table->count++] = *row;
    table->columns = max64(table->columns, row_width(row));
    row->cells = (struct names){0};
    return RONDO_OK;
}

void table_find_headings(struct table *table, int64_t first_of_data)
{
    int64_t top = first_of_data, widest = 1;
    for (int64_t row = 0; row < first_of_data; row++) {
        if (row_width(&table->rows[row]) > widest) {
            widest = row_width(&table->rows[row]);
            top = row;
        }
    }
    table->headed = top < first_of_data;
    for (int64_t row = 0; row < top; row++)
        names_free(&table->rows[row].cells);
    table->count -= top;
    memmove(table->rows, table->rows + top, (size_t)table->count * sizeof *table->rows);
    table->columns = min64(table->columns, table->rows[0].cells.count);
}

const char *table_cell(const struct table *table, int64_t row, int64_t column)
{
    const struct names *cells = &table->rows[row].cells;
    return column < cells->count ? cells->items[column] : "";
}

struct short_text table_headings(const struct table *table)
{
    struct short_text list = {""};
    for (int64_t k = 0; k < table->columns; k++)
        text_append(&list, "%s%s", k ? ", " : "",
                    table->headed ? table_cell(table, 0, k) : format_short("%" PRId64, k + 1).text);
    return list;
}

rondo_status table_find_column(const struct table *table, const char *flag, const char *name,
                               int64_t *column)
{
    int64_t found = 0;
    for (int64_t k = 0; table->headed && k < table->columns; k++) {
        if (strcasecmp(table_cell(table, 0, k), name) == 0) {
            *column = k;
            found++;
        }
    }
    if (found == 1)
        return RONDO_OK;
    char *end = NULL;
    *column = strtoll(name, &end, 10) - 1;
    if (!*end && *column >= 0 && *column < table->columns)
        return RONDO_OK;
    return REFUSE("%s: %s has %s column \"%s\"; give a number from 1, or one of %s", flag,
                  table->path, found ? "more than one" : "no", name, table_headings(table).text);
}

void table_free(struct table *table)
{
    for (int64_t i = 0; i < table->count; i++)
        names_free(&table->rows[i].cells);
    free(table->rows);
    *table = (struct table){0};
}
