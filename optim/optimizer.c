#include "optim/optimizer.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

const rondo_choice optimizer_choices[] = {{"sgd", RONDO_OPTIMIZER_SGD},
                                          {"adamw", RONDO_OPTIMIZER_ADAMW},
                                          {"lars", RONDO_OPTIMIZER_LARS},
                                          {0}};

rondo_status optimizer_check_options(const rondo_update_options *options)
{
    const struct {
        const char *name;
        double value, most;
    } fields[] = {
        {"optimizer", options->optimizer, RONDO_OPTIMIZER_LARS},
        {"lr", options->lr, FLT_MAX},
        {"momentum", options->momentum, 1},
        {"weight_decay", options->weight_decay, FLT_MAX},
        {"clip_norm", options->clip_norm, FLT_MAX},
        {"trust_coefficient", options->trust_coefficient, FLT_MAX},
    };
    for (int i = 0; i < COUNT_OF(fields); i++) {
        if (!(fields[i].value >= 0 && fields[i].value <= fields[i].most))
            return REFUSE("%s must be from 0 to %g, not %g", fields[i].name, fields[i].most,
                          fields[i].value);
    }
    return RONDO_OK;
}

int optimizer_state_arrays(rondo_optimizer rule)
{
    return rule == RONDO_OPTIMIZER_ADAMW ? 2 : 1;
}

/* Fills `host` with tables in host memory, which the caller frees. */
static rondo_status cut_into_chunks(const rondo_update_options *options,
                                    const struct optimizer_subject *subject,
                                    struct optimizer_arrays *host)
{
    TRY(ALLOCATE(&host->tensors, subject->tensor_count));
    TRY(ALLOCATE(&host->chunks, subject->floats / CHUNK_FLOATS + subject->tensor_count));
    for (int32_t i = 0; i < subject->tensor_count; i++) {
        const struct trained_tensor *tensor = &subject->tensors[i];
        const int64_t floats = round_up(tensor->count, TENSOR_ALIGNMENT / sizeof(float));
        const int32_t first_chunk = host->chunk_count;
        for (int64_t at = 0; at < floats; at += CHUNK_FLOATS)
            host->chunks[host->chunk_count++] = (struct optimizer_chunk){
                tensor->begin + at, (int32_t)min64(CHUNK_FLOATS, floats - at), i};
        const bool spared = tensor->norm_or_bias && !options->decay_norm_bias;
        host->tensors[host->tensor_count++] = (struct optimizer_tensor){
            .first_chunk = first_chunk,
            .end_chunk = host->chunk_count,
            .weight_decay = spared ? 0 : (float)options->weight_decay,
            .adapts = !spared && options->optimizer == RONDO_OPTIMIZER_LARS,
            .clip = 1,
            .trust = 1,
        };
    }
    return RONDO_OK;
}

static rondo_status upload_tables(struct device *device, const struct optimizer_arrays *host,
                                  struct optimizer_arrays *arrays)
{
    const int64_t chunks = arrays->chunk_count = host->chunk_count;
    const int64_t tensors = arrays->tensor_count = host->tensor_count;
    TRY(DEVICE_ALLOCATE(device, &arrays->squares, chunks));
    TRY(DEVICE_ALLOCATE(device, &arrays->chunks, chunks));
    TRY(DEVICE_ALLOCATE(device, &arrays->tensors, tensors));
    TRY(device_copy_now(device, arrays->chunks, host->chunks,
                        chunks * (int64_t)sizeof *host->chunks));
    return device_copy_now(device, arrays->tensors, host->tensors,
                           tensors * (int64_t)sizeof *host->tensors);
}

rondo_status optimizer_open(struct device *device, const rondo_update_options *options,
                            const struct optimizer_subject *subject, struct optimizer *optimizer)
{
    *optimizer = (struct optimizer){
        .device = device,
        .kernels = device_find_kernels(device, "optimizer"),
        .arrays = {.values = subject->values,
                   .bf16_copy = subject->bf16_copy,
                   .gradients = subject->gradients,
                   .found_inf = subject->found_inf,
                   .floats = subject->floats},
    };
    TRY(DEVICE_ALLOCATE(device, &optimizer->arrays.first, subject->floats));
    if (optimizer_state_arrays(options->optimizer) == 2)
        TRY(DEVICE_ALLOCATE(device, &optimizer->arrays.second, subject->floats));
    struct optimizer_arrays host = {0};
    rondo_status status = cut_into_chunks(options, subject, &host);
    if (status == RONDO_OK)
        status = upload_tables(device, &host, &optimizer->arrays);
    free(host.chunks);
    free(host.tensors);
    return status;
}

bool optimizer_takes_norms(const rondo_update_options *options)
{
    return (float)options->clip_norm > 0 || options->optimizer == RONDO_OPTIMIZER_LARS;
}

rondo_status optimizer_step(const struct optimizer *optimizer, const rondo_update_options *options,
                            int64_t step, int64_t samples)
{
    const struct update_settings settings = {
        .rule = options->optimizer,
        .nesterov = options->nesterov,
        .scale = 1 / (float)samples,
        .lr = (float)options->lr,
        .momentum = (float)options->momentum,
        .clip_norm = (float)options->clip_norm,
        .trust_coefficient = (float)options->trust_coefficient,
        .first_correction = (float)(1 - pow(ADAM_BETA1, (double)step)),
        .second_correction = (float)sqrt(1 - pow(ADAM_BETA2, (double)step)),
    };
    if (optimizer_takes_norms(options))
        TRY(optimizer->kernels->measure(optimizer->device, &optimizer->arrays, settings));
    return optimizer->kernels->update(optimizer->device, &optimizer->arrays, settings);
}

void optimizer_close(struct optimizer *optimizer)
{
    struct device *device = optimizer->device;
    const struct optimizer_arrays *arrays = &optimizer->arrays;
    void *owned[] = {arrays->first, arrays->second, arrays->chunks, arrays->squares,
                     arrays->tensors};
    for (int i = 0; device && i < COUNT_OF(owned); i++)
        device->ops->release(device, MEMORY_DEVICE, owned[i]);
    *optimizer = (struct optimizer){0};
}
