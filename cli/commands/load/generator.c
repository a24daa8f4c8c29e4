#include "cli/commands/load/generator.h"

#include "cli/output/format.h"
#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { EVENTS_AT_A_TIME = 64, SENDS_AT_A_TIME = 16, OTHER_FILES = 64 };

/* Carries one request at a time. */
struct client {
    struct http_connection connection;
    bool busy;
    double due;
};

struct generator {
    const struct target *target;
    struct load_result *result;
    int poller, timer;
    struct client *clients;
    struct client **idle; /* a stack, so that few connections stay in use */
    int64_t client_count, idle_count;
    unsigned short random[3];
    double start, end, due; /* `due` is the next request's */
};

/* Counts the request that is due, and draws the time of the next. */
static double take_due(struct generator *generator)
{
    const double due = generator->due;
    generator->due -= log1p(-erand48(generator->random)) / generator->result->rate;
    generator->result->requests++;
    return due;
}

static void release(struct generator *generator, struct client *client)
{
    client->busy = false;
    generator->idle[generator->idle_count++] = client;
}

static void note_fault(struct load_result *result, int64_t *count, const char *fault)
{
    ++*count;
    if (!*result->first_fault.text)
        result->first_fault = format_short("%s", fault);
}

static void give_up(struct generator *generator, struct client *client)
{
    note_fault(generator->result, &generator->result->broken, rondo_error_message());
    http_close(&client->connection);
    release(generator, client);
}

static void count_reply(struct generator *generator, struct client *client)
{
    struct load_result *result = generator->result;
    const int status = client->connection.status;
    const double now = clock_seconds();
    if (status == HTTP_OK)
        histogram_add(&result->answered, now - client->due);
    else if (status == HTTP_UNAVAILABLE)
        histogram_add(&result->unavailable, now - client->due);
    else
        note_fault(result, &result->other_status, format_short("status %d", status).text);
    result->seconds = fmax(result->seconds, now - generator->start);
    http_reuse(&client->connection, &generator->target->request);
    release(generator, client);
}

/* Edge-triggered, so that a connection is registered once and for all. */
static rondo_status connect_client(struct generator *generator, struct client *client)
{
    TRY(http_connect(&generator->target->server, &client->connection));
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = client}};
    if (epoll_ctl(generator->poller, EPOLL_CTL_ADD, client->connection.socket, &event) != 0)
        return FAIL(RONDO_ERROR_IO, "%s", strerror(errno));
    return RONDO_OK;
}

static void send_due(struct generator *generator, double now)
{
    struct client *client = generator->idle[--generator->idle_count];
    client->busy = true;
    client->due = take_due(generator);
    histogram_add(&generator->result->lags, now - client->due);
    if (client->connection.open || connect_client(generator, client) == RONDO_OK)
        http_send(&client->connection, &generator->target->request);
    else
        give_up(generator, client);
}

static void attend(struct generator *generator, struct client *client, uint32_t events)
{
    const bool hung_up = events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);
    if (!client->busy) {
        if (hung_up)
            http_close(&client->connection);
        return;
    }
    http_send(&client->connection, &generator->target->request);
    bool whole = false;
    if (http_receive(&client->connection, &whole) != RONDO_OK) {
        give_up(generator, client);
    } else if (whole) {
        client->connection.closes |= hung_up;
        count_reply(generator, client);
    }
}

/* epoll's own timeout counts whole milliseconds, which is too coarse. */
static rondo_status attend_until(struct generator *generator, double wake)
{
    const double wait = wake - clock_seconds();
    if (wait > 0) {
        const int64_t nanoseconds = (int64_t)ceil(1e9 * fmin(wait, 1));
        const struct itimerspec timer = {
            .it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
        timerfd_settime(generator->timer, 0, &timer, NULL);
    }
    struct epoll_event events[EVENTS_AT_A_TIME];
    const int count = epoll_wait(generator->poller, events, EVENTS_AT_A_TIME, wait > 0 ? -1 : 0);
    if (count < 0 && errno != EINTR)
        return FAIL(RONDO_ERROR_IO, "cannot wait for replies: %s", strerror(errno));
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            attend(generator, events[i].data.ptr, events[i].events);
    }
    return RONDO_OK;
}

static bool has_due(const struct generator *generator, double time)
{
    return generator->due < generator->end && generator->due <= time;
}

static rondo_status run(struct generator *generator, const struct load_settings *load)
{
    struct load_result *result = generator->result;
    const struct short_text label = format_short("%s/s", format_rate(result->rate).text);
    const double last = generator->end + load->timeout;
    progress_start((int64_t)ceil(1000 * load->seconds));
    for (double now = 0; (now = clock_seconds()) < last;) {
        for (int i = 0; i < SENDS_AT_A_TIME && generator->idle_count && has_due(generator, now);
             i++)
            send_due(generator, now);
        result->ran_out |= generator->idle_count == 0 && has_due(generator, now);
        if (!has_due(generator, last) && generator->idle_count == generator->client_count)
            break;
        const bool can_send = generator->idle_count > 0 && has_due(generator, last);
        TRY(attend_until(generator, can_send ? generator->due : last));
        if (now - generator->start >= 1) /* sooner, the estimate of the time left is wild */
            progress_update(llround(1000 * fmin(now - generator->start, load->seconds)), label.text,
                            "%" PRId64 " answered", result->answered.count);
    }
    progress_stop();
    result->unanswered = generator->client_count - generator->idle_count;
    while (has_due(generator, last)) {
        take_due(generator);
        result->unanswered++;
    }
    return RONDO_OK;
}

static rondo_status allow_files(int64_t connections)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t needed = (rlim_t)connections + OTHER_FILES;
    if (limit.rlim_cur >= needed ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){needed, limit.rlim_max}) == 0)
        return RONDO_OK;
    return REFUSE("--connections %" PRId64 " needs %llu open files, but the limit is %llu; lower "
                  "it, or raise 'ulimit -Hn'",
                  connections, (unsigned long long)needed, (unsigned long long)limit.rlim_max);
}

static rondo_status prepare(struct generator *generator, const struct settings *settings)
{
    const int64_t count = settings->load.connections;
    TRY(allow_files(count));
    TRY(ALLOCATE(&generator->clients, count));
    TRY(allocate_zeroed((void **)&generator->idle, count, sizeof(struct client *)));
    while (generator->client_count < count)
        release(generator, &generator->clients[generator->client_count++]);

    generator->poller = epoll_create1(EPOLL_CLOEXEC);
    generator->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (epoll_ctl(generator->poller, EPOLL_CTL_ADD, generator->timer,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET}) != 0)
        return FAIL(RONDO_ERROR_IO, "cannot make a timer: %s", strerror(errno));

    /* Spread over the state, because erand48 gives near seeds near first draws. */
    const uint64_t seed = ((uint64_t)settings->train.seed + 1) * 0x9e3779b97f4a7c15U;
    for (int i = 0; i < 3; i++)
        generator->random[i] = (unsigned short)(seed >> (16 * (i + 1)));
    generator->start = generator->due = clock_seconds();
    generator->end = generator->start + settings->load.seconds;
    return RONDO_OK;
}

rondo_status generate_load(const struct settings *settings, const struct target *target,
                           double rate, struct load_result *result)
{
    *result = (struct load_result){.rate = rate, .seconds = settings->load.seconds};
    struct generator generator = {.target = target, .result = result, .poller = -1, .timer = -1};
    rondo_status status = prepare(&generator, settings);
    if (status == RONDO_OK)
        status = run(&generator, &settings->load);
    for (int64_t i = 0; i < generator.client_count; i++)
        http_close(&generator.clients[i].connection);
    if (generator.poller >= 0)
        close(generator.poller);
    if (generator.timer >= 0)
        close(generator.timer);
    free(generator.clients);
    free(generator.idle);
    return status;
}
