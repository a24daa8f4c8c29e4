/* Reading an inference request. The first pass costs little more than finding the end of the JSON,
 * and says all that is needed to refuse it. Only an accepted request has its pixels read. */
#ifndef SERVE_PROTOCOL_REQUEST_H
#define SERVE_PROTOCOL_REQUEST_H

#include "serve/schedule/scheduler.h"
#include "util/model_shape.h"

#define INPUT_NAME "images"

enum { MOST_IMAGES = 4096 }; /* in one request */
enum { ID_LIMIT = 1024 };    /* bytes */

enum input_form { INPUT_BINARY, INPUT_JSON, INPUT_PHOTO };

struct request {
    int64_t images;
    enum input_form form;
    const char *input; /* within the body */
    int64_t input_bytes;

    enum priority priority;
    double timeout; /* seconds; infinite if it has none */
    bool has_id;
    char id[ID_LIMIT + 1];
    bool binary_output;
    int64_t top; /* classes to give in place of the logits; 0: the logits */
};

static inline bool has_top_classes(const rondo_model_info *model)
{
    return !model_regresses(model) && !model_is_dense(model);
}

/* The protocol's name for the type of the model's input. */
const char *input_datatype(const rondo_model_info *model);

/* The body must be followed by a NUL. `json_length` is the value of JSON_LENGTH_HEADER, or NULL. */
rondo_status request_read(const rondo_model_info *model, const char *body, int64_t bytes,
                          const char *json_length, struct request *request);

/* The texts of a photo's query arguments. Each may be NULL. */
struct photo_arguments {
    const char *top, *priority, *timeout;
};

rondo_status request_read_photo(const rondo_model_info *model, const char *body, int64_t bytes,
                                struct photo_arguments arguments, struct request *request);

#endif
