#include "util/status.h"

#include <stdio.h>
#include <string.h>

void error_keep(struct kept_error *error, rondo_status status)
{
    error->status = status;
    snprintf(error->message, sizeof error->message, "%s", rondo_error_message());
}

rondo_status error_restore(const struct kept_error *error)
{
    return error->status == RONDO_OK ? RONDO_OK : rondo_fail(error->status, "%s", error->message);
}

rondo_status options_adopt(void *defaults, const void *given, const char *type_name)
{
    if (!given)
        return REFUSE("the %s is NULL", type_name);
    const size_t known = *(const size_t *)defaults, size = *(const size_t *)given;
    if (size <= sizeof(size_t) || size > known)
        return REFUSE("the %s has size %zu, not %zu: start it from its _INIT macro, and run with a "
                      "librondo as new as its headers",
                      type_name, size, known);
    memcpy((size_t *)defaults + 1, (const size_t *)given + 1, size - sizeof(size_t));
    return RONDO_OK;
}
