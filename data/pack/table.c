/* A folder of photos, and a table with their names and targets. Every rank reads both. */
#include "data/pack/source.h"

#include "data/image/encoded.h"
#include "data/table/columns.h"
#include "data/unicode.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 16, SIZE_PROBES = 256, NO_FILE = -1, SEVERAL_FILES = -2 };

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
    snprintf(photo->name, sizeof photo->name, "%s/%s", self->root,
             self->photos.items[self->places[sample]]);
    TRY(io_read_file(photo->name, ENCODED_MAX_BYTES, &photo->content, &photo->bytes.count));
    photo->bytes.bytes = photo->content.data;
    return RONDO_OK;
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
static rondo_status add_photo(struct table_source *self, const char *path)
{
    SCOPED char *key = NULL;
    TRY(unicode_compose(path, &key));
    TRY(names_add(&self->photos, "%s", path));
    for (const char *end = key; end; end = after_slash(end))
        TRY(add_key(self, end, self->photos.count - 1));
    char *dot = strrchr(io_base_name(key), '.');
    if (!dot)
        return RONDO_OK;
    *dot = '\0';
    for (const char *end = key; end; end = after_slash(end))
        TRY(add_key(self, end, self->photos.count - 1));
    return RONDO_OK;
}

/* `inside` is empty, or ends in a slash. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it
static rondo_status walk(struct table_source *self, const char *inside, int depth)
{
    SCOPED_BY(names_free) struct names files = {0}, folders = {0};
    SCOPED char *folder = NULL;
    TRY(format_text(&folder, "%s/%s", self->root, inside));
    TRY(io_list(folder, &files, &folders));
    for (int64_t i = 0; i < files.count; i++) {
        SCOPED char *path = NULL;
        TRY(format_text(&path, "%s%s", folder, files.items[i]));
        if (path_is_photo(path))
            TRY(add_photo(self, path + strlen(self->root) + 1));
    }
    for (int64_t i = 0; i < folders.count && depth < MAX_NESTING; i++) {
        SCOPED char *deeper = NULL;
        TRY(format_text(&deeper, "%s%s/", inside, folders.items[i]));
        TRY(walk(self, deeper, depth + 1));
    }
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

/* The column that names the most files, and how many. A name with its extension counts twice, so
 * that row numbers lose to names such as 1.jpg. */
static int64_t best_name_column(const struct table_source *self, const struct table *table,
                                int64_t *column, bool *tied)
{
    int64_t most = 0;
    for (int64_t k = 0; k < table->columns; k++) {
        int64_t score = 0;
        for (int64_t row = 0; row < table->count; row++) {
            const char *cell = table_cell(table, row, k);
            score += find_photo(self, cell) == NO_FILE ? 0 : strchr(cell, '.') ? 2 : 1;
        }
        if (score >= most)
            *tied = score == most;
        *column = score > most ? k : *column;
        most = max64(most, score);
    }
    return most;
}

/* The separator is the one by which the table names the most files. */
static rondo_status read_table(const struct table_source *self, const rondo_pack_options *options,
                               struct table *table, int64_t *name_column)
{
    const char *path = options->reading->labels;
    SCOPED char *text = NULL;
    TRY(table_read_text(path, &text));
    int64_t most = 0;
    bool open = false;
    for (const char *separator = ",;\t"; *separator; separator++) {
        SCOPED_BY(table_free) struct table trial = {.path = path};
        TRY(csv_split(text, *separator, &trial));
        int64_t column = 0;
        bool tied = false;
        const int64_t score = best_name_column(self, &trial, &column, &tied);
        if (score <= most)
            continue;
        const struct table worse = *table;
        *table = trial;
        trial = worse;
        most = score;
        open = tied;
        *name_column = column;
    }
    if (most == 0)
        return REFUSE("no column of %s names an image file in %s; it needs one of file names and "
                      "one or more of targets, with commas, semicolons or tabs between",
                      path, self->root);
    if (options->name_column)
        return table_find_column(table, "--name-column", options->name_column, name_column);
    return open ? REFUSE("several columns of %s name files; choose with --name-column among %s",
                         path, table_headings(table).text)
                : RONDO_OK;
}

/* By default, all columns but the names and those without a heading, such as pandas's index. */
static rondo_status choose_columns(const char *wanted, int64_t name_column, struct columns *c)
{
    TRY(ALLOCATE(&c->places, c->table->columns + (wanted ? (int64_t)strlen(wanted) : 0)));
    for (int64_t k = 0; !wanted && k < c->table->columns; k++) {
        if (k != name_column && (table_cell(c->table, 0, k)[0] || c->first_row == 0))
            c->places[c->count++] = k;
    }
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

static int64_t typical_bytes(const struct table_source *self)
{
    const int64_t samples = self->base.samples, probes = min64(SIZE_PROBES, samples);
    int64_t total = 0;
    for (int64_t i = 0; i < probes; i++) {
        char path[PATH_MAX];
        struct stat status;
        snprintf(path, sizeof path, "%s/%s", self->root,
                 self->photos.items[self->places[share_begin(samples, probes, i)]]);
        total += stat(path, &status) == 0 ? status.st_size : 0;
    }
    return total / max64(1, probes);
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
    TRY(walk(self, "", 0));
    TRY(read_table(self, options, &table, &name_column));
    const char *corner = table_cell(&table, 0, name_column);
    columns.first_row = find_photo(self, corner) == NO_FILE &&
                        !io_has_extension(corner, ".jpg .jpeg .png .tif .tiff .bmp .webp");
    TRY(choose_columns(options->label_columns, name_column, &columns));
    TRY(place_rows(self, &columns, name_column));
    TRY(take_targets(self, &columns, options->reading->task));
    self->base.sample_bytes = typical_bytes(self);
    if (tells)
        tell_reading(self, &columns);
    return RONDO_OK;
}

static rondo_status create(const rondo_pack_options *options, bool tells, struct source **source)
{
    if (options->reading->label_base >= 0)
        return REFUSE("--label-base does not apply to a table; give it to training");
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
    return fill(self, options, tells);
}

rondo_status source_open_table(const rondo_pack_options *options, rondo_group *group,
                               struct source **source)
{
    return rondo_group_agree(group, create(options, rondo_group_rank(group) == 0, source));
}
