#include "data/unicode.h"

#include "util/memory.h"

rondo_status unicode_compose(const char *text, char **composed)
{
    return format_text(composed, "%s", text);
}
