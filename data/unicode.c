#include "data/unicode.h"

#include "util/memory.h"

#include <utf8proc.h>

rondo_status unicode_compose(const char *text, char **composed)
{
    *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)text);
    return *composed ? RONDO_OK : format_text(composed, "%s", text);
}
