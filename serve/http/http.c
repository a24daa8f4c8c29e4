/* The daemon and its connections. */
#include "serve/http/connection.h"
#include "util/memory.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CONNECTION_BYTES = 64 << 10 }; /* for a request's headers, and what is being read */
enum { OTHER_DESCRIPTORS = 128 + MOST_LINGERING }; /* MPI's, CUDA's and the server's own */
static const double sweep_seconds = 0.25, drain_seconds = 5;

static void note_connection(void *user, struct MHD_Connection *handle, void **context,
                            enum MHD_ConnectionNotificationCode what)
{
    struct http *http = user;
    struct connection *connection = *context;
    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
        const int socket =
            MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *context = connection = malloc(sizeof *connection);
        if (!connection) {
            shutdown(socket, SHUT_RDWR);
            return;
        }
        *connection = (struct connection){
            .http = http, .handle = handle, .socket = socket, .since = clock_seconds()};
        LIST_INSERT_HEAD(&http->connections, connection, link);
        http->counts.connections++;
    } else if (connection) {
        LIST_REMOVE(connection, link);
        free(connection);
        http->counts.connections--;
    }
}

/* Raises the limit on open files as far as is needed and allowed. */
static int affordable_connections(int wanted)
{
    struct rlimit files = {0};
    const rlim_t needed = (rlim_t)wanted + OTHER_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= needed)
        return wanted;
    const struct rlimit raised = {files.rlim_max < needed ? files.rlim_max : needed,
                                  files.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0)
        files = raised;
    const int affordable = (int)fmax(1, (double)files.rlim_cur - OTHER_DESCRIPTORS);
    if (affordable < wanted)
        rondo_log(RONDO_LOG_WARNING,
                  "the limit on open files leaves room for %d of the %d --max-connections; raise "
                  "it with 'ulimit -n'",
                  affordable, wanted);
    return affordable;
}

/* Connections are accepted here rather than by libmicrohttpd, which would leave those past its
 * limit waiting unanswered. Its timeouts are not used either: a byte now and then defeats them. */
rondo_status http_start(struct listener *listener, const struct serve_options *options,
                        struct http_handler handler, struct http **result)
{
    TRY(ALLOCATE(result, 1));
    struct http *http = *result;
    *http = (struct http){.options = options,
                          .listener = listener,
                          .handler = handler,
                          .max_connections = affordable_connections(options->max_connections),
                          .drain_deadline = INFINITY};
    http->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        exchange_proceed, http, MHD_OPTION_NOTIFY_COMPLETED, exchange_end, http,
        MHD_OPTION_NOTIFY_CONNECTION, note_connection, http, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)http->max_connections + 1, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_BYTES, MHD_OPTION_END);
    return http->daemon ? RONDO_OK : FAIL(RONDO_ERROR_IO, "libmicrohttpd did not start");
}

void http_stop(struct http *http)
{
    if (http && http->daemon)
        MHD_stop_daemon(http->daemon);
    free(http);
}

int http_descriptor(const struct http *http)
{
    return MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

double http_next_run(const struct http *http, double now)
{
    MHD_UNSIGNED_LONG_LONG milliseconds = 0;
    if (http->resumed || MHD_get_timeout(http->daemon, &milliseconds) == MHD_YES)
        return now + 1e-3 * (double)milliseconds;
    return http->next_sweep;
}

static void admit(void *user, int socket, const struct sockaddr *peer, socklen_t peer_bytes)
{
    struct http *http = user;
    if (http->counts.connections < http->max_connections) {
        MHD_add_connection(http->daemon, socket, peer, peer_bytes); /* closes it if it fails */
        return;
    }
    rondo_fail(RONDO_ERROR_UNAVAILABLE,
               "the server has its --max-connections of %d; try again later",
               http->max_connections);
    listener_refuse(http->listener, socket, HTTP_UNAVAILABLE, rondo_error_message());
    http->counts.replies[HTTP_UNAVAILABLE]++;
    close(socket);
}

void http_run(struct http *http)
{
    http->resumed = false;
    MHD_run(http->daemon);
    listener_run(http->listener, admit, http);
    const double now = clock_seconds();
    if (now < http->next_sweep)
        return;
    http->next_sweep = now + sweep_seconds;
    listener_sweep(http->listener, now);
    for (struct connection *connection = LIST_FIRST(&http->connections); connection;
         connection = LIST_NEXT(connection, link))
        exchange_sweep(connection, now);
}

void http_drain(struct http *http)
{
    listener_run(http->listener, admit, http);
    listener_stop(http->listener);
    MHD_run(http->daemon); /* requests that have already been sent count as accepted */
    http->draining = true;
    http->drain_deadline = clock_seconds() + drain_seconds;
}

const struct http_counts *http_counts(const struct http *http)
{
    return &http->counts;
}
