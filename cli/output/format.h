/* Numbers as people and programs read them. */
#ifndef CLI_OUTPUT_FORMAT_H
#define CLI_OUTPUT_FORMAT_H

#include "util/json.h"
#include "util/text.h"

struct short_text format_rate(double rate);        /* 4.03, 11.1 or 7,010 */
struct short_text format_duration(double seconds); /* 0:42 or 11:05:00 */
struct short_text format_shape(int64_t height, int64_t width, int64_t channels); /* 28x28x1 */

/* Text that cannot break a line or a column, or steer a terminal: each control character is "?". */
struct shown_text {
    char text[4100];
};
struct shown_text show_text(const char *text);

/* The width of a column that also holds this text. */
int widest(int width, const char *text);

/* The shortest decimal that reads back as this float, or null if it is not finite. */
json_t *json_from_float(float value);

/* A string, or null if the text is not UTF-8, as a file's name need not be. */
json_t *json_from_text(const char *text);

/* A JSON string of any bytes. Unless they are UTF-8, those beyond ASCII become question marks. */
json_t *json_from_bytes(const char *text);

/* json_dumps, without needless digits: 0.1 stays 0.1. Release it with free. */
char *format_json(const json_t *value, size_t flags);

/* A new string that says `value` as a flag would, with commas in a list. NULL if none can. */
json_t *json_as_flag(const json_t *value);

#endif
