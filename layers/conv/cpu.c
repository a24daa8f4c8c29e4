/* Convolution's CPU kernels: each pass stated as jobs for one of the algorithms in cpu_conv.h. */
#include "core/memory.h"
#include "core/parallel.h"
#include "layers/conv/conv.h"
#include "layers/conv/cpu_conv.h"

struct conv_plan {
    const struct conv_algorithm *algorithm;
    int threads;
    struct patches input; /* of the largest batch, with no source */
    int64_t outputs;
    int64_t affine_floats; /* at the start of the cache; for inference, the filter follows */
};

static struct patches input_patches(const struct layer *layer)
{
    const rondo_window *window = &((const struct conv_config *)layer->config)->window;
    const struct shape in = layer->inputs[0], out = layer->output;
    /* A kernel that covers the image, as a linear layer's does, is 1x1 over one long pixel. */
    if (window->kernel[0] == in.h && window->kernel[1] == in.w && !window->padding[0] &&
        !window->padding[1])
        return (struct patches){NULL,   in.n,   {1, 1}, shape_sample_elements(in),
                                {1, 1}, {1, 1}, {1, 1}, {0, 0}};
    return (struct patches){
        .batch = in.n,
        .extent = {in.h, in.w},
        .channels = in.c,
        .grid = {out.h, out.w},
        .taps = {window->kernel[0], window->kernel[1]},
        .step = {window->stride[0], window->stride[1]},
        .origin = {-window->padding[0], -window->padding[1]},
    };
}

static struct correlation forward_job(const struct layer *layer, int64_t batch)
{
    const struct conv_plan *plan = layer->plan;
    const struct patches *x = &plan->input;
    const int64_t k = plan->outputs, c = x->channels;
    struct correlation job = {
        .patches = *x,
        .filter =
            {NULL, {x->taps[0], x->taps[1]}, c, k, {x->taps[1] * c, c}, 1, patches_columns(x)},
        .image_step = x->grid[0] * x->grid[1] * k,
        .result_step = {x->grid[1] * k, k},
        .keeps_filter = !layer->training,
    };
    job.patches.batch = batch;
    return job;
}

/* The data gradient of one class of input pixels, and where its filter and result begin. */
struct class_job {
    struct correlation job;
    int64_t filter_at, result_at;
};

static int64_t class_count(const struct conv_plan *plan)
{
    return plan->input.step[0] * plan->input.step[1];
}

/* Along an axis, class `phase` holds the pixels phase + i * stride. Taps first_tap + t * stride
 * reach them, from outputs nearest + i - t; reversing t makes that a correlation. */
static struct class_job class_job(const struct conv_plan *plan, int64_t batch, int64_t index)
{
    const struct patches *x = &plan->input;
    const int64_t phase[2] = {index / x->step[1], index % x->step[1]};
    const int64_t tap_floats[2] = {x->taps[1] * x->channels, x->channels};
    const int64_t pixel_floats[2] = {x->extent[1] * x->channels, x->channels};
    struct class_job made = {
        .job.patches = {.batch = batch, .channels = plan->outputs, .step = {1, 1}},
        .job.filter = {.channels = plan->outputs,
                       .outputs = x->channels,
                       .channel_step = patches_columns(x),
                       .output_step = 1},
        .job.image_step = x->extent[0] * pixel_floats[0],
    };
    for (int axis = 0; axis < 2; axis++) {
        const int64_t stride = x->step[axis], padded = phase[axis] - x->origin[axis];
        const int64_t first_tap = padded % stride, nearest = padded / stride;
        const int64_t taps = ceil_div(max64(0, x->taps[axis] - first_tap), stride);
        made.job.patches.extent[axis] = x->grid[axis];
        made.job.patches.grid[axis] = ceil_div(max64(0, x->extent[axis] - phase[axis]), stride);
        made.job.patches.origin[axis] = nearest - (taps - 1);
        made.job.patches.taps[axis] = made.job.filter.taps[axis] = taps;
        made.job.filter.tap_step[axis] = -stride * tap_floats[axis];
        made.job.result_step[axis] = stride * pixel_floats[axis];
        made.filter_at += (first_tap + (taps - 1) * stride) * tap_floats[axis];
        made.result_at += phase[axis] * pixel_floats[axis];
    }
    return made;
}

static bool has_work(const struct correlation *job)
{
    return patches_rows(&job->patches) > 0 && patches_columns(&job->patches) > 0;
}

static bool winograd_applies(const struct conv_plan *plan)
{
    const struct patches *x = &plan->input;
    for (int axis = 0; axis < 2; axis++) {
        if (x->taps[axis] != 3 || x->step[axis] != 1 || x->origin[axis] < -2)
            return false;
    }
    return x->channels % LANES == 0 && plan->outputs % LANES == 0;
}

/* The choice rests on the shape alone. Winograd needs tiles that are mostly inside the image, and
 * enough of them to pay for transforming the filter. */
static const struct conv_algorithm *choose_algorithm(const struct conv_plan *plan,
                                                     const char *forced)
{
    if (!winograd_applies(plan) || strcmp(forced, direct_algorithm.name) == 0)
        return &direct_algorithm;
    const int64_t *grid = plan->input.grid, tiles = ceil_div(grid[0], 4) * ceil_div(grid[1], 4);
    const bool wins = grid[0] * grid[1] >= 8 * tiles && patches_rows(&plan->input) >= 192 &&
                      plan->input.channels >= 16;
    return wins || strcmp(forced, winograd_algorithm.name) == 0 ? &winograd_algorithm
                                                                : &direct_algorithm;
}

/* The workspace holds a correlation's filter, its scratch, then forward's partial moments. */
static int64_t correlation_floats(const struct conv_plan *plan, const struct correlation *job)
{
    return (job->keeps_filter ? 0 : plan->algorithm->filter_floats(job)) +
           plan->algorithm->correlate_scratch(job, plan->threads);
}

static int64_t workspace_floats(const struct layer *layer)
{
    const struct conv_plan *plan = layer->plan;
    const struct correlation forward = forward_job(layer, plan->input.batch);
    int64_t floats = correlation_floats(plan, &forward);
    if (layer->gives_moments)
        floats += plan->algorithm->row_blocks(&forward) * PARTIAL_ROWS * plan->outputs;
    if (!layer->training)
        return floats;
    for (int64_t i = 0; layer->needs_gradient[0] && i < class_count(plan); i++) {
        const struct correlation job = class_job(plan, plan->input.batch, i).job;
        floats = max64(floats, has_work(&job) ? correlation_floats(plan, &job) : 0);
    }
    const struct weight_gradient weights = {.patches = plan->input, .outputs = plan->outputs};
    return max64(floats, plan->algorithm->gradient_scratch(&weights, plan->threads));
}

static rondo_status prepare(struct layer *layer)
{
    const struct conv_config *config = layer->config;
    struct conv_plan *plan = NULL;
    TRY(ALLOCATE(&plan, 1));
    layer->plan = plan;
    plan->threads = layer->device->threads;
    plan->input = input_patches(layer);
    plan->outputs = config->channels;
    plan->algorithm = choose_algorithm(plan, layer->device->forced_kernel);
    if (config->bias || config->norm || config->tail.residual || config->tail.relu)
        plan->affine_floats = round_up(AFFINE_ROWS * plan->outputs, CACHE_LINE_FLOATS);

    const struct correlation job = forward_job(layer, plan->input.batch);
    const int64_t kept = job.keeps_filter ? plan->algorithm->filter_floats(&job) : 0;
    layer->candidate = plan->algorithm->name;
    layer->gives_moments = layer->moments_wanted;
    layer->cache_bytes = (plan->affine_floats + kept) * (int64_t)sizeof(float);
    layer->workspace_bytes = workspace_floats(layer) * (int64_t)sizeof(float);
    return RONDO_OK;
}

static void fold_affine(const struct conv_config *config, const struct layer_call *call,
                        float *affine)
{
    const int64_t outputs = config->channels;
    for (int64_t i = 0; i < AFFINE_ROWS * outputs; i++)
        affine[i] = i / outputs == AFFINE_SCALE ? 1 : 0;
    if (config->norm) {
        const void *const *norm = call->parameters + conv_first_norm_parameter(config);
        affine_from_moments(affine, outputs, norm, norm[NORM_MEAN], norm[NORM_VARIANCE]);
    }
    for (int64_t k = 0; config->bias && k < outputs; k++)
        affine[AFFINE_CENTER * outputs + k] -= ((const float *)call->parameters[CONV_BIAS])[k];
}

/* Training prepares its filters afresh in each pass: they change every step, and keeping them all
 * would take several times the weights' memory. */
static rondo_status refresh(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    if (plan->affine_floats)
        fold_affine(layer->config, call, call->cache);
    struct correlation job = forward_job(layer, plan->input.batch);
    job.filter.first = call->parameters[CONV_WEIGHT];
    if (job.keeps_filter)
        plan->algorithm->prepare_filter(&job, plan->threads,
                                        (float *)call->cache + plan->affine_floats);
    return RONDO_OK;
}

static void correlate(const struct conv_plan *plan, const struct layer_call *call,
                      const struct correlation *job)
{
    float *scratch = call->workspace;
    float *filter = job->keeps_filter ? (float *)call->cache + plan->affine_floats : scratch;
    if (!job->keeps_filter) {
        plan->algorithm->prepare_filter(job, plan->threads, filter);
        scratch += plan->algorithm->filter_floats(job);
    }
    plan->algorithm->correlate(job, filter, plan->threads, scratch);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    struct correlation job = forward_job(layer, call->batch);
    job.patches.source = call->inputs[0];
    job.filter.first = call->parameters[CONV_WEIGHT];
    job.result = call->output;
    job.epilogue = (struct epilogue){
        .affine = plan->affine_floats ? call->cache : NULL,
        .tail = ((const struct conv_config *)layer->config)->tail,
        .residual = call->inputs[1],
        .partials =
            layer->gives_moments ? (float *)call->workspace + correlation_floats(plan, &job) : NULL,
    };
    correlate(plan, call, &job);
    if (job.epilogue.partials)
        moments_merge(job.epilogue.partials, plan->algorithm->row_blocks(&job), plan->outputs,
                      plan->threads, call->output_moments);
    return RONDO_OK;
}

static void data_gradient(const struct conv_plan *plan, const struct layer_call *call)
{
    const struct patches *x = &plan->input;
    float *dx = call->input_gradients[0];
    /* A stride past the kernel leaves classes that no tap reaches, and so no job writes. */
    if (!call->accumulate[0] && (x->step[0] > x->taps[0] || x->step[1] > x->taps[1])) {
        const int64_t row = x->extent[1] * x->channels;
        PARALLEL_FOR(plan->threads)
        for (int64_t i = 0; i < call->batch * x->extent[0]; i++)
            memset(dx + i * row, 0, (size_t)row * sizeof *dx);
    }
    for (int64_t i = 0; i < class_count(plan); i++) {
        struct class_job part = class_job(plan, call->batch, i);
        if (!has_work(&part.job))
            continue;
        part.job.patches.source = call->output_gradient;
        part.job.filter.first = (const float *)call->parameters[CONV_WEIGHT] + part.filter_at;
        part.job.result = dx + part.result_at;
        part.job.accumulate = call->accumulate[0];
        correlate(plan, call, &part.job);
    }
}

static void bias_gradient(const struct weight_gradient *job, int threads, float *sums)
{
    PARALLEL_FOR(threads)
    for (int64_t first = 0; first < job->outputs; first += CACHE_LINE_FLOATS) {
        const int64_t width = min64(CACHE_LINE_FLOATS, job->outputs - first);
        double totals[CACHE_LINE_FLOATS] = {0};
        for (int64_t row = 0; row < patches_rows(&job->patches); row++) {
            for (int64_t k = 0; k < width; k++)
                totals[k] += job->dy[row * job->outputs + first + k];
        }
        for (int64_t k = 0; k < width; k++)
            sums[first + k] += (float)totals[k];
    }
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    struct weight_gradient job = {plan->input, call->output_gradient, plan->outputs,
                                  call->sums[CONV_WEIGHT]};
    job.patches.batch = call->batch;
    job.patches.source = call->inputs[0];
    plan->algorithm->gradient(&job, plan->threads, call->workspace);
    if (((const struct conv_config *)layer->config)->bias)
        bias_gradient(&job, plan->threads, call->sums[CONV_BIAS]);
    if (call->input_gradients[0])
        data_gradient(plan, call);
    return RONDO_OK;
}

static const char *const candidates[] = {"direct", "winograd", NULL};

const struct layer_kernels PER_ISA(conv_cpu) = {
    .candidates = candidates,
    .prepare = prepare,
    .refresh = refresh,
    .forward = forward,
    .backward = backward,
};
