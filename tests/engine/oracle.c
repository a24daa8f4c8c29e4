#include "tests/engine/oracle.h"

#include "layers/cross_entropy/cross_entropy.h"
#include "tests/support/test.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

/* One node of one pass, with memory of its own for everything. */
struct visit {
    struct layer layer;
    struct layer_call call;
    const void *value;
    double *gradient;
};

struct oracle oracle_open(const rondo_model *model, const struct test_shard *data)
{
    struct oracle oracle = {.model = model, .data = data};
    const int64_t floats = parameters_floats(&model->parameters);
    float *host = NULL;
    ck_ok(parameters_download(&model->parameters, &host));
    ck_ok(ALLOCATE(&oracle.values, floats));
    ck_ok(ALLOCATE(&oracle.sums, floats));
    ck_ok(ALLOCATE(&oracle.velocity, floats));
    for (int64_t i = 0; i < floats; i++)
        oracle.values[i] = host[i];
    free(host);
    return oracle;
}

void oracle_close(struct oracle *oracle)
{
    free(oracle->values);
    free(oracle->sums);
    free(oracle->velocity);
}

static void visit_forward(const struct oracle *oracle, const struct node *node, bool training,
                          struct visit *visit, struct visit *visits)
{
    struct layer *layer = &visit->layer;
    struct layer_call *call = &visit->call;
    ck_ok(layer_init(layer, node->layer.type, node->layer.config));
    layer->training = training;
    layer->input_count = node->layer.input_count;
    for (int i = 0; i < layer->input_count; i++) {
        const struct visit *source = &visits[node->inputs[i]];
        layer->inputs[i] = source->layer.output;
        call->inputs[i] = source->value;
        call->input_gradients[i] = source->gradient;
        call->accumulate[i] = true;
    }
    ck_ok(layer_describe(layer));
    for (int i = 0; i < layer->parameter_count; i++) {
        const int64_t offset = oracle->model->parameters.items[node->first_parameter + i].offset;
        call->parameters[i] = oracle->values + offset;
        call->gradients[i] = oracle->sums + offset;
    }
    call->batch = layer->output.n;
    const int64_t elements = call->batch * shape_sample_elements(layer->output);
    ck_ok(allocate_zeroed(&call->output, elements, sizeof(double)));
    ck_ok(allocate_zeroed(&call->saved, layer->saved_bytes, 1));
    ck_ok(ALLOCATE(&visit->gradient, elements));
    call->output_gradient = visit->gradient;
    visit->value = call->output;
    ck_ok(layer->type->reference_forward(layer, call));
}

/* A label's place is the number of classes that score higher, or the same with a lower index. */
static void count_hits(const struct visit *loss, rondo_scores *hits)
{
    const int64_t classes = loss->layer.inputs[0].c;
    for (int64_t n = 0; n < loss->call.batch; n++) {
        const double *logits = (const double *)loss->call.inputs[0] + n * classes;
        const int32_t label = ((const int32_t *)loss->call.inputs[1])[n];
        int64_t place = 0;
        for (int64_t k = 0; k < classes; k++)
            place += k < label ? logits[k] >= logits[label] : logits[k] > logits[label];
        hits->top1 += place < 1;
        hits->top5 += place < 5;
    }
}

/* Trains, unless it is given `hits` to count. */
static void run_micro_batch(const struct oracle *oracle, int64_t first, int64_t count,
                            rondo_scores *hits)
{
    const bool training = !hits;
    const rondo_graph *graph = oracle->model->graph;
    const int last = graph->node_count - 1;
    struct visit *visits = NULL;
    ck_ok(ALLOCATE(&visits, graph->node_count));
    for (int i = 0; i <= last; i++) {
        struct shape *shape = &visits[i].layer.output;
        if (graph->nodes[i].layer.type) {
            visit_forward(oracle, &graph->nodes[i], training, &visits[i], visits);
            continue;
        }
        *shape = graph->nodes[i].layer.output;
        shape->type = i == 0 ? DTYPE_U8 : DTYPE_I32;
        const char *all = i == 0 ? oracle->data->images : (const void *)oracle->data->labels;
        visits[i].value = all + first * shape_bytes(*shape);
        shape->n = count;
    }
    if (hits)
        count_hits(&visits[last], hits);
    for (int64_t n = 0; n < count; n++)
        visits[last].gradient[n] = 1;
    for (int i = last; i >= 0; i--) {
        const struct layer_type *type = visits[i].layer.type;
        if (training && type && type->reference_backward)
            ck_ok(type->reference_backward(&visits[i].layer, &visits[i].call));
        free(visits[i].call.output);
        free(visits[i].call.saved);
        free(visits[i].gradient);
        layer_destroy(&visits[i].layer);
    }
    free(visits);
}

/* Clears the sums, and returns the loss's accumulator among them. */
static const double *start_sums(struct oracle *oracle)
{
    const struct parameters *parameters = &oracle->model->parameters;
    memset(oracle->sums, 0, (size_t)parameters_floats(parameters) * sizeof *oracle->sums);
    return oracle->sums + (model_accumulator(oracle->model) - parameters->gradients);
}

double oracle_step(struct oracle *oracle, const rondo_train_options *options, int64_t first,
                   int64_t count)
{
    const double *accumulator = start_sums(oracle);
    for (int64_t done = 0; done < count; done += options->micro_batch)
        run_micro_batch(oracle, first + done, min64(options->micro_batch, count - done), NULL);
    const struct parameters *parameters = &oracle->model->parameters;
    for (int p = 0; p < parameters->item_count; p++) {
        const struct parameter *item = &parameters->items[p];
        const int64_t end = item->offset + parameter_elements(&item->spec);
        for (int64_t i = item->offset; item->spec.role <= PARAMETER_STATISTIC && i < end; i++) {
            const double mean = oracle->sums[i] / (double)count;
            if (item->spec.role == PARAMETER_TRAINED) {
                oracle->velocity[i] = options->momentum * oracle->velocity[i] + mean +
                                      options->weight_decay * oracle->values[i];
                oracle->values[i] -= options->lr * oracle->velocity[i];
            } else {
                oracle->values[i] += item->spec.momentum * (mean - oracle->values[i]);
            }
        }
    }
    return accumulator[ACCUMULATOR_LOSS] / (double)count;
}

rondo_scores oracle_score(struct oracle *oracle)
{
    const double *accumulator = start_sums(oracle), samples = (double)oracle->data->samples;
    rondo_scores hits = {0};
    run_micro_batch(oracle, 0, oracle->data->samples, &hits);
    return (rondo_scores){.samples = oracle->data->samples,
                          .loss = accumulator[ACCUMULATOR_LOSS] / samples,
                          .top1 = hits.top1 / samples,
                          .top5 = hits.top5 / samples};
}

void oracle_check_values(const struct oracle *oracle, double bound)
{
    const struct parameters *parameters = &oracle->model->parameters;
    float *host = NULL;
    ck_ok(parameters_download(parameters, &host));
    for (int i = 0; i < parameters->item_count; i++) {
        const struct parameter *item = &parameters->items[i];
        const int64_t count =
            item->spec.role <= PARAMETER_STATISTIC ? parameter_elements(&item->spec) : 0;
        for (int64_t at = item->offset; at < item->offset + count; at++) {
            if (!(fabs(host[at] - oracle->values[at]) <= bound * (1 + fabs(oracle->values[at]))))
                ck_abort_msg("%s holds %.9g where the oracle has %.9g", item->name, host[at],
                             oracle->values[at]);
        }
    }
    free(host);
}
