/* A server under test, with a small model and what 'rondo predict' says of its images. One at a
 * time, in the folder of a shell_case. */
#ifndef TESTS_SERVE_SERVED_H
#define TESTS_SERVE_SERVED_H

#include "tests/serve/client.h"

enum { SERVED_IMAGES = 64, SERVED_NUMBERS = 8 * 6 * 3, SERVED_CLASSES = 4 };

extern struct served {
    pid_t pid;
    int port;
    const char *model_path; /* "/v2/models/model", unless the test changes it */
    bool takes_floats;
    double tolerance;
    uint8_t pixels[SERVED_IMAGES][SERVED_NUMBERS];
    float logits[SERVED_IMAGES][SERVED_CLASSES];
} served;

extern const char *const served_class_names[SERVED_CLASSES];

/* Writes run/model.safetensors. Each of the first images begins with one of the `marks`, a list
 * that ends in NULL, or is NULL. */
void served_prepare(bool takes_floats, const char *const *marks);

/* Starts $SERVER, and waits until it is ready. Its standard error goes to the file "log". */
void served_start(int ranks, const char *flags);

/* Waits for it to end, after this signal unless that is 0, and returns its exit status. */
int served_end(int signal);

const char *served_log(void);

/* On a connection of its own. A path that does not start with "/v2" or "/metrics" is the model's.
 */
const struct response *served_fetch(const char *method, const char *path, const char *body);

/* The value on the line of /metrics that starts with `name`, and has `labels` after the model's. */
double served_metric(const char *name, const char *labels);

/* Polls until it has this value. */
void served_await(const char *name, const char *labels, double value);

/* A request for images `first` to `first + count - 1`, wrapping around. */
struct question {
    int first, count;
    bool binary_input, binary_output;
    int priority, timeout;
};

void served_ask(int socket, struct question question);
void served_check_answer(int socket, struct question question);

/* Both of those, on a connection of its own. */
void served_check(struct question question);

#endif
