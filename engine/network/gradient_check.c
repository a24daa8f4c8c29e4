/* Checking backward against central differences of forward, through the public network calls.
 *
 * The objective is the outputs weighted by random numbers, which are backward's output gradients.
 * In fp32 no one step size suits everything: a long step meets curvature and ReLU's kinks, and a
 * short one meets rounding. So a derivative passes if it agrees at any of several. A kink
 * can lie nearer than any step reaches, but it errs to either side by chance, and a fault does not.
 * So a derivative that fails is judged again, by its median error over several points.
 * Kinks can also hide a small fault in one element, so one probe follows the gradient itself: the
 * slope grows with the tensor there, and their errors do not. */
#include "core/random.h"
#include "core/scoped.h"
#include "engine/context/context.h"
#include "engine/graph/graph.h"
#include "util/numeric.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <rondo/layer.h>
#include <rondo/network.h>

static const double STEPS[] = {0x1p-7, 0x1p-10, 0x1p-13, 0x1p-4};
enum { STEP_COUNT = sizeof STEPS / sizeof *STEPS };

/* The points lie along the direction that is checked, further apart than most steps. */
enum { POINTS = 15 };
static const double POINT_SPACING = 0x1p-6;

/* How many units in the last place an output may be off by rounding. */
static const double ROUNDING_UNITS = 4;

/* The same for a gradient, in units of the network's largest. A bias before a batch norm has a
 * gradient of zero, which backward gives as the rounding of large terms that cancel. */
static const double CANCELLATION_UNITS = 64;

/* In place of an element's index. Both have the length 1. */
enum { RANDOM_DIRECTION = -1, GRADIENT_DIRECTION = -2 };

/* Tensors on the host, with their data. */
struct tensor_list {
    rondo_tensor *items;
    int count;
};

struct check {
    rondo_check_options options;
    bool accumulating; /* every value is an output, so every layer adds to its inputs' gradients */
    struct random random;
    rondo_network *network;
    struct tensor_list inputs, input_gradients, above, below, weights;
    double largest; /* of the magnitudes of all parameters' gradients, at the first point */
};

/* One input or parameter. Each array has `count` numbers. */
struct subject {
    char title[160];
    const char *parameter; /* NULL for an input */
    int64_t count;
    float *values, *gradient, *center, *direction;
    double largest; /* of the gradient's magnitudes */
};

static int64_t size_of(const rondo_tensor *tensor)
{
    return tensor->batch * rondo_sample_size(tensor);
}

/* Real tensors get normal numbers, and labels zeros. */
static rondo_status make_list(struct check *check,
                              const rondo_tensor *(*shape_of)(const rondo_network *, int),
                              bool with_labels, struct tensor_list *list)
{
    for (const rondo_tensor *shape; (shape = shape_of(check->network, list->count));) {
        TRY(GROW(&list->items, list->count));
        rondo_tensor *tensor = &list->items[list->count++];
        *tensor = *shape;
        if (shape->type == RONDO_TYPE_FP32 || with_labels)
            TRY(allocate_zeroed(&tensor->data, size_of(shape), sizeof(float)));
        for (int64_t i = 0; shape->type == RONDO_TYPE_FP32 && i < size_of(shape); i++)
            ((float *)tensor->data)[i] = (float)random_normal(&check->random);
    }
    return RONDO_OK;
}

static void free_list(struct tensor_list *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->items[i].data);
    free(list->items);
}

static rondo_status forward(struct check *check, const struct tensor_list *outputs)
{
    TRY(rondo_network_seek(check->network, 1, 0)); /* the same dropout every time */
    return rondo_network_forward(check->network, check->inputs.items, check->inputs.count,
                                 outputs->items, outputs->count);
}

static rondo_status move(struct check *check, const struct subject *subject, double step)
{
    for (int64_t i = 0; i < subject->count; i++)
        subject->values[i] = (float)(subject->center[i] + step * subject->direction[i]);
    return subject->parameter ? rondo_network_set(check->network, subject->parameter,
                                                  subject->values, subject->count)
                              : RONDO_OK;
}

/* The objective's slope along the subject's direction, and the part that rounding may explain. */
static rondo_status measure(struct check *check, const struct subject *subject, double step,
                            double *slope, double *noise)
{
    TRY(move(check, subject, step));
    TRY(forward(check, &check->above));
    TRY(move(check, subject, -step));
    TRY(forward(check, &check->below));
    double change = 0, squares = 0;
    for (int i = 0; i < check->weights.count; i++) {
        const float *weights = check->weights.items[i].data;
        const float *above = check->above.items[i].data, *below = check->below.items[i].data;
        for (int64_t at = 0; weights && at < size_of(&check->weights.items[i]); at++) {
            change += weights[at] * ((double)above[at] - below[at]);
            squares += above[at] != below[at] ? pow(weights[at] * fmax(1, fabsf(above[at])), 2) : 0;
        }
    }
    *slope = change / (2 * step);
    *noise = ROUNDING_UNITS * FLT_EPSILON * sqrt(fmax(squares, 1)) / (2 * step);
    return move(check, subject, 0);
}

/* The gradients at the present values. */
static rondo_status differentiate(struct check *check)
{
    TRY(rondo_network_clear(check->network));
    for (int pass = 0; pass < 1 + check->accumulating; pass++) {
        TRY(forward(check, &check->above));
        TRY(rondo_network_backward(check->network, check->weights.items, check->weights.count,
                                   check->input_gradients.items, check->input_gradients.count));
    }
    return RONDO_OK;
}

/* An input's gradient is in place already. */
static rondo_status read_gradient(struct check *check, struct subject *subject)
{
    if (subject->parameter)
        TRY(rondo_network_get_gradient(check->network, subject->parameter, subject->gradient,
                                       subject->count));
    subject->largest = 0;
    for (int64_t i = 0; i < subject->count; i++) {
        if (!isfinite(subject->gradient[i]))
            return REFUSE("the gradient of %s is not finite at element %" PRId64, subject->title,
                          i);
        if (subject->parameter && check->accumulating) /* backward ran twice */
            subject->gradient[i] /= 2;
        subject->largest = fmax(subject->largest, fabsf(subject->gradient[i]));
    }
    return RONDO_OK;
}

static rondo_status move_to_next_point(struct check *check, struct subject *subject)
{
    TRY(move(check, subject, POINT_SPACING));
    memcpy(subject->center, subject->values, (size_t)subject->count * sizeof(float));
    TRY(differentiate(check));
    return read_gradient(check, subject);
}

/* The slope along the subject's direction, by backward and by the first of the steps. */
struct comparison {
    double predicted, measured, noise;
};

static struct comparison predict(const struct subject *subject)
{
    struct comparison slopes = {0};
    for (int64_t i = 0; i < subject->count; i++)
        slopes.predicted += (double)subject->direction[i] * subject->gradient[i];
    return slopes;
}

/* Sets *error, with its sign, as a fraction of what is allowed. Take the steps in order. */
static rondo_status compare(struct check *check, const struct subject *subject, int step,
                            struct comparison *slopes, double *error)
{
    double slope = 0, noise = 0;
    TRY(measure(check, subject, STEPS[step], &slope, &noise));
    if (step == 0) {
        slopes->measured = slope;
        slopes->noise = noise;
    }
    /* The shorter steps' noise must not excuse a fault. */
    const double rounding =
        fmin(noise, slopes->noise) + CANCELLATION_UNITS * FLT_EPSILON * check->largest;
    const double scale = fmax(subject->largest, fabs(slopes->predicted));
    *error = (slope - slopes->predicted) / (check->options.tolerance * scale + rounding);
    return RONDO_OK;
}

/* The median is within bounds unless most errors lie beyond one of them. NaN lies beyond both. */
static rondo_status agrees_in_median(struct check *check, struct subject *subject, bool *agrees)
{
    int too_high[STEP_COUNT] = {0}, too_low[STEP_COUNT] = {0};
    for (int point = 0; point < POINTS; point++) {
        TRY(move_to_next_point(check, subject));
        struct comparison slopes = predict(subject);
        for (int step = 0; step < STEP_COUNT; step++) {
            double error = 0;
            TRY(compare(check, subject, step, &slopes, &error));
            too_high[step] += !(error <= 1);
            too_low[step] += !(error >= -1);
        }
    }
    for (int step = 0; step < STEP_COUNT; step++)
        *agrees |= too_high[step] <= POINTS / 2 && too_low[step] <= POINTS / 2;
    return RONDO_OK;
}

/* A fault in any element has a part in a random direction. */
static void choose_direction(struct check *check, struct subject *subject, int64_t element)
{
    double squares = 0;
    for (int64_t i = 0; i < subject->count; i++) {
        if (element == RANDOM_DIRECTION)
            subject->direction[i] = random_below(&check->random, 2) ? 1 : -1;
        else
            subject->direction[i] =
                element == GRADIENT_DIRECTION ? subject->gradient[i] : (float)(i == element);
        squares += pow(subject->direction[i], 2);
    }
    for (int64_t i = 0; squares > 0 && i < subject->count; i++)
        subject->direction[i] = (float)(subject->direction[i] / sqrt(squares));
}

static rondo_status check_direction(struct check *check, struct subject *subject, int64_t element)
{
    choose_direction(check, subject, element);
    struct comparison slopes = predict(subject);
    bool agrees = false;
    for (int step = 0; step < STEP_COUNT && !agrees; step++) {
        double error = 0;
        TRY(compare(check, subject, step, &slopes, &error));
        agrees = fabs(error) <= 1;
    }
    if (!agrees)
        TRY(agrees_in_median(check, subject, &agrees));
    if (agrees)
        return RONDO_OK;
    char where[48];
    if (element >= 0)
        snprintf(where, sizeof where, "at element %" PRId64, element);
    else
        snprintf(where, sizeof where, "along %s direction",
                 element == RANDOM_DIRECTION ? "a random" : "its own");
    return REFUSE(
        "the gradient of %s is wrong %s: backward gives %.6g, but finite differences give %.6g%s",
        subject->title, where, slopes.predicted, slopes.measured,
        check->accumulating ? "; it is right when nothing was there before, so a layer overwrites "
                              "a gradient that it should add to"
                            : "");
}

static rondo_status check_subject(struct check *check, struct subject *subject)
{
    SCOPED float *scratch = NULL;
    TRY(ALLOCATE(&scratch, 2 * subject->count));
    subject->center = scratch;
    subject->direction = scratch + subject->count;
    memcpy(subject->center, subject->values, (size_t)subject->count * sizeof(float));
    TRY(read_gradient(check, subject));
    const int64_t probes = min64(check->options.probes, subject->count);
    for (int64_t i = 0; i < probes; i++) { /* one from each part, and both ends */
        const int64_t begin = share_begin(subject->count, probes, i),
                      end = share_begin(subject->count, probes, i + 1);
        TRY(check_direction(check, subject,
                            i == 0            ? 0
                            : i == probes - 1 ? end - 1
                                              : begin + random_below(&check->random, end - begin)));
    }
    TRY(check_direction(check, subject, RANDOM_DIRECTION));
    return check_direction(check, subject, GRADIENT_DIRECTION);
}

/* Gives each trained parameter to `visit`, with its values and room for its gradient. */
static rondo_status for_each_parameter(struct check *check,
                                       rondo_status (*visit)(struct check *, struct subject *))
{
    const rondo_parameter_info *info = NULL;
    for (int i = 0; (info = rondo_network_parameter(check->network, i)); i++) {
        if (!info->trained)
            continue;
        SCOPED float *values = NULL;
        TRY(ALLOCATE(&values, 2 * info->count));
        struct subject subject = {.parameter = info->name,
                                  .count = info->count,
                                  .values = values,
                                  .gradient = values + info->count};
        snprintf(subject.title, sizeof subject.title, "%s", info->name);
        TRY(rondo_network_get(check->network, info->name, values, info->count));
        TRY(visit(check, &subject));
    }
    return RONDO_OK;
}

/* Initial values such as 0 and 1 would hide a missing term or factor. */
static rondo_status disturb(struct check *check, struct subject *subject)
{
    for (int64_t i = 0; i < subject->count; i++)
        subject->values[i] += (float)(0.1 * random_normal(&check->random));
    return rondo_network_set(check->network, subject->parameter, subject->values, subject->count);
}

static rondo_status note_largest(struct check *check, struct subject *subject)
{
    TRY(read_gradient(check, subject));
    check->largest = fmax(check->largest, subject->largest);
    return RONDO_OK;
}

static rondo_status check_network(struct check *check)
{
    TRY(make_list(check, rondo_network_input, true, &check->inputs));
    TRY(make_list(check, rondo_network_input, false, &check->input_gradients));
    TRY(make_list(check, rondo_network_output, false, &check->above));
    TRY(make_list(check, rondo_network_output, false, &check->below));
    TRY(make_list(check, rondo_network_output, false, &check->weights));
    TRY(for_each_parameter(check, disturb));
    TRY(differentiate(check));
    TRY(for_each_parameter(check, note_largest));
    for (int i = 0; i < check->inputs.count; i++) {
        struct subject subject = {.count = size_of(&check->inputs.items[i]),
                                  .values = check->inputs.items[i].data,
                                  .gradient = check->input_gradients.items[i].data};
        snprintf(subject.title, sizeof subject.title, "input %d", i);
        if (subject.gradient)
            TRY(check_subject(check, &subject));
    }
    return for_each_parameter(check, check_subject);
}

static rondo_status check_graph(rondo_context *context, const rondo_graph *graph,
                                const rondo_check_options *options, bool accumulating)
{
    struct check check = {.options = *options,
                          .accumulating = accumulating,
                          .random = random_stream(options->seed, RANDOM_SYNTHETIC, 0, 0)};
    rondo_network_options settings = RONDO_NETWORK_OPTIONS_INIT(options->batch);
    settings.seed = options->seed;
    settings.input_gradients = true;
    TRY(rondo_network_create(context, graph, &settings, &check.network));
    const rondo_status status = context_agree(context, check_network(&check));
    struct tensor_list *lists[] = {&check.inputs, &check.input_gradients, &check.above,
                                   &check.below, &check.weights};
    for (int i = 0; i < COUNT_OF(lists); i++)
        free_list(lists[i]);
    rondo_network_destroy(check.network);
    return status;
}

/* Settles the options, and makes a copy of the graph in which every real value is an output. */
static rondo_status start(const rondo_context *context, const rondo_graph *graph,
                          const rondo_check_options *given, rondo_check_options *options,
                          rondo_graph **exposed)
{
    TRY(options_adopt(options, given, "rondo_check_options"));
    if (!(options->tolerance > 0 && options->tolerance < 1) || options->probes < 0)
        return REFUSE("a gradient check needs a tolerance between 0 and 1, and 0 or more probes");
    if (context->settings.precision != RONDO_PRECISION_FP32)
        return REFUSE("%s is too coarse for finite differences; open the "
                      "context with RONDO_PRECISION_FP32",
                      rondo_precision_name(context->settings.precision));
    TRY(graph_copy(graph, DTYPE_F32, exposed));
    (*exposed)->output_count = 0;
    for (rondo_value value = 0; value < graph->node_count; value++) {
        if (graph_shape(graph, value).type == DTYPE_F32)
            rondo_output(*exposed, value);
    }
    return rondo_graph_status(*exposed);
}

rondo_status rondo_check_gradients(rondo_context *context, const rondo_graph *graph,
                                   const rondo_check_options *options)
{
    REQUIRE(context);
    rondo_check_options settings = RONDO_CHECK_OPTIONS_INIT;
    rondo_graph *exposed = NULL;
    rondo_status status =
        context_agree(context, start(context, graph, options, &settings, &exposed));
    if (status == RONDO_OK)
        status = check_graph(context, graph, &settings, false);
    if (status == RONDO_OK)
        status = check_graph(context, exposed, &settings, true);
    rondo_graph_destroy(exposed);
    return status;
}
