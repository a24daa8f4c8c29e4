#include "cli/options/values.h"

#include "cli/options/settings.h"
#include "cli/output/format.h"
#include "util/memory.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LARGEST_SIZE = 1 << 20 };

static bool within(const struct value_limits *limits, double value)
{
    const bool low_enough = limits->below_max ? value < limits->max : value <= limits->max;
    return (limits->above_min ? value > limits->min : value >= limits->min) &&
           (limits->max == 0 || low_enough);
}

static rondo_status expect(const char *what, const struct value_limits *limits)
{
    rondo_fail(RONDO_ERROR_INPUT, "expected %s", what);
    if (limits->min > -FLT_MAX)
        rondo_fail(RONDO_ERROR_INPUT, "%s %s %.15g", rondo_error_message(),
                   limits->above_min ? "above" : "of at least", limits->min);
    if (limits->max != 0)
        rondo_fail(RONDO_ERROR_INPUT, "%s and %s %.15g", rondo_error_message(),
                   limits->below_max ? "below" : "at most", limits->max);
    return RONDO_ERROR_INPUT;
}

static rondo_status parse_integer(const struct value_limits *limits, const char *text, void *field)
{
    char *end = NULL;
    errno = 0;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || !within(limits, (double)value))
        return expect("a whole number", limits);
    if (errno == ERANGE)
        return REFUSE("the number does not fit in 64 bits");
    *(int64_t *)field = value;
    return RONDO_OK;
}

static json_t *integer_to_json(const struct value_limits *limits, const void *field)
{
    const int64_t value = *(const int64_t *)field;
    return within(limits, (double)value) ? json_integer(value) : NULL;
}

const struct value_type integer_value = {parse_integer, integer_to_json, NULL};

static rondo_status parse_int(const struct value_limits *limits, const char *text, void *field)
{
    int64_t value = 0;
    TRY(parse_integer(limits, text, &value));
    *(int *)field = (int)value;
    return RONDO_OK;
}

static json_t *int_to_json(const struct value_limits *limits, const void *field)
{
    return integer_to_json(limits, &(int64_t){*(const int *)field});
}

const struct value_type int_value = {parse_int, int_to_json, NULL};

/* Reads a number that fp32 can hold, and returns the text after it, or NULL. */
static const char *read_real(const char *text, double *value)
{
    char *end = NULL;
    *value = strtod(text, &end);
    return end > text && fabs(*value) <= FLT_MAX ? end : NULL;
}

static rondo_status parse_real(const struct value_limits *limits, const char *text, void *field)
{
    const char *end = read_real(text, field);
    if (!end || *end || !within(limits, *(double *)field))
        return expect(end && *end == ',' ? "a number (decimals take a point)" : "a number", limits);
    return RONDO_OK;
}

static json_t *real_to_json(const struct value_limits *limits, const void *field)
{
    const double value = *(const double *)field;
    return within(limits, value) ? json_real(value) : NULL;
}

const struct value_type real_value = {parse_real, real_to_json, NULL};

static rondo_status parse_numbers(const struct value_limits *limits, const char *text, void *field)
{
    float *values = NULL;
    TRY(ALLOCATE(&values, (int64_t)strlen(text) / 2 + 1));
    struct numbers *numbers = field;
    *numbers = (struct numbers){values, 0};
    do {
        double value = 0;
        text = read_real(text, &value);
        if (!text || (*text && *text != ',') || !within(limits, (float)value))
            return expect("a comma-separated list of numbers", limits);
        values[numbers->count++] = (float)value;
    } while (*text++);
    return RONDO_OK;
}

static json_t *numbers_to_json(const struct value_limits *limits, const void *field)
{
    const struct numbers *numbers = field;
    json_t *array = numbers->count > 0 ? json_array() : NULL;
    for (int64_t i = 0; i < numbers->count; i++)
        json_array_append_new(array, json_from_float(numbers->values[i]));
    return array;
}

static void release_numbers(void *field)
{
    struct numbers *numbers = field;
    free((void *)numbers->values);
    *numbers = (struct numbers){0};
}

const struct value_type numbers_value = {parse_numbers, numbers_to_json, release_numbers};

static rondo_status parse_weights(const struct value_limits *limits, const char *text, void *field)
{
    if (strcmp(text, "balanced") != 0)
        return parse_numbers(limits, text, field);
    *(struct numbers *)field = (struct numbers){NULL, RONDO_BALANCED};
    return RONDO_OK;
}

static json_t *weights_to_json(const struct value_limits *limits, const void *field)
{
    return ((const struct numbers *)field)->count == RONDO_BALANCED
               ? json_string("balanced")
               : numbers_to_json(limits, field);
}

const struct value_type weights_value = {parse_weights, weights_to_json, release_numbers};

/* Reads up to `most` positive sizes joined by 'x'. Returns how many, or 0 for anything else. */
static int read_sizes(const char *text, int64_t *sizes, int most)
{
    for (int count = 0; count < most && isdigit((unsigned char)*text); count++) {
        char *end = NULL;
        sizes[count] = strtoll(text, &end, 10);
        if (sizes[count] < 1 || sizes[count] > LARGEST_SIZE)
            break;
        if (!*end)
            return count + 1;
        if (*end != 'x' && *end != 'X')
            break;
        text = end + 1;
    }
    return 0;
}

/* Of 1 to 3 spatial axes. */
static struct shape shape_from(const int64_t *sizes, int count, int64_t channels)
{
    return (struct shape){count > 1 ? sizes[count - 2] : 1, sizes[count - 1], channels,
                          count > 2 ? sizes[0] : 0, count};
}

static struct short_text format_sides(const struct shape *shape, int64_t count)
{
    const int64_t sides[] = {shape->depth, shape->height, shape->width};
    struct short_text text = {""};
    for (int64_t axis = 3 - count; axis < 3; axis++)
        text_append(&text, "%s%d", text.text[0] ? "x" : "", (int)sides[axis]);
    return text;
}

static rondo_status parse_shape(const struct value_limits *limits, const char *text, void *field)
{
    int64_t sizes[4];
    const int count = read_sizes(text, sizes, 4);
    if (count < 2)
        return REFUSE("expected height x width x channels, such as 224x224x3, or DxHxWxC or LxC, "
                      "each from 1 to %d",
                      LARGEST_SIZE);
    *(struct shape *)field = shape_from(sizes, count - 1, sizes[count - 1]);
    return RONDO_OK;
}

static json_t *shape_to_json(const struct value_limits *limits, const void *field)
{
    const struct shape *shape = field;
    return shape->height ? json_sprintf("%sx%d", format_sides(shape, shape->spatial_dims).text,
                                        (int)shape->channels)
                         : NULL;
}

const struct value_type shape_value = {parse_shape, shape_to_json, NULL};

static rondo_status parse_size(const struct value_limits *limits, const char *text, void *field)
{
    int64_t sizes[3];
    const int count = read_sizes(text, sizes, 3);
    if (count == 0)
        return REFUSE("expected a side or height x width, such as 224 or 192x256, or DxHxW, each "
                      "from 1 to %d",
                      LARGEST_SIZE);
    struct shape *size = field;
    *size = shape_from(sizes, count, 0);
    size->height = count == 1 ? size->width : size->height;
    return RONDO_OK;
}

static json_t *size_to_json(const struct value_limits *limits, const void *field)
{
    const struct shape *size = field;
    return size->height ? json_string(format_sides(size, size->depth ? 3 : 2).text) : NULL;
}

const struct value_type size_value = {parse_size, size_to_json, NULL};

static json_t *crop_to_json(const struct value_limits *limits, const void *field)
{
    const struct shape *crop = field;
    return crop->height ? json_string(format_sides(crop, crop->spatial_dims).text) : NULL;
}

const struct value_type crop_value = {parse_size, crop_to_json, NULL};

static rondo_status parse_filling(const struct value_limits *limits, const char *text, void *field)
{
    struct filling filling = {strcmp(text, "mean") == 0 ? RONDO_FILL_MEAN : RONDO_FILL_VALUE, 0};
    const char *end = filling.how == RONDO_FILL_MEAN ? "" : read_real(text, &filling.value);
    if (!end || *end)
        return REFUSE("expected \"mean\" or a number");
    *(struct filling *)field = filling;
    return RONDO_OK;
}

static json_t *filling_to_json(const struct value_limits *limits, const void *field)
{
    const struct filling *filling = field;
    return filling->how == RONDO_FILL_VALUE ? json_real(filling->value)
           : filling->how                   ? json_string("mean")
                                            : NULL;
}

const struct value_type filling_value = {parse_filling, filling_to_json, NULL};

static rondo_status parse_bytes(const struct value_limits *limits, const char *text, void *field)
{
    static const char units[] = "KMGT";
    double value = 0;
    const char *end = read_real(text, &value);
    end = end ? end + strspn(end, " ") : NULL;
    const char *unit = end && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        value = ldexp(value, 10 * (int)(unit - units + 1));
        end += 1 + (end[1] == 'i');
    }
    if (!end || (*end && strcasecmp(end, "B") != 0) || value < 0 || value > 0x1p60)
        return REFUSE("expected a number of bytes, such as 0, 512M or 2G");
    if (!within(limits, floor(value)))
        return expect("a number of bytes", limits);
    *(int64_t *)field = (int64_t)value;
    return RONDO_OK;
}

const struct value_type bytes_value = {parse_bytes, integer_to_json, NULL};
