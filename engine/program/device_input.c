#include "engine/program/device_input.h"

#include "data/loader/staging.h"
#include "engine/program/trial.h"
#include "util/clock.h"
#include "util/numeric.h"

enum {
    MOST_RESIDENT_BYTES = 1 << 30,
    RESIDENT_SHARE = 4, /* of the GPU's free memory, it takes one part in so many at most */
    RESIDENT_PIECE_BYTES = 16 << 20,
    MOST_FAILURES = 3, /* of nvJPEG in a row, on files that the host can read */
};

/* The upload stream takes one batch at a time, so the GPU's buffers need no ring. */
struct device_input {
    struct device_input_options options;
    const struct transform_kernels *kernels;
    struct staging *slots;
    uint8_t *places[SOURCE_PLACES], *scratch, *erased_colour;
    int64_t bytes;
    struct gpu_decoder *decoder;
    int failures;
    struct trial trial;
};

static rondo_status allocate(struct device_input *input, int64_t bytes, uint8_t **memory)
{
    struct device *device = input->options.device;
    TRY(device->ops->allocate(device, MEMORY_DEVICE, bytes, (void **)memory));
    input->bytes += bytes;
    return RONDO_OK;
}

static struct image_shape shape_of(const struct device_input_options *options)
{
    return image_shape_of(rondo_dataset_describe(options->data));
}

static int64_t data_bytes(const struct device_input_options *options)
{
    return rondo_dataset_describe(options->data)->samples * image_bytes(shape_of(options));
}

static bool fits_whole(const struct device_input_options *options)
{
    int64_t available = 0;
    return staging_may_reside(options->data) &&
           options->device->ops->available_bytes(options->device, &available) == RONDO_OK &&
           data_bytes(options) <= min64(MOST_RESIDENT_BYTES, available / RESIDENT_SHARE);
}

static rondo_status copy_pieces(struct device_input *input, struct loader *loader)
{
    const struct device_input_options *options = &input->options;
    const int64_t samples = rondo_dataset_describe(options->data)->samples;
    const int64_t bytes = image_bytes(shape_of(options));
    const int64_t piece = min64(samples, max64(1, RESIDENT_PIECE_BYTES / bytes));
    SCOPED uint8_t *images = NULL;
    TRY(ALLOCATE(&images, piece * bytes));
    for (int64_t first = 0; first < samples; first += piece) {
        const int64_t count = min64(piece, samples - first);
        loader_submit(loader,
                      (struct loader_request){.first = first, .count = count, .images = images});
        TRY(loader_wait(loader));
        TRY(device_copy_now(options->device, input->places[SOURCE_RESIDENT] + first * bytes, images,
                            count * bytes));
        heartbeat_tick(&options->device->heartbeat);
    }
    return RONDO_OK;
}

static rondo_status make_resident(struct device_input *input)
{
    const struct device_input_options *options = &input->options;
    struct loader_options plain = *options->loader;
    plain.training = false;
    struct loader *loader = NULL;
    TRY(allocate(input, data_bytes(options), &input->places[SOURCE_RESIDENT]));
    TRY(loader_open(options->data, &plain, &loader));
    const rondo_status status = copy_pieces(input, loader);
    loader_close(loader);
    return status;
}

static rondo_status open_decoder(struct device_input *input)
{
    bool in_hardware = false;
    TRY(input->kernels->decoder_open(input->options.device, &input->decoder, &in_hardware));
    for (int i = 0; i < input->options.slots; i++)
        TRY(staging_allow_jpegs(&input->slots[i]));
    TRY(allocate(input, staging_decoded_bytes(input->slots), &input->places[SOURCE_DECODED]));
    rondo_log(RONDO_LOG_DEBUG, "nvJPEG decodes %s", in_hardware ? "in hardware" : "with kernels");
    return RONDO_OK;
}

static rondo_status send_colour(struct device_input *input)
{
    const struct image_shape shape = shape_of(&input->options);
    SCOPED uint8_t *colour = NULL;
    TRY(ALLOCATE(&colour, shape.channels));
    pixel_from_colour(shape, input->options.loader->mean, 0, colour);
    TRY(allocate(input, shape.channels, &input->erased_colour));
    return device_copy_now(input->options.device, input->erased_colour, colour, shape.channels);
}

static rondo_status prepare(struct device_input *input, bool resident)
{
    const struct device_input_options *options = &input->options;
    struct device *device = options->device;
    TRY(ALLOCATE(&input->slots, options->slots));
    for (int i = 0; i < options->slots; i++) {
        struct staging *slot = &input->slots[i];
        *slot = staging_for(options->data, options->batch, resident);
        TRY(device->ops->allocate(device, MEMORY_STAGING, staging_bytes(slot),
                                  (void **)&slot->memory));
    }
    TRY(allocate(input, staging_bytes(input->slots), &input->places[SOURCE_STAGED]));
    if (options->loader->augment & AUGMENT_EFFECTS)
        TRY(allocate(input, options->batch * input->slots->image_bytes, &input->scratch));
    TRY(send_colour(input));
    if (resident)
        return make_resident(input);
    if (staging_may_decode(options->data) && !options->reproducible &&
        open_decoder(input) != RONDO_OK)
        rondo_log(options->asked == RONDO_INPUT_GPU ? RONDO_LOG_WARNING : RONDO_LOG_DEBUG,
                  "the host decodes JPEGs: %s", rondo_error_message());
    return RONDO_OK;
}

rondo_status device_input_open(const struct device_input_options *options,
                               struct device_input **input)
{
    *input = NULL;
    const struct transform_kernels *kernels = device_find_kernels(options->device, "transform");
    if (options->asked == RONDO_INPUT_GPU && !kernels)
        return REFUSE("--input-device gpu needs a GPU, but this rank computes on the CPU; leave it "
                      "out");
    if (options->asked == RONDO_INPUT_GPU)
        TRY(staging_check(options->data));
    if (options->asked == RONDO_INPUT_HOST || !kernels || !staging_takes(options->data))
        return RONDO_OK;
    const bool resident = fits_whole(options);
    const bool saves_work = resident || options->loader->augment || options->mixes ||
                            rondo_dataset_describe(options->data)->photos;
    if (options->asked == RONDO_INPUT_AUTO && !saves_work)
        return RONDO_OK;
    TRY(ALLOCATE(input, 1));
    **input = (struct device_input){.options = *options, .kernels = kernels};
    const rondo_status status = prepare(*input, resident);
    if (status != RONDO_ERROR_MEMORY || options->asked == RONDO_INPUT_GPU)
        return status;
    rondo_log(RONDO_LOG_INFO, "the host transforms the input: %s", rondo_error_message());
    device_input_close(*input);
    *input = NULL;
    return RONDO_OK;
}

int64_t device_input_bytes(const struct device_input *input)
{
    return input ? input->bytes : 0;
}

static bool may_decode(const struct device_input *input)
{
    return input->places[SOURCE_DECODED] && input->failures < MOST_FAILURES;
}

void device_input_begin(struct device_input *input, int slot, struct loader_request *request)
{
    const bool wanted = input->options.asked == RONDO_INPUT_GPU || trial_request(&input->trial);
    staging_begin(&input->slots[slot], request->count, wanted && may_decode(input));
    request->staging = &input->slots[slot];
    request->images = NULL;
}

static void time_delivery(struct device_input *input)
{
    const struct trial *trial = &input->trial;
    if (input->options.asked == RONDO_INPUT_AUTO && trial_deliver(&input->trial, clock_seconds()) &&
        may_decode(input))
        rondo_log(
            RONDO_LOG_INFO,
            "the %s decodes JPEGs: a batch takes %.1f ms with the host, and %.1f with the GPU",
            trial_gpu_wins(trial) ? "GPU" : "host", 1e3 * trial->seconds[0],
            1e3 * trial->seconds[1]);
}

rondo_status device_input_decode(struct device_input *input, struct loader *loader,
                                 const struct loader_request *request)
{
    struct staging *staging = request->staging;
    time_delivery(input);
    if (staging->jpeg_count == 0)
        return RONDO_OK;
    const rondo_status status = input->kernels->decode(
        input->decoder, staging->jpegs, (int)staging->jpeg_count, input->places[SOURCE_DECODED]);
    input->failures = status == RONDO_OK ? 0 : input->failures + 1;
    if (status != RONDO_ERROR_INPUT)
        return status;
    if (input->failures == MOST_FAILURES)
        rondo_log(RONDO_LOG_WARNING, "the host decodes JPEGs from now on: %s",
                  rondo_error_message());
    staging_begin(staging, request->count, false);
    return loader_read_now(loader, request);
}

rondo_status device_input_transform(struct device_input *input,
                                    const struct loader_request *request, void *images)
{
    struct device *device = input->options.device;
    const struct image_shape shape = shape_of(&input->options);
    uint8_t *const *places = input->places;
    const struct transform_batch batch = {.jobs =
                                              (const struct transform_job *)places[SOURCE_STAGED],
                                          .places = {places[0], places[1], places[2]},
                                          .erased_colour = input->erased_colour,
                                          .images = images,
                                          .scratch = input->scratch,
                                          .count = (int)request->count,
                                          .height = (int)shape.height,
                                          .width = (int)shape.width,
                                          .channels = (int)shape.channels};
    TRY(device->ops->copy(device, STREAM_UPLOAD, places[SOURCE_STAGED], request->staging->memory,
                          request->staging->used));
    return request->count > 0 ? input->kernels->transform(device, &batch) : RONDO_OK;
}

void device_input_close(struct device_input *input)
{
    if (!input)
        return;
    struct device *device = input->options.device;
    if (!device->stuck) /* as its memory's release would wait for every stream */
        input->kernels->decoder_close(input->decoder);
    for (int i = 0; input->slots && i < input->options.slots; i++) {
        device->ops->release(device, MEMORY_STAGING, input->slots[i].memory);
        staging_free(&input->slots[i]);
    }
    for (int place = 0; place < SOURCE_PLACES; place++)
        device->ops->release(device, MEMORY_DEVICE, input->places[place]);
    device->ops->release(device, MEMORY_DEVICE, input->scratch);
    device->ops->release(device, MEMORY_DEVICE, input->erased_colour);
    free(input->slots);
    free(input);
}
