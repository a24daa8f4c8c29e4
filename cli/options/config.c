/* Options as JSON. A file's values become the text that a flag would have, so both are checked by
 * the same code. */
#include "cli/options/arguments.h"

#include "cli/options/options.h"
#include "cli/output/format.h"
#include "util/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_CONFIG = 1 << 20 };

static rondo_status parse(const char *path, const char *text, size_t size, json_t **root)
{
    if (size > LARGEST_CONFIG)
        return REFUSE("--config: %s is over 1 MiB, too large for a file of options", path);
    json_error_t error;
    *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    if (!*root)
        return REFUSE("%s, line %d: %s; --config takes strict JSON in UTF-8", path, error.line,
                      error.text);
    if (!json_is_object(*root))
        return REFUSE("%s holds a list; --config takes an object, such as {\"lr\": 0.1}", path);
    return RONDO_OK;
}

static rondo_status take_key(const struct command *command, const char *key, const json_t *value,
                             json_t *texts)
{
    const struct option_row *option = NULL;
    TRY(option_find(command, key, "", &option));
    if (strcmp(key, "config") == 0)
        return REFUSE("one config file cannot name another");
    if (json_is_null(value))
        return RONDO_OK;
    json_t *text = json_as_flag(value);
    if (!text)
        return REFUSE("\"%s\" must be a string, a number, true, false or a flat list", key);
    return json_object_set_new(texts, key, text) ? OUT_OF_MEMORY() : RONDO_OK;
}

/* A run's config.json also holds what was chosen for that run's own ranks and hosts. */
static void drop_placement(json_t *texts)
{
    json_object_del(texts, "threads");
    json_object_del(texts, "isa");
    if (!member_is(texts, "reproducible", "true") && !member_is(texts, "balance", "true"))
        json_object_del(texts, "micro-batch");
}

/* A file with options that the command only tolerates was written for the other command. There, a
 * name with a row for each, such as "steps", means something else. */
static void drop_other_meanings(const struct command *command, json_t *texts)
{
    bool foreign = false;
    for (int i = 0; i < option_count; i++) {
        const struct option_row *row = &option_table[i], *found = NULL;
        foreign |= option_applies(row, command->tolerates) && json_object_get(texts, row->name) &&
                   option_find(command, row->name, "", &found) == RONDO_OK &&
                   !option_applies(found, command);
    }
    for (int i = 0; foreign && i < option_count; i++) {
        const struct option_row *row = &option_table[i], *own = NULL;
        if (option_applies(row, command->tolerates) &&
            option_find(command, row->name, "", &own) == RONDO_OK && own->offset != row->offset)
            json_object_del(texts, row->name);
    }
    if (foreign)
        drop_placement(texts);
}

static rondo_status take_keys(const struct command *command, const char *path, json_t *root,
                              json_t *texts)
{
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at)) {
        const rondo_status status =
            take_key(command, json_object_iter_key(at), json_object_iter_value(at), texts);
        if (status != RONDO_OK)
            return FAIL(status, "%s: %s", path, rondo_error_message());
    }
    return RONDO_OK;
}

rondo_status config_read(const struct command *command, const char *path, json_t *texts)
{
    json_t *root = NULL;
    char *text = NULL;
    size_t size = 0;
    rondo_status status = file_read_text(path, LARGEST_CONFIG, &text, &size);
    status = status == RONDO_OK ? parse(path, text, size, &root)
                                : FAIL(status, "--config: %s", rondo_error_message());
    free(text);
    if (status == RONDO_OK)
        status = take_keys(command, path, root, texts);
    if (command->tolerates)
        drop_other_meanings(command, texts);
    json_decref(root);
    return status;
}

rondo_status config_write(const struct command *command, const struct settings *settings,
                          char **json)
{
    json_t *root = json_object();
    for (const struct option_row *option = NULL; option_next(command, &option);) {
        if (strcmp(option->name, "config") == 0)
            continue;
        json_t *value = option_value(option, settings);
        if (json_is_string(value) && !is_utf8(json_string_value(value)))
            rondo_log(RONDO_LOG_WARNING, "config.json leaves out --%s, which is not UTF-8",
                      option->name);
        else if (value)
            json_object_set(root, option->name, value);
        json_decref(value);
    }
    *json = format_json(root, JSON_INDENT(2));
    json_decref(root);
    return *json ? RONDO_OK : OUT_OF_MEMORY();
}

/* One line for each thing that ranks must share, in the same order for the same command. Of a file,
 * only its presence counts here: the library knows which files must match, and how. */
static void describe(const struct command *command, const struct settings *settings, FILE *out)
{
    fprintf(out, "rondo %s\nthe command '%s'\n%d arguments\n", rondo_version(), command->name,
            settings->operand_count);
    for (const struct option_row *option = NULL; option_next(command, &option);) {
        if (option->per_rank)
            continue;
        json_t *value = option_value(option, settings), *text = json_as_flag(value);
        if (!text)
            fprintf(out, "no --%s\n", option->name);
        else if (option->type == &path_value ||
                 (option->type == &model_value && rondo_is_onnx_path(json_string_value(text))))
            fprintf(out, "--%s\n", option->name);
        else
            fprintf(out, "--%s %s\n", option->name, json_string_value(text));
        json_decref(text);
        json_decref(value);
    }
}

rondo_status settings_check_same(const struct command *command, const struct settings *settings,
                                 rondo_group *group)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return OUT_OF_MEMORY();
    describe(command, settings, out);
    const rondo_status status =
        fclose(out) == 0 ? rondo_group_check_same(group, text) : OUT_OF_MEMORY();
    free(text);
    return status;
}
