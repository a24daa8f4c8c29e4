/* Formatting without allocation, and lists of names. */
#ifndef UTIL_TEXT_H
#define UTIL_TEXT_H

#include <rondo/base.h>

/* For printf("%s", format_count(n).text). What does not fit is cut off. */
struct short_text {
    char text[512];
};

struct short_text format_short(const char *format, ...) RONDO_PRINTF(1);
struct short_text format_count(int64_t count); /* 1,281,167 */

void text_append(struct short_text *text, const char *format, ...) RONDO_PRINTF(2);

/* "" for a count of 1, else "s". */
const char *plural(int64_t count);

/* `names` ends with NULL. */
bool is_among(const char *name, const char *const *names);

#endif
