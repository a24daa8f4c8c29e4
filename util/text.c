#include "util/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct short_text format_short(const char *format, ...)
{
    struct short_text result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct short_text format_count(int64_t count)
{
    struct short_text tail = {""};
    for (; count >= 1000; count /= 1000)
        tail = format_short(",%03d%s", (int)(count % 1000), tail.text);
    return format_short("%" PRId64 "%s", count, tail.text);
}

const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

void text_append(struct short_text *text, const char *format, ...)
{
    const size_t used = strlen(text->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->text + used, sizeof text->text - used, format, arguments);
    va_end(arguments);
}

bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}
