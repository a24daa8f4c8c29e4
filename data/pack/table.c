/* A folder of photos, and a table with their names and targets. Rank 0 lists the folder, and every
 * rank reads the table. */
#include "data/pack/listing.h"

#include "data/table/columns.h"
#include "data/unicode.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_COUNTED_ROWS = 8, NO_FILE = -1, SEVERAL_FILES = -2 };

struct table_source {
    struct source base;
    const char *root;
    struct names photos;    /* paths from the root */
    json_t *lookup;         /* a place in `photos`, or SEVERAL_FILES, by each way to name a file */
    int64_t *places;        /* [samples] in `photos` */
    struct targets classes; /* of a classification */
};

static rondo_status find_name(struct source *source, int64_t sample, const char **name)
{
    const struct table_source *self = (const struct table_source *)source;
    *name = self->photos.items[self->places[sample]];
    return RONDO_OK;
}

static rondo_status read_photo(const struct source *source, int64_t sample,
                               struct photo_file *photo)
{
    const struct table_source *self = (const struct table_source *)source;
    photo->label = self->classes.values ? (int32_t)self->classes.values[sample] : 0;
    return photo_file_read(self->root, self->photos.items[self->places[sample]], photo);
}

static void close_table(struct source *source)
{
    struct table_source *self = (struct table_source *)source;
    names_free(&self->photos);
    json_decref(self->lookup);
    free(self->places);
    targets_free(&self->classes);
}

static const char *after_slash(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

/* Files are listed before folders, so a file's whole path is its own before it ends another's. */
static rondo_status add_key(struct table_source *self, const char *key, int64_t place)
{
    const json_t *found = json_object_get(self->lookup, key);
    const int64_t owner = found ? json_integer_value(found) : NO_FILE;
    if (owner >= 0 && strcmp(self->photos.items[owner], key) == 0)
        return RONDO_OK;
    if (json_object_set_new_nocheck(self->lookup, key, json_integer(found ? SEVERAL_FILES : place)))
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for file names");
    return RONDO_OK;
}

/* A table may give any end of the path, with or without the extension. */
static rondo_status add_keys(struct table_source *self, int64_t place)
{
    SCOPED char *key = NULL;
    TRY(unicode_compose(self->photos.items[place], &key));
    for (const char *end = key; end; end = after_slash(end))
        TRY(add_key(self, end, place));
    char *dot = strrchr(io_base_name(key), '.');
    if (!dot)
        return RONDO_OK;
    *dot = '\0';
    for (const char *end = key; end; end = after_slash(end))
        TRY(add_key(self, end, place));
    return RONDO_OK;
}

/* A cell may begin with the folders above the root, as they were on any system, but its file must
 * lie in the folders that it names below that. */
static int64_t find_photo(const struct table_source *self, const char *cell)
{
    SCOPED char *key = NULL;
    if (unicode_compose(cell, &key) != RONDO_OK)
        return NO_FILE;
    for (char *mark = key; (mark = strchr(mark, '\\'));)
        *mark = '/';
    for (const char *end = key; end; end = after_slash(end)) {
        const json_t *found = json_object_get(self->lookup, end);
        if (!found)
            continue;
        const int64_t place = json_integer_value(found);
        const bool elsewhere =
            place >= 0 && end > key && !strchr(end, '/') && strchr(self->photos.items[place], '/');
        return elsewhere && strncmp(key, "./", 2) != 0 ? NO_FILE : place;
    }
    return NO_FILE;
}

/* How many different files a column names. A name with its extension counts twice, so that row
 * numbers lose to names such as 1.jpg. */
static rondo_status score_column(const struct table_source *self, const struct table *table,
                                 int64_t column, int64_t *score)
{
    SCOPED bool *named = NULL;
    TRY(ALLOCATE(&named, self->photos.count));
    for (int64_t row = 0; row < table->count; row++) {
        const char *cell = table_cell(table, row, column);
        const int64_t place = find_photo(self, cell);
        if (place == NO_FILE || (place >= 0 && named[place]))
            continue;
        *score += strchr(cell, '.') ? 2 : 1;
        if (place >= 0)
            named[place] = true;
    }
    return RONDO_OK;
}

struct name_column {
    int64_t place, score;
    bool tied;
};

static rondo_status find_name_column(const struct table_source *self, const struct table *table,
                                     struct name_column *best)
{
    for (int64_t k = 0; k < table->columns; k++) {
        int64_t score = 0;
        TRY(score_column(self, table, k, &score));
        if (score > best->score)
            *best = (struct name_column){k, score, false};
        else
            best->tied |= score == best->score;
    }
    return RONDO_OK;
}

/* The separator is the one by which the table names the most files. */
static rondo_status split_table(const struct table_source *self, const char *path,
                                struct table *table, struct name_column *best)
{
    SCOPED char *text = NULL;
    TRY(table_read_text(path, &text));
    for (const char *separator = ",;\t "; *separator; separator++) {
        if (*separator == ' ' && best->score > 0) /* spaces also lie inside other tables' cells */
            break;
        SCOPED_BY(table_free) struct table trial = {.path = path};
        struct name_column found = {0};
        TRY(csv_split(text, *separator, &trial));
        if (trial.columns > 1)
            TRY(find_name_column(self, &trial, &found));
        if (found.score <= best->score)
            continue;
        const struct table worse = *table;
        *table = trial;
        trial = worse;
        *best = found;
    }
    if (best->score == 0)
        return REFUSE("no column of %s names an image file in %s; it needs one of file names and "
                      "one or more of targets, with commas, semicolons or tabs between",
                      path, self->root);
    if (table->open_quote)
        return REFUSE("%s, row %" PRId64 ": a quote is never closed; close it, or remove it", path,
                      table->rows[table->count - 1].number);
    return RONDO_OK;
}

/* The first row of data: that of the first file, or of a missing one before it. Names without an
 * extension are told from a heading by their digits. */
static int64_t find_first_row(const struct table_source *self, const struct table *table,
                              int64_t column)
{
    int64_t row = 0;
    while (find_photo(self, table_cell(table, row, column)) == NO_FILE)
        row++;
    const bool bare = !io_has_extension(table_cell(table, row, column), PHOTO_EXTENSIONS);
    for (; row > 0; row--) {
        const char *cell = table_cell(table, row - 1, column);
        if (!io_has_extension(cell, PHOTO_EXTENSIONS) && !(bare && strpbrk(cell, "0123456789")))
            break;
    }
    return row;
}

static rondo_status read_table(const struct table_source *self, const rondo_pack_options *options,
                               struct table *table, int64_t *name_column)
{
    struct name_column best = {0};
    TRY(split_table(self, options->reading->labels, table, &best));
    table_find_headings(table, find_first_row(self, table, best.place));
    *name_column = best.place;
    if (options->name_column)
        return table_find_column(table, "--name-column", options->name_column, name_column);
    if (best.tied)
        return REFUSE("several columns of %s name files; choose with --name-column among %s",
                      table->path, table_headings(table).text);
    return RONDO_OK;
}

/* Whether a column numbers the rows, from 0 or 1. */
static bool counts_rows(const struct columns *c, int64_t column)
{
    const struct table *table = c->table;
    const int64_t base = strcmp(table_cell(table, c->first_row, column), "1") == 0;
    for (int64_t row = c->first_row; row < table->count; row++) {
        if (strcmp(table_cell(table, row, column),
                   format_short("%" PRId64, base + row - c->first_row).text) != 0)
            return false;
    }
    return table->count - c->first_row >= FEWEST_COUNTED_ROWS;
}

/* All but the names, and an index such as pandas writes: without a heading, or beside others. */
static void choose_default_columns(int64_t name_column, struct columns *c)
{
    for (int64_t k = 0; k < c->table->columns; k++) {
        if (k != name_column && (!c->table->headed || table_cell(c->table, 0, k)[0]))
            c->places[c->count++] = k;
    }
    if (c->count > 1 && counts_rows(c, c->places[0]))
        memmove(c->places, c->places + 1, (size_t)--c->count * sizeof *c->places);
}

static rondo_status choose_columns(const char *wanted, int64_t name_column, struct columns *c)
{
    TRY(ALLOCATE(&c->places, c->table->columns + (wanted ? (int64_t)strlen(wanted) : 0)));
    if (!wanted)
        choose_default_columns(name_column, c);
    while (wanted && *wanted) {
        const int length = (int)strcspn(wanted, ",");
        TRY(table_find_column(c->table, "--label-columns",
                              format_short("%.*s", length, wanted).text, &c->places[c->count++]));
        wanted += length + strspn(wanted + length, ", ");
    }
    return c->count > 0 ? RONDO_OK : REFUSE("%s has no column of targets", c->table->path);
}

static rondo_status refuse_row(const struct table *table, int64_t row, const char *name,
                               const char *why)
{
    return REFUSE("%s, row %" PRId64 ": \"%.300s\" %s", table->path, table->rows[row].number, name,
                  why);
}

static rondo_status place_rows(struct table_source *self, const struct columns *c,
                               int64_t name_column)
{
    const struct table *table = c->table;
    SCOPED bool *used = NULL;
    TRY(ALLOCATE(&used, self->photos.count));
    TRY(ALLOCATE(&self->places, table->count));
    for (int64_t row = c->first_row; row < table->count; row++) {
        const char *name = table_cell(table, row, name_column);
        const int64_t place = find_photo(self, name);
        if (place < 0)
            return refuse_row(
                table, row, name,
                place == NO_FILE
                    ? "is no image file in the folder; correct the name, or delete the row"
                    : "fits several files; give its folder and extension too");
        if (used[place])
            return refuse_row(
                table, row, name,
                "is listed twice; give each file one row, with a list if it has several classes");
        for (int64_t k = table->columns; k < table->rows[row].cells.count; k++) {
            if (table_cell(table, row, k)[0])
                return refuse_row(table, row, name,
                                  "has more cells than the first row; put lists in quotes");
        }
        used[place] = true;
        self->places[self->base.samples++] = place;
    }
    return RONDO_OK;
}

static rondo_status take_targets(struct table_source *self, const struct columns *c,
                                 rondo_task task)
{
    struct table_targets read = {.task = task};
    const rondo_status status = columns_read(c, &read);
    self->base.class_names = read.names;
    self->base.task = task_has_rows(read.task) ? read.task : RONDO_TASK_AUTO;
    *(self->base.task ? &self->base.targets : &self->classes) = read.values;
    return status;
}

/* Such as "Cat" and "cat.", which are most likely one class that was typed twice. */
static void warn_of_spellings(const struct names *classes, const char *path)
{
    json_auto_t *seen = json_object();
    for (int64_t k = 0; k < classes->count; k++) {
        struct short_text key = format_short("%s", classes->items[k]);
        char *end = key.text;
        for (; *end; end++)
            *end = (char)tolower((unsigned char)*end);
        if (end > key.text && end[-1] == '.')
            end[-1] = '\0';
        const char *other = json_string_value(json_object_get(seen, key.text));
        if (other) {
            rondo_log(
                RONDO_LOG_WARNING,
                "%s has both \"%.100s\" and \"%.100s\"; if they are one class, spell them alike",
                path, other, classes->items[k]);
            return;
        }
        json_object_set_new_nocheck(seen, key.text, json_string(classes->items[k]));
    }
}

static void tell_reading(const struct table_source *self, const struct columns *c)
{
    struct short_text list = {""};
    for (int64_t k = 0; k < c->count; k++)
        text_append(&list, "%s%s", k ? ", " : "",
                    c->first_row ? table_cell(c->table, 0, c->places[k])
                                 : format_short("column %" PRId64, c->places[k] + 1).text);
    rondo_log(RONDO_LOG_INFO, "%s: the task is %s, with targets from %s", c->table->path,
              rondo_task_name(self->base.task ? self->base.task : RONDO_TASK_CLASSIFY), list.text);
    warn_of_spellings(&self->base.class_names, c->table->path);
    if (self->base.samples < self->photos.count)
        rondo_log(RONDO_LOG_WARNING, "left out %" PRId64 " images of %s, which %s does not list",
                  self->photos.count - self->base.samples, self->root, c->table->path);
}

static void columns_free(struct columns *columns)
{
    free(columns->places);
}

static rondo_status fill(struct table_source *self, const rondo_pack_options *options, bool tells)
{
    SCOPED_BY(table_free) struct table table = {0};
    SCOPED_BY(columns_free) struct columns columns = {.table = &table};
    int64_t name_column = 0;
    for (int64_t i = 0; i < self->photos.count; i++)
        TRY(add_keys(self, i));
    TRY(read_table(self, options, &table, &name_column));
    columns.first_row = table.headed;
    TRY(choose_columns(options->label_columns, name_column, &columns));
    TRY(place_rows(self, &columns, name_column));
    TRY(take_targets(self, &columns, options->reading->task));
    self->base.sample_bytes = photos_typical_bytes(self->root, &self->photos);
    if (tells)
        tell_reading(self, &columns);
    return RONDO_OK;
}

static rondo_status create(const rondo_pack_options *options, bool lists, struct source **source)
{
    if (options->reading->label_base >= 0)
        return REFUSE("--label-base does not apply to a table; give it to training");
    if (task_is_dense(options->reading->task))
        return REFUSE("--task %s takes its targets from --masks FOLDER, not from a table",
                      rondo_task_name(options->reading->task));
    struct table_source *self = NULL;
    TRY(ALLOCATE(&self, 1));
    *source = &self->base;
    self->base =
        (struct source){.upright = options->reading->exif_rotation != RONDO_METADATA_IGNORE,
                        .read_photo = read_photo,
                        .find_name = find_name,
                        .close = close_table};
    self->root = options->inputs[0];
    self->lookup = json_object();
    return lists ? photos_list(self->root, NULL, &self->photos) : RONDO_OK;
}

rondo_status source_open_table(const rondo_pack_options *options, rondo_group *group,
                               struct source **source)
{
    const bool leads = rondo_group_rank(group) == 0;
    TRY(rondo_group_agree(group, create(options, leads, source)));
    struct table_source *self = (struct table_source *)*source;
    TRY(names_broadcast(&self->photos, group, 0));
    return rondo_group_agree(group, fill(self, options, leads));
}
