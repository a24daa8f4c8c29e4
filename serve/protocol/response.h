/* Writing the answer to an inference request. */
#ifndef SERVE_PROTOCOL_RESPONSE_H
#define SERVE_PROTOCOL_RESPONSE_H

#include "serve/http/reply.h"
#include "serve/protocol/request.h"

#define MODEL_VERSION "1"

struct served_model {
    const char *name;
    const rondo_model_info *info;
    int64_t longest_text; /* the bytes of the longest of its name and its class names */
};

struct served_model served_model_describe(const char *name, const rondo_model_info *info);

/* No response to the request is longer. */
int64_t response_limit(const struct served_model *model, const struct request *request);

/* `logits` is [images, outputs]. Any thread may call this. */
void response_write(const struct served_model *model, const struct request *request,
                    const float *logits, struct reply *reply);

#endif
