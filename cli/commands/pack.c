#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/memory.h"

static void show_progress(const rondo_pack_progress *progress, void *user)
{
    rondo_pack_progress *latest = user;
    if (latest->total == 0)
        progress_start(progress->total);
    *latest = *progress;
    progress_update(progress->samples, "packing", "%s of %s images",
                    format_count(progress->samples).text, format_count(progress->total).text);
}

static rondo_status run(struct session *session)
{
    const struct settings *settings = session->settings;
    const rondo_dataset_options reading = session_data_options(session);
    rondo_pack_progress done = {0};
    rondo_pack_options options = settings->pack;
    options.inputs = settings->operands;
    options.input_count = settings->operand_count;
    options.out = settings->out;
    options.reading = &reading;
    options.report = show_progress;
    options.user = &done;
    TRY(session_count_threads(session, &options.threads));
    TRY(rondo_pack(&options, session->group));
    progress_stop();

    const int64_t packed = done.samples - done.skipped;
    print_line("packed %s image%s into %s shard%s (%s) in %s", format_count(packed).text,
               plural(packed), format_count(done.shards).text, plural(done.shards),
               format_bytes(done.bytes).text, show_text(settings->out).text);
    if (done.skipped)
        print_line("skipped %s unreadable file%s", format_count(done.skipped).text,
                   plural(done.skipped));
    if (!settings->json)
        return RONDO_OK;
    return print_json(json_pack("{sI sI sI sI}", "samples", (json_int_t)packed, "skipped",
                                (json_int_t)done.skipped, "shards", (json_int_t)done.shards,
                                "bytes", (json_int_t)done.bytes));
}

const struct command pack_command = {
    .name = "pack",
    .bit = COMMAND_PACK,
    .summary = "make HDF5 shards of image files, NumPy, IDX, CIFAR or other HDF5 files",
    .usage = "IMAGE_FOLDER --out DIR\n"
             "IMAGE_FOLDER --labels FILE.csv --out DIR\n"
             "IMAGE_FOLDER --masks FOLDER --out DIR\n"
             "IMAGES.idx[.gz] LABELS.idx[.gz] --out DIR\n"
             "CIFAR.bin... --out DIR\n"
             "FILE.h5[:/path] --out DIR\n"
             "FILE.npz[:key] --out DIR\n"
             "X.npy --labels Y.npy --out DIR",
    .description =
        "Writes shards that train reads at full speed, on all ranks and threads. They appear in "
        "DIR only once all are whole.\n"
        "IMAGE_FOLDER holds one folder of image files for each class. Classes are numbered in byte "
        "order of name, and the files stay compressed. Pack training and validation data "
        "apart: train matches their classes by name.\n"
        "With --labels, a table names the files and gives their targets: numbers, columns of 0 and "
        "1, class names, or lists of them.\n"
        "With --masks, each image has a file of class numbers, palette indices or colours, or for "
        "a field, a TIFF of floats.",
    .min_operands = 1,
    .max_operands = 256,
    .run = run,
};
