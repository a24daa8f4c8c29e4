#include "engine/graph/layer_table.h"

#include "layers/activation/activation.h"
#include "layers/add/add.h"
#include "layers/batch_norm/batch_norm.h"
#include "layers/broadcast/broadcast.h"
#include "layers/concatenate/concatenate.h"
#include "layers/cross_entropy/cross_entropy.h"
#include "layers/dropout/dropout.h"
#include "layers/elementwise_loss/elementwise_loss.h"
#include "layers/flatten/flatten.h"
#include "layers/group_norm/group_norm.h"
#include "layers/linear/linear.h"
#include "layers/pad/pad.h"
#include "layers/per_channel/per_channel.h"
#include "layers/pool/pool.h"
#include "layers/rearrange/rearrange.h"
#include "layers/resize/resize.h"
#include "util/numeric.h"

#include <stddef.h>

// clang-format off
#define NAMED(name, config, type, member) \
    {name, FIELD_##type, offsetof(struct config##_config, member), sizeof((struct config##_config *)0)->member}
#define FIELD(config, type, member) NAMED(#member, config, type, member)
#define WINDOW(config) \
    NAMED("dimensions", config, INT, window.dimensions), NAMED("kernel", config, INT, window.kernel), \
    NAMED("stride", config, INT, window.stride), NAMED("dilation", config, INT, window.dilation), \
    NAMED("before", config, INT, window.before), NAMED("after", config, INT, window.after)
#define FIELDS(name, ...) static const struct config_field name[] = {__VA_ARGS__, {0}}

static const struct config_field none[] = {{0}};
FIELDS(activation, FIELD(activation, DOUBLE, a), FIELD(activation, DOUBLE, b));
FIELDS(batch_norm, FIELD(batch_norm, DOUBLE, epsilon), FIELD(batch_norm, DOUBLE, momentum));
FIELDS(conv, FIELD(conv, INT64, channels), WINDOW(conv), FIELD(conv, BOOL, bias), FIELD(conv, INT, groups),
       FIELD(conv, BOOL, transposed), FIELD(conv, INT, output_padding), FIELD(conv, INT, init));
FIELDS(dropout, FIELD(dropout, DOUBLE, probability), FIELD(dropout, INT64, salt), FIELD(dropout, INT, unit));
FIELDS(group_norm, FIELD(group_norm, INT64, groups), FIELD(group_norm, DOUBLE, epsilon), FIELD(group_norm, BOOL, affine));
FIELDS(linear, FIELD(conv, INT64, channels), FIELD(conv, BOOL, bias));
FIELDS(pad, FIELD(pad, INT, mode), FIELD(pad, INT, before), FIELD(pad, INT, after));
FIELDS(per_channel, FIELD(per_channel, BOOL, shared));
FIELDS(permute, NAMED("axes", rearrange, INT64, permute.axes), NAMED("sizes", rearrange, INT64, permute.sizes),
       NAMED("order", rearrange, INT64, permute.order), NAMED("output", rearrange, INT64, permute.output));
FIELDS(pool, WINDOW(pool), FIELD(pool, BOOL, ceil_mode), FIELD(pool, BOOL, count_include_pad));
FIELDS(resize, FIELD(resize, BOOL, linear), FIELD(resize, INT64, depth), FIELD(resize, INT64, height),
       FIELD(resize, INT64, width), FIELD(resize, BOOL, align_corners));
FIELDS(slice, NAMED("begin", rearrange, INT64, slice.begin), NAMED("step", rearrange, INT64, slice.step),
       NAMED("count", rearrange, INT64, slice.count));

#define ROW(name, inputs, fields) {&name##_layer, inputs, inputs, fields, NULL},
#define ACTIVATION_ROW(name, ...) ROW(name, 1, activation)
#define PER_CHANNEL_ROW(name, ...) ROW(name, 1, per_channel)
#define LOSS_ROW(name, ...) {&elementwise_loss_layers[LOSS_##name], 2, 2, none, NULL},

static const struct layer_row rows[] = {
    FOR_EACH_ACTIVATION(ACTIVATION_ROW)
    FOR_EACH_PER_CHANNEL(PER_CHANNEL_ROW)
    FOR_EACH_ELEMENTWISE_LOSS(LOSS_ROW)
    ROW(add, 2, none)
    ROW(avg_pool, 1, pool)
    ROW(batch_norm, 1, batch_norm)
    ROW(broadcast_add, 2, none)
    {&concatenate_layer, 2, LAYER_MAX_INPUTS, none, NULL},
    ROW(conv, 1, conv)
    ROW(cross_entropy, 2, none)
    ROW(dropout, 1, dropout)
    ROW(flatten, 1, none)
    {&global_avg_pool_layer, 1, 1, none, "global_avg_pool"},
    ROW(group_norm, 1, group_norm)
    ROW(instance_norm, 1, group_norm)
    ROW(layer_norm, 1, group_norm)
    ROW(linear, 1, linear)
    ROW(max_pool, 1, pool)
    ROW(multiply, 2, none)
    ROW(pad, 1, pad)
    ROW(permute, 1, permute)
    ROW(resize, 1, resize)
    ROW(slice, 1, slice)
};
// clang-format on

const struct layer_row *layer_row_of(const struct layer_type *type)
{
    for (int i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].type == type)
            return &rows[i];
    }
    return NULL;
}

const struct layer_row *layer_row_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(rows); i++) {
        if (strcmp(layer_row_name(&rows[i]), name) == 0)
            return &rows[i];
    }
    return NULL;
}
