#include "cli/options/values.h"

#include "cli/options/suggest.h"

#include <string.h>

#include <rondo/onnx.h>

static rondo_status parse_switch(const struct value_limits *limits, const char *text, void *field)
{
    *(bool *)field = strcmp(text, "true") == 0;
    return *(bool *)field || strcmp(text, "false") == 0 ? RONDO_OK
                                                        : REFUSE("expected true or false");
}

static json_t *switch_to_json(const struct value_limits *limits, const void *field)
{
    return json_boolean(*(const bool *)field);
}

const struct value_type switch_value = {parse_switch, switch_to_json, NULL};

static rondo_status parse_off_switch(const struct value_limits *limits, const char *text,
                                     void *field)
{
    TRY(parse_switch(limits, text, field));
    *(bool *)field = !*(bool *)field;
    return RONDO_OK;
}

static json_t *off_switch_to_json(const struct value_limits *limits, const void *field)
{
    return json_boolean(!*(const bool *)field);
}

const struct value_type off_switch_value = {parse_off_switch, off_switch_to_json, NULL};

static rondo_status parse_text(const struct value_limits *limits, const char *text, void *field)
{
    *(const char **)field = text;
    return *text ? RONDO_OK : REFUSE("the value is empty; is a shell variable unset?");
}

static json_t *text_to_json(const struct value_limits *limits, const void *field)
{
    return json_string_nocheck(*(const char *const *)field);
}

const struct value_type text_value = {parse_text, text_to_json, NULL};
const struct value_type path_value = {parse_text, text_to_json, NULL};

static json_t *no_json(const struct value_limits *limits, const void *field)
{
    return NULL;
}

const struct value_type alias_value = {parse_text, no_json, NULL};

static const char *choice_name(const struct value_limits *limits, int index)
{
    if (limits->names)
        return limits->names(index);
    return limits->choices ? limits->choices[index].name : NULL;
}

struct short_text list_choices(const struct value_limits *limits, const char *separator)
{
    struct short_text list = {""};
    for (int i = 0; choice_name(limits, i); i++)
        text_append(&list, "%s%s", i ? separator : "", choice_name(limits, i));
    return list;
}

static rondo_status find_choice(const struct value_limits *limits, const char *text, int *index)
{
    struct suggestion suggestion = {.typed = text};
    for (*index = 0; choice_name(limits, *index); ++*index) {
        if (strcmp(choice_name(limits, *index), text) == 0)
            return RONDO_OK;
        suggestion_consider(&suggestion, choice_name(limits, *index));
    }
    if (suggestion.best)
        return REFUSE("did you mean %s? The choices are %s", suggestion.best,
                      list_choices(limits, ", ").text);
    return REFUSE("the choices are %s", list_choices(limits, ", ").text);
}

static rondo_status parse_name(const struct value_limits *limits, const char *text, void *field)
{
    int index = 0;
    *(const char **)field = text;
    return find_choice(limits, text, &index);
}

const struct value_type name_value = {parse_name, text_to_json, NULL};

static rondo_status parse_model(const struct value_limits *limits, const char *text, void *field)
{
    if (parse_name(limits, text, field) == RONDO_OK || rondo_is_onnx_path(text))
        return RONDO_OK;
    return REFUSE("%s, or a file whose name ends in .onnx", rondo_error_message());
}

const struct value_type model_value = {parse_model, text_to_json, NULL};

static rondo_status parse_choice(const struct value_limits *limits, const char *text, void *field)
{
    int index = 0;
    TRY(find_choice(limits, text, &index));
    *(int *)field = limits->choices[index].value;
    return RONDO_OK;
}

static json_t *choice_to_json(const struct value_limits *limits, const void *field)
{
    const rondo_choice *choice = limits->choices;
    while (choice->name && choice->value != *(const int *)field)
        choice++;
    return json_string(choice->name);
}

const struct value_type choice_value = {parse_choice, choice_to_json, NULL};

static rondo_status parse_set(const struct value_limits *limits, const char *text, void *field)
{
    unsigned *bits = field;
    *bits = 0;
    for (text += strspn(text, ", "); *text; text += strspn(text, ", ")) {
        const size_t length = strcspn(text, ", ");

        int bit = 0;
        TRY(parse_choice(limits, format_short("%.*s", (int)length, text).text, &bit));
        *bits |= (unsigned)bit;
        text += length;
    }
    return RONDO_OK;
}

/* The empty set is written as the choice whose value is 0. */
static json_t *set_to_json(const struct value_limits *limits, const void *field)
{
    const unsigned bits = *(const unsigned *)field;
    struct short_text list = {""};
    for (const rondo_choice *choice = limits->choices; choice->name; choice++) {

        if (bits ? bits & (unsigned)choice->value : choice->value == 0)
            text_append(&list, "%s%s", *list.text ? "," : "", choice->name);
    }
    return json_string(list.text);
}

const struct value_type set_value = {parse_set, set_to_json, NULL};
