#include "cli/commands/bench/profile.h"
#include "cli/job/launch.h"
#include "cli/job/session.h"
#include "cli/job/stop.h"
#include "cli/job/supervisor.h"
#include "cli/options/arguments.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/metrics_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* The share of the running averages that each step keeps: they span about 20 steps. */
static const double decay = 0.95;

/* Waiting for input earns advice above this share of the time, once it has been watched so long. */
static const double starved_share = 0.1, starved_seconds = 20;

struct watcher {
    const struct session *session;
    const char *advice; /* on reading the data faster; NULL once given */
    int64_t steps, epochs;
    int64_t taken; /* steps, by this job */
    rondo_progress latest;
    double loss, images, seconds; /* decaying sums; the loss is weighted by images */
    int64_t scored;               /* samples of the latest evaluation */
};

static double input_wait_share(const rondo_progress *progress)
{
    return progress->seconds > 0 ? progress->input_wait_seconds / progress->seconds : 0;
}

static void advise_if_starved(struct watcher *watcher, const rondo_progress *progress)
{
    const double share = input_wait_share(progress);
    if (watcher->advice && progress->seconds > starved_seconds && share > starved_share) {
        rondo_log(RONDO_LOG_WARNING, "%.0f%% of the time goes to waiting for input; %s",
                  100 * share, watcher->advice);
        watcher->advice = NULL;
    }
}

static void watch(const rondo_progress *progress, const rondo_scores *scores, void *user)
{
    struct watcher *watcher = user;
    const struct short_text epoch =
        format_short("epoch %" PRId64 "/%" PRId64, progress->epoch, watcher->epochs);
    if (scores) {
        watcher->scored = scores->samples;
        print_line("%s  step %" PRId64 "  validation %s", epoch.text, progress->step,
                   format_metrics(watcher->session->model).text);
        return;
    }
    const double images = (double)(progress->images - watcher->latest.images);
    if (images == 0) /* a GPU has yet to finish a step */
        return;
    if (watcher->taken++ == 0)
        progress_skip(progress->step - 1);
    watcher->loss = decay * watcher->loss + images * progress->loss;
    watcher->images = decay * watcher->images + images;
    watcher->seconds = decay * watcher->seconds + progress->seconds - watcher->latest.seconds;
    watcher->latest = *progress;
    advise_if_starved(watcher, progress);
    progress_update(progress->step, epoch.text, "loss %.4f  %s images/s",
                    watcher->loss / watcher->images,
                    format_rate(watcher->images / watcher->seconds).text);
}

/* The settings with every choice that was left to the library filled in. */
static struct settings settings_in_force(const struct session *session)
{
    const rondo_model_info *model = rondo_model_describe(session->model);
    struct settings settings = *session->settings;
    if (settings.model && !rondo_is_onnx_path(settings.model)) /* else its file defines it */
        settings.model = model->name;
    settings.profile.trace = NULL; /* or a run from this config would overwrite it */
    settings.mean = (struct numbers){model->mean, model->channels};
    settings.std = (struct numbers){model->std, model->channels};
    if (model->task != RONDO_TASK_CLASSIFY) {
        settings.data.task = model->task;
        settings.loss = model->loss;
    }
    if (model->target_mean) {
        settings.target_mean = (struct numbers){model->target_mean, model->classes};
        settings.target_std = (struct numbers){model->target_std, model->classes};
    }
    settings.context = *rondo_context_settings(session->context);
    settings.train = *rondo_trainer_describe(session->trainer)->options;
    /* The run's length stays in the unit that it was given in. */
    if (session->settings->train.steps)
        settings.train.epochs = 0;
    else
        settings.train.steps = 0;
    return settings;
}

static const char *stop_reason(void *user)
{
    return stop_signal_name();
}

static void give_up(const char *message, void *user)
{
    launch_give_up(message);
}

/* Whichever rank is 0 now speaks for the job. */
static void follow_group(void *user)
{
    const struct session *session = ((const struct watcher *)user)->session;
    const struct settings *settings = session->settings;
    console_open(rondo_group_rank(session->group), settings->progress, settings->verbose);
    supervisor_beat(rondo_group_rank(session->group), settings->train.timeout);
}

static rondo_status run_steps(struct session *session, struct watcher *watcher)
{
    const struct settings settings = settings_in_force(session);
    char *config = NULL;
    TRY(config_write(&train_command, &settings, &config));
    rondo_run_options options = settings.run;
    options.folder = settings.out;
    options.config_json = config;
    options.validation = session->validation;
    if (options.max_seconds > 0) /* counted from the start of the process */
        options.max_seconds = fmax(1e-9, options.max_seconds - stop_seconds_passed());
    options.stop_reason = stop_reason;
    options.stalled = give_up;
    options.report = watch;
    options.shrunk = follow_group;
    options.user = watcher;
    supervisor_adjust(&options);
    progress_start(watcher->steps);
    const rondo_status status = rondo_trainer_run(session->trainer, &options);
    free(config);
    return status;
}

static rondo_status print_result(const struct session *session, const struct watcher *watcher,
                                 double seconds)
{
    const rondo_progress *progress = rondo_trainer_progress(session->trainer);
    const double rate = progress->images ? (double)progress->images / progress->seconds : 0;
    const int64_t steps = watcher->taken;
    if (session->settings->json) {
        json_t *result = json_pack("{sIsfsfsfsf}", "step", (json_int_t)progress->step, "loss",
                                   progress->loss, "seconds", seconds, "images_per_second", rate,
                                   "input_wait", input_wait_share(progress));
        if (progress->split.steps > 0) {
            const rondo_time_split mean = split_mean(&(rondo_time_split){0}, &progress->split);
            json_object_set_new(result, "split", split_to_json(&mean));
        }
        if (watcher->scored > 0)
            json_object_set_new(result, "eval", metrics_to_json(session->model, watcher->scored));
        return print_json(result);
    }
    if (steps == 0)
        return RONDO_OK;
    if (rondo_group_size(session->group) > 1)
        print_note("%s", format_split(&progress->split).text);
    print_line("%s step%s in %s, %s images/s, %.0f%% waiting for input; the run is in %s",
               format_count(steps).text, plural(steps), format_duration(seconds).text,
               format_rate(rate).text, 100 * input_wait_share(progress),
               show_text(session->settings->out).text);
    if (progress->step == session->settings->run.stop_after && progress->step < watcher->steps)
        print_note("stopped by --stop-after, with a checkpoint; --resume continues the run");
    return RONDO_OK;
}

static rondo_status recall_run(struct session *session)
{
    const int64_t channels = rondo_dataset_describe(session->data)->channels;
    struct recalled *recalled = &session->recalled;
    TRY(ALLOCATE(&recalled->mean, channels));
    TRY(ALLOCATE(&recalled->std, channels));
    return rondo_run_recall(session->settings->out, session->group, channels, recalled->mean,
                            recalled->std, &recalled->micro_batch);
}

static rondo_status open_trainer(struct session *session)
{
    if (session->settings->run.resume)
        TRY(recall_run(session));
    TRY(session_open_model(session, true));
    rondo_train_options options = session->settings->train;
    if (options.micro_batch == 0)
        options.micro_batch = session->recalled.micro_batch;
    TRY(session_open_trainer(session, &options));
    const rondo_profile_options *profile = &session->settings->profile;
    return profile->trace ? rondo_trainer_profile(session->trainer, profile) : RONDO_OK;
}

static rondo_status train(struct session *session)
{
    const struct settings *settings = session->settings;
    if (!settings->model && !settings->weights)
        return REFUSE("'rondo train' needs --model NAME: the network, such as resnet18");
    if (settings->weights && settings->zero_init_residual)
        TRY(session_refuse_flags(session, FLAGS("zero-init-residual"), "with --init"));
    TRY(session_open_data(session, RONDO_DATA_TRAINING));
    TRY(rondo_group_set_timeout(session->group, settings->train.timeout)); /* --stage lifts it */
    TRY(open_trainer(session));

    const rondo_trainer_info *trainer = rondo_trainer_describe(session->trainer);
    const int64_t steps = trainer->options->steps;
    const rondo_dataset_info *data = rondo_dataset_describe(session->data);
    struct watcher watcher = {.session = session,
                              .advice = data->advice,
                              .steps = steps,
                              .epochs = (steps - 1) / trainer->steps_per_epoch + 1};
    const struct short_text crops = format_short(" in %s crops", format_count(data->samples).text);
    print_note("%s sample%s%s, %s step%s an epoch, %s in all",
               format_count(data->whole_samples).text, plural(data->whole_samples),
               data->samples != data->whole_samples ? crops.text : "",
               format_count(trainer->steps_per_epoch).text, plural(trainer->steps_per_epoch),
               format_count(steps).text);
    const double started = clock_seconds();
    const rondo_status status = run_steps(session, &watcher);
    if (status == RONDO_INTERRUPTED)
        print_note("%s", rondo_error_message());
    else
        TRY(status);
    TRY(print_result(session, &watcher, clock_seconds() - started));
    return status;
}

const struct command train_command = {
    .name = "train",
    .bit = COMMAND_TRAIN,
    .summary = "train a network",
    .usage = "--data PATH [--val PATH] --model NAME --out RUN [OPTION...]",
    .description =
        "Trains on all ranks together, and writes model.safetensors, metrics.jsonl, config.json "
        "and status.json into the folder RUN. The images' size, the task and the classes come from "
        "the "
        "data. With the same --micro-batch, any number of ranks does the same arithmetic.\n"
        "  mpirun -np 8 rondo train --data shards/train --val shards/val \\\n"
        "      --model resnet20 --augment crop,flip --epochs 30 --out runs/a",
    .stops_on_signal = true,
    .run = train,
};
