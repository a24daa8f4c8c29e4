/* One input's way through the request parser and the response writer, checked against Jansson. It
 * is also an entry point for libFuzzer; see CONTRIBUTING.md. */
#ifndef TESTS_SERVE_FUZZ_REQUEST_H
#define TESTS_SERVE_FUZZ_REQUEST_H

#include <rondo/model.h>

/* Both take 2x1x3 images, and have 3 classes. The second takes floats. */
extern const rondo_model_info tiny_models[2];

/* The first byte's lowest bit picks the model. The second is the length of the binary tail, or 0
 * for no length header. The body follows. Aborts on a fault; returns whether it was accepted. */
bool fuzz_request(const uint8_t *input, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes);

#endif
