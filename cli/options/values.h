/* The kinds of value that options take: how each is read from text and written as JSON. */
#ifndef CLI_OPTIONS_VALUES_H
#define CLI_OPTIONS_VALUES_H

#include "util/status.h"
#include "util/text.h"

#include <jansson.h>

#include <rondo/options.h>

struct value_limits {
    double min, max;             /* of numbers, inclusive; a max of 0 means none */
    bool above_min, below_max;   /* make that bound exclusive */
    const rondo_choice *choices; /* ended by {0} */
    const char *(*names)(int);   /* in place of `choices`, for names that the library keeps */
};

struct value_type {
    /* The whole of `text` must be a value. On failure the message says what was expected. The text
     * outlives the field. */
    rondo_status (*parse)(const struct value_limits *limits, const char *text, void *field);
    /* NULL for a field that is unset or outside the limits, which is how defaults say "choose". */
    json_t *(*to_json)(const struct value_limits *limits, const void *field);
    void (*release)(void *field); /* may be NULL */
};

/* With the type of each one's field. */
extern const struct value_type switch_value;     /* bool, true if given */
extern const struct value_type off_switch_value; /* bool, false if given */
extern const struct value_type integer_value;    /* int64_t */
extern const struct value_type int_value;        /* int; needs a max */
extern const struct value_type real_value;       /* double, finite */
extern const struct value_type numbers_value;    /* struct numbers, from "0.5,0.4" */
extern const struct value_type weights_value;    /* the same, or "balanced" */
extern const struct value_type shape_value;      /* struct shape, from "224x224x3" */
extern const struct value_type size_value;       /* struct shape, from "224" or "192x256" */
extern const struct value_type crop_value;       /* the same, but a lone side stays one */
extern const struct value_type filling_value;    /* struct filling, from "mean" or "0" */
extern const struct value_type bytes_value;      /* int64_t, from "4096", "512M" or "2GiB" */
extern const struct value_type text_value;       /* const char *, not empty */
extern const struct value_type path_value;       /* the same, but ranks need only all have one */
extern const struct value_type model_value;      /* a name_value, or the path of an ONNX file */
extern const struct value_type alias_value;      /* the same, for a field that another row saves */
extern const struct value_type name_value;       /* const char *, one of the choices' names */
extern const struct value_type choice_value;     /* an enum, one of the choices' values */
extern const struct value_type set_value;        /* unsigned, the choices' bits, from "crop,flip" */

/* The choices' names, as in "a|b|c". Empty if there are none. */
struct short_text list_choices(const struct value_limits *limits, const char *separator);

#endif
