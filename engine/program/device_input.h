/* The GPU's part of the input pipeline, for a prefetcher: its memory, its copy of a small data set,
 * and the choice of who decodes JPEGs. docs/how-to/gpus.md describes it. */
#ifndef ENGINE_PROGRAM_DEVICE_INPUT_H
#define ENGINE_PROGRAM_DEVICE_INPUT_H

#include "core/device.h"
#include "data/loader/loader.h"

struct device_input;

struct device_input_options {
    struct device *device;
    rondo_dataset *data;
    const struct loader_options *loader;
    int64_t batch;
    int slots;
    rondo_input_device asked;
    bool reproducible; /* nvJPEG's pixels are not libjpeg's, so it is not used */
    bool mixes;
};

/* *input stays NULL if the host is to do all. Close it also after a failure. */
rondo_status device_input_open(const struct device_input_options *options,
                               struct device_input **input);

int64_t device_input_bytes(const struct device_input *input); /* on the GPU; 0 for NULL */

/* Readies a slot for the request, which is the next in turn, and points it there. */
void device_input_begin(struct device_input *input, int slot, struct loader_request *request);

/* Queues the decoding of a request that the loader has finished. A batch that the GPU fails at is
 * fetched again by the host, which names any file that is damaged. */
rondo_status device_input_decode(struct device_input *input, struct loader *loader,
                                 const struct loader_request *request);

/* Queues its upload and its transform into `images`. */
rondo_status device_input_transform(struct device_input *input,
                                    const struct loader_request *request, void *images);

void device_input_close(struct device_input *input); /* accepts NULL */

#endif
