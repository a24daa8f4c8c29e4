#include "cli/options.h"

#include <float.h>

const struct settings default_settings = {
    .data = RONDO_DATASET_OPTIONS_INIT,
    .validation = RONDO_DATASET_OPTIONS_INIT,
    .pack = RONDO_PACK_OPTIONS_INIT,
    .context = RONDO_CONTEXT_OPTIONS_INIT,
    .train = RONDO_TRAIN_OPTIONS_INIT,
    .checkup = RONDO_CHECKUP_OPTIONS_INIT,
    .log_every = 50,
    .untimed_steps = 3,
};

enum {
    TRAINING = COMMAND_TRAIN | COMMAND_BENCH_STEP,
    MODELS = TRAINING | COMMAND_EVAL,
    COMPUTING = MODELS | COMMAND_DOCTOR,
    READING = COMMAND_TRAIN | COMMAND_EVAL | COMMAND_BENCH_LOADER,
    OPENING = READING | COMMAND_DOCTOR | COMMAND_INSPECT | COMMAND_PACK,
    DRAWING = COMMAND_BENCH_LOADER | COMMAND_INSPECT,
    ALL_COMMANDS = -1,
};

#define MANY 1e9 /* a bound on counts that keeps the product of two within 64 bits */

static const struct choice augmentations[] = {{"none", 0},
                                              {"crop", RONDO_AUGMENT_CROP},
                                              {"flip", RONDO_AUGMENT_FLIP},
                                              {"resized-crop", RONDO_AUGMENT_RESIZED_CROP},
                                              {"erase", RONDO_AUGMENT_ERASE},
                                              {0}};
static const struct choice layouts[] = {
    {"nhwc", RONDO_LAYOUT_NHWC}, {"nchw", RONDO_LAYOUT_NCHW}, {"ncwh", RONDO_LAYOUT_NCWH}, {0}};
static const struct choice last_batches[] = {
    {"drop", RONDO_LAST_BATCH_DROP}, {"keep", RONDO_LAST_BATCH_KEEP}, {0}};
static const struct choice optimizers[] = {{"sgd", RONDO_OPTIMIZER_SGD}, {0}};
static const struct choice schedules[] = {
    {"cosine", RONDO_SCHEDULE_COSINE}, {"constant", RONDO_SCHEDULE_CONSTANT}, {0}};
static const struct choice devices[] = {
    {"auto", RONDO_DEVICE_AUTO}, {"cpu", RONDO_DEVICE_CPU}, {"cuda", RONDO_DEVICE_CUDA}, {0}};
static const struct choice precisions[] = {
    {"fp32", RONDO_PRECISION_FP32}, {"bf16", RONDO_PRECISION_BF16}, {0}};
static const struct choice instruction_sets[] = {{"avx512", 0}, {"avx2", 0}, {"portable", 0}, {0}};
static const struct choice progress_styles[] = {{"auto", PROGRESS_AUTO},
                                                {"bar", PROGRESS_BAR},
                                                {"lines", PROGRESS_LINES},
                                                {"none", PROGRESS_NONE},
                                                {0}};

#define FIELD(value_type, member) .type = &(value_type), .offset = offsetof(struct settings, member)

/* One option a paragraph, in the order of --help. */
/* clang-format off */
const struct option_row option_table[] = {
    {.help = "Data"},
    {"data", "PATH", "a folder of shards, one HDF5 file, or FILE:/path",
     FIELD(path_value, data.path), READING, .required = READING},
    {"data", "PATH", "training data, for every rank to check and read",
     FIELD(path_value, data.path), COMMAND_DOCTOR},
    {"val", "PATH", "validation data, scored after each epoch and at the end",
     FIELD(path_value, validation.path), COMMAND_TRAIN, .excludes = "val-split"},
    {"val-split", "FRACTION", "hold out this share of the data for validation, chosen by --seed",
     FIELD(real_value, val_split), COMMAND_TRAIN, .excludes = "val",
     .limits = {0, 1, .above_min = true, .below_max = true}},
    {"size", "N|HxW", "the network's input, to which images are resized",
     FIELD(size_value, size), OPENING, .fallback = "their own, or 224 if they differ"},
    {"channels", "1|3", "decode photos as grey or as RGB",
     FIELD(integer_value, data.photo_shape[2]), OPENING, .limits = {1, 3},
     .fallback = "1 if all are grey"},
    {"samples", "N", "samples to read",
     FIELD(integer_value, samples), COMMAND_BENCH_LOADER, .limits.min = 1, .fallback = "one epoch"},
    {"shape", "HxWxC", "the images' height, width and channels",
     FIELD(shape_value, shape), COMMAND_BENCH_STEP, .required = COMMAND_BENCH_STEP},
    {"classes", "K", "the number of classes",
     FIELD(integer_value, classes), COMMAND_BENCH_STEP, .required = COMMAND_BENCH_STEP,
     .limits = {1, MANY}},
    {"mean", "X,...", "subtracted from each channel, after uint8 pixels are divided by 255",
     FIELD(numbers_value, mean), COMMAND_TRAIN | COMMAND_EVAL, .limits.min = -FLT_MAX,
     .fallback = "the weights' own, or measured on the training data"},
    {"std", "X,...", "what each channel is then divided by",
     FIELD(numbers_value, std), COMMAND_TRAIN | COMMAND_EVAL, .limits.above_min = true,
     .fallback = "as for --mean"},
    {"augment", "LIST", "random changes to training images",
     FIELD(set_value, train.augment), TRAINING | DRAWING,
     .limits.choices = augmentations},
    {"seed", "N", "of the order, the augmentation and the initial weights",
     FIELD(integer_value, train.seed), TRAINING | DRAWING},
    {"no-shuffle", NULL, "take samples in the order of the files",
     FIELD(off_switch_value, train.shuffle), COMMAND_TRAIN | DRAWING},
    {"cache", "BYTES", "memory on each rank for the unpacked chunks of compressed data",
     FIELD(bytes_value, data.cache_bytes), READING | COMMAND_INSPECT,
     .fallback = "1G, if memory allows", .per_rank = true},
    {"stage", "DIR", "copy the data to this folder on each host's own disk, and read it there",
     FIELD(path_value, data.stage), READING},

    {.help = "Where a file's shapes do not say"},
    {"labels", "FILE:/path", "the labels' array",
     FIELD(path_value, data.labels), OPENING},
    {"val-labels", "FILE:/path", "the same for --val",
     FIELD(path_value, validation.labels), COMMAND_TRAIN},
    {"layout", NULL, "the order of the images' axes; ncwh is MATLAB's",
     FIELD(choice_value, data.layout), OPENING, .limits.choices = layouts},
    {"shape", "HxWxC", "of images that are stored as flat rows",
     FIELD(shape_value, shape), OPENING},
    {"label-base", "0|1", "the first class's label",
     FIELD(integer_value, data.label_base), OPENING, .limits = {0, 1}},

    {.help = "Model"},
    {"model", "NAME", "the network",
     FIELD(name_value, model), MODELS, .required = COMMAND_BENCH_STEP,
     .limits.names = rondo_resnet_name, .fallback = "the weights' own"},
    {"weights", "FILE", "a safetensors file, from rondo or from PyTorch",
     FIELD(path_value, weights), COMMAND_EVAL, .required = COMMAND_EVAL},
    {"init", "FILE", "start from the weights in this safetensors file",
     FIELD(path_value, weights), COMMAND_TRAIN},

    {.help = "Length and batches"},
    {"epochs", "N", "the length of the run",
     FIELD(integer_value, train.epochs), COMMAND_TRAIN, .limits = {1, MANY}, .excludes = "steps"},
    {"steps", "N", "the length of the run, in place of --epochs",
     FIELD(integer_value, train.steps), COMMAND_TRAIN, .limits = {1, MANY}, .excludes = "epochs"},
    {"steps", "N", "steps to time",
     FIELD(integer_value, timed_steps), COMMAND_BENCH_STEP, .limits = {1, MANY},
     .fallback = "those that fill about 5 seconds"},
    {"warmup-steps", "N", "steps to take before timing",
     FIELD(integer_value, untimed_steps), COMMAND_BENCH_STEP, .limits = {1, MANY}},
    {"batch-size", "N", "the global batch: samples in one step, over all ranks",
     FIELD(integer_value, train.batch_size), TRAINING | COMMAND_BENCH_LOADER, .limits = {1, MANY}},
    {"batch-size", "N", "samples that each rank scores at a time",
     FIELD(integer_value, eval_batch), COMMAND_EVAL, .limits = {1, MANY},
     .fallback = "a size that fits"},
    {"micro-batch", "N", "samples computed at a time, and over which batch norm takes statistics",
     FIELD(integer_value, train.micro_batch), TRAINING, .limits = {1, MANY},
     .fallback = "batch / ranks, rounded up"},
    {"last-batch", NULL, "what becomes of an epoch's short tail",
     FIELD(choice_value, train.last_batch), COMMAND_TRAIN, .limits.choices = last_batches},

    {.help = "Optimiser"},
    {"optimizer", NULL, "the update rule, with PyTorch's arithmetic",
     FIELD(choice_value, train.optimizer), TRAINING, .limits.choices = optimizers},
    {"lr", "X", "the learning rate after warm-up",
     FIELD(real_value, train.lr), TRAINING},
    {"momentum", "X", "SGD's momentum",
     FIELD(real_value, train.momentum), TRAINING, .limits = {0, 1, .below_max = true}},
    {"weight-decay", "X", "applies to every parameter",
     FIELD(real_value, train.weight_decay), TRAINING},
    {"schedule", NULL, "of the learning rate after warm-up",
     FIELD(choice_value, train.schedule), COMMAND_TRAIN, .limits.choices = schedules},
    {"warmup-steps", "N", "steps over which the rate rises to --lr",
     FIELD(integer_value, train.warmup_steps), COMMAND_TRAIN, .limits = {0, MANY},
     .fallback = "5% of the run"},

    {.help = "Output"},
    {"out", "RUN", "the run folder, which must not hold a run already",
     FIELD(path_value, out), COMMAND_TRAIN, .required = COMMAND_TRAIN},
    {"out", "DIR", "the folder for the shards",
     FIELD(path_value, out), COMMAND_PACK, .required = COMMAND_PACK},
    {"overwrite", NULL, "replace the shards of an earlier pack, once the new ones are whole",
     FIELD(switch_value, pack.overwrite), COMMAND_PACK},
    {"shard-samples", "N", "the most samples in a shard",
     FIELD(integer_value, pack.shard_samples), COMMAND_PACK, .limits = {1, MANY},
     .fallback = "those that make about 128 MiB"},
    {"max-side", "N", "shrink photos whose longer side has more pixels than this",
     FIELD(integer_value, pack.max_side), COMMAND_PACK, .limits = {1, MANY}},
    {"skip-unreadable", NULL, "leave out photos that cannot be read, and name them",
     FIELD(switch_value, pack.skip_unreadable), COMMAND_PACK},
    {"classes-from", "PATH", "add the classes of this packed data to the folder's own",
     FIELD(path_value, pack.classes_from), COMMAND_PACK},
    {"sheet", "FILE.png", "write a contact sheet of samples and their labels",
     FIELD(path_value, sheet), COMMAND_INSPECT},
    {"samples", "N", "samples on the sheet",
     FIELD(integer_value, samples), COMMAND_INSPECT, .limits = {1, 1024}, .fallback = "64"},
    {"log-every", "N", "steps between records in metrics.jsonl",
     FIELD(integer_value, log_every), COMMAND_TRAIN, .limits = {1, MANY}},

    {.help = "Device"},
    {"device", NULL, "auto takes a GPU if there is one",
     FIELD(choice_value, context.device), COMPUTING, .limits.choices = devices, .per_rank = true},
    {"precision", NULL, "of activations",
     FIELD(choice_value, context.precision), COMPUTING, .limits.choices = precisions,
     .fallback = "bf16 on a GPU that has it, else fp32"},
    {"threads", "N", "threads of each rank",
     FIELD(int_value, context.threads), COMPUTING | COMMAND_PACK | COMMAND_BENCH_LOADER,
     .limits = {1, 4096}, .fallback = "its share of the cores that it may use", .per_rank = true},
    {"isa", NULL, "the CPU kernels' instruction set",
     FIELD(name_value, context.isa), COMPUTING, .limits.choices = instruction_sets,
     .fallback = "the widest that runs", .per_rank = true},
    {"kernel", "NAME", "use this convolution kernel wherever it applies",
     FIELD(text_value, context.kernel), MODELS, .fallback = "the fastest", .per_rank = true},
    {"no-cuda-graphs", NULL, "launch each GPU kernel by itself",
     FIELD(off_switch_value, context.cuda_graphs), MODELS, .per_rank = true},

    {.help = "Communication"},
    {"wire", NULL, "the precision of gradients between GPUs",
     FIELD(choice_value, train.wire), TRAINING, .limits.choices = precisions, .fallback = "fp32"},
    {"bucket-bytes", "N", "bytes of gradients in one all-reduce",
     FIELD(integer_value, train.bucket_bytes), TRAINING, .limits.min = 4,
     .fallback = "a size that suits the transport"},
    {"timeout", "SECONDS", "end the job when a step waits this long for another rank",
     FIELD(real_value, train.timeout), TRAINING, .limits.above_min = true},
    {"timeout", "SECONDS", "give up when the all-reduce waits this long for another rank",
     FIELD(real_value, checkup.timeout), COMMAND_DOCTOR, .limits.above_min = true},
    {"bytes", "BYTES", "the size of the all-reduce",
     FIELD(bytes_value, checkup.bytes), COMMAND_DOCTOR, .limits.min = 4},
    {"seconds", "X", "about how long each measurement lasts",
     FIELD(real_value, checkup.seconds), COMMAND_DOCTOR, .limits = {0, 600, .above_min = true}},

    {.help = "General"},
    {"config", "FILE", "options as a JSON object, keyed by flag name without the dashes; flags win",
     FIELD(text_value, config), ALL_COMMANDS, .per_rank = true},
    {"json", NULL, "end standard output with the result as one JSON object",
     FIELD(switch_value, json), ALL_COMMANDS, .per_rank = true},
    {"progress", NULL, "how standard error shows progress",
     FIELD(choice_value, progress), ALL_COMMANDS, .limits.choices = progress_styles,
     .fallback = "a bar on a terminal, else lines", .per_rank = true},
    {"verbose", NULL, "explain choices, and show every rank's remarks",
     FIELD(switch_value, verbose), ALL_COMMANDS, .per_rank = true},
};
/* clang-format on */

const int option_count = sizeof option_table / sizeof *option_table;
