/* The library's only global state: each thread's latest error, and the log's callback. */
#include "util/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_message[MESSAGE_BYTES];
static rondo_log_callback log_callback;
static void *log_user;

const char *rondo_version(void)
{
    return RONDO_VERSION;
}

const char *rondo_error_message(void)
{
    return last_message;
}

rondo_status rondo_fail(rondo_status status, const char *format, ...)
{
    char message[MESSAGE_BYTES]; /* apart, because an argument may be last_message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_message, message, strlen(message) + 1);
    return status;
}

void rondo_set_log_callback(rondo_log_callback callback, void *user)
{
    log_callback = callback;
    log_user = user;
}

void rondo_log(rondo_log_level level, const char *format, ...)
{
    if (!log_callback)
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_callback(level, message, log_user);
}
