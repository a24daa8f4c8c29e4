/* Functions of one number, and finding the usual ones however an exporter spells them. */
#include "engine/onnx/import/import.h"
#include "layers/add/add.h"
#include "layers/broadcast/broadcast.h"

#include <math.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a part of an expression */
#define KIND_OF(name, ...) type == &name##_layer ? ACTIVATION_##name:

/* -1 for a layer that is no activation. */
static int kind_of(const struct layer_type *type)
{
    return FOR_EACH_ACTIVATION(KIND_OF) - 1;
}

static double apply(const struct layer_type *type, double a, double b, double x)
{
    return activation_at(&(struct activation_config){a, b, (enum activation)kind_of(type)}, x);
}

rondo_status activate(struct import *im, struct value *y, const struct layer_type *type, double a,
                      double b)
{
    if (type == &affine_layer && a == 1 && b == 0)
        return RONDO_OK;
    if (y->kind == DATA) {
        y->shared = false;
        y->unexpanded = NULL;
        TRY(draft_apply(im, type, &(struct activation_config){.a = a, .b = b}, &y->layer));
        return type == &affine_layer ? recognize_activation(im, y) : RONDO_OK;
    }
    TRY(constant_load(im, y));
    const double *x = y->numbers;
    double *numbers = NULL;
    TRY(constant_start(im, y, y->element, y->dims, &numbers));
    const int64_t count = dims_count(&y->dims);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = rounded_to(y->element, apply(type, a, b, x[i]));
    return RONDO_OK;
}

/* The longest spelling, of GELU by tanh, has a dozen layers. */
enum { MOST_STEPS = 32 };

static bool is_pointwise(const struct layer *layer)
{
    return layer->type && (kind_of(layer->type) >= 0 || layer->type == &add_layer ||
                           layer->type == &multiply_layer);
}

/* What `layer` is where `base` is x; NaN if that is not all that it depends on. */
/* NOLINTNEXTLINE(misc-no-recursion): `steps` bounds it */
static double evaluate(const struct import *im, rondo_value layer, rondo_value base, double x,
                       int *steps)
{
    const struct node *node = draft_node(im, layer);
    if (layer == base || --*steps < 0 || !is_pointwise(&node->layer))
        return layer == base ? x : NAN;
    const double first = evaluate(im, node->inputs[0], base, x, steps);
    if (node->layer.input_count == 1)
        return isnan(first) ? first : activation_at(node->layer.config, first);
    const double second = evaluate(im, node->inputs[1], base, x, steps);
    return node->layer.type == &add_layer ? first + second : first * second;
}

static const struct known {
    const struct layer_type *type;
    double a, b;
} known[] = {
    {&silu_layer, 0, 0},       {&gelu_layer, 0, 0}, {&gelu_tanh_layer, 0, 0},
    {&hard_swish_layer, 0, 0}, {&mish_layer, 0, 0}, {&hard_sigmoid_layer, 1.0 / 6, 0.5},
};

/* The tolerance is for constants that were rounded to floats. GELU's two forms are 1e-4 apart. */
static bool computes(const struct import *im, rondo_value layer, rondo_value base,
                     const struct known *function)
{
    static const double places[] = {0.7, 0,   0.1, 0.3, 1, 1.4, 2,   2.5,
                                    2.9, 3.1, 4,   5,   7, 12,  100, 1e6};
    for (int i = 0; i < 2 * COUNT_OF(places); i++) {
        int steps = MOST_STEPS;
        const double x = places[i / 2] * (i % 2 ? -1 : 1);
        const double wanted = apply(function->type, function->a, function->b, x);
        if (!(fabs(evaluate(im, layer, base, x, &steps) - wanted) <= 1e-6 * (1 + fabs(wanted))))
            return false;
    }
    return true;
}

/* Every way back from a function of x leads through x, so the first inputs' does. */
rondo_status recognize_activation(struct import *im, struct value *y)
{
    rondo_value base = y->layer;
    for (int step = 0; step < MOST_STEPS / 2 && is_pointwise(&draft_node(im, base)->layer);
         step++) {
        base = draft_node(im, base)->inputs[0];
        for (const struct known *function = known; function < known + COUNT_OF(known); function++) {
            if (!computes(im, y->layer, base, function))
                continue;
            const struct activation_config config = {.a = function->a, .b = function->b};
            return draft_add(im, function->type, &config, 1, &base, &y->layer);
        }
    }
    return RONDO_OK;
}

rondo_status import_activation(struct import *im, struct value *y)
{
    const double beta = attribute_real(im, "gamma", attribute_real(im, "beta", im->row->beta));
    return activate(im, y, im->row->activation, attribute_real(im, "alpha", im->row->alpha), beta);
}

rondo_status import_gelu(struct import *im, struct value *y)
{
    const bool by_tanh = strcmp(attribute_text(im, "approximate", "none"), "tanh") == 0;
    return activate(im, y, by_tanh ? &gelu_tanh_layer : &gelu_layer, 0, 0);
}

static rondo_status bound_of(struct import *im, const struct value *given, double *bound)
{
    if (given->kind == ABSENT)
        return RONDO_OK;
    if (given->learned || given->computed_from)
        mention(&im->fixed, given->learned ? given->name : given->computed_from);
    return constant_scalar(im, given, bound);
}

rondo_status import_clip(struct import *im, struct value *y)
{
    double low = -INFINITY, high = INFINITY;
    TRY(bound_of(im, &im->in[1], &low));
    TRY(bound_of(im, &im->in[2], &high));
    return activate(im, y, &clip_layer, fmin(low, high), high);
}

/* Max and Min. */
rondo_status import_extreme(struct import *im, struct value *y)
{
    if (all_constant(im))
        return fold_elementwise(im, y);
    const bool swapped = y->kind == CONSTANT, largest = node_is(im->node, "Max");
    const struct value *other = &im->in[!swapped];
    *y = im->in[swapped];
    if (im->in_count != 2 || other->kind != CONSTANT || other->dims.rank > y->dims.rank)
        return REFUSE("rondo takes it only between data and one constant number");
    double bound = 0;
    TRY(bound_of(im, other, &bound));
    return activate(im, y, &clip_layer, largest ? bound : -INFINITY, largest ? INFINITY : bound);
}

rondo_status import_power(struct import *im, struct value *y)
{
    if (y->kind == CONSTANT)
        return fold_elementwise(im, y);
    double exponent = 0;
    TRY(bound_of(im, &im->in[1], &exponent));
    if (im->in[1].dims.rank > y->dims.rank)
        return REFUSE("its exponent has more axes than its data");
    if (exponent == 2)
        return multiply_by(im, y, *y);
    return activate(im, y, exponent == 0.5 ? &sqrt_layer : &power_layer, exponent, 0);
}
