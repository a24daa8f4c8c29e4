#include "cli/options/options.h"

#include "util/numeric.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const struct settings default_settings = {
    .data = RONDO_DATASET_OPTIONS_INIT,
    .validation = RONDO_DATASET_OPTIONS_INIT,
    .pack = RONDO_PACK_OPTIONS_INIT,
    .context = RONDO_CONTEXT_OPTIONS_INIT,
    .train = RONDO_TRAIN_OPTIONS_INIT,
    .checkup = RONDO_CHECKUP_OPTIONS_INIT,
    .predict = RONDO_PREDICT_OPTIONS_INIT,
    .run = RONDO_RUN_OPTIONS_INIT,
    .serve = SERVE_OPTIONS_INIT,
    .ignore_label = NO_LABEL,
    .mistakes = 10,
    .untimed_steps = 3,
    .scale = {.modes = SCALE_WEAK | SCALE_STRONG, .repeats = 3, .job_timeout = 900},
    .profile = RONDO_PROFILE_OPTIONS_INIT,
    .allreduce = {sizeof(rondo_allreduce_options), .seconds = 0.25, .timeout = 600},
    .max_bytes = 64 << 20,
    .plan = {.rate_ranks = 1, .latency_microseconds = -1},
    .load = {.name = "model", .seconds = 5, .timeout = 60, .connections = 900},
};

enum {
    TIMING = COMMAND_BENCH_STEP | COMMAND_SCALE,
    TRAINING = COMMAND_TRAIN | TIMING,
    SCORING = COMMAND_EVAL | COMMAND_PREDICT,
    LOADING = SCORING | COMMAND_EXPORT | COMMAND_SERVE,
    MODELS = TRAINING | SCORING | COMMAND_BENCH_INFER | COMMAND_SERVE,
    COMPUTING = MODELS | COMMAND_DOCTOR,
    READING = TRAINING | SCORING | COMMAND_BENCH_LOADER,
    OPENING = READING | COMMAND_DOCTOR | COMMAND_INSPECT | COMMAND_PACK,
    DRAWING = COMMAND_BENCH_LOADER | COMMAND_INSPECT,
    ALL_COMMANDS = -1,
};

#define MANY 1e9 /* a bound on counts that keeps the product of two within 64 bits */

static const char *model_name(int index)
{
    return index == 0 ? "unet" : rondo_resnet_name(index - 1);
}

static const rondo_choice layouts[] = {
    {"nhwc", RONDO_LAYOUT_NHWC}, {"nchw", RONDO_LAYOUT_NCHW}, {"ncwh", RONDO_LAYOUT_NCWH}, {0}};
static const rondo_choice metadata_uses[] = {
    {"apply", RONDO_METADATA_APPLY}, {"ignore", RONDO_METADATA_IGNORE}, {0}};
static const rondo_choice tasks[] = {
    {"classify", RONDO_TASK_CLASSIFY}, {"multi-label", RONDO_TASK_MULTI_LABEL},
    {"regress", RONDO_TASK_REGRESS},   {"segment", RONDO_TASK_SEGMENT},
    {"field", RONDO_TASK_FIELD},       {0}};
static const rondo_choice subsets[] = {{"val", SUBSET_VALIDATION}, {"train", SUBSET_TRAINING}, {0}};
static const rondo_choice devices[] = {
    {"auto", RONDO_DEVICE_AUTO}, {"cpu", RONDO_DEVICE_CPU}, {"cuda", RONDO_DEVICE_CUDA}, {0}};
static const rondo_choice precisions[] = {{"fp32", RONDO_PRECISION_FP32},
                                          {"tf32", RONDO_PRECISION_TF32},
                                          {"bf16", RONDO_PRECISION_BF16},
                                          {0}};
static const rondo_choice transports[] = {{"auto", RONDO_TRANSPORT_AUTO},
                                          {"mpi", RONDO_TRANSPORT_MPI},
                                          {"nccl", RONDO_TRANSPORT_NCCL},
                                          {0}};
static const rondo_choice scalings[] = {{"weak", SCALE_WEAK}, {"strong", SCALE_STRONG}, {0}};
static const rondo_choice instruction_sets[] = {{"avx512", 0}, {"avx2", 0}, {"portable", 0}, {0}};
static const rondo_choice dispatches[] = {
    {"finish-time", DISPATCH_FINISH_TIME}, {"round-robin", DISPATCH_ROUND_ROBIN}, {0}};
static const rondo_choice progress_styles[] = {{"auto", PROGRESS_AUTO},
                                               {"bar", PROGRESS_BAR},
                                               {"lines", PROGRESS_LINES},
                                               {"none", PROGRESS_NONE},
                                               {0}};

#define FIELD(value_type, member) .type = &(value_type), .offset = offsetof(struct settings, member)

/* One option a paragraph, in the order of --help. The library's training options join each
 * section at its end. */
/* clang-format off */
static const struct option_row own_rows[] = {
    {.help = "The sweep"},
    {"ranks", "N,...", "the numbers of ranks to measure",
     FIELD(numbers_value, scale.ranks), COMMAND_SCALE, .required = COMMAND_SCALE,
     .limits = {1, 1e6}},
    {"mode", "LIST", "the kinds of scaling",
     FIELD(set_value, scale.modes), COMMAND_SCALE, .limits.choices = scalings},
    {"repeats", "N", "jobs for each point, of which the median counts",
     FIELD(integer_value, scale.repeats), COMMAND_SCALE, .limits = {1, MOST_REPEATS}},
    {"threads", "N", "threads of each rank, the same at every point",
     FIELD(int_value, context.threads), COMMAND_SCALE, .limits = {1, 4096},
     .default_text = "this host's cores / the most ranks on a node; with Slurm, its CPUs a task"},
    {"out", "DIR", "the folder for the results; a sweep that is in it goes on",
     FIELD(path_value, out), COMMAND_SCALE, .required = COMMAND_SCALE},

    {.help = "Launching"},
    {"launcher", "PROGRAM", "mpirun or srun, or the path of one",
     FIELD(text_value, scale.launcher), COMMAND_SCALE, .default_text = "mpirun; srun in scripts"},
    {"launcher-args", "TEXT", "more arguments for it, in one pair of quotes",
     FIELD(text_value, scale.launcher_args), COMMAND_SCALE, .holds_flags = true},
    {"hostfile", "FILE", "mpirun's list of hosts",
     FIELD(path_value, scale.hostfile), COMMAND_SCALE},
    {"ranks-per-node", "N", "fill each node with so many ranks before the next",
     FIELD(integer_value, scale.ranks_per_node), COMMAND_SCALE, .limits = {1, 1e6},
     .default_text = "the launcher's choice"},
    {"slurm-scripts", NULL, "write scripts for sbatch, and gather the results of those that ran",
     FIELD(switch_value, scale.slurm_scripts), COMMAND_SCALE},
    {"job-timeout", "SECONDS", "end a job that takes longer",
     FIELD(real_value, scale.job_timeout), COMMAND_SCALE, .limits = {0, 1e6, .above_min = true}},

    {.help = "Data"},
    {"data", "PATH", "a folder of shards, one HDF5 file, or FILE:/path",
     FIELD(path_value, data.path), READING,
     .required = READING & ~COMMAND_PREDICT & ~TIMING},
    {"data", "PATH", "training data, for every rank to check and read",
     FIELD(path_value, data.path), COMMAND_DOCTOR},
    {"val", "PATH", "validation data, scored after each epoch and at the end",
     FIELD(path_value, validation.path), COMMAND_TRAIN, .excludes = "val-split"},
    {"val-split", "FRACTION", "hold out this share of each class for validation, chosen by --seed",
     FIELD(real_value, val_split), COMMAND_TRAIN, .excludes = "val",
     .limits = {0, 1, .above_min = true, .below_max = true}},
    {"split", "FILE", "take only one side of the data, as a run's split.json divides it",
     FIELD(path_value, split), SCORING},
    {"subset", NULL, "which side that is",
     FIELD(choice_value, subset), SCORING, .limits.choices = subsets},
    {"size", "N|HxW", "the network's input, to which images are resized",
     FIELD(size_value, size), OPENING, .default_text = "their own, or 224 if they differ"},
    {"channels", "1|3", "read images as grey or as RGB",
     FIELD(integer_value, data.channels), OPENING, .limits = {1, 3},
     .default_text = "the weights', or their own"},
    {"exif-rotation", NULL, "turn images upright; torchvision ignores their orientation",
     FIELD(choice_value, data.exif_rotation), OPENING, .limits.choices = metadata_uses,
     .default_text = "as the weights or the shards say, else apply"},
    {"cf-attributes", NULL, "unpack and mask values by scale_factor, _FillValue and their like",
     FIELD(choice_value, data.cf_attributes), OPENING, .limits.choices = metadata_uses,
     .default_text = "as the weights say, else apply"},
    {"samples", "N", "samples to read",
     FIELD(integer_value, samples), COMMAND_BENCH_LOADER, .limits.min = 1, .default_text = "one epoch"},
    {"shape", "HxWxC", "of random images, or of --data that is stored as flat rows",
     FIELD(shape_value, shape), TIMING},
    {"classes", "K", "the number of classes of random images",
     FIELD(integer_value, classes), TIMING, .limits = {1, MANY}, .excludes = "data",
     .default_text = "10 below 64 pixels, else 1,000"},
    {"mean", "X,...", "subtracted from each channel, after uint8 pixels are divided by 255",
     FIELD(numbers_value, mean), COMMAND_TRAIN | LOADING | COMMAND_BENCH_INFER,
     .limits.min = -FLT_MAX,
     .default_text = "the weights' own, or measured on the training data"},
    {"std", "X,...", "what each channel is then divided by",
     FIELD(numbers_value, std), COMMAND_TRAIN | LOADING | COMMAND_BENCH_INFER,
     .limits.above_min = true,
     .default_text = "as for --mean"},
    {"cache", "BYTES", "memory on each rank for the unpacked chunks of compressed data",
     FIELD(bytes_value, data.cache_bytes), READING | COMMAND_INSPECT,
     .default_text = "1G, if memory allows", .per_rank = true},
    {"stage", "DIR", "copy the data to this folder on each host's own disk, and read it there",
     FIELD(path_value, data.stage), READING},

    {.help = "Task"},
    {"task", "NAME", "classify, multi-label or regress; segment and field are refused",
     FIELD(choice_value, data.task), OPENING | LOADING, .limits.choices = tasks,
     .default_text = "the weights' own, or as the targets' shape and type say"},
    {"loss", "NAME", "the loss, which must suit the task",
     FIELD(name_value, loss), TRAINING | COMMAND_EVAL, .limits.names = rondo_loss_name,
     .default_text = "cross-entropy, bce or mse; in eval, the weights' own"},
    {"class-weights", "balanced|W,...", "PyTorch's weight; for multi-label, its pos_weight",
     FIELD(weights_value, class_weights), COMMAND_TRAIN},
    {"ignore-label", "N", "leave targets of this value out of the loss and the metrics",
     FIELD(integer_value, ignore_label), OPENING & ~COMMAND_PREDICT & ~COMMAND_PACK,
     .limits = {-(1 << 24), 1 << 24}, .default_text = "none; in eval, the weights' own"},
    {"target-mean", "X,...", "subtracted from each target of a regression, for training",
     FIELD(numbers_value, target_mean), COMMAND_TRAIN | LOADING, .limits.min = -FLT_MAX,
     .default_text = "measured on the training data, or the weights' own"},
    {"target-std", "X,...", "what each target is then divided by",
     FIELD(numbers_value, target_std), COMMAND_TRAIN | LOADING, .limits.above_min = true,
     .default_text = "as for --target-mean"},

    {.help = "Where a file's shapes do not say"},
    {"labels", "FILE:/path", "the targets' array; to pack a folder, a CSV file",
     FIELD(path_value, data.labels), OPENING & ~COMMAND_PREDICT, .excludes = "targets"},
    {"targets", "FILE:/path", "another name for --labels",
     FIELD(alias_value, data.labels), OPENING & ~COMMAND_PREDICT, .excludes = "labels"},
    {"name-column", "NAME", "the CSV file's column of file names, by heading or by number from 1",
     FIELD(text_value, pack.name_column), COMMAND_PACK, .default_text = "the one that names files"},
    {"label-columns", "NAME,...", "its columns of targets",
     FIELD(text_value, pack.label_columns), COMMAND_PACK, .default_text = "all the others"},
    {"val-labels", "FILE:/path", "the same for --val",
     FIELD(path_value, validation.labels), COMMAND_TRAIN},
    {"layout", NULL, "the order of the images' axes; ncwh is MATLAB's",
     FIELD(choice_value, data.layout), OPENING, .limits.choices = layouts},
    {"shape", "HxWxC", "of images that are stored as flat rows",
     FIELD(shape_value, shape), OPENING & ~TIMING},
    {"label-base", "0|1", "the first class's label",
     FIELD(integer_value, data.label_base), OPENING & ~COMMAND_PREDICT, .limits = {0, 1}},

    {.help = "Model"},
    {"model", "NAME", "the network",
     FIELD(name_value, model), MODELS | COMMAND_EXPORT, .required = TIMING,
     .limits.names = model_name, .default_text = "the weights' own"},
    {"encoder", "NAME", "a U-Net's encoder",
     FIELD(name_value, encoder), MODELS | COMMAND_EXPORT,
     .limits.names = rondo_resnet_name, .default_text = "the weights' own, or resnet18"},
    {"weights", "FILE", "a safetensors file, from rondo or from PyTorch",
     FIELD(path_value, weights), LOADING, .required = LOADING},
    {"weights", "FILE", "a safetensors file, from rondo or from PyTorch",
     FIELD(path_value, weights), COMMAND_BENCH_INFER, .excludes = "url"},
    {"class-names", "FILE", "a text file with each class's name on a line, in order",
     FIELD(path_value, class_names), SCORING | COMMAND_EXPORT | COMMAND_SERVE,
     .default_text = "the weights' own"},
    {"size", "N|HxW", "the height and width of the network's input",
     FIELD(size_value, size), COMMAND_SERVE | COMMAND_EXPORT | COMMAND_BENCH_INFER,
     .default_text = "the weights' own, or 224"},
    {"init", "FILE", "start from the weights in this safetensors file",
     FIELD(path_value, weights), COMMAND_TRAIN},

    {.help = "Length and batches"},
    {"steps", "N", "steps to time",
     FIELD(integer_value, timed_steps), TIMING, .limits = {1, MANY},
     .default_text = "those that fill about 5 seconds"},
    {"warmup-steps", "N", "steps to take before timing",
     FIELD(integer_value, untimed_steps), TIMING, .limits = {0, MANY}},
    {"batch-size", "N", "the global batch: samples in one step, over all ranks",
     FIELD(integer_value, train.batch_size), COMMAND_BENCH_LOADER, .limits = {1, MANY}},
    {"batch-size", "N", "samples that each rank scores at a time",
     FIELD(integer_value, eval_batch), SCORING, .limits = {1, MANY},
     .default_text = "a size that fits"},

    {.help = "Measuring"},
    {"batch-size", "N", "the largest batch to time; with --url, the images in a request",
     FIELD(integer_value, eval_batch), COMMAND_BENCH_INFER, .limits = {1, MANY},
     .default_text = "a size that fits; with --url, 1"},
    {"seconds", "X", "how long to time batches, or to offer each rate",
     FIELD(real_value, load.seconds), COMMAND_BENCH_INFER, .limits = {0, 1e6, .above_min = true}},

    {.help = "Loading a server"},
    {"url", "ADDRESS", "the server, such as http://127.0.0.1:8000",
     FIELD(text_value, load.url), COMMAND_BENCH_INFER, .excludes = "weights"},
    {"name", "NAME", "the model's name there",
     FIELD(text_value, load.name), COMMAND_BENCH_INFER},
    {"rate", "X,...", "requests a second, each rate in turn",
     FIELD(numbers_value, load.rates), COMMAND_BENCH_INFER, .limits = {0, 1e7, .above_min = true},
     .default_text = "rising until the server falls behind"},
    {"priority", "N", "of each request; 1 is the highest",
     FIELD(integer_value, load.priority), COMMAND_BENCH_INFER, .limits = {1, MANY},
     .default_text = "the server's"},
    {"request-timeout", "SECONDS", "how long each request may wait in the server's queue",
     FIELD(real_value, load.request_timeout), COMMAND_BENCH_INFER,
     .limits = {0, 1e6, .above_min = true}, .default_text = "the server's"},
    {"connections", "N", "the most requests under way at once",
     FIELD(integer_value, load.connections), COMMAND_BENCH_INFER, .limits = {1, 60000}},
    {"timeout", "SECONDS", "how long to wait for replies once the last request is due",
     FIELD(real_value, load.timeout), COMMAND_BENCH_INFER, .limits = {0, 1e6, .above_min = true}},
    {"seed", "N", "of the times at which requests fall due",
     FIELD(integer_value, train.seed), COMMAND_BENCH_INFER},

    {.help = "Optimiser"},

    {.help = "Recipe"},
    {"zero-init-residual", NULL, "start the last batch norm of each block with a weight of 0",
     FIELD(switch_value, zero_init_residual), COMMAND_TRAIN},

    {.help = "Output"},
    {"out", "RUN", "the run folder; one that holds a run needs --resume",
     FIELD(path_value, out), COMMAND_TRAIN, .required = COMMAND_TRAIN},
    {"out", "DIR", "the folder for the shards",
     FIELD(path_value, out), COMMAND_PACK, .required = COMMAND_PACK},
    {"out", "MODEL.onnx", "the file to write",
     FIELD(path_value, out), COMMAND_EXPORT, .required = COMMAND_EXPORT},
    {"out", "FILE.html", "the page to write",
     FIELD(path_value, out), COMMAND_REPORT, .required = COMMAND_REPORT},
    {"out", "FILE.h5", "write /predictions, and /names if the data has any, to this HDF5 file",
     FIELD(path_value, predict.predictions_path), COMMAND_PREDICT},
    {"top", "N", "classes to list for each image; 0 lists no images",
     FIELD(integer_value, predict.top), COMMAND_PREDICT},
    {"mistakes", "N", "the most misclassified samples to list",
     FIELD(integer_value, mistakes), COMMAND_EVAL},
    {"logits", "OUT.h5", "write /logits, float32 [images, classes], to this HDF5 file",
     FIELD(path_value, predict.logits_path), COMMAND_PREDICT},
    {"overwrite", NULL, "replace the shards of an earlier pack, once the new ones are whole",
     FIELD(switch_value, pack.overwrite), COMMAND_PACK},
    {"shard-samples", "N", "the most samples in a shard",
     FIELD(integer_value, pack.shard_samples), COMMAND_PACK, .limits = {1, MANY},
     .default_text = "those that make about 128 MiB"},
    {"max-side", "N", "shrink images whose longer side has more pixels than this",
     FIELD(integer_value, pack.max_side), COMMAND_PACK, .limits = {1, MANY}},
    {"skip-unreadable", NULL, "leave out image files that cannot be read, and name them",
     FIELD(switch_value, pack.skip_unreadable), COMMAND_PACK},
    {"classes-from", "PATH", "add the classes of this packed data to the folder's own",
     FIELD(path_value, pack.classes_from), COMMAND_PACK},
    {"sheet", "FILE.png", "write a contact sheet of samples and their labels",
     FIELD(path_value, sheet), COMMAND_INSPECT},
    {"samples", "N", "samples on the sheet",
     FIELD(integer_value, samples), COMMAND_INSPECT, .limits = {1, 1024}, .default_text = "64"},
    {"log-every", "N", "steps between records in metrics.jsonl",
     FIELD(integer_value, run.log_every), COMMAND_TRAIN, .limits = {1, MANY}},

    {.help = "Stopping and resuming"},
    {"resume", NULL, "continue the run in --out if it has a checkpoint, else start it",
     FIELD(switch_value, run.resume), COMMAND_TRAIN},
    {"checkpoint-every", "N", "steps between checkpoints; one is also written at any stop",
     FIELD(integer_value, run.checkpoint_every), COMMAND_TRAIN, .limits = {1, MANY},
     .default_text = "each epoch, and every 10 minutes"},
    {"keep-checkpoints", "N", "how many of the newest to keep",
     FIELD(integer_value, run.keep_checkpoints), COMMAND_TRAIN, .limits = {2, MANY}},
    {"stop-after", "N", "stop after this step; the schedule stays that of the whole run",
     FIELD(integer_value, run.stop_after), COMMAND_TRAIN, .limits = {1, MANY}},
    {"max-time", "SECONDS", "stop, with a checkpoint, before this much time has passed",
     FIELD(real_value, run.max_seconds), COMMAND_TRAIN, .limits.above_min = true},

    {.help = "Serving"},
    {"name", "NAME", "the model's name in URLs",
     FIELD(text_value, serve.name), COMMAND_SERVE},
    {"host", "ADDRESS", "where to listen; 0.0.0.0 lets every machine in",
     FIELD(text_value, serve.host), COMMAND_SERVE},
    {"port", "N", "0 takes any free port, and prints it",
     FIELD(int_value, serve.port), COMMAND_SERVE, .limits = {0, 65535}},
    {"max-batch", "N", "the most images in a worker's batch; 1 turns dynamic batching off",
     FIELD(integer_value, serve.max_batch), COMMAND_SERVE, .limits = {1, 65536},
     .default_text = "each worker's knee", .per_rank = true},
    {"max-wait", "SECONDS", "dynamic batching always lets a batch wait this long to fill",
     FIELD(real_value, serve.max_wait), COMMAND_SERVE, .limits = {0, 60},
     .default_text = "only when it pays, and at most the latency at the knee / ranks", .per_rank = true},
    {"dispatch", NULL, "how a request's worker is chosen",
     FIELD(choice_value, serve.dispatch), COMMAND_SERVE, .limits.choices = dispatches},

    {.help = "Limits"},
    {"max-queue", "N", "unanswered requests of each priority",
     FIELD(integer_value, serve.max_queue), COMMAND_SERVE, .limits = {1, MANY},
     .default_text = "256, or four batches a worker if that is more"},
    {"queue-timeout", "SECONDS", "the longest that a request waits for a worker",
     FIELD(real_value, serve.queue_timeout), COMMAND_SERVE, .limits = {0, MANY, .above_min = true}},
    {"max-connections", "N", "open connections",
     FIELD(int_value, serve.max_connections), COMMAND_SERVE, .limits = {1, 1e6}},
    {"idle-timeout", "SECONDS", "close a connection whose client is idle or slow for this long",
     FIELD(real_value, serve.idle_timeout), COMMAND_SERVE, .limits.above_min = true},
    {"max-body", "BYTES", "of one request, such as 64M",
     FIELD(bytes_value, serve.max_body), COMMAND_SERVE, .limits.min = 1},
    {"max-memory", "BYTES", "of all requests' bodies, tensors and replies together, such as 1G",
     FIELD(bytes_value, serve.max_memory), COMMAND_SERVE, .limits.min = 1},

    {.help = "Device"},
    {"device", NULL, "auto takes a GPU if there is one",
     FIELD(choice_value, context.device), COMPUTING | COMMAND_BENCH_ALLREDUCE,
     .limits.choices = devices, .per_rank = true},
    {"precision", NULL, "of activations: bf16 is mixed precision; tf32 is fp32 on tensor cores",
     FIELD(choice_value, context.precision), COMPUTING | COMMAND_BENCH_ALLREDUCE,
     .limits.choices = precisions,
     .default_text = "bf16 on a GPU that has it, else fp32"},
    {"threads", "N", "threads of each rank",
     FIELD(int_value, context.threads),
     (COMPUTING & ~COMMAND_SCALE) | COMMAND_PACK | COMMAND_BENCH_LOADER | COMMAND_BENCH_ALLREDUCE,
     .limits = {1, 4096}, .default_text = "its share of the cores that it may use", .per_rank = true},
    {"isa", NULL, "the CPU kernels' instruction set",
     FIELD(name_value, context.isa), COMPUTING, .limits.choices = instruction_sets,
     .default_text = "the widest that runs", .per_rank = true},
    {"kernel", "NAME", "use this convolution kernel wherever it applies; 'unfused' keeps batch norm apart",
     FIELD(text_value, context.kernel), MODELS, .default_text = "the fastest, by autotuning",
     .per_rank = true},
    {"no-cuda-graphs", NULL, "launch each GPU kernel by itself",
     FIELD(off_switch_value, context.cuda_graphs), MODELS, .per_rank = true},
    {"no-cudnn", NULL, "leave cuDNN's convolutions out, even if it is installed",
     FIELD(off_switch_value, context.cudnn), MODELS, .per_rank = true},

    {.help = "Communication"},
    {"timeout", "SECONDS", "give up when the all-reduce waits this long for another rank",
     FIELD(real_value, checkup.timeout), COMMAND_DOCTOR, .limits.above_min = true},
    {"bytes", "BYTES", "the size of the all-reduce",
     FIELD(bytes_value, checkup.bytes), COMMAND_DOCTOR, .limits.min = 4},
    {"seconds", "X", "about how long each measurement lasts",
     FIELD(real_value, checkup.seconds), COMMAND_DOCTOR, .limits = {0, 600, .above_min = true}},

    {.help = "Where the time goes"},
    {"profile", NULL, "also time each layer, the device's peak and the link between ranks",
     FIELD(switch_value, profiles), COMMAND_BENCH_STEP},
    {"trace", "FILE", "write a timeline of some steps on all ranks, for Perfetto",
     FIELD(path_value, profile.trace), COMMAND_TRAIN | COMMAND_BENCH_STEP},
    {"trace-steps", "N", "the most steps on that timeline",
     FIELD(integer_value, profile.steps), COMMAND_TRAIN | COMMAND_BENCH_STEP, .limits = {1, 1000}},

    {.help = "All-reduce"},
    {"bytes", "BYTES", "time this size alone",
     FIELD(bytes_value, allreduce.bytes), COMMAND_BENCH_ALLREDUCE, .limits = {4, 1e12},
     .excludes = "max-bytes", .default_text = "sizes that double from 1K"},
    {"max-bytes", "BYTES", "the largest size of the sweep",
     FIELD(bytes_value, max_bytes), COMMAND_BENCH_ALLREDUCE, .limits = {1024, 1e12},
     .excludes = "bytes"},
    {"transport", NULL, "auto takes the one that training would",
     FIELD(choice_value, allreduce.transport), COMMAND_BENCH_ALLREDUCE,
     .limits.choices = transports},
    {"seconds", "X", "about how long to time each size",
     FIELD(real_value, allreduce.seconds), COMMAND_BENCH_ALLREDUCE,
     .limits = {0, 600, .above_min = true}},
    {"timeout", "SECONDS", "give up when the all-reduce waits this long for another rank",
     FIELD(real_value, allreduce.timeout), COMMAND_BENCH_ALLREDUCE, .limits.above_min = true},

    {.help = "The run to plan"},
    {"images", "N", "in an epoch",
     FIELD(integer_value, plan.images), COMMAND_PLAN, .required = COMMAND_PLAN,
     .limits = {1, 1e15}},
    {"epochs", "N", "the length of the run",
     FIELD(integer_value, plan.epochs), COMMAND_PLAN, .required = COMMAND_PLAN,
     .limits = {1, MANY}},
    {"ranks", "N", "to train on",
     FIELD(integer_value, plan.ranks), COMMAND_PLAN, .limits = {1, 1024},
     .default_text = "the most that were measured"},
    {"deadline", "HOURS", "also find the fewest ranks that finish in this time",
     FIELD(real_value, plan.deadline_hours), COMMAND_PLAN, .limits.above_min = true},
    {"sample-bytes", "BYTES", "a stored image's size, for the bandwidth of storage",
     FIELD(bytes_value, plan.sample_bytes), COMMAND_PLAN, .limits.min = 1,
     .default_text = "the sweep's"},

    {.help = "From a sweep"},
    {"from", "PATH", "the scaling.json of 'rondo scale', or its folder",
     FIELD(path_value, plan.from), COMMAND_PLAN, .excludes = "images-per-second"},
    {"batch-size", "N", "the global batch, on any number of ranks",
     FIELD(integer_value, plan.batch_size), COMMAND_PLAN, .limits = {1, MANY},
     .excludes = "rank-batch", .default_text = "the sweep's"},
    {"rank-batch", "N", "samples for each rank, so that the global batch grows with them",
     FIELD(integer_value, plan.rank_batch), COMMAND_PLAN, .limits = {1, MANY},
     .excludes = "batch-size"},
    {"micro-batch", "N", "samples computed at a time",
     FIELD(integer_value, plan.micro_batch), COMMAND_PLAN, .limits = {1, MANY},
     .default_text = "as in the sweep"},
    {"bandwidth", "GB/S", "the network's bus bandwidth, as 'rondo bench allreduce' gives it",
     FIELD(real_value, plan.bus_gb_per_second), COMMAND_PLAN, .limits = {1e-6, 1e6},
     .default_text = "the measured one"},
    {"latency", "MICROSECONDS", "of one hop between ranks",
     FIELD(real_value, plan.latency_microseconds), COMMAND_PLAN, .limits = {0, 1e7},
     .default_text = "the measured one, or 0"},

    {.help = "From a rate"},
    {"images-per-second", "X", "of the whole job",
     FIELD(real_value, plan.images_per_second), COMMAND_PLAN, .limits = {1e-6, 1e12},
     .excludes = "from"},
    {"rate-ranks", "N", "the ranks on which that rate holds",
     FIELD(integer_value, plan.rate_ranks), COMMAND_PLAN, .limits = {1, 1024}},

    {.help = "General"},
    {"config", "FILE", "options as a JSON object, keyed by flag name without the dashes; flags win",
     FIELD(text_value, config), ALL_COMMANDS, .per_rank = true},
    {"json", NULL, "end standard output with the result as one JSON object",
     FIELD(switch_value, json), ALL_COMMANDS, .per_rank = true},
    {"progress", NULL, "how standard error shows progress",
     FIELD(choice_value, progress), ALL_COMMANDS, .limits.choices = progress_styles,
     .default_text = "a bar on a terminal, else lines", .per_rank = true},
    {"verbose", NULL, "explain choices, and show every rank's log messages",
     FIELD(switch_value, verbose), ALL_COMMANDS, .per_rank = true},
};
/* clang-format on */

/* The library has fewer options than their struct has bytes. */
static struct option_row rows[COUNT_OF(own_rows) + sizeof(rondo_train_options)];
const struct option_row *const option_table = rows;
int option_count;

static struct option_row training_row(const rondo_option *option)
{
    static const struct value_type *const types[] = {
        [RONDO_OPTION_SWITCH] = &switch_value, [RONDO_OPTION_OFF_SWITCH] = &off_switch_value,
        [RONDO_OPTION_COUNT] = &integer_value, [RONDO_OPTION_SEED] = &integer_value,
        [RONDO_OPTION_REAL] = &real_value,     [RONDO_OPTION_CHOICE] = &choice_value,
        [RONDO_OPTION_SET] = &set_value,       [RONDO_OPTION_LIST] = &numbers_value,
        [RONDO_OPTION_TEXT] = &text_value};
    double max = isinf(option->max) ? 0 : option->max;
    if (option->kind == RONDO_OPTION_COUNT && (max == 0 || max > INT32_MAX))
        max = MANY;
    return (struct option_row){
        option->name,
        option->placeholder,
        option->help,
        types[option->kind],
        offsetof(struct settings, train) + option->offset,
        COMMAND_TRAIN | (option->in_step_bench ? TIMING : 0) |
            (option->in_loader_bench ? DRAWING : 0),
        .limits = {option->min, max, option->above_min, option->below_max, option->choices},
        .default_text = option->default_text,
        .excludes = option->excludes};
}

void options_load(void)
{
    const char *section = "";
    for (int i = 0; i < COUNT_OF(own_rows); i++) {
        rows[option_count++] = own_rows[i];
        section = own_rows[i].name ? section : own_rows[i].help;
        const bool last = i + 1 == COUNT_OF(own_rows) || !own_rows[i + 1].name;
        const rondo_option *option = NULL;
        for (int j = 0; last && (option = rondo_train_option(j)); j++) {
            if (strcmp(option->section, section) == 0 &&
                option->offset < sizeof(rondo_train_options))
                rows[option_count++] = training_row(option);
        }
    }
}
