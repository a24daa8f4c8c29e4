#include "layers/conv/cuda_choice.h"

#include "core/cuda_device.h"
#include "core/numeric.h"
#include "layers/conv/cuda_choice_cache.h"
#include "layers/conv/cuda_timing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* The candidates that are still in the running. The first is the plain one. */
struct field {
    const struct conv_candidate *at[CONV_MAX_CANDIDATES];
    int count;
};

static const char *norm_suffix(const struct conv_problem *problem, enum conv_pass pass)
{
    if (!conv_has_job(problem, pass))
        return "";
    return !problem->norm.relu ? "-norm" : problem->norm.residual ? "-normmask" : "-normrelu";
}

/* Names the job, in a form that serves as a file's name and in messages. */
static struct choice_key key_of(const struct conv_problem *problem, enum conv_pass pass)
{
    const struct shape x = problem->x;
    const rondo_window *window = &problem->window;
    const bool forward = pass == CONV_FORWARD;
    struct choice_key key = {0};
    snprintf(key.model, sizeof key.model, "%s", cuda_device_of(problem->device)->model);
    snprintf(key.job, sizeof key.job,
             "%s-%s-%" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64 "-to%" PRId64
             "-kernel%dx%d-stride%dx%d-pad%dx%d"
             "-dilation%dx%d-groups%d%s%s%s%s%s%s",
             conv_pass_name(pass), x.type == DTYPE_BF16 ? "bf16" : "fp32", x.n, x.h, x.w, x.c,
             problem->y.c, window->kernel[0], window->kernel[1], window->stride[0],
             window->stride[1], window->padding[0], window->padding[1], problem->dilation[0],
             problem->dilation[1], problem->groups, forward && problem->affine ? "-affine" : "",
             forward && problem->tail.residual ? "-add" : "",
             forward && problem->tail.relu ? "-relu" : "",
             forward && problem->moments ? "-moments" : "", norm_suffix(problem, pass),
             problem->device->by_shape_alone ? "-by-shape" : "");
    return key;
}

static const struct conv_candidate *find(const struct field *field, const char *name)
{
    for (int i = 0; i < field->count; i++) {
        if (strcmp(field->at[i]->name, name) == 0)
            return field->at[i];
    }
    return NULL;
}

static rondo_status name_in_error(const struct conv_candidate *candidate,
                                  const struct choice_key *key, rondo_status status)
{
    if (status == RONDO_OK)
        return status;
    return rondo_fail(status, "while trying the kernel %s for %s: %s", candidate->name, key->job,
                      rondo_error_message());
}

static rondo_status drop_wrong(struct conv_trial *trial, const struct choice_key *key,
                               bool accumulate, struct field *field)
{
    TRY(name_in_error(field->at[0], key, conv_trial_expect(trial, field->at[0], accumulate)));
    int kept = 1;
    for (int i = 1; i < field->count; i++) {
        const struct conv_candidate *candidate = field->at[i];
        bool agrees = false;
        TRY(name_in_error(candidate, key, conv_trial_check(trial, candidate, &agrees)));
        if (agrees)
            field->at[kept++] = candidate;
        else
            rondo_log(RONDO_LOG_WARNING,
                      "the kernel %s disagrees with %s for %s on %s, so it will not be used there; "
                      "please report this",
                      candidate->name, field->at[0]->name, key->job, key->model);
    }
    field->count = kept;
    return RONDO_OK;
}

static rondo_status find_fastest_right(struct conv_trial *trial, const struct choice_key *key,
                                       struct field field, bool by_shape_alone,
                                       const struct conv_candidate **chosen)
{
    if (trial->pass == CONV_DGRAD)
        TRY(drop_wrong(trial, key, true, &field));
    TRY(drop_wrong(trial, key, false, &field));
    if (by_shape_alone) {
        *chosen = field.at[field.count - 1];
        return RONDO_OK;
    }
    double best = INFINITY;
    for (int i = 0; i < field.count; i++) {
        double seconds = 0;
        TRY(name_in_error(field.at[i], key, conv_time_candidate(trial, field.at[i], &seconds)));
        rondo_log(RONDO_LOG_DEBUG, "%s: %s takes %.1f us", key->job, field.at[i]->name,
                  1e6 * seconds);
        if (seconds < best) {
            best = seconds;
            *chosen = field.at[i];
        }
    }
    return RONDO_OK;
}

static rondo_status choose_by_trial(const struct conv_problem *problem, enum conv_pass pass,
                                    const struct choice_key *key, const struct field *field,
                                    const struct conv_candidate **chosen)
{
    struct conv_trial trial;
    rondo_status status = conv_trial_open(&trial, problem, pass, field->at, field->count);
    if (status == RONDO_ERROR_MEMORY) {
        /* The network is unlikely to fit either, and its own refusal will name a size that does. */
        rondo_log(RONDO_LOG_INFO,
                  "there is no room on the GPU to try kernels for %s, so it gets %s", key->job,
                  (*chosen)->name);
        return RONDO_OK;
    }
    if (status == RONDO_OK)
        status = find_fastest_right(&trial, key, *field, problem->device->by_shape_alone, chosen);
    conv_trial_close(&trial);
    if (status == RONDO_OK)
        choice_remember(key, (*chosen)->name);
    return status;
}

/* Keeps the plain candidate, and the one that is likeliest to be fast. */
static void narrow_by_shape(struct field *field)
{
    static const char *const preferred[] = {"depthwise", "mma_128x128", "mma_128x64", "mma_128x32",
                                            "cublas"};
    const struct conv_candidate *found = NULL;
    for (int i = 0; i < COUNT_OF(preferred) && !found; i++)
        found = find(field, preferred[i]);
    field->at[1] = found;
    field->count = found ? 2 : 1;
}

rondo_status conv_choose(const struct conv_problem *problem, enum conv_pass pass,
                         const struct conv_candidate *const *candidates,
                         const struct conv_candidate **chosen)
{
    struct field field = {0};
    for (int i = 0; candidates[i]; i++) {
        if (candidates[i]->applies(problem, pass))
            field.at[field.count++] = candidates[i];
    }
    const char *forced = problem->device->forced_kernel;
    const bool by_shape = problem->device->by_shape_alone && !forced[0];
    if (by_shape)
        narrow_by_shape(&field);
    const struct choice_key key = key_of(problem, pass);
    const struct conv_candidate *known =
        find(&field, forced[0] ? forced : choice_recall(&key).text);
    *chosen = known ? known : by_shape ? field.at[field.count - 1] : candidates[0];
    if (known || forced[0] || field.count < 2)
        return RONDO_OK;
    return choose_by_trial(problem, pass, &key, &field, chosen);
}
