/* 'rondo bench infer', on real weights and against a scripted server. */
#include "cli/commands/load/histogram.h"
#include "tests/cli/shell.h"
#include "tests/deploy/mock_server.h"
#include "util/clock.h"

#include <stdio.h>
#include <sys/socket.h>

#define BENCH RONDO "bench infer "
#define LOAD BENCH "--json --url 127.0.0.1:%d "
#define METADATA(type, shape) \
    "{\"inputs\":[{\"name\":\"pixels\",\"datatype\":\"" type "\",\"shape\":" shape "}]}"

enum { TRIALS = 3 }; /* requests before the load begins */

static struct mock_server server = {.metadata = METADATA("UINT8", "[-1,2,3,1]")};

static int start(void (*reply)(int socket, int index))
{
    server.reply = reply;
    mock_start(&server);
    return server.port;
}

static json_t *only_point(const struct outcome *outcome)
{
    const json_t *result = last_line_json(succeeds(outcome));
    ck_assert_str_eq(string_at(result, "kind"), "load");
    ck_assert_int_eq(json_array_size(json_object_get(result, "points")), 1);
    return json_array_get(json_object_get(result, "points"), 0);
}

static void answer(int socket, int index)
{
    mock_reply(socket, 200, "", "{}");
}

START_TEST(weights_are_timed_by_batch_size)
{
    succeeds(shell(TRAIN "--data train --out run --steps 1"));
    const json_t *result = last_line_json(succeeds(shell(
        BENCH
        "--device cpu --weights run/model.safetensors --batch-size 2 --seconds 0.01 --json")));
    ck_assert_str_eq(string_at(result, "kind"), "latency");
    ck_assert_str_eq(string_at(result, "shape"), "8x6x3");
    const json_t *points = json_object_get(result, "points"), *second = json_array_get(points, 1);
    ck_assert_int_eq(json_array_size(points), 2);
    ck_assert_double_eq_tol(
        number_at(second, "images_per_second") * number_at(second, "p50_seconds"), 2, 1e-5);
    const struct outcome *table =
        shell(MPIRUN "-n 2 " BENCH "--device cpu --weights run/model.safetensors --seconds 0.01");
    ck_assert_int_eq(occurrences(succeeds(table)->out, "knee"), 1);
}
END_TEST

/* Larger than a socket's buffers, so that it is sent in pieces. */
START_TEST(the_request_follows_the_metadata_and_the_flags)
{
    server.metadata = METADATA("FP32", "[-1,512,512,3]");
    const json_t *point =
        only_point(shell(BENCH "--json --url HTTP://127.0.0.1:%d/base/ --name 'a b/\r' --rate 20 "
                               "--seconds 0.2 --batch-size 2 --priority 3 --request-timeout 0.25",
                         start(answer)));
    ck_assert_double_eq(number_at(point, "answered"), number_at(point, "requests"));
    ck_contains(server.first_post, "POST /base/v2/models/a%20b%2F%0D/infer HTTP/1.1\r\n");
    static const char header[] =
        "{\"parameters\":{\"binary_data_output\":true,\"priority\":3,\"timeout\":250000},"
        "\"inputs\":[{\"name\":\"pixels\",\"datatype\":\"FP32\",\"shape\":[2,512,512,3],"
        "\"parameters\":{\"binary_data_size\":6291456}}]}";
    char rest[512];
    snprintf(rest, sizeof rest, "Header-Content-Length: %zu\r\n\r\n%s", strlen(header), header);
    ck_contains(server.first_post, rest);
    ck_assert_uint_eq(server.first_body_bytes, strlen(header) + 6291456);
}
END_TEST

enum { KINDS = 8 };

static void vary(int socket, int index)
{
    switch (index < TRIALS ? 0 : (index - TRIALS) % KINDS) {
    case 0:
        dprintf(socket, "HTT");
        clock_sleep(0.002);
        dprintf(socket, "P/1.1 200 OK\r\nContent-Length: 5000\r\n\r\n%5000s", "in pieces");
        break;
    case 1:
        mock_reply(socket, 503, "", "");
        break;
    case 2:
        mock_reply(socket, 503, "Connection: close\r\n", "{}");
        shutdown(socket, SHUT_RDWR);
        break;
    case 3:
        mock_reply(socket, 500, "", "{}");
        break;
    case 4:
        dprintf(socket, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort");
        shutdown(socket, SHUT_RDWR);
        break;
    case 5:
        dprintf(socket, "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n");
        break;
    case 6:
        dprintf(socket, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n");
        break;
    default:
        dprintf(socket, "Hello\r\n");
    }
}

/* How many of so many requests got one of the kinds from `first` up to `end`. */
static int count_kinds(int requests, int first, int end)
{
    int count = 0;
    for (int i = 0; i < requests; i++)
        count += i % KINDS >= first && i % KINDS < end;
    return count;
}

START_TEST(every_request_has_one_outcome)
{
    const struct outcome *outcome = shell(LOAD "--rate 1000 --seconds 0.4", start(vary));
    const json_t *point = only_point(outcome);
    const int requests = server.posts - TRIALS;
    ck_assert_double_eq_tol(requests, 400, 4 * 20); /* four deviations of a Poisson count */
    ck_assert_double_eq(number_at(point, "requests"), requests);
    ck_assert_double_eq(number_at(point, "answered"), count_kinds(requests, 0, 1));
    ck_assert_double_eq(number_at(point, "unavailable"), count_kinds(requests, 1, 3));
    ck_assert_double_eq(number_at(point, "other_status"), count_kinds(requests, 3, 4));
    ck_assert_double_eq(number_at(point, "broken"), count_kinds(requests, 4, KINDS));
    ck_assert_double_eq(number_at(point, "unanswered"), 0);
    ck_contains(outcome->err, "requests failed; the first: ");
}
END_TEST

static void stall_once(int socket, int index)
{
    if (index == TRIALS)
        clock_sleep(0.5);
    answer(socket, index);
}

/* All were due within 0.2 s, so all waited 0.3 s, though the server saw only one do so. */
START_TEST(latency_counts_from_when_a_request_was_due)
{
    const struct outcome *outcome =
        shell(LOAD "--rate 200 --seconds 0.2 --connections 1", start(stall_once));
    const json_t *point = only_point(outcome);
    ck_assert_double_ge(number_at(point, "answered"), 20);
    ck_assert_double_ge(number_at(point, "p50_seconds"), 0.3);
    ck_contains(outcome->err, "--connections");
    ck_assert_int_le(server.connections, TRIALS + 3); /* the knock, the metadata and the load */
}
END_TEST

static void fall_silent(int socket, int index)
{
    if (index < TRIALS)
        answer(socket, index);
}

START_TEST(a_silent_server_gets_all_the_load_and_ends_the_sweep)
{
    const json_t *point =
        only_point(shell(LOAD "--seconds 0.05 --timeout 1 --connections 50", start(fall_silent)));
    ck_assert_int_eq(server.posts - TRIALS, (int)fmin(50, number_at(point, "requests")));
    ck_assert_double_eq(number_at(point, "unanswered"), number_at(point, "requests"));
    ck_assert(json_is_null(json_object_get(point, "p95_seconds")));
}
END_TEST

static void refuse(int socket, int index)
{
    mock_reply(socket, 400, "", "{\"error\":\"no \\u001b\"}");
}

static const struct {
    const char *metadata, *flags, *message;
} mistakes[] = {
    {METADATA("UINT8", "[-1,4]"), "", "status 400, \"no \\u001B\""},
    {METADATA("INT64", "[-1,4]"), "", "neither UINT8 nor FP32"},
    {METADATA("UINT8", "[-1,-1]"), "", "axis 1"},
    {METADATA("UINT8", "[1,4]"), "--batch-size 2", "takes no batches"},
    {METADATA("UINT8", "[-1,4]"), "--batch-size 999999999", "lower --batch-size"},
    {"<html>", "", "does not describe a model"},
    {"", "--threads 2", "--threads applies only with --weights"},
    {"", "--weights w", "both given"},
    {"", "--url https://127.0.0.1:1", "only http://"},
    {"", "--url 127.0.0.1:65536", "expected an address"},
    {"", "--url '127.0.0.1:1/a b'", "expected an address"},
};

START_TEST(a_mistake_is_named)
{
    server.metadata = mistakes[_i].metadata;
    check_failure(shell(LOAD "%s", start(refuse), mistakes[_i].flags), 2, mistakes[_i].message);
}
END_TEST

START_TEST(a_histogram_keeps_percentiles_to_a_quarter_of_a_percent)
{
    static struct histogram times;
    ck_assert_double_nan(histogram_percentile(&times, 50));
    for (int i = 100; i > 0; i--)
        histogram_add(&times, 1e-3 * i);
    for (int percent = 1; percent <= 100; percent++)
        ck_assert_double_eq_tol(histogram_percentile(&times, percent) / percent, 1e-3, 2.5e-6);
    histogram_add(&times, -1);
    histogram_add(&times, 1e9);
    ck_assert_double_gt(histogram_percentile(&times, 100), 3 * 3600);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("bench infer");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, weights_are_timed_by_batch_size);
    tcase_add_test(tests, the_request_follows_the_metadata_and_the_flags);
    tcase_add_test(tests, every_request_has_one_outcome);
    tcase_add_test(tests, latency_counts_from_when_a_request_was_due);
    tcase_add_test(tests, a_silent_server_gets_all_the_load_and_ends_the_sweep);
    tcase_add_loop_test(tests, a_mistake_is_named, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, a_histogram_keeps_percentiles_to_a_quarter_of_a_percent);
    return suite;
}
