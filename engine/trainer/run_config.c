#include "engine/trainer/run_config.h"

#include "core/random.h"
#include "core/scoped.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 320 };

const rondo_train_options default_train_options = RONDO_TRAIN_OPTIONS_INIT;

struct line {
    char text[LINE_BYTES];
};

#define APPEND(line, ...) \
    snprintf((line).text + strlen((line).text), LINE_BYTES - strlen((line).text), __VA_ARGS__)

/* With the fewest digits that tell it from every other double. */
static struct line format_real(double value)
{
    struct line line;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(line.text, sizeof line.text, "%.*g", digits, value);
        if (strtod(line.text, NULL) == value)
            break;
    }
    return line;
}

static struct line format_set(const rondo_choice *choices, unsigned bits)
{
    struct line line = {""};
    for (; choices->name; choices++) {
        if (bits ? bits & (unsigned)choices->value : choices->value == 0)
            APPEND(line, "%s%s", line.text[0] ? "," : "", choices->name);
    }
    return line;
}

/* Text that is too long for a line ends in a hash of all of it. */
static struct line format_words(const char *text)
{
    enum { MOST = 240 };
    struct line line = {""};
    APPEND(line, " %.*s", MOST, text);
    if (strlen(text) > MOST)
        APPEND(line, "... (%016" PRIx64 ")", random_key(text));
    return line;
}

const char *option_choice_name(const rondo_option *option, int value)
{
    const rondo_choice *choice = option->choices;
    while (choice->name && choice->value != value)
        choice++;
    return choice->name;
}

static struct line format_option(const rondo_option *option, const rondo_train_options *options)
{
    const void *field = (const char *)options + option->offset;
    struct line value = {""}, line;
    bool given = true;
    switch (option->kind) {
    case RONDO_OPTION_COUNT:
        APPEND(value, " %" PRId64, *(const int64_t *)field);
        if (field == &options->steps)
            APPEND(value, " (--epochs %" PRId64 ")", options->epochs);
        break;
    case RONDO_OPTION_SEED:
        APPEND(value, " %" PRIu64, *(const uint64_t *)field);
        break;
    case RONDO_OPTION_REAL:
        APPEND(value, " %.32s", format_real(*(const double *)field).text);
        break;
    case RONDO_OPTION_CHOICE: {
        const char *name = option_choice_name(option, *(const int *)field);
        APPEND(value, " %s", name ? name : option->default_text);
        break;
    }
    case RONDO_OPTION_SET:
        APPEND(value, " %.96s", format_set(option->choices, *(const unsigned *)field).text);
        break;
    case RONDO_OPTION_SWITCH:
    case RONDO_OPTION_OFF_SWITCH:
        given = *(const bool *)field == (option->kind == RONDO_OPTION_SWITCH);
        break;
    case RONDO_OPTION_TEXT:
        given = *(const char *const *)field;
        if (given)
            value = format_words(*(const char *const *)field);
        break;
    case RONDO_OPTION_LIST: {
        const float *const *values = field;
        const int64_t count = *(const int64_t *)(values + 1);
        given = count > 0;
        for (int64_t i = 0; i < count; i++)
            APPEND(value, "%c%.7g", i ? ',' : ' ', (*values)[i]);
    }
    }
    snprintf(line.text, LINE_BYTES, "%s--%.40s%.272s", given ? "" : "no ", option->name,
             value.text);
    return line;
}

bool option_is_set(const rondo_option *option, const rondo_train_options *options)
{
    return strcmp(format_option(option, options).text,
                  format_option(option, &default_train_options).text) != 0;
}

static rondo_status write_rows(const rondo_train_options *options, bool all, char **text)
{
    TRY(ALLOCATE(text, sizeof *options * LINE_BYTES)); /* there are fewer options than bytes */
    char *end = *text;
    for (const rondo_option *option = train_options; option->name; option++) {
        if (all ? !option->per_rank : !option->may_change && option_is_set(option, options))
            end += snprintf(end, LINE_BYTES + 1, "%s\n", format_option(option, options).text);
    }
    return RONDO_OK;
}

rondo_status run_config_write(const rondo_train_options *options, char **text)
{
    return write_rows(options, false, text);
}

const rondo_option *option_of_line(const char *line)
{
    const size_t length = strcspn(line, " \n");
    for (const rondo_option *option = train_options; option->name; option++) {
        if (strlen(option->name) + 2 == length && strncmp(line, "--", 2) == 0 &&
            strncmp(option->name, line + 2, length - 2) == 0)
            return option;
    }
    return NULL;
}

/* An option that the text leaves out had its default. */
static rondo_status find_stored(const rondo_option *option, const char *stored, struct line *line)
{
    *line = format_option(option, &default_train_options);
    while (*stored) {
        const int length = (int)strcspn(stored, "\n");
        const rondo_option *found = option_of_line(stored);
        if (!found)
            return REFUSE("it was started with %.*s, which rondo %s does not have", length, stored,
                          rondo_version());
        if (found == option)
            snprintf(line->text, LINE_BYTES, "%.*s", length, stored);
        stored += length + (stored[length] == '\n');
    }
    return RONDO_OK;
}

rondo_status run_config_compare(const rondo_train_options *options, const char *stored)
{
    for (const rondo_option *option = train_options; option->name; option++) {
        struct line before, now = format_option(option, options);
        TRY(find_stored(option, stored, &before));
        if (!option->may_change && strcmp(now.text, before.text) != 0)
            return REFUSE("it was started with %s, but this run has %s", before.text, now.text);
    }
    return RONDO_OK;
}

bool run_config_fixes(const char *name)
{
    for (const rondo_option *option = train_options; option->name; option++) {
        if (strcmp(option->name, name) == 0)
            return !option->may_change;
    }
    return false;
}

rondo_status run_config_check_ranks(const rondo_train_options *options, int64_t samples,
                                    rondo_group *group)
{
    SCOPED char *rows = NULL, *text = NULL;
    TRY(write_rows(options, true, &rows));
    TRY(format_text(&text, "version %s\n%" PRId64 " samples\n%s", rondo_version(), samples, rows));
    return rondo_group_check_same(group, text);
}
