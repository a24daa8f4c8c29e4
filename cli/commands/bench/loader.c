#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/clock.h"
#include "util/sample_shape.h"

static rondo_status run(struct session *session)
{
    rondo_draw_options options = session_draw_options(session);
    TRY(session_count_threads(session, &options.threads));
    const double start = clock_seconds();
    TRY(session_open_data(session, RONDO_DATA_TRAINING));
    const double open_seconds = clock_seconds() - start;
    const rondo_dataset_info *info = rondo_dataset_describe(session->data);
    if (!session->settings->samples)
        options.samples = info->samples;
    double seconds = 0;
    TRY(rondo_dataset_time_loader(session->data, &options, &seconds));

    const int ranks = rondo_group_size(session->group);
    const double rate = (double)options.samples / seconds;
    const double bytes = rate * (double)(info->height * info->width * info->channels) *
                         (info->pixel_type == RONDO_PIXEL_UINT8 ? 1 : 4);
    print_line("%s images/s (%.2f GB/s): %s images of %s in %.2f s, on %d rank%s of %d thread%s",
               format_rate(rate).text, bytes / 1e9, format_count(options.samples).text,
               format_sample_shape(info).text, seconds, ranks, plural(ranks), (int)options.threads,
               plural(options.threads));
    if (!session->settings->json)
        return RONDO_OK;
    return print_json(json_pack("{sf sf sI sf sf si sI}", "images_per_second", rate,
                                "bytes_per_second", bytes, "samples", (json_int_t)options.samples,
                                "seconds", seconds, "open_seconds", open_seconds, "ranks", ranks,
                                "threads", (json_int_t)options.threads));
}

const struct command bench_loader_command = {
    .name = "bench loader",
    .bit = COMMAND_BENCH_LOADER,
    .summary = "time the loader alone",
    .usage = "--data PATH [--size N] [--augment LIST] [--samples N]",
    .description =
        "Reads batches as train does, and drops each once it is ready in memory. It cycles through "
        "the data, decoding image files afresh each time, unless --cache-decoded has them from a "
        "first pass that is not timed. With --input-device gpu it times only the host's part, "
        "decoding included, and needs no GPU. If the rate is below that of 'rondo bench step', "
        "training will wait for input.",
    .run = run,
};
