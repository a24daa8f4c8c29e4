/* Importing an ONNX graph, by running it once on symbols.
 *
 * What does not depend on the input is computed on the spot. What does becomes layers of a draft
 * graph, and ONNX's tensor is then only a view of a layer's output, so Reshape and Transpose cost
 * nothing. A layer that stands for several operators is simply added beside their layers. At the
 * end, only those that lead to the output are copied from the draft. */
#ifndef ENGINE_ONNX_IMPORT_IMPORT_H
#define ENGINE_ONNX_IMPORT_IMPORT_H

#include "engine/graph/graph.h"
#include "engine/onnx/import/file.h"
#include "layers/activation/activation.h"
#include "layers/rearrange/rearrange.h"
#include "util/numeric.h"
#include "util/text.h"

#define KEEPING_EXPORT                                                     \
    "torch.onnx.export(model.eval(), (x,), \"net.onnx\", optimize=False, " \
    "do_constant_folding=False)"

enum value_kind {
    ABSENT,
    CONSTANT,
    DATA,         /* it depends on the input, and its first axis is the batch */
    SEQUENCE,     /* of tensors, from a split */
    NOISE,        /* on its way to a dropout's mask; see dropout.c */
    PIXELS_FIRST, /* data on its way through an adaptive pool; see indexing.c */
};

/* A sample's elements in ONNX's order are those of nested loops over a layer's output, one for
 * each factor. No size is 1, and no two neighbours could be one. */
struct view {
    int count;
    struct factor {
        int64_t size, stride;
    } factors[PERMUTE_AXES];
};

struct value {
    enum value_kind kind;
    struct dims dims;
    int element;                /* ONNX's type */
    const Onnx__Node *producer; /* but for copies and casts; NULL for none */

    /* A constant has `numbers`, or is `stored` as it is or, if it is a matrix, transposed. */
    const double *numbers;
    const Onnx__Tensor *stored;
    bool transposed;
    const char *name;          /* if it is still an initialiser */
    bool learned;              /* that is a parameter, and not a buffer */
    const char *computed_from; /* a parameter that went into its numbers, or NULL */

    /* Data. */
    rondo_value layer; /* in the draft */
    struct view view;
    bool shared;                    /* other operators read that layer too */
    const struct value *unexpanded; /* what Expand made it from */

    const struct value *items; /* [dims.at[0]] of a sequence */
    double keep, scale;        /* of noise; `keep` is 0 until it is a mask */
};

enum { MOST_TENSORS = 4 };

/* What the importer knows of a draft's layer. */
struct note {
    const struct value *tensors[MOST_TENSORS]; /* in the layer's own layout */
    rondo_value permuted,
        extended;        /* its latest permutation, and concatenation with others; or 0 */
    bool pads_below_all; /* a pad with minus infinity, which only a max pool can take */
    int depth;
};

/* The first few of some names, for a message. */
struct mentions {
    struct short_text names;
    int count;
};

struct import {
    struct onnx_file file;
    int64_t opset;
    bool from_pytorch;
    json_t *roles; /* by tensor, whether it is a parameter; NULL if the file does not say */

    json_t *places;  /* by name, the index of a value in `values` */
    json_t *readers; /* by name, how many operators read its numbers */
    const struct value **values;
    int64_t value_count;

    rondo_graph *draft;
    struct note *notes;

    const Onnx__Node *node; /* in hand */
    const struct operator_row *row;
    struct value *in; /* its inputs, and ABSENT ones up to MOST_OPTIONAL_INPUTS */
    int in_count;

    void **blocks;
    int64_t block_count;
    int64_t budget; /* bytes that it may still allocate or work through */

    struct mentions fixed, merged, unnamed;
};

enum { MOST_OPTIONAL_INPUTS = 6 };

/* Turns *y, which starts as a copy of the first input, into the operator's output. */
typedef rondo_status operator_call(struct import *im, struct value *y);

enum operands {
    ON_CONSTANTS, /* no input may be data */
    ON_FIRST,     /* the first may be, and the others are constants */
    ON_DATA,      /* the first must be, and the others are constants */
    ON_ANY,
};

struct operator_row {
    const char *name;
    operator_call *call;
    enum operands operands;
    int least_inputs;
    const struct layer_type *activation; /* with the attributes alpha and beta, or these: */
    double alpha, beta;
};

/* NULL for an operator that rondo lacks. */
const struct operator_row *operator_named(const Onnx__Node *node);

/* Whether an input's numbers matter, and not only its shape or type. */
bool operator_reads(const Onnx__Node *node, size_t input);

static inline bool node_is(const Onnx__Node *node, const char *operation)
{
    return node && strcmp(node->operation, operation) == 0;
}

static inline bool is_standard_domain(const char *domain)
{
    return !domain[0] || strcmp(domain, "ai.onnx") == 0;
}

/* ---- survey.c */

/* Defines the initialisers, counts the readers, and refuses all missing operators at once. */
rondo_status survey(struct import *im);

/* Whether the first output depends on it. */
bool node_matters(const struct import *im, const Onnx__Node *node);

/* ---- state.c */

/* Of the operator in hand. */
bool all_constant(const struct import *im);

rondo_status import_spend(struct import *im, int64_t bytes);

/* Zeroed memory that lasts as long as the import. */
#define IMPORT_ALLOCATE(im, pointer, count) \
    import_allocate(im, (void **)(pointer), count, sizeof **(pointer))
rondo_status import_allocate(struct import *im, void **pointer, int64_t count, size_t size);
rondo_status import_keep(struct import *im, const struct value *value, const struct value **kept);

rondo_status import_define(struct import *im, const char *name, const struct value *value);
const struct value *import_find(const struct import *im, const char *name);

/* An input of the operator that made `value`, if that is an `operation`; or else NULL. */
const struct value *operand_of(const struct import *im, const struct value *value,
                               const char *operation, size_t index);

/* Adds a layer to the draft, and puts it in *x. */
rondo_status draft_add(struct import *im, const struct layer_type *type, const void *config,
                       int count, const rondo_value *inputs, rondo_value *x);

/* The same for a layer that reads *x alone. */
rondo_status draft_apply(struct import *im, const struct layer_type *type, const void *config,
                         rondo_value *x);

/* Gives a layer one of its parameters. */
rondo_status draft_bind(struct import *im, rondo_value layer, int index,
                        const struct value *tensor);

static inline const struct node *draft_node(const struct import *im, rondo_value layer)
{
    return &im->draft->nodes[layer];
}

void mention(struct mentions *mentions, const char *name);

/* ---- attributes.c */

struct list {
    int count;
    int64_t at[2 * MAX_RANK];
};

const Onnx__Attribute *attribute_of(const Onnx__Node *node, const char *name);
int64_t attribute_integer(const struct import *im, const char *name, int64_t fallback);
double attribute_real(const struct import *im, const char *name, double fallback);
const char *attribute_text(const struct import *im, const char *name, const char *fallback);

/* The number that was typed to give this float, such as 1e-5. */
double as_typed(float value);

/* From the attribute `name`, or else from the input of that index; empty with neither. Either may
 * be left out, as NULL or 0. */
rondo_status list_of(struct import *im, const char *name, int input, struct list *list);

/* Checks an axis, and counts a negative one from the end. */
rondo_status axis_of(int64_t given, int rank, int *axis);

/* The same for the operator's axes, as a set of bits. */
rondo_status axes_of(struct import *im, int input, int rank, unsigned *axes);

/* ---- initializers.c */

rondo_status define_initializers(struct import *im);
bool looks_folded(const struct import *im);
bool name_is_generated(const struct import *im, const char *name);

/* In the place of a weight or a bias, even an exporter's own scalar is a parameter. */
struct value as_weight(const struct import *im, struct value tensor);
operator_call import_identity;

/* ---- constants.c */

/* Makes y a constant of these dims, and points *numbers at its zeros. */
rondo_status constant_start(struct import *im, struct value *y, int element, struct dims dims,
                            double **numbers);
rondo_status constant_load(struct import *im, struct value *constant);
rondo_status constant_scalar(struct import *im, const struct value *constant, double *number);

/* Whether all its numbers are one, which it then gives. */
bool constant_is_uniform(struct import *im, const struct value *constant, double *number);

/* Whether it is `number` everywhere, and no parameter. */
bool constant_is(struct import *im, const struct value *constant, double number);

/* Replaces y by its elements at offset + index x strides. */
rondo_status constant_stride(struct import *im, struct value *y, struct dims dims,
                             const int64_t *strides, int64_t offset);
rondo_status constant_expand(struct import *im, struct value *y, struct dims dims);
rondo_status broadcast_dims(const struct dims *a, const struct dims *b, struct dims *result);
double rounded_to(int element, double number);
int64_t whole(double number);

/* Reads a list of sizes, which it does not check. */
rondo_status constant_as_dims(struct import *im, struct value *constant, struct dims *dims);
rondo_status fold_gather(struct import *im, struct value *y, int axis, const double *indices,
                         int64_t count);
operator_call fold_elementwise, fold_concat, import_constant, import_filled, import_range,
    import_shape, import_cast;

/* ---- views.c. A `channels` is the ONNX axis that a layer is to see as its channels. */

bool same_view(const struct view *a, const struct view *b);
struct view view_channels_first(struct shape shape);

/* Makes y the whole output of y->layer, with y->dims. */
void view_reset(struct value *y, int channels);

/* Whether y->layer is laid out so already. */
bool view_fits(const struct import *im, const struct value *y, int channels);

/* Whether y is its layer's output channel by channel, however that is cut into axes. */
bool view_is_channels_first(const struct import *im, const struct value *y);

/* An axis outside the set `taken`, if possible one that fits; 0 if there is none. */
int view_choose(const struct import *im, const struct value *y, unsigned taken);

/* Makes it fit, by a permutation if need be. */
rondo_status view_settle(struct import *im, struct value *y, int channels);

/* The same where each of y's axes must become one of the layer's, which limits its rank. */
rondo_status view_settle_axes(struct import *im, struct value *y, int channels);

/* Takes the output's dims from y->layer, which has just been computed from a settled y. */
void view_follow(const struct import *im, struct value *y, int channels);

/* The layer's axis, from 0 for depth to 3 for channels, that ONNX's `axis` is once settled. */
int layer_axis(int rank, int channels, int axis);

/* These two also take constants. */
rondo_status reshape(struct import *im, struct value *y, struct dims dims);
rondo_status transpose(struct import *im, struct value *y, const int *order);

/* Reshapes data to [N, before, span, after], where the span is the axes from `first` to `last`. */
void regroup(struct value *y, int first, int last);

operator_call import_reshape, import_flatten, import_squeeze, import_unsqueeze, import_transpose,
    import_depth_to_space, import_space_to_depth;

/* ---- indexing.c */

/* On one axis. */
struct range {
    int64_t begin, step, count;
};
rondo_status slice_along(struct import *im, struct value *y, int axis, struct range range);
rondo_status gather_along(struct import *im, struct value *y, int axis, const double *indices,
                          int64_t count);
rondo_status transpose_pixels(struct value *y, const int *order);
operator_call import_slice, import_split, import_sequence_at, import_gather, import_gather_nd,
    import_concat;

/* ---- activations.c */

/* Applies a function to data or to a constant. */
rondo_status activate(struct import *im, struct value *y, const struct layer_type *type, double a,
                      double b);

/* If y's layer ends a spelling of one activation, replaces it with that. */
rondo_status recognize_activation(struct import *im, struct value *y);
operator_call import_activation, import_gelu, import_clip, import_extreme, import_power;

/* ---- arithmetic.c. Each of these takes y as data, and `other` as data or a constant. */

rondo_status add_to(struct import *im, struct value *y, struct value other);
rondo_status multiply_by(struct import *im, struct value *y, struct value other);
rondo_status subtract(struct import *im, struct value *y, struct value other);
rondo_status divide_by(struct import *im, struct value *y, struct value other);
operator_call import_add, import_subtract, import_multiply, import_divide, import_prelu,
    import_where;

/* ---- The others, by file. */

operator_call import_conv, import_gemm, import_matmul, import_pool; /* windows.c */
operator_call import_pad, import_resize, import_expand;             /* resample.c */
operator_call import_reduce, import_global_pool, import_softmax;    /* reductions.c */
operator_call import_dropout, import_random, import_on_noise;       /* dropout.c */
operator_call import_batch_norm, import_instance_norm, import_group_norm,
    import_layer_norm; /* norms.c */

/* For Div: sets *found if it ends a layer norm that is spelt out, and then makes y that. */
rondo_status recognize_layer_norm(struct import *im, struct value *y, bool *found);

/* as_strided.c */
rondo_status recognize_as_strided(struct import *im);
operator_call import_as_strided;

/* finish.c: copies the layers that lead to `output` into `graph`, where they read *x. */
rondo_status import_finish(struct import *im, rondo_value output, rondo_graph *graph,
                           rondo_value *x);

#endif
