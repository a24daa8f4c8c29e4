/* What well-behaved clients get from a server of two ranks. Starting one takes seconds, so a test
 * takes its server through several stages. */
#include "tests/data/arrays.h"
#include "tests/data/pictures.h"
#include "tests/serve/served.h"
#include "util/numeric.h"
#include "util/text.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { CLIENTS = 64 };

static void check_json(const struct response *response, const char *key, const char *expected)
{
    ck_assert_int_eq(response->status, 200);
    char *text = json_dumps(json_object_get(response->json, key), JSON_COMPACT | JSON_ENCODE_ANY);
    ck_assert_msg(text, "no \"%s\" in %s", key, response->body);
    ck_contains(text, expected);
    free(text);
}

static void it_describes_itself(void)
{
    check_json(served_fetch("GET", "/v2/health/live", ""), "live", "true");
    check_json(served_fetch("GET", "/v2/health/ready", ""), "ready", "true");
    check_json(served_fetch("GET", "/versions/1/ready", ""), "ready", "true");
    check_json(served_fetch("GET", "/ready", ""), "name", "model");
    check_json(served_fetch("GET", "/v2", ""), "extensions", "\"binary_tensor_data\"");
    check_json(served_fetch("GET", "", ""), "inputs",
               "[{\"name\":\"images\",\"datatype\":\"UINT8\",\"shape\":[-1,8,6,3]}]");
    check_json(served_fetch("GET", "/versions/1", ""), "outputs",
               "[{\"name\":\"logits\",\"datatype\":\"FP32\",\"shape\":[-1,4]}]");
    check_json(served_fetch("GET", "/config", ""), "input", "\"dims\":[8,6,3]");
    ck_contains(served_fetch("POST", "/v2/repository/index", "")->body, "\"state\":\"READY\"");

    check_error(served_fetch("GET", "/v2/models/other", ""), 404, "at /v2/models/model");
    check_error(served_fetch("GET", "/v2/models/model2", ""), 404, "there is no");
    check_error(served_fetch("GET", "/versions/10", ""), 404, "version 1");
    check_error(served_fetch("GET", "/v2/%22%ff%0a", ""), 404, "/v2/\"?\n");
    check_error(served_fetch("POST", "/config", ""), 405, "takes GET");
    ck_contains(served_fetch("GET", "/infer", "")->head, "Allow: POST");
}

static struct question question_of(int client, int round, int most_images)
{
    const int kind = client + round;
    return (struct question){.first = client + round * CLIENTS,
                             .count = 1 + kind % most_images,
                             .binary_input = kind & 1,
                             .binary_output = kind & 2,
                             .priority = kind % 3 + 1};
}

/* Every client has a request in flight before any reply is read. */
static void no_reply_is_mixed_up(int clients, int rounds, int most_images)
{
    int sockets[CLIENTS], images = 0;
    for (int client = 0; client < clients; client++)
        sockets[client] = client_connect(served.port);
    for (int round = 0; round < rounds; round++) {
        for (int client = 0; client < clients; client++)
            served_ask(sockets[client], question_of(client, round, most_images));
        for (int client = clients - 1; client >= 0; client--) {
            served_check_answer(sockets[client], question_of(client, round, most_images));
            images += question_of(client, round, most_images).count;
        }
    }
    for (int client = 0; client < clients; client++)
        close(sockets[client]);
    ck_assert_double_eq(served_metric("images_total", ""), images);
    ck_assert_double_gt(served_metric("worker_images_total", "worker=\"0\""), 0);
    ck_assert_double_gt(served_metric("worker_images_total", "worker=\"1\""), 0);
    char count[64];
    snprintf(count, sizeof count, "\"success\":{\"count\":%d,", clients * rounds);
    check_json(served_fetch("GET", "/stats", ""), "model_stats", count);
}

#ifdef HAS_PHOTOS
static void a_photo_gets_the_classes_of_predict(enum picture_kind kind)
{
    write_picture("./photo", kind, 40, 50);
    const json_t *predicted = last_line_json(
        shell(RONDO "predict --device cpu --weights run/model.safetensors photo --top 3 --json"));
    const json_t *expected =
        json_object_get(json_array_get(json_object_get(predicted, "predictions"), 0), "top");
    const struct bytes file = picture_file(kind, 40, 50);
    const int socket = client_connect(served.port);
    client_post(socket, "/v2/models/model/classify?top=3&priority=1", "", file.data, file.count);
    const json_t *top = json_object_get(client_receive(socket)->json, "top");
    ck_assert_int_eq(json_array_size(top), 3);
    for (size_t i = 0; i < 3; i++) {
        const json_t *got = json_array_get(top, i), *wanted = json_array_get(expected, i);
        ck_assert_str_eq(string_at(got, "name"), served_class_names[(int)number_at(got, "class")]);
        ck_assert_double_eq(number_at(got, "class"), number_at(wanted, "class"));
        ck_assert_double_eq_tol(number_at(got, "probability"), number_at(wanted, "probability"),
                                1e-5);
    }
    client_post(socket, "/v2/models/model/classify", "", file.data, file.count / 2);
    check_error(client_receive(socket), 400, "cut off");
    client_post(socket, "/v2/models/model/classify?top=x", "", file.data, file.count);
    check_error(client_receive(socket), 400, "top must be");
    client_post(socket, "/v2/models/model/classify", "Content-Type: multipart/form-data\r\n", "",
                0);
    check_error(client_receive(socket), 415, "--data-binary");
    close(socket);
    free(file.data);
}
#endif

START_TEST(clients_get_the_logits_of_predict)
{
    served_prepare(false, NULL);
    served_start(2, "");
    it_describes_itself();
    no_reply_is_mixed_up(CLIENTS, 8, 7);
    served_check((struct question){.count = 1000}); /* long enough for the other threads */
#ifdef HAS_PHOTOS
    a_photo_gets_the_classes_of_predict(JPEG_RGB);
    a_photo_gets_the_classes_of_predict(PNG_ALPHA);
#endif
    const struct outcome *second =
        shell(RONDO "serve --weights run/model.safetensors --device cpu --port %d", served.port);
    check_failure(second, 2, "Address already in use; choose another port");
    ck_assert_int_eq(served_end(SIGUSR1), 0);
}
END_TEST

/* Two samples that hold 0, 1, 2 in turn. */
static const struct {
    const char *flags, *output, *shape, *answer;
    struct test_array images, targets;
    int inputs, outputs; /* of one sample */
} tasks[] = {
    {"--task regress --target-mean 100 --layout ndhwc",
     "predictions",
     "[1,5,2,2,1]",
     "[1,2]",
     {.path = "images", "u1", {2, 5, 2, 2, 1}},
     {.path = "targets", "<f4", {2, 2}},
     20,
     2},
    {"--task multi-label --ignore-label 2",
     "logits",
     "[1,5,5,1]",
     "[1,2]",
     {.path = "images", "u1", {2, 5, 5, 1}},
     {.path = "targets", "<f4", {2, 2}},
     25,
     2},
    {"--task field --target-mean 100 --layout nlc --model unet --encoder resnet8",
     "predictions",
     "[1,10,1]",
     "[1,10,2]",
     {.path = "images", "u1", {2, 10, 1}},
     {.path = "targets", "<f4", {2, 10, 2}},
     10,
     20},
};

static void read_predictions(float *values)
{
    const hid_t file = H5Fopen("p.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    const hid_t array = H5Dopen2(file, "predictions", H5P_DEFAULT);
    ck_assert_int_ge(H5Dread(array, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), 0);
    H5Dclose(array);
    H5Fclose(file);
}

START_TEST(each_task_answers_as_predict_does)
{
    succeeds(shell("rm -rf run task.h5"));
    put_array("task.h5", tasks[_i].images);
    put_array("task.h5", tasks[_i].targets);
    succeeds(shell(TRAIN "--data task.h5 --batch-size 2 --steps 1 --lr 1e-12 --out run %s && " RONDO
                         "predict "
                         "--device cpu --weights run/model.safetensors --data task.h5 --out p.h5",
                   tasks[_i].flags));
    float predicted[40];
    read_predictions(predicted);
    served = (struct served){.model_path = "/v2/models/model"};
    served_start(1, "--max-batch 1");
    struct short_text body = format_short(
        "{\"inputs\":[{\"name\":\"images\",\"datatype\":\"UINT8\",\"shape\":%s,\"data\":[0",
        tasks[_i].shape);
    for (int i = 1; i < tasks[_i].inputs; i++)
        text_append(&body, ",%d", i % 3);
    text_append(&body, "]}]}");
    const struct response *response = served_fetch("POST", "/infer", body.text);
    check_json(response, "outputs", tasks[_i].answer);
    check_json(response, "outputs", tasks[_i].output);
    const json_t *values =
        json_object_get(json_array_get(json_object_get(response->json, "outputs"), 0), "data");
    ck_assert_int_eq(json_array_size(values), tasks[_i].outputs);
    for (int i = 0; i < tasks[_i].outputs; i++) {
        const double value = json_number_value(json_array_get(values, (size_t)i));
        ck_assert_double_eq_tol(*tasks[_i].output == 'l' ? 1 / (1 + exp(-value)) : value,
                                predicted[i], 1e-4);
    }
    if (*tasks[_i].output == 'p')
        check_error(served_fetch("POST", "/classify?top=1", "x"), 400, "no top classes");
    ck_assert_int_eq(served_end(SIGUSR1), 0);
}
END_TEST

START_TEST(each_rank_serves_from_its_own_mig_slice)
{
    served_prepare(false, NULL);
    setenv("RONDO_SIM_MIG", "1", 1);
    served_start(2, "--device cuda --precision fp32 --kernel im2col --max-batch 3 "
                    "--dispatch round-robin");
    ck_contains(served_log(), "cuda:1");
    no_reply_is_mixed_up(6, 1, 2);
    ck_assert_int_eq(served_end(SIGUSR1), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("answers");
    TCase *tests = shell_case(suite);
    if (getenv("RONDO_TEST_DEVICE"))
        tcase_add_test(tests, each_rank_serves_from_its_own_mig_slice);
    else {
        tcase_add_test(tests, clients_get_the_logits_of_predict);
        tcase_add_loop_test(tests, each_task_answers_as_predict_does, 0, COUNT_OF(tasks));
    }
    return suite;
}
