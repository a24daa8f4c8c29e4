#include "data/table/table.h"

#include "util/json.h"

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

rondo_status table_add_row(struct table *table, struct table_row *row)
{
    int64_t filled = 0;
    for (int64_t i = 0; i < row->cells.count; i++)
        filled += row->cells.items[i][0] != '\0';
    if (filled < (table->count == 0 ? 2 : 1)) {
        names_free(&row->cells);
        return RONDO_OK;
    }
    TRY(GROW(&table->rows, table->count));
    table->rows[table->count++] = *row;
    table->columns = table->rows[0].cells.count;
    row->cells = (struct names){0};
    return RONDO_OK;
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
        text_append(&list, "%s%s", k ? ", " : "", table_cell(table, 0, k));
    return list;
}

rondo_status table_find_column(const struct table *table, const char *flag, const char *name,
                               int64_t *column)
{
    int64_t found = 0;
    for (int64_t k = 0; k < table->columns; k++) {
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
