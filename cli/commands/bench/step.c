#include "cli/commands/bench/machine.h"
#include "cli/commands/bench/profile.h"
#include "cli/job/launch.h"
#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/clock.h"
#include "util/memory.h"

#include <math.h>

enum { STEPS_AN_EPOCH = 1000, FEWEST_STEPS = 3, RISING_STEPS = 100 };
static const double target_seconds = 5;

struct timing {
    int64_t steps;
    double seconds;         /* by the slowest rank's clock */
    rondo_time_split split; /* of a mean step */
};

/* Collective, and the ranks leave together. */
static rondo_status time_steps(rondo_trainer *trainer, int64_t steps, const char *label,
                               struct timing *timing)
{
    const rondo_time_split before = rondo_trainer_progress(trainer)->split;
    progress_start(steps);
    const double started = clock_seconds();
    for (int64_t step = 1; step <= steps; step++) {
        TRY(rondo_trainer_step(trainer));
        if (label)
            progress_update(step, label, "step %s", format_count(step).text);
    }
    TRY(rondo_trainer_wait(trainer));
    *timing = (struct timing){steps, launch_largest(clock_seconds() - started),
                              split_mean(&before, &rondo_trainer_progress(trainer)->split)};
    return RONDO_OK;
}

/* As stored; random images count as raw bytes. */
static double sample_bytes(const rondo_dataset_info *data)
{
    return data->file_bytes > 0
               ? (double)data->file_bytes / (double)data->samples
               : (double)(data->depth * data->height * data->width * data->channels);
}

static rondo_status print_result(const struct session *session, const struct timing *timing,
                                 int64_t peak, const struct machine_limits *limits)
{
    const int64_t steps = timing->steps;
    const rondo_trainer_info *trainer = rondo_trainer_describe(session->trainer);
    const rondo_train_options *options = trainer->options;
    const double step_seconds = timing->seconds / (double)steps;
    const double rate = (double)options->batch_size / step_seconds;
    const double moved = trainer->bytes_moved_per_image;
    const int64_t planned = (int64_t)launch_largest((double)trainer->memory_bytes);
    if (!session->settings->json) {
        if (limits)
            print_layer_table(session->trainer, limits);
        if (moved > 0)
            print_line("the kernels move %s MB an image, at %s GB/s a GPU",
                       format_rate(moved / 1e6).text,
                       format_rate(moved * rate / rondo_group_size(session->group) / 1e9).text);
        print_line("%s", format_split(&timing->split).text);
        print_line("%s images/s, %s ms a step over %s step%s; peak host memory %s a rank",
                   format_rate(rate).text, format_rate(1000 * step_seconds).text,
                   format_count(steps).text, plural(steps), format_bytes(peak).text);
        return RONDO_OK;
    }
    const rondo_placement *placement = rondo_context_placement(session->context, 0);
    const rondo_precision precision = rondo_context_settings(session->context)->precision;
    /* clang-format off */
    json_t *result = json_pack("{sf sf sI sI sI ss sI sI si si ss ss ss so sf sf}",
        "images_per_second", rate,
        "seconds_per_step", step_seconds,
        "steps", (json_int_t)steps,
        "peak_memory_bytes", (json_int_t)peak,
        "device_memory_bytes", (json_int_t)planned,
        "model", session->settings->model,
        "batch_size", (json_int_t)options->batch_size,
        "micro_batch", (json_int_t)options->micro_batch,
        "ranks", rondo_group_size(session->group),
        "threads", placement->threads,
        "device", placement->device,
        "precision", rondo_precision_name(precision),
        "transport", trainer->transport,
        "split", split_to_json(&timing->split),
        "borrowed_seconds", timing->split.borrowed,
        "sample_bytes", sample_bytes(rondo_dataset_describe(session->data)));
    /* clang-format on */
    add_machine_to_json(session, result);
    if ((moved > 0 &&
         json_object_set_new(result, "bytes_moved_per_image", json_real(moved)) != 0) ||
        (limits && add_profile_to_json(session->trainer, limits, result) != RONDO_OK)) {
        json_decref(result);
        return OUT_OF_MEMORY();
    }
    return print_json(result);
}

/* Unless told, a U-Net segments. */
static rondo_task random_task(const struct settings *settings)
{
    if (settings->data.task)
        return settings->data.task;
    return strncmp(settings->model, "unet", strlen("unet")) == 0 ? RONDO_TASK_SEGMENT
                                                                 : RONDO_TASK_CLASSIFY;
}

/* Unless told, a classification has CIFAR-10's or ImageNet's, as the images' size suggests. */
static int64_t random_classes(const struct settings *settings, rondo_task task)
{
    enum { SMALL_SIDE = 64, FEW_CLASSES = 10, MANY_CLASSES = 1000 };
    if (settings->classes)
        return settings->classes;
    if (task != RONDO_TASK_CLASSIFY && task != RONDO_TASK_MULTI_LABEL)
        return task == RONDO_TASK_SEGMENT ? 2 : 1;
    const bool small = settings->shape.height < SMALL_SIDE && settings->shape.width < SMALL_SIDE;
    return small ? FEW_CLASSES : MANY_CLASSES;
}

static rondo_status open_data(struct session *session)
{
    const struct settings *settings = session->settings;
    const struct shape *shape = &settings->shape;
    if (settings->data.path)
        return session_open_data(session, RONDO_DATA_TRAINING);
    if (!shape->height)
        return REFUSE("'rondo bench step' needs --shape HxWxC for random images, or --data PATH");
    if (settings->size.height)
        return REFUSE("--size resizes the images of --data; random ones take --shape");
    rondo_array_options random = RONDO_ARRAY_OPTIONS_INIT;
    random.samples = STEPS_AN_EPOCH * settings->train.batch_size;
    random.spatial_dims = shape->spatial_dims;
    random.depth = shape->spatial_dims == 3 ? shape->depth : 0;
    random.height = shape->height;
    random.width = shape->width;
    random.channels = shape->channels;
    random.task = random_task(settings);
    random.classes = random_classes(settings, random.task);
    return rondo_dataset_synthetic_as(&random, &session->data);
}

static rondo_status open_trainer(struct session *session)
{
    const struct settings *settings = session->settings;
    TRY(open_data(session));
    TRY(session_open_model(session, true));
    /* The start of a run that has no end in sight. */
    rondo_train_options options = settings->train;
    options.steps = INT32_MAX;
    options.warmup_steps = RISING_STEPS;
    return session_open_trainer(session, &options);
}

/* Collective. */
static rondo_status warm_up(const struct session *session, int64_t *steps_to_time)
{
    struct timing timing;
    TRY(time_steps(session->trainer, session->settings->untimed_steps, NULL, &timing));
    *steps_to_time = session->settings->timed_steps;
    if (*steps_to_time > 0)
        return RONDO_OK;
    TRY(time_steps(session->trainer, 1, NULL, &timing));
    *steps_to_time = llround(fmax(target_seconds / timing.seconds, FEWEST_STEPS));
    return RONDO_OK;
}

/* Collective. In steps of their own, since a GPU runs them without CUDA graphs. */
static rondo_status profile_steps(const struct session *session, int64_t most)
{
    rondo_profile_options options = session->settings->profile;
    options.skip = 0;
    options.steps = options.steps < most ? options.steps : most;
    TRY(rondo_trainer_profile(session->trainer, &options));
    struct timing unused;
    return time_steps(session->trainer, options.steps, "profiling", &unused);
}

static rondo_status bench_step(struct session *session)
{
    const struct settings *settings = session->settings;
    TRY(open_trainer(session));
    int64_t steps = 0;
    TRY(warm_up(session, &steps));
    if (settings->profiles || settings->profile.trace)
        TRY(profile_steps(session, steps));
    struct timing timing;
    TRY(time_steps(session->trainer, steps, "timing", &timing));
    const int64_t peak = (int64_t)launch_largest((double)peak_resident_bytes());
    struct machine_limits limits;
    if (settings->profiles)
        TRY(measure_limits(session, &limits));
    return print_result(session, &timing, peak, settings->profiles ? &limits : NULL);
}

const struct command bench_step_command = {
    .name = "bench step",
    .bit = COMMAND_BENCH_STEP,
    .summary = "time training steps, and show where the time goes",
    .usage = "--model NAME --shape HxWxC [OPTION...]\n"
             "--model NAME --data PATH [OPTION...]",
    .description =
        "Times the very step that 'rondo train' takes, with its loader, all-reduce and "
        "optimiser, on random images from memory or on --data. Prints images a second over all "
        "ranks, where the time goes, and the largest peak memory of any rank.\n"
        "  mpirun -np 8 rondo bench step --model resnet50 --shape 224x224x3 \\\n"
        "      --batch-size 2048\n"
        "  rondo bench step --model resnet18 --task regress --shape 64x64x64x4",
    .run = bench_step,
};
