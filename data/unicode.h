/* One spelling for names that look the same. macOS writes an accent apart from its letter. */
#ifndef DATA_UNICODE_H
#define DATA_UNICODE_H

#include "util/status.h"

/* Points *composed at a new string in Unicode's form NFC, to be released with free. Text that is
 * not UTF-8 is copied, as is all text in a build without utf8proc. */
rondo_status unicode_compose(const char *text, char **composed);

#endif
