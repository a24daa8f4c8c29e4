/* A plain interpreter of ONNX files, for one sample. It reads the wire format by ONNX's own field
 * numbers, and so shares nothing with the exporter. Anything unknown fails the test. */
#ifndef TESTS_DEPLOY_ONNX_RUNNER_H
#define TESTS_DEPLOY_ONNX_RUNNER_H

#include <stdbool.h>
#include <stdint.h>

/* A field of a protobuf message: a number, or bytes. `bytes` is NULL if there is no such field. */
struct field {
    const uint8_t *bytes;
    int64_t value; /* the number, or the count of bytes */
};

/* The message's field of that number, which may be repeated. */
struct field field_at(struct field message, int number, int index);
bool field_is(struct field field, const char *text);

/* Runs the model on `images`, [1,C,H,W], and checks that it gives [1,classes]. */
void onnx_run(struct field model, const double *images, int64_t classes, double *logits);

#endif
