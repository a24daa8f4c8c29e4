#include "cli/command.h"
#include "cli/compute.h"
#include "cli/launch.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS_AN_EPOCH = 1000, FEWEST_STEPS = 3, RISING_STEPS = 100 };
static const double target_seconds = 5;

/* The most memory that this process has had resident. getrusage would count its parent's too. */
static int64_t peak_resident_bytes(void)
{
    static const char key[] = "VmHWM:";
    FILE *file = fopen("/proc/self/status", "re");
    if (!file)
        return 0;
    int64_t kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) == 0)
            kibibytes = strtoll(line + strlen(key), NULL, 10);
    }
    fclose(file);
    return kibibytes * 1024;
}

/* Collective. Every rank gets the slowest one's time, and they leave together. */
static rondo_status time_steps(rondo_trainer *trainer, int64_t steps, const char *label,
                               double *seconds)
{
    progress_start(steps);
    const double started = seconds_now();
    for (int64_t step = 1; step <= steps; step++) {
        TRY(rondo_trainer_step(trainer));
        if (label)
            progress_update(step, label, "step %s", format_count(step).text);
    }
    TRY(rondo_trainer_wait(trainer));
    *seconds = launch_largest(seconds_now() - started);
    return RONDO_OK;
}

static rondo_status print_result(const struct session *session, int64_t steps, double seconds)
{
    const rondo_trainer_info *trainer = rondo_trainer_describe(session->trainer);
    const rondo_train_options *options = trainer->options;
    const double step_seconds = seconds / (double)steps;
    const double rate = (double)options->batch_size / step_seconds;
    const int64_t peak = (int64_t)launch_largest((double)peak_resident_bytes());
    const int64_t planned = (int64_t)launch_largest((double)trainer->memory_bytes);
    if (!session->settings->json) {
        print_line("%s images/s, %s ms a step over %s step%s; peak host memory %s a rank",
                   format_rate(rate).text, format_rate(1000 * step_seconds).text,
                   format_count(steps).text, plural(steps), format_memory(peak).text);
        return RONDO_OK;
    }
    const rondo_placement *placement = rondo_context_placement(session->context, 0);
    const bool bf16 = rondo_context_settings(session->context)->precision == RONDO_PRECISION_BF16;
    /* clang-format off */
    return print_json(json_pack("{sf sf sI sI sI ss sI sI si si ss ss ss}",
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
        "precision", bf16 ? "bf16" : "fp32",
        "transport", trainer->transport));
    /* clang-format on */
}

static rondo_status open_trainer(struct session *session)
{
    const struct settings *settings = session->settings;
    const struct shape *shape = &settings->shape;
    TRY(rondo_dataset_synthetic(STEPS_AN_EPOCH * settings->train.batch_size, shape->height,
                                shape->width, shape->channels, settings->classes, &session->data));
    TRY(session_open_model(session, true));
    /* The start of a run that has no end in sight. */
    rondo_train_options options = settings->train;
    options.steps = INT32_MAX;
    options.warmup_steps = RISING_STEPS;
    return session_open_trainer(session, &options);
}

static rondo_status bench_step(struct session *session)
{
    TRY(open_trainer(session));
    double seconds = 0;
    TRY(time_steps(session->trainer, session->settings->untimed_steps, NULL, &seconds));
    int64_t steps = session->settings->timed_steps;
    if (steps == 0) {
        TRY(time_steps(session->trainer, 1, NULL, &seconds));
        steps = llround(fmax(target_seconds / seconds, FEWEST_STEPS));
    }
    TRY(time_steps(session->trainer, steps, "timing", &seconds));
    return print_result(session, steps, seconds);
}

const struct command bench_step_command = {
    .name = "bench step",
    .bit = COMMAND_BENCH_STEP,
    .summary = "time training steps on random images",
    .usage = "--model NAME --shape HxWxC --classes K [OPTION...]",
    .description = "Times the very step that 'rondo train' takes, with its loader, all-reduce and "
                   "optimiser, on random images from memory. Prints images a second over all "
                   "ranks, and the largest peak memory of any rank.\n"
                   "  mpirun -np 8 rondo bench step --model resnet50 --shape 224x224x3 \\\n"
                   "      --classes 1000 --batch-size 2048",
    .run = bench_step,
};
