/* Convolution's CPU kernels: each pass stated as jobs for one of the algorithms in cpu_conv.h. */
#include "core/memory.h"
#include "core/parallel.h"
#include "layers/conv/conv.h"
#include "layers/conv/cpu_depthwise.h"

/* Jobs are stated for one group, and run for each in turn. */
struct conv_plan {
    const struct conv_algorithm *algorithm; /* NULL for a depthwise layer */
    int threads;
    int64_t groups;
    struct patches input;  /* one group of the largest batch, with no source */
    int64_t outputs;       /* of one group */
    int64_t affine_floats; /* at the start of the cache; for inference, the filters follow */
};

static struct patches input_patches(const struct layer *layer, int64_t groups)
{
    const struct conv_config *config = layer->config;
    const rondo_window *window = &config->window;
    const struct shape in = layer->inputs[0], out = layer->output;
    /* A kernel that covers the image, as a linear layer's does, is 1x1 over one long pixel. */
    if (window->kernel[0] == in.h && window->kernel[1] == in.w && !window->padding[0] &&
        !window->padding[1] && config->groups == 1)
        return patches_of_matrix(NULL, in.n, shape_sample_elements(in), shape_sample_elements(in));
    return (struct patches){
        .batch = in.n,
        .extent = {in.h, in.w},
        .channels = in.c / groups,
        .pixel_floats = in.c,
        .grid = {out.h, out.w},
        .taps = {window->kernel[0], window->kernel[1]},
        .step = {window->stride[0], window->stride[1]},
        .origin = {-window->padding[0], -window->padding[1]},
        .dilation = {config->dilation[0], config->dilation[1]},
    };
}

static int64_t group_weights(const struct conv_plan *plan)
{
    return plan->outputs * patches_columns(&plan->input);
}

static struct correlation forward_job(const struct layer *layer, int64_t batch)
{
    const struct conv_plan *plan = layer->plan;
    const struct patches *x = &plan->input;
    const int64_t k = layer->output.c, c = x->channels;
    struct correlation job = {
        .patches = *x,
        .filter = {NULL,
                   {x->taps[0], x->taps[1]},
                   c,
                   plan->outputs,
                   {x->taps[1] * c, c},
                   1,
                   patches_columns(x)},
        .image_step = x->grid[0] * x->grid[1] * k,
        .result_step = {x->grid[1] * k, k},
        .keeps_filter = !layer->training,
    };
    job.patches.batch = batch;
    return job;
}

static struct weight_gradient gradient_job(const struct conv_plan *plan, int64_t batch)
{
    struct weight_gradient job = {.patches = plan->input,
                                  .outputs = plan->outputs,
                                  .dy_stride = plan->groups * plan->outputs};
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

/* Along an axis, class `phase` holds the pixels phase + i * stride. Taps first_tap + t * period
 * reach them, from outputs nearest + i - t * spacing; reversing t makes that a correlation. */
static void class_axis(const struct patches *x, int axis, int64_t phase, struct class_job *made)
{
    const int64_t stride = x->step[axis], dilation = x->dilation[axis],
                  padded = phase - x->origin[axis];
    int64_t first_tap = 0, period = 1;
    while (first_tap < x->taps[axis] && (padded - first_tap * dilation) % stride != 0)
        first_tap++;
    while (period * dilation % stride != 0)
        period++;
    const int64_t taps = ceil_div(x->taps[axis] - first_tap, period);
    const int64_t nearest = (padded - first_tap * dilation) / stride,
                  spacing = period * dilation / stride;
    const int64_t tap_floats = x->channels * (axis == 0 ? x->taps[1] : 1);
    const int64_t pixel_floats = x->pixel_floats * (axis == 0 ? x->extent[1] : 1);

    struct correlation *job = &made->job;
    job->patches.extent[axis] = x->grid[axis];
    job->patches.grid[axis] = ceil_div(max64(0, x->extent[axis] - phase), stride);
    job->patches.origin[axis] = nearest - (taps - 1) * spacing;
    job->patches.dilation[axis] = spacing;
    job->patches.taps[axis] = job->filter.taps[axis] = taps;
    job->filter.tap_step[axis] = -period * tap_floats;
    job->result_step[axis] = stride * pixel_floats;
    made->filter_at += (first_tap + (taps - 1) * period) * tap_floats;
    made->result_at += phase * pixel_floats;
}

static struct class_job class_job(const struct conv_plan *plan, int64_t batch, int64_t index)
{
    const struct patches *x = &plan->input;
    struct class_job made = {
        .job.patches = {.batch = batch,
                        .channels = plan->outputs,
                        .pixel_floats = plan->groups * plan->outputs,
                        .step = {1, 1}},
        .job.filter = {.channels = plan->outputs,
                       .outputs = x->channels,
                       .channel_step = patches_columns(x),
                       .output_step = 1},
        .job.image_step = x->extent[0] * x->extent[1] * x->pixel_floats,
    };
    class_axis(x, 0, index / x->step[1], &made);
    class_axis(x, 1, index % x->step[1], &made);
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
        if (x->taps[axis] != 3 || x->step[axis] != 1 || x->dilation[axis] != 1 ||
            x->origin[axis] < -2)
            return false;
    }
    return plan->groups == 1 && x->channels % LANES == 0 && plan->outputs % LANES == 0;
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
    if (!plan->algorithm)
        return depthwise_workspace(&plan->input);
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
    const struct weight_gradient weights = gradient_job(plan, plan->input.batch);
    return max64(floats, plan->algorithm->gradient_scratch(&weights, plan->threads));
}

/* The size of one group's prepared filter in the cache. Training prepares its filters afresh in
 * each pass: they change every step, and keeping them all would take several times the weights'
 * memory. */
static int64_t kept_floats(const struct layer *layer)
{
    const struct conv_plan *plan = layer->plan;
    const struct correlation job = forward_job(layer, plan->input.batch);
    return plan->algorithm && job.keeps_filter ? plan->algorithm->filter_floats(&job) : 0;
}

static float *kept_filter(const struct layer *layer, const struct layer_call *call, int64_t group)
{
    const struct conv_plan *plan = layer->plan;
    return layer->training
               ? NULL
               : (float *)call->cache + plan->affine_floats + group * kept_floats(layer);
}

/* The epilogue needs whole pixels, which no single group makes. */
static bool epilogue_is_fused(const struct conv_plan *plan)
{
    return plan->algorithm && plan->groups == 1;
}

static rondo_status prepare(struct layer *layer)
{
    const struct conv_config *config = layer->config;
    const char *forced = layer->device->forced_kernel;
    const bool depthwise = config->groups > 1 && config->groups == layer->inputs[0].c &&
                           config->groups == config->channels &&
                           strcmp(forced, direct_algorithm.name) != 0;
    struct conv_plan *plan = NULL;
    TRY(ALLOCATE(&plan, 1));
    layer->plan = plan;
    plan->threads = layer->device->threads;
    plan->groups = depthwise ? 1 : config->groups;
    plan->input = input_patches(layer, plan->groups);
    plan->outputs = config->channels / plan->groups;
    plan->algorithm = depthwise ? NULL : choose_algorithm(plan, forced);
    if (config->bias || config->norm || config->tail.residual || config->tail.relu)
        plan->affine_floats = round_up(AFFINE_ROWS * config->channels, CACHE_LINE_FLOATS);

    layer->candidate = depthwise ? "depthwise" : plan->algorithm->name;
    layer->gives_moments = layer->moments_wanted && epilogue_is_fused(plan);
    layer->cache_bytes =
        (plan->affine_floats + plan->groups * kept_floats(layer)) * (int64_t)sizeof(float);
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

static rondo_status refresh(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    if (plan->affine_floats)
        fold_affine(layer->config, call, call->cache);
    struct correlation job = forward_job(layer, plan->input.batch);
    for (int64_t group = 0; kept_floats(layer) > 0 && group < plan->groups; group++) {
        job.filter.first =
            (const float *)call->parameters[CONV_WEIGHT] + group * group_weights(plan);
        plan->algorithm->prepare_filter(&job, plan->threads, kept_filter(layer, call, group));
    }
    return RONDO_OK;
}

/* With no prepared `filter`, it makes one at the start of the workspace. */
static void correlate(const struct conv_plan *plan, const struct correlation *job, float *filter,
                      float *workspace)
{
    if (!filter) {
        filter = workspace;
        workspace += plan->algorithm->filter_floats(job);
        plan->algorithm->prepare_filter(job, plan->threads, filter);
    }
    plan->algorithm->correlate(job, filter, plan->threads, workspace);
}

static void run_epilogue_apart(const struct layer *layer, const struct layer_call *call,
                               const struct epilogue *epilogue)
{
    const struct shape out = layer->output;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t row = 0; row < call->batch * out.h; row++)
        epilogue_run(epilogue, call->output, (struct block){row * out.w, out.w, 0, out.c, out.c},
                     row);
}

static rondo_status forward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    struct correlation job = forward_job(layer, call->batch);
    const struct epilogue epilogue = {
        .affine = plan->affine_floats ? call->cache : NULL,
        .tail = ((const struct conv_config *)layer->config)->tail,
        .residual = call->inputs[1],
        .partials =
            layer->gives_moments ? (float *)call->workspace + correlation_floats(plan, &job) : NULL,
    };
    if (epilogue_is_fused(plan))
        job.epilogue = epilogue;
    if (!plan->algorithm)
        depthwise_forward(&plan->input, call, plan->threads);
    for (int64_t group = 0; plan->algorithm && group < plan->groups; group++) {
        job.patches.source = (const float *)call->inputs[0] + group * plan->input.channels;
        job.filter.first =
            (const float *)call->parameters[CONV_WEIGHT] + group * group_weights(plan);
        job.result = (float *)call->output + group * plan->outputs;
        correlate(plan, &job, kept_filter(layer, call, group), call->workspace);
    }
    if (!epilogue_is_fused(plan) && epilogue.affine)
        run_epilogue_apart(layer, call, &epilogue);
    if (epilogue_is_fused(plan) && epilogue.partials)
        moments_merge(epilogue.partials, plan->algorithm->row_blocks(&job), plan->outputs,
                      plan->threads, call->output_moments);
    return RONDO_OK;
}

/* A stride past the kernel leaves classes that no tap reaches, and so no job writes. */
static void clear_if_unreached(const struct conv_plan *plan, int64_t batch, float *dx)
{
    bool reached = true;
    for (int64_t i = 0; i < class_count(plan); i++) {
        const struct correlation job = class_job(plan, batch, i).job;
        reached &= patches_columns(&job.patches) > 0;
    }
    if (reached)
        return;
    const int64_t row = plan->input.extent[1] * plan->input.pixel_floats;
    PARALLEL_FOR(plan->threads)
    for (int64_t i = 0; i < batch * plan->input.extent[0]; i++)
        memset(dx + i * row, 0, (size_t)row * sizeof *dx);
}

static void backward_group(const struct conv_plan *plan, const struct layer_call *call,
                           int64_t group)
{
    struct weight_gradient weights = gradient_job(plan, call->batch);
    weights.patches.source = (const float *)call->inputs[0] + group * plan->input.channels;
    weights.dy = (const float *)call->output_gradient + group * plan->outputs;
    weights.dw = (float *)call->sums[CONV_WEIGHT] + group * group_weights(plan);
    plan->algorithm->gradient(&weights, plan->threads, call->workspace);

    for (int64_t i = 0; call->input_gradients[0] && i < class_count(plan); i++) {
        struct class_job part = class_job(plan, call->batch, i);
        if (!has_work(&part.job))
            continue;
        part.job.patches.source = weights.dy;
        part.job.filter.first = (const float *)call->parameters[CONV_WEIGHT] +
                                group * group_weights(plan) + part.filter_at;
        part.job.result =
            (float *)call->input_gradients[0] + group * plan->input.channels + part.result_at;
        part.job.accumulate = call->accumulate[0];
        correlate(plan, &part.job, NULL, call->workspace);
    }
}

static void bias_gradient(const struct layer *layer, const struct layer_call *call)
{
    const int64_t outputs = layer->output.c, rows = call->batch * layer->output.h * layer->output.w;
    const float *dy = call->output_gradient;
    PARALLEL_FOR(layer->device->threads)
    for (int64_t first = 0; first < outputs; first += CACHE_LINE_FLOATS) {
        const int64_t width = min64(CACHE_LINE_FLOATS, outputs - first);
        double totals[CACHE_LINE_FLOATS] = {0};
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t k = 0; k < width; k++)
                totals[k] += dy[row * outputs + first + k];
        }
        for (int64_t k = 0; k < width; k++)
            ((float *)call->sums[CONV_BIAS])[first + k] += (float)totals[k];
    }
}

static rondo_status backward(const struct layer *layer, const struct layer_call *call)
{
    const struct conv_plan *plan = layer->plan;
    if (((const struct conv_config *)layer->config)->bias)
        bias_gradient(layer, call);
    if (!plan->algorithm) {
        depthwise_backward(&plan->input, call, plan->threads);
        return RONDO_OK;
    }
    if (call->input_gradients[0] && !call->accumulate[0])
        clear_if_unreached(plan, call->batch, call->input_gradients[0]);
    for (int64_t group = 0; group < plan->groups; group++)
        backward_group(plan, call, group);
    return RONDO_OK;
}

static const char *const candidates[] = {"direct", "winograd", "depthwise", NULL};

const struct layer_kernels PER_ISA(conv_cpu) = {
    .candidates = candidates,
    .prepare = prepare,
    .refresh = refresh,
    .forward = forward,
    .backward = backward,
};
