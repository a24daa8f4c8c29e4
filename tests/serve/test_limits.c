/* Clients that misbehave, or ask too much, get the protocol's errors and harm no one else. */
#include "tests/serve/served.h"
#include "util/numeric.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define INFER "/v2/models/model/infer"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

enum { MIB = 1 << 20, CONNECTIONS = 12 };

static const char zeros[MIB];
static const struct question plain = {.first = 5, .count = 3};

static void check_last_words(int socket, int status, const char *part)
{
    check_error(client_receive(socket), status, part);
    ck_assert_int_eq(client_receive(socket)->status, 0);
    close(socket);
}

static int begin_infer(const char *headers, int64_t length)
{
    const int socket = client_connect(served.port);
    client_begin(socket, "POST", INFER, headers, length);
    return socket;
}

static void bad_requests_leave_the_connection_usable(void)
{
    static const char *const bodies[][3] = {
        {"", "{\"inputs\":[", "not valid JSON"},
        {"", "{\"inputs\":[{\"name\":\"images\",\"datatype\":\"UINT8\",\"shape\":[1,3,8,6]}]}",
         "[N,8,6,3]"},
        {"Inference-Header-Content-Length: 99\r\n", "{}", "the body has only 2 bytes"},
        {"Inference-Header-Content-Length: x\r\n", "{}", "must be a whole number"},
    };
    const int socket = client_connect(served.port);
    for (int i = 0; i < COUNT_OF(bodies); i++) {
        client_post(socket, INFER, bodies[i][0], bodies[i][1], strlen(bodies[i][1]));
        check_error(client_receive(socket), 400, bodies[i][2]);
        served_ask(socket, plain);
        served_check_answer(socket, plain);
    }
    /* This mistake shows only once the request is accepted, and on another thread. */
    static char json[1 << 16];
    snprintf(json, sizeof json,
             "{\"inputs\":[{\"name\":\"images\",\"datatype\":\"UINT8\",\"shape\":[1,8,6,3],"
             "\"data\":[%60000d]}]}",
             256);
    client_post(socket, INFER, "", json, strlen(json));
    check_error(client_receive(socket), 400, "is 256");
    served_ask(socket, (struct question){.count = 1, .timeout = 1});
    check_error(client_receive(socket), 503, "Request timeout expired");
    close(socket);
}

/* libmicrohttpd 1.0 refuses these itself, in HTML, before the server sees them. */
static void check_malformed(int socket, const char *part)
{
    const struct response *response = client_receive(socket);
    if (response->json)
        check_error(response, 400, part);
    else
        ck_assert(strstr(response->body, "<html>") &&
                  (response->status == 400 || response->status == 501));
    ck_assert_int_eq(client_receive(socket)->status, 0);
    close(socket);
}

static void false_lengths_are_refused(void)
{
    int socket = begin_infer("", 100);
    client_send(socket, "{}", 2);
    shutdown(socket, SHUT_WR);
    check_last_words(socket, 400, "ended after 2 bytes");
    check_malformed(begin_infer("Content-Length: 3\r\n", 2), "one Content-Length");
    check_malformed(begin_infer(CHUNKED, 2), "one Content-Length");
    check_malformed(begin_infer("Transfer-Encoding: gzip\r\n", -1), "chunked");
    check_last_words(begin_infer("Content-Encoding: gzip\r\n", 2), 415, "uncompressed");
    socket = begin_infer("Content-Length: -1\r\n", -1);
    ck_assert_int_eq(client_receive(socket)->status, 400);
    close(socket);
    socket = begin_infer("", 1);
    client_send(socket, "{}", 2);
    check_error(client_receive(socket), 400, "not valid JSON");
    close(socket);
}

/* A client that sends it all before it reads must still see the refusal. */
static void oversized_bodies_are_refused(void)
{
    check_last_words(begin_infer("", INT64_MAX), 413, "--max-body of 3145728 bytes");
    check_last_words(begin_infer("Expect: 100-continue\r\n", 3 * MIB + 1), 413, "--max-body");
    for (int chunked = 0; chunked < 2; chunked++) {
        const int socket = chunked ? begin_infer(CHUNKED, -1) : begin_infer("", (int64_t)24 * MIB);
        for (int i = 0; i < 24; i++) {
            ck_assert(!chunked || client_send(socket, "100000\r\n", 8));
            ck_assert(client_send(socket, zeros, MIB));
            ck_assert(!chunked || client_send(socket, "\r\n", 2));
        }
        check_last_words(socket, 413, "--max-body");
    }
}

/* Of the 6 MiB, large requests may hold 4.5. */
static void large_bodies_leave_memory_for_small_ones(void)
{
    int sockets[3];
    for (int i = 0; i < COUNT_OF(sockets); i++) {
        served_await("request_memory_bytes", "", (2.0 * MIB + 1) * i);
        sockets[i] = begin_infer("", (int64_t)2 * MIB);
        ck_assert(client_send(sockets[i], zeros, MIB) && client_send(sockets[i], zeros, MIB - 1));
    }
    check_last_words(sockets[2], 503, "--max-memory");
    served_check(plain);
    client_drop(sockets[0]);
    close(sockets[1]);
    served_await("request_memory_bytes", "", 0);
}

static void connections_past_the_limit_are_told_so(void)
{
    served_await("connections", "", 1);
    int sockets[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++) {
        sockets[i] = client_connect(served.port);
        served_ask(sockets[i], plain);
        served_check_answer(sockets[i], plain);
    }
    check_last_words(begin_infer("", 0), 503, "--max-connections of 12");
    for (int i = 0; i < CONNECTIONS; i++)
        close(sockets[i]);
    served_await("connections", "", 1);
}

/* A byte now and then keeps none of them alive. */
static void slow_senders_are_cut_off(void)
{
    const int silent = client_connect(served.port), stuck = begin_infer("", 100);
    const int slow_body = begin_infer("", 10000), slow_head = client_connect(served.port);
    client_send(slow_head, "GET /", 5);
    int turns = 0;
    for (; !client_hears(slow_body, 50) || !client_hears(slow_head, 50); turns++) {
        ck_assert_int_lt(turns, 1000);
        client_send(slow_body, " ", 1);
        client_send(slow_head, "a", 1);
        served_check(plain);
    }
    ck_assert_int_gt(turns, 0);
    check_last_words(slow_body, 408, "--idle-timeout of 2 s");
    check_last_words(stuck, 408, "only 0 bytes");
    ck_assert_int_eq(client_receive(slow_head)->status, 0);
    ck_assert_int_eq(client_receive(silent)->status, 0);
    close(slow_head);
    close(silent);
}

static void dropped_connections_leave_nothing_behind(void)
{
    for (int i = 0; i < 40; i++) {
        const int socket = i % 4 == 0 ? begin_infer("", 100) : client_connect(served.port);
        if (i % 4 != 0)
            served_ask(socket, (struct question){.count = i * i / 4 + 1, .binary_input = i % 3});
        if (i % 4 == 3)
            client_hears(socket, 60000);
        if (i % 8 < 4)
            client_drop(socket);
        else
            close(socket);
        served_check(plain);
        served_await("requests_queued", "priority=\"2\"", 0);
    }
    served_await("connections", "", 1);
    served_await("request_memory_bytes", "", 0);
}

START_TEST(bad_clients_harm_no_one)
{
    served_prepare(false, NULL);
    served_start(1, "--max-body 3M --max-memory 6M --max-connections 12 --idle-timeout 2");
    bad_requests_leave_the_connection_usable();
    false_lengths_are_refused();
    oversized_bodies_are_refused();
    large_bodies_leave_memory_for_small_ones();
    connections_past_the_limit_are_told_so();
    slow_senders_are_cut_off();
    dropped_connections_leave_nothing_behind();
    ck_assert_int_eq(served_end(SIGINT), 0);
}
END_TEST

static void the_name_stays_text(void)
{
    served.model_path = "/v2/models/a%20%22b%22/%5C%0A%C3%A9";
    ck_assert_str_eq(string_at(served_fetch("GET", "", "")->json, "name"), "a \"b\"/\\\n\xc3\xa9");
    ck_contains(served_fetch("GET", "/metrics", "")->body,
                "\nrondo_images_total{model=\"a \\\"b\\\"/\\\\\\n\xc3\xa9\"} 0\n");
}

enum { QUEUE = 3 };

static struct question waiting_question(int index, int priority)
{
    return (struct question){index, 1, .binary_input = index % 2, .priority = priority};
}

static void fill_queue(int sockets[QUEUE], int priority)
{
    for (int i = 0; i < QUEUE; i++) {
        sockets[i] = client_connect(served.port);
        served_ask(sockets[i], waiting_question(i, priority));
    }
    served_await("requests_queued", priority == 1 ? "priority=\"1\"" : "priority=\"3\"", QUEUE);
}

static void a_full_queue_refuses_only_its_own_priority(void)
{
    int sockets[QUEUE];
    fill_queue(sockets, 3);
    const int late = client_connect(served.port);
    served_ask(late, waiting_question(0, 3));
    check_error(client_receive(late), 503, "Exceeds maximum queue size");
    served_ask(late, (struct question){.count = 2800, .binary_input = true});
    check_error(client_receive(late), 413, "--max-memory");
    served_check((struct question){.count = 16, .priority = 2});
    for (int i = 0; i < QUEUE; i++)
        served_check_answer(sockets[i], waiting_question(i, 3));
}

static void a_stop_answers_what_was_accepted(void)
{
    int sockets[QUEUE];
    fill_queue(sockets, 1);
    close(sockets[0]);
    served_await("requests_total", "priority=\"1\",outcome=\"cancelled\"", 1);

    char path[128];
    snprintf(path, sizeof path, "%s/infer", served.model_path);
    const int late = client_connect(served.port), uploading = client_connect(served.port);
    client_begin(uploading, "POST", path, "Expect: 100-continue\r\n", 2);
    ck_assert_int_eq(client_receive(uploading)->status, 100);
    ck_assert_int_eq(kill(served.pid, SIGTERM), 0);
    for (int i = 1; i < QUEUE; i++)
        served_check_answer(sockets[i], waiting_question(i, 1));
    served_ask(late, plain);
    check_last_words(late, 503, "stopping");
    client_send(uploading, "{}", 2);
    check_last_words(uploading, 400, "\"inputs\"");
    ck_assert_int_eq(served_end(0), 0);
}

/* Requests of one priority stay queued, since their batch never fills. */
START_TEST(the_queue_has_a_limit_and_is_answered_before_a_stop)
{
    served_prepare(true, NULL);
    served_start(1, "--max-batch 16 --max-wait 60 --queue-timeout 100 --max-queue 3 "
                    "--max-memory 2M --name 'a \"b\"/\\\n\xc3\xa9'");
    the_name_stays_text();
    check_error(served_fetch("POST", "/classify", "x"), 400, "float");
    a_full_queue_refuses_only_its_own_priority();
    a_stop_answers_what_was_accepted();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("limits");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, bad_clients_harm_no_one);
    tcase_add_test(tests, the_queue_has_a_limit_and_is_answered_before_a_stop);
    return suite;
}
