#include "data/table/columns.h"

#include "data/classes.h"
#include "data/unicode.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char LIST_SEPARATORS[] = ",;|", LIST_TRIMMINGS[] = " []'\"";

static int64_t row_count(const struct columns *c)
{
    return c->table->count - c->first_row;
}

static const char *cell(const struct columns *c, int64_t row, int64_t k)
{
    return table_cell(c->table, c->first_row + row, c->places[k]);
}

static rondo_status refuse_cell(const struct columns *c, int64_t row, int64_t k, const char *why)
{
    return REFUSE("%s, row %" PRId64 ", column %" PRId64 ": \"%.100s\" %s", c->table->path,
                  c->table->rows[c->first_row + row].number, c->places[k] + 1, cell(c, row, k),
                  why);
}

static bool is_word(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words;
}

static bool is_missing(const char *text)
{
    return is_word(text, (const char *const[]){"", "NA", "N/A", "#N/A", "NaN", "null", NULL});
}

/* Whether the mark at `mark` could be one between thousands. */
static bool may_group(const char *text, const char *mark)
{
    return mark && strlen(mark + 1) == 3 && strtol(text, NULL, 10) != 0;
}

/* A comma is the decimal mark beside semicolons. Beside tabs, 1,200 could be either number. */
static bool is_decimal_comma(const char *text, const char *comma, char separator)
{
    return separator == ';' || (separator == '\t' && !may_group(text, comma));
}

static bool read_number(const char *text, char separator, float *value)
{
    *value = is_word(text, (const char *const[]){"true", "yes", NULL})   ? 1
             : is_word(text, (const char *const[]){"false", "no", NULL}) ? 0
                                                                         : NAN;
    if (!isnan(*value) || is_missing(text))
        return true;
    struct short_text own = format_short("%s", text);
    char *comma = strchr(own.text, ','), *end = NULL;
    if (comma && is_decimal_comma(own.text, comma, separator))
        *comma = '.';
    *value = strtof(own.text, &end);
    return !*end && isfinite(*value) && !strpbrk(text, "xX");
}

/* Returns the first cell that is no number, or -1. Counts those that begin like one. */
static int64_t read_numbers(const struct columns *c, struct targets values, int64_t *numeric)
{
    int64_t first_text = -1;
    for (int64_t i = 0; i < values.rows * values.columns; i++) {
        const char *text = cell(c, i / c->count, i % c->count);
        if (!read_number(text, c->table->separator, &values.values[i]) && first_text < 0)
            first_text = i;
        *numeric += text[0] && !text[strspn(text, "0123456789+-.,% ")];
    }
    return first_text;
}

/* Where a comma is the decimal mark, 1.200 is most likely a thousand and two hundred. */
static rondo_status check_marks(const struct columns *c)
{
    int64_t dotted = -1;
    bool commas = false;
    for (int64_t i = 0; i < row_count(c) * c->count; i++) {
        const char *text = cell(c, i / c->count, i % c->count);
        commas |= strchr(text, ',') != NULL;
        if (dotted < 0 && may_group(text, strchr(text, '.')))
            dotted = i;
    }
    if (!commas || dotted < 0)
        return RONDO_OK;
    return refuse_cell(c, dotted / c->count, dotted % c->count,
                       "has a point, where other numbers have a decimal comma; write all with one "
                       "decimal mark, and none between thousands");
}

static rondo_status add_name(const struct columns *c, const char *begin, size_t length,
                             struct names *names)
{
    SCOPED char *name = NULL, *composed = NULL;
    TRY(format_text(&name, "%.*s", (int)length, begin));
    TRY(class_name_check(name, c->table->path));
    TRY(unicode_compose(name, &composed));
    return names_add(names, "%s", composed);
}

/* A cell's one class, or those of a list such as "sea,trees" or "['sea', 'trees']". */
static rondo_status add_cell(const struct columns *c, int64_t row, const char *separators,
                             struct names *names)
{
    const char *text = cell(c, row, 0);
    if (strpbrk(text, "\r\n"))
        return refuse_cell(c, row, 0, "runs over several lines; check its quotes");
    if (!separators)
        return text[0] ? add_name(c, text, strlen(text), names)
                       : refuse_cell(c, row, 0, "names no class; fill it in, or delete the row");
    if (text[0] && is_missing(text))
        return refuse_cell(c, row, 0,
                           "is no list of classes; leave it empty for none, or delete the row");
    while (*text) {
        text += strspn(text, LIST_TRIMMINGS);
        const size_t whole = strcspn(text, separators);
        size_t length = whole;
        while (length > 0 && strchr(LIST_TRIMMINGS, text[length - 1]))
            length--;
        if (length > 0)
            TRY(add_name(c, text, length, names));
        text += whole + (text[whole] != '\0');
    }
    return RONDO_OK;
}

static int compare_name(const void *name, const void *item)
{
    return strcmp(name, *(char *const *)item);
}

static rondo_status mark_classes(const struct columns *c, int64_t row, const char *separators,
                                 struct table_targets *t)
{
    SCOPED_BY(names_free) struct names own = {0};
    TRY(add_cell(c, row, separators, &own));
    for (int64_t i = 0; i < own.count; i++) {
        char *const *found = bsearch(own.items[i], t->names.items, (size_t)t->names.count,
                                     sizeof *found, compare_name);
        if (separators)
            t->values.values[row * t->names.count + (found - t->names.items)] = 1;
        else
            t->values.values[row] = (float)(found - t->names.items);
    }
    return RONDO_OK;
}

/* One column of text. Classes are numbered in byte order of name, as folders are. */
static rondo_status read_names(const struct columns *c, struct table_targets *t)
{
    const int64_t rows = row_count(c);
    bool separated = false;
    for (int64_t row = 0; row < rows; row++)
        separated |= strpbrk(cell(c, row, 0), LIST_SEPARATORS) != NULL;
    const bool lists = t->task ? t->task == RONDO_TASK_MULTI_LABEL : separated;
    for (int64_t row = 0; !t->task && !lists && row < rows; row++) {
        if (cell(c, row, 0)[0] && is_missing(cell(c, row, 0)))
            return refuse_cell(c, row, 0,
                               "marks a missing label; delete the row, or if it is the name of a "
                               "class, give --task classify");
    }
    const char *separators = !lists ? NULL : separated ? LIST_SEPARATORS : " ";
    t->task = lists ? RONDO_TASK_MULTI_LABEL : RONDO_TASK_CLASSIFY;
    for (int64_t row = 0; row < rows; row++)
        TRY(add_cell(c, row, separators, &t->names));
    names_sort_unique(&t->names);
    if (t->names.count == 0 || t->names.count > MAX_CLASSES)
        return REFUSE("%s names %" PRId64 " classes; check --label-columns", c->table->path,
                      t->names.count);
    targets_free(&t->values);
    t->values.columns = lists ? t->names.count : 1;
    TRY(ALLOCATE(&t->values.values, rows * t->values.columns));
    for (int64_t row = 0; row < rows; row++)
        TRY(mark_classes(c, row, separators, t));
    return RONDO_OK;
}

/* A row's class, by its number or as the one column that holds 1; -1 if it has none. */
static float class_of_row(struct targets values, int64_t row)
{
    const float *own = values.values + row * values.columns;
    if (values.columns == 1)
        return *own >= 0 && *own < MAX_CLASSES && *own == floorf(*own) ? *own : -1;
    int64_t hot = -1;
    for (int64_t k = 0; k < values.columns; k++) {
        if (own[k] != 0 && (own[k] != 1 || hot >= 0))
            return -1;
        hot = own[k] == 1 ? k : hot;
    }
    return (float)hot;
}

static rondo_status settle_task(const struct columns *c, struct table_targets *t)
{
    int64_t stray = 0;
    while (stray < t->values.rows && class_of_row(t->values, stray) >= 0)
        stray++;
    if (!t->task)
        t->task = stray == t->values.rows ? RONDO_TASK_CLASSIFY : targets_infer_task(t->values);
    if (!t->task && c->count > 1)
        t->task = RONDO_TASK_REGRESS;
    if (!task_has_rows(t->task) && stray < t->values.rows)
        return refuse_cell(
            c, stray, 0,
            c->count > 1
                ? "begins a row that is not one-hot; give --task multi-label or --task regress"
                : "is no class number, as --task classify needs; correct it, or give --task "
                  "regress");
    for (int64_t i = 0; t->task == RONDO_TASK_MULTI_LABEL && i < t->values.rows * c->count; i++) {
        const float value = t->values.values[i];
        if (value != 0 && value != 1 && !isnan(value))
            return refuse_cell(c, i / c->count, i % c->count,
                               "is neither 0 nor 1; leave it empty if it is unknown");
    }
    return RONDO_OK;
}

static rondo_status finish_numbers(const struct columns *c, struct table_targets *t)
{
    TRY(check_marks(c));
    TRY(settle_task(c, t));
    const bool classifies = t->task == RONDO_TASK_CLASSIFY;
    for (int64_t k = 0; c->first_row > 0 && (c->count > 1 || !classifies) && k < c->count; k++) {
        const char *heading = table_cell(c->table, 0, c->places[k]);
        TRY(add_name(c, heading, strlen(heading), &t->names));
    }
    for (int64_t row = 0; classifies && row < t->values.rows; row++)
        t->values.values[row] = class_of_row(t->values, row);
    t->values.columns = classifies ? 1 : c->count;
    return RONDO_OK;
}

rondo_status columns_read(const struct columns *columns, struct table_targets *targets)
{
    const int64_t rows = row_count(columns), count = columns->count;
    targets->values = (struct targets){.rows = rows, .columns = count};
    TRY(ALLOCATE(&targets->values.values, rows * count));
    int64_t numeric = 0;
    const int64_t text = read_numbers(columns, targets->values, &numeric);
    if (text < 0)
        return finish_numbers(columns, targets);
    if (count > 1 || targets->task == RONDO_TASK_REGRESS)
        return refuse_cell(
            columns, text / count, text % count,
            "is not a number; correct it, or choose the targets with --label-columns");
    if (!targets->task && numeric > rows / 2)
        return refuse_cell(
            columns, text, 0,
            "is not a number such as 1234.5, though its column looks numeric; correct it, or give "
            "--task classify for names, or --task multi-label for lists");
    return read_names(columns, targets);
}
