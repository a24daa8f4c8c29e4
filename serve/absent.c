/* The server of a build without libmicrohttpd. */
#include "serve/serve.h"

rondo_status serve_check_available(void)
{
    return rondo_fail(RONDO_ERROR_UNAVAILABLE,
                      "this build has no server; install libmicrohttpd (Debian's package is "
                      "libmicrohttpd-dev) and build rondo again");
}

rondo_status serve_run(rondo_model *model, rondo_group *group, const struct serve_options *options,
                       const struct serve_hooks *hooks)
{
    return serve_check_available();
}
