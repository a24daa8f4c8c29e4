/* Apart from status.c, whose state must exist only once, so that the GPU back end can link this. */
#include "core/status.h"

#include <stdio.h>

void error_keep(struct kept_error *error, rondo_status status)
{
    error->status = status;
    snprintf(error->message, sizeof error->message, "%s", rondo_error_message());
}

rondo_status error_restore(const struct kept_error *error)
{
    return error->status == RONDO_OK ? RONDO_OK : rondo_fail(error->status, "%s", error->message);
}
