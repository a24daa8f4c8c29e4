#include "tests/serve/served.h"

#include "core/random.h"

#include <hdf5.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct served served;

const char *const served_class_names[SERVED_CLASSES] = {"cat", "\"quoted\" \\", "caf\xc3\xa9",
                                                        "a:b"};

static void read_logits(void)
{
    const hid_t file = H5Fopen("logits.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    const hid_t logits = H5Dopen2(file, "logits", H5P_DEFAULT);
    ck_assert_int_ge(
        H5Dread(logits, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, served.logits), 0);
    H5Dclose(logits);
    H5Fclose(file);
}

static bool has_logits_of(int image, const float *logits)
{
    for (int k = 0; k < SERVED_CLASSES; k++) {
        if (!(fabsf(logits[k] - served.logits[image][k]) <= served.tolerance))
            return false;
    }
    return true;
}

void served_prepare(bool takes_floats, const char *const *marks)
{
    static float floats[SERVED_IMAGES][SERVED_NUMBERS];
    served = (struct served){
        .model_path = "/v2/models/model", .takes_floats = takes_floats, .tolerance = 1e-4};
    struct random random = random_stream(0, RANDOM_SYNTHETIC, 0, 0);
    int32_t labels[SERVED_IMAGES];
    for (int image = 0; image < SERVED_IMAGES; image++) {
        labels[image] = image % SERVED_CLASSES;
        for (int i = 0; i < SERVED_NUMBERS; i++) {
            served.pixels[image][i] = (uint8_t)random_next(&random);
            floats[image][i] = (float)served.pixels[image][i] / 8;
        }
    }
    for (int image = 0; marks && marks[image]; image++)
        memcpy(served.pixels[image], marks[image], strlen(marks[image]));
    const struct test_shard shard = {SERVED_IMAGES,
                                     8,
                                     6,
                                     3,
                                     takes_floats ? RONDO_PIXEL_FLOAT : RONDO_PIXEL_UINT8,
                                     takes_floats ? (const void *)floats : served.pixels,
                                     labels,
                                     SERVED_CLASSES,
                                     served_class_names};
    ck_ok(test_shard_write("./images.h5", &shard));
    succeeds(shell(TRAIN "--data images.h5 --steps 8 --out run && " RONDO "predict --device cpu "
                         "--weights run/model.safetensors --data images.h5 --logits logits.h5"));
    read_logits();
    /* Otherwise replies could be mixed up unnoticed. */
    int matches = 0;
    for (int i = 0; i < SERVED_IMAGES * SERVED_IMAGES; i++)
        matches += has_logits_of(i / SERVED_IMAGES, served.logits[i % SERVED_IMAGES]);
    ck_assert_int_eq(matches, SERVED_IMAGES);
}

const char *served_log(void)
{
    return shell("cat log")->out;
}

void served_start(int ranks, const char *flags)
{
    char command[1024], line[1024] = "";
    snprintf(command, sizeof command,
             "exec %s\"$SERVER\" serve --weights run/model.safetensors --port 0 --json --threads 1 "
             "--device cpu %s </dev/null 2>log",
             on_ranks(ranks), flags);
    int output[2];
    ck_assert_int_eq(pipe(output), 0);
    served.pid = fork();
    if (served.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM); /* so that a failed test leaves no server behind */
        dup2(output[1], STDOUT_FILENO);
        execlp("sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    close(output[1]);
    FILE *stream = fdopen(output[0], "r");
    ck_assert_msg(fgets(line, sizeof line, stream), "it did not start:\n%.1500s", served_log());
    fclose(stream);
    json_t *ready = json_loads(line, 0, NULL);
    served.port = (int)number_at(ready, "port");
    ck_contains(string_at(ready, "url"), "http://127.0.0.1:");
    ck_assert_int_eq(json_array_size(json_object_get(ready, "workers")), ranks);
    json_decref(ready);
}

int served_end(int signal)
{
    int status = 0;
    ck_assert_int_eq(kill(served.pid, signal), 0);
    ck_assert_int_eq(waitpid(served.pid, &status, 0), served.pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

const struct response *served_fetch(const char *method, const char *path, const char *body)
{
    char whole[512];
    const bool absolute = strncmp(path, "/v2", 3) == 0 || strcmp(path, "/metrics") == 0;
    snprintf(whole, sizeof whole, "%s%s", absolute ? "" : served.model_path, path);
    const int socket = client_connect(served.port);
    client_begin(socket, method, whole, "", (int64_t)strlen(body));
    client_send(socket, body, strlen(body));
    const struct response *response = client_receive(socket);
    close(socket);
    return response;
}

static double find_metric(const char *page, const char *name, const char *labels)
{
    char start[128], end[128];
    snprintf(start, sizeof start, "\nrondo_%s{", name);
    snprintf(end, sizeof end, "\"%s%s} ", *labels ? "," : "", labels);
    const char *line = strstr(page, start);
    const char *found = line ? strstr(line, end) : NULL;
    return found ? strtod(found + strlen(end), NULL) : NAN;
}

double served_metric(const char *name, const char *labels)
{
    const struct response *response = served_fetch("GET", "/metrics", "");
    return response->status == 200 ? find_metric(response->body, name, labels) : NAN;
}

void served_await(const char *name, const char *labels, double value)
{
    for (int turn = 0; served_metric(name, labels) != value; turn++) {
        ck_assert_msg(turn < 1000, "%s{%s} stays at %g, not %g", name, labels,
                      served_metric(name, labels), value);
        usleep(20000);
    }
}

static void write_pixels(FILE *out, struct question question)
{
    for (int i = 0; i < question.count * SERVED_NUMBERS; i++) {
        const uint8_t pixel =
            served
                .pixels[(question.first + i / SERVED_NUMBERS) % SERVED_IMAGES][i % SERVED_NUMBERS];
        const float number = served.takes_floats ? (float)pixel / 8 : (float)pixel;
        if (!question.binary_input)
            fprintf(out, "%s%g", i ? ", " : "", number);
        else if (served.takes_floats)
            fwrite(&number, sizeof number, 1, out);
        else
            fputc(pixel, out);
    }
}

void served_ask(int socket, struct question question)
{
    char *body = NULL, header[64] = "", path[256];
    size_t bytes = 0;
    FILE *out = open_memstream(&body, &bytes);
    fprintf(out,
            "{\"id\":\"%d\",\"parameters\":{\"priority\":%d,\"timeout\":%d,\"binary_data_output\":"
            "%s},\"inputs\":[{\"name\":\"images\",\"datatype\":\"%s\",\"shape\":[%d,8,6,3],",
            question.first, question.priority, question.timeout,
            question.binary_output ? "true" : "false", served.takes_floats ? "FP32" : "UINT8",
            question.count);
    if (question.binary_input) {
        fprintf(out, "\"parameters\":{\"binary_data_size\":%d}}]}",
                question.count * SERVED_NUMBERS * (served.takes_floats ? 4 : 1));
        snprintf(header, sizeof header, "Inference-Header-Content-Length: %ld\r\n", ftell(out));
    }
    fputs(question.binary_input ? "" : "\"data\":[", out);
    write_pixels(out, question);
    fputs(question.binary_input ? "" : "]}]}", out);
    fclose(out);
    snprintf(path, sizeof path, "%s/infer", served.model_path);
    client_post(socket, path, header, body, bytes);
    free(body);
}

void served_check_answer(int socket, struct question question)
{
    const struct response *response = client_receive(socket);
    ck_assert_msg(response->status == 200, "%s%.500s", response->head, response->body);
    ck_assert_int_eq(strtol(string_at(response->json, "id"), NULL, 10), question.first);
    const json_t *output = json_array_get(json_object_get(response->json, "outputs"), 0);
    const json_t *data = json_object_get(output, "data");
    ck_assert_int_eq(question.binary_output ? (response->bytes - response->json_bytes) / 4
                                            : json_array_size(data),
                     (int64_t)question.count * SERVED_CLASSES);
    for (size_t i = 0; i < (size_t)question.count; i++) {
        float logits[SERVED_CLASSES];
        for (size_t k = 0; k < SERVED_CLASSES; k++)
            logits[k] = (float)json_number_value(json_array_get(data, i * SERVED_CLASSES + k));
        if (question.binary_output)
            memcpy(logits, response->body + response->json_bytes + i * sizeof logits,
                   sizeof logits);
        ck_assert_msg(has_logits_of((question.first + (int)i) % SERVED_IMAGES, logits),
                      "image %zu of request %d has the wrong logits", i, question.first);
    }
}

void served_check(struct question question)
{
    const int socket = client_connect(served.port);
    served_ask(socket, question);
    served_check_answer(socket, question);
    close(socket);
}
