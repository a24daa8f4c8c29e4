#include "cli/output/format.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct short_text format_rate(double rate)
{
    return rate >= 100 && rate < 1e18 ? format_count(llround(rate))
                                      : format_short("%.*f", rate < 10 ? 2 : 1, rate);
}

struct short_text format_duration(double seconds)
{
    const long long whole = llround(fmin(seconds, 1e15));
    if (whole < 3600)
        return format_short("%lld:%02lld", whole / 60, whole % 60);
    return format_short("%lld:%02lld:%02lld", whole / 3600, whole / 60 % 60, whole % 60);
}

struct short_text format_shape(int64_t height, int64_t width, int64_t channels)
{
    return format_short("%" PRId64 "x%" PRId64 "x%" PRId64, height, width, channels);
}

/* The bytes of the control character that `text` begins with, or 0: ASCII's, and in UTF-8 those of
 * Latin-1, the line and paragraph separators, and those that override the direction of writing. */
static int control_length(const unsigned char *text)
{
    if (text[0] < 0x20 || text[0] == 0x7f)
        return 1;
    if (text[0] == 0xc2 && text[1] >= 0x80 && text[1] <= 0x9f)
        return 2;
    if (text[0] == 0xe2 && text[1] == 0x80 && text[2] >= 0xa8 && text[2] <= 0xae)
        return 3;
    return text[0] == 0xe2 && text[1] == 0x81 && text[2] >= 0xa6 && text[2] <= 0xa9 ? 3 : 0;
}

struct shown_text show_text(const char *text)
{
    struct shown_text shown;
    size_t used = 0;
    while (*text && used < sizeof shown.text - 1) {
        const int length = control_length((const unsigned char *)text);
        shown.text[used++] = (char)(length ? '?' : *text);
        text += length ? length : 1;
    }
    shown.text[used] = '\0';
    return shown;
}

json_t *json_from_float(float value)
{
    if (!isfinite(value))
        return json_null();
    double shortest = 0;
    for (int digits = FLT_DIG; (float)shortest != value; digits++)
        shortest = strtod(format_short("%.*g", digits, value).text, NULL);
    return json_real(shortest);
}

json_t *json_from_text(const char *text)
{
    json_t *string = json_string(text);
    return string ? string : json_null();
}

char *format_json(const json_t *value, size_t flags)
{
    char *text = json_dumps(value, flags | JSON_ENCODE_ANY | JSON_REAL_PRECISION(DBL_DIG));
    json_t *read_back = json_loads(text, JSON_DECODE_ANY, NULL);
    const bool exact = json_equal(value, read_back);
    json_decref(read_back);
    if (exact)
        return text;
    free(text);
    return json_dumps(value, flags | JSON_ENCODE_ANY);
}

static bool write_scalar(const json_t *value, FILE *out)
{
    if (json_is_string(value)) {
        fputs(json_string_value(value), out);
    } else if (json_is_integer(value)) {
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_real(value)) {
        const double real = json_real_value(value);
        const bool brief = strtod(format_short("%.*g", DBL_DIG, real).text, NULL) == real;
        fprintf(out, "%.*g", brief ? DBL_DIG : DBL_DECIMAL_DIG, real);
    } else if (json_is_boolean(value)) {
        fputs(json_is_true(value) ? "true" : "false", out);
    } else {
        return false;
    }
    return true;
}

json_t *json_as_flag(const json_t *value)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    bool written = json_is_array(value) || write_scalar(value, out);
    for (size_t i = 0; written && i < json_array_size(value); i++) {
        fputs(i ? "," : "", out);
        written = write_scalar(json_array_get(value, i), out);
    }
    json_t *result = fclose(out) == 0 && written ? json_string_nocheck(text) : NULL;
    free(text);
    return result;
}

int widest(int width, const char *text)
{
    return (int)strlen(text) > width ? (int)strlen(text) : width;
}

json_t *json_from_bytes(const char *text)
{
    if (is_utf8(text))
        return json_string_nocheck(text);
    char *plain = strdup(text);
    for (char *at = plain; at && *at; at++)
        *at = (unsigned char)*at < 0x80 ? *at : '?';
    json_t *string = json_string(plain);
    free(plain);
    return string;
}
