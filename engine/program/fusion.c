#include "engine/program/fusion.h"

#include "core/scoped.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/concatenate/concatenate.h"
#include "layers/conv/conv.h"
#include "layers/normalize/normalize.h"
#include "layers/pool/pool.h"

static void count_consumers(const rondo_graph *graph, struct operation *operations)
{
    for (int i = 0; i < graph_output_count(graph); i++)
        operations[graph_output(graph, i)].consumers++;
    for (int i = 0; i < graph->node_count; i++) {
        for (int input = 0; input < graph->nodes[i].layer.input_count; input++)
            operations[graph->nodes[i].inputs[input]].consumers++;
    }
}

static bool is_frozen(const struct operation *operation, int parameter,
                      const struct program_options *options)
{
    return options->parameters && options->parameters[operation->parameters[parameter]].frozen;
}

static rondo_status describe(struct operation *operation, const struct operation *operations,
                             const struct program_options *options)
{
    struct layer *layer = &operation->layer;
    operation->has_gradient = false;
    for (int i = 0; i < layer->input_count; i++) {
        const struct operation *source = &operations[operation->inputs[i]];
        layer->inputs[i] = source->layer.output;
        layer->needs_gradient[i] = source->has_gradient;
        operation->has_gradient |= source->has_gradient;
    }
    TRY(layer_describe(layer));
    for (int i = 0; i < layer->parameter_count; i++)
        operation->has_gradient |= layer->training &&
                                   layer->parameters[i].role == PARAMETER_TRAINED &&
                                   !is_frozen(operation, i, options);
    operation->frozen_norm = layer->type == &batch_norm_layer && layer->training &&
                             is_frozen(operation, NORM_MEAN, options) &&
                             is_frozen(operation, NORM_VARIANCE, options);
    return RONDO_OK;
}

static rondo_status start_operation(const struct node *node, const void *config,
                                    const struct program_options *options, enum dtype activations,
                                    struct operation *operation, const struct operation *operations)
{
    struct layer *layer = &operation->layer;
    TRY(layer_init(layer, node->layer.type, config));
    layer->name = node->layer.name;
    layer->training = options->training;
    layer->activations = activations;
    layer->input_count = node->layer.input_count;
    memcpy(operation->inputs, node->inputs, sizeof operation->inputs);
    for (int i = 0; i < node->layer.parameter_count; i++)
        operation->parameters[i] = node->first_parameter + i;
    return describe(operation, operations, options);
}

/* A fused layer writes each input's gradient in its own order, so its inputs must differ. */
static bool has_room_for(const struct operation *producer, const struct operation *consumer,
                         int through)
{
    for (int i = 0; i < consumer->layer.input_count; i++) {
        for (int j = 0; i != through && j < producer->layer.input_count; j++) {
            if (consumer->inputs[i] == producer->inputs[j])
                return false;
        }
    }
    return producer->layer.input_count + consumer->layer.input_count - 1 <= LAYER_MAX_INPUTS &&
           producer->layer.parameter_count + consumer->layer.parameter_count <=
               LAYER_MAX_PARAMETERS;
}

/* Moves the producer, which has agreed to do the consumer's work, into the consumer's place. */
static void merge(struct operation *producer, struct operation *consumer, int through)
{
    for (int i = 0; i < consumer->layer.input_count; i++) {
        if (i != through)
            producer->inputs[producer->layer.input_count++] = consumer->inputs[i];
    }
    for (int i = 0; i < consumer->layer.parameter_count; i++)
        producer->parameters[producer->layer.parameter_count + i] = consumer->parameters[i];
    producer->consumers = consumer->consumers;
    layer_destroy(&consumer->layer);
    *consumer = *producer;
    *producer = (struct operation){0};
}

static rondo_status offer_to_producers(struct operation *consumer, struct operation *operations,
                                       const struct program_options *options)
{
    for (int i = 0; i < consumer->layer.input_count; i++) {
        struct operation *producer = &operations[consumer->inputs[i]];
        const struct layer_type *type = producer->layer.type;
        if (type && type->fuse && producer->consumers == 1 && has_room_for(producer, consumer, i) &&
            type->fuse(&producer->layer, &consumer->layer)) {
            merge(producer, consumer, i);
            return describe(consumer, operations, options);
        }
    }
    return RONDO_OK;
}

/* A producer that only this concatenation reads writes its channels in place. A GPU's vectors must
 * stay aligned. */
static void join_in_place(struct operation *operations, rondo_value joined)
{
    enum { VECTOR_BYTES = 16 };
    const struct layer *layer = &operations[joined].layer;
    const int64_t bytes = dtype_bytes(layer->output.type);
    for (int i = 0; i < layer->input_count; i++) {
        struct operation *producer = &operations[operations[joined].inputs[i]];
        const int64_t offset = concatenate_first(layer, i) * bytes;
        if (!producer->layer.takes_pitch || producer->consumers > 1 || offset % VECTOR_BYTES != 0 ||
            layer->output.c * bytes % VECTOR_BYTES != 0)
            continue;
        producer->joined = joined;
        producer->joined_offset = offset;
        producer->layer.output_pitch = layer->output.c;
    }
}

rondo_status fuse_graph(const rondo_graph *graph, const struct program_options *options,
                        enum dtype activations, struct operation *operations)
{
    count_consumers(graph, operations);
    for (int i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        struct layer *layer = &operations[i].layer;
        if (!node->layer.type) {
            layer->output = node->layer.output;
            layer->output.n = options->batch;
            layer->output.type = i == 0 ? options->pixels : layer->output.type;
            operations[i].has_gradient =
                options->input_gradients && layer->output.type == DTYPE_F32;
            continue;
        }
        const bool configured = options->loss_config && i == graph->node_count - 1;
        TRY(start_operation(node, configured ? options->loss_config : node->layer.config, options,
                            activations, &operations[i], operations));
        TRY(offer_to_producers(&operations[i], operations, options));
        if (layer->type == &concatenate_layer)
            join_in_place(operations, i);
        if (operation_takes_stats(&operations[i]))
            operations[operations[i].inputs[0]].layer.stats_wanted = true;
    }
    return RONDO_OK;
}

/* A pool that leaves its backward to a norm passes that norm's fusions on. Any of its consumers may
 * apply the norm, since the pool saves the norm's input anyway. */
static struct norm_offer offer_of(const struct operation *source, const struct device *device)
{
    if (device->unfused_norms)
        return (struct norm_offer){0};
    const struct layer *layer = &source->layer;
    struct norm_offer offer = layer->norm_unpools ? layer->offered[0] : batch_norm_offer(layer);
    offer.fusions.prologue &= source->consumers == 1 || layer->norm_unpools;
    offer.fusions.epilogue &= source->has_gradient && !source->drelu_settled;
    return offer;
}

/* A value's first consumer is the last to write its gradient, so the dReLU is that consumer's. */
static void make_offers(struct operation *consumer, struct operation *operations,
                        const struct device *device)
{
    struct layer *layer = &consumer->layer;
    for (int i = 0; i < layer->input_count; i++) {
        struct operation *source = &operations[consumer->inputs[i]];
        layer->offered[i] = offer_of(source, device);
        layer->accumulates[i] = ++source->consumers_offered < source->consumers;
        source->drelu_settled = true;
    }
    const struct operation *first = &operations[consumer->inputs[0]];
    if (first->layer.type == &normalize_layer && first->consumers == 1 && !device->unfused_norms)
        layer->normalizer = &first->layer;
    layer->norm_unpools = first->layer.type == &batch_norm_layer && first->has_gradient &&
                          norm_may_unpool(layer, device);
}

/* After a sparse consumer, the next may mask too, and so spare it the pixels that it skips. */
static void offer_drelu_again(const struct operation *consumer, struct operation *operations,
                              bool fuses_drelu)
{
    if (fuses_drelu && consumer->layer.sparse_gradient)
        operations[consumer->inputs[0]].drelu_settled = false;
}

rondo_status prepare_operations(struct operation *operations, int count, struct device *device)
{
    for (struct operation *consumer = operations; consumer < operations + count; consumer++) {
        if (!consumer->layer.type)
            continue;
        make_offers(consumer, operations, device);
        TRY(layer_prepare(&consumer->layer, device));
        offer_drelu_again(consumer, operations, consumer->layer.taken[0].epilogue);
    }
    return RONDO_OK;
}

rondo_status autotune_operations(struct operation *operations, int count, struct device *device,
                                 rondo_group *group)
{
    const struct layer_kernels *kernels = device_find_kernels(device, conv_layer.kernels);
    SCOPED struct layer **layers = NULL;
    int found = 0;
    TRY(rondo_group_agree(group, allocate_zeroed((void **)&layers, count, sizeof(struct layer *))));
    for (struct operation *consumer = operations; consumer < operations + count; consumer++) {
        struct layer *layer = &consumer->layer;
        if (!layer->type)
            continue;
        make_offers(consumer, operations, device);
        offer_drelu_again(consumer, operations, layer->offered[0].fusions.epilogue);
        layer->device = device;
        if (layer->type->kernels && strcmp(layer->type->kernels, conv_layer.kernels) == 0)
            layers[found++] = layer;
    }
    return kernels->autotune(layers, found, group);
}

void suppose_norms_applied(struct operation *operations, int count, const struct device *device)
{
    for (struct operation *consumer = operations; consumer < operations + count; consumer++) {
        for (int i = 0; i < consumer->layer.input_count; i++)
            consumer->layer.taken[i].prologue =
                offer_of(&operations[consumer->inputs[i]], device).fusions.prologue;
        if (consumer->layer.uses_batch_stats && device->kind != RONDO_DEVICE_CPU)
            consumer->layer.backward_reads_output = false; /* it keeps a mask instead */
    }
}
