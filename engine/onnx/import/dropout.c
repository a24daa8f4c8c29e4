/* Dropout, and its kin that are exported as arithmetic: x * (uniform noise < keep) / keep. The
 * noise has one number for each sample in stochastic depth, and for each channel in Dropout2d. */
#include "layers/dropout/dropout.h"

#include "engine/onnx/import/import.h"

#include <math.h>

static rondo_status drop(struct import *im, struct value *y, double probability,
                         enum dropout_unit unit)
{
    if (probability == 0)
        return RONDO_OK;
    y->shared = false;
    y->unexpanded = NULL;
    const struct dropout_config config = {probability, (uint64_t)im->draft->node_count, unit};
    return draft_apply(im, &dropout_layer, &config, &y->layer);
}

/* Like batch norm, it trains even if it was exported for inference. */
rondo_status import_dropout(struct import *im, struct value *y)
{
    double training = 0;
    if (im->in[2].kind != ABSENT)
        TRY(constant_scalar(im, &im->in[2], &training));
    double ratio = attribute_real(im, "ratio", training != 0 ? 0.5 : 0);
    if (im->in[1].kind != ABSENT)
        TRY(constant_scalar(im, &im->in[1], &ratio));
    return drop(im, y, ratio, DROP_ELEMENTS);
}

static rondo_status fail_as_other_noise(void)
{
    return REFUSE("rondo takes random numbers only as the mask of a dropout or stochastic depth");
}

rondo_status import_random(struct import *im, struct value *y)
{
    if (attribute_real(im, "low", 0) != 0 || attribute_real(im, "high", 1) != 1)
        return fail_as_other_noise();
    *y = (struct value){NOISE, y->dims, ONNX__ELEMENT__FLOAT, .scale = 1};
    return RONDO_OK;
}

static rondo_status apply_mask(struct import *im, struct value *y, const struct value *mask)
{
    const struct dims *dims = &mask->dims;
    if (dims->rank != y->dims.rank || dims->at[0] != y->dims.at[0])
        return fail_as_other_noise();
    enum dropout_unit unit = DROP_ELEMENTS;
    if (dims_count(dims) == dims->at[0]) {
        unit = DROP_SAMPLES;
    } else if (dims_product(dims, 2, dims->rank) == 1 && dims->at[1] == y->dims.at[1]) {
        unit = DROP_CHANNELS;
        TRY(view_settle(im, y, 1));
    } else if (dims_count(dims) != dims_count(&y->dims)) {
        return fail_as_other_noise();
    }
    TRY(drop(im, y, as_typed((float)(1 - mask->keep)), unit));
    /* The layer divides by `keep`. A network that does not would differ in inference. */
    return fabs(mask->scale * mask->keep - 1) < 1e-5 ? RONDO_OK : fail_as_other_noise();
}

/* Any operator that reads noise. */
rondo_status import_on_noise(struct import *im, struct value *y)
{
    const char *operation = im->node->operation;
    if (is_among(operation, (const char *const[]){"Cast", "CastLike", "Identity", NULL}))
        return RONDO_OK;
    const bool first = y->kind == NOISE;
    const struct value noise = im->in[!first], other = im->in[first];
    if (noise.kind != NOISE)
        return fail_as_other_noise();
    if (other.kind == DATA && node_is(im->node, "Mul") && noise.keep > 0) {
        *y = other;
        return apply_mask(im, y, &noise);
    }
    double number = 0;
    if (!first || constant_scalar(im, &other, &number) != RONDO_OK || !(number > 0))
        return fail_as_other_noise();
    if (node_is(im->node, "Less") && y->keep == 0)
        y->keep = fmin(number, 1);
    else if (y->keep > 0 && (node_is(im->node, "Div") || node_is(im->node, "Mul")))
        y->scale *= node_is(im->node, "Div") ? 1 / number : number;
    else
        return fail_as_other_noise();
    return RONDO_OK;
}
