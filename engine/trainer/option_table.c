/* The one table of training options. Their checks, the run config in checkpoints, the ranks'
 * agreement, and the command's flags, help, manual and completion all follow from it. */
#include "engine/step/step.h"
#include "engine/trainer/options.h"
#include "engine/trainer/run_config.h"
#include "util/numeric.h"

#include <math.h>

#define FIELD(type, member) RONDO_OPTION_##type, .offset = offsetof(rondo_train_options, member)
#define CHOICES(...) .choices = ((const rondo_choice[]){__VA_ARGS__, {0}})

/* The headings of --help under which the options stand. */
static const char DATA[] = "Data", BATCHES[] = "Length and batches", OPTIMIZER[] = "Optimiser",
                  RECIPE[] = "Recipe", COMMUNICATION[] = "Communication";

/* Checkpoints store these names and rely on the defaults, so neither ever changes. An option comes
 * before those whose defaults follow from it, so that the first difference is the user's own. */
/* clang-format off */
const rondo_option train_options[] = {
    {"reproducible", NULL, "be deterministic: the same bits on any number of ranks and threads",
     COMMUNICATION, FIELD(SWITCH, reproducible), .in_step_bench = true},
    {"balance", NULL, "balance the load: move micro-batches from slow ranks to fast ones",
     COMMUNICATION, FIELD(SWITCH, balance), .may_change = true, .in_step_bench = true},
    {"batch-size", "N", "the global batch: samples in one step, over all ranks",
     BATCHES, FIELD(COUNT, batch_size), .min = 1, .max = MAX_BATCH_SIZE, .in_step_bench = true},
    {"micro-batch", "N", "samples computed at a time, and over which batch norm takes statistics; "
                         "several a rank give gradient accumulation",
     BATCHES, FIELD(COUNT, micro_batch), .min = 1, .max = MAX_BATCH_SIZE, .in_step_bench = true,
     .default_text = "batch / ranks, rounded up; 32 with --reproducible or --balance"},
    {"last-batch", NULL, "what becomes of an epoch's short tail",
     BATCHES, FIELD(CHOICE, last_batch),
     CHOICES({"drop", RONDO_LAST_BATCH_DROP}, {"keep", RONDO_LAST_BATCH_KEEP})},
    {"epochs", "N", "the length of the run", /* which a resume compares in steps */
     BATCHES, FIELD(COUNT, epochs), .min = 1, .max = MAX_STEPS, .excludes = "steps",
     .may_change = true},
    {"steps", "N", "the length of the run, in place of --epochs",
     BATCHES, FIELD(COUNT, steps), .min = 1, .max = MAX_STEPS, .excludes = "epochs"},
    {"optimizer", NULL, "the update rule; sgd and adamw have PyTorch's arithmetic",
     OPTIMIZER, FIELD(CHOICE, optimizer), .in_step_bench = true, .choices = optimizer_choices},
    {"lr", "X", "the learning rate after warm-up", OPTIMIZER, FIELD(REAL, lr), .in_step_bench = true},
    {"momentum", "X", "the momentum of SGD and LARS",
     OPTIMIZER, FIELD(REAL, momentum), .max = 1, .below_max = true, .in_step_bench = true,
     .needs = "--optimizer sgd or lars"},
    {"weight-decay", "X", "weight decay, on every parameter",
     OPTIMIZER, FIELD(REAL, weight_decay), .in_step_bench = true},
    {"schedule", NULL, "how the learning rate falls after warm-up",
     OPTIMIZER, FIELD(CHOICE, schedule),
     CHOICES({"cosine", RONDO_SCHEDULE_COSINE}, {"constant", RONDO_SCHEDULE_CONSTANT},
             {"step", RONDO_SCHEDULE_STEP}, {"poly", RONDO_SCHEDULE_POLY})},
    {"warmup-steps", "N", "steps over which the learning rate rises to --lr",
     OPTIMIZER, FIELD(COUNT, warmup_steps), .default_text = "5% of the run"},
    {"augment", "LIST", "data augmentation: random changes to training images",
     DATA, FIELD(SET, augment), .in_step_bench = true, .in_loader_bench = true,
     CHOICES({"none", 0}, {"crop", RONDO_AUGMENT_CROP}, {"flip", RONDO_AUGMENT_FLIP},
             {"vflip", RONDO_AUGMENT_VFLIP}, {"zflip", RONDO_AUGMENT_ZFLIP}, {"rot90", RONDO_AUGMENT_ROT90},
             {"resized-crop", RONDO_AUGMENT_RESIZED_CROP}, {"erase", RONDO_AUGMENT_ERASE},
             {"mixup", RONDO_AUGMENT_MIXUP}, {"cutmix", RONDO_AUGMENT_CUTMIX},
             {"color-jitter", RONDO_AUGMENT_COLOR_JITTER}, {"trivial", RONDO_AUGMENT_TRIVIAL})},
    {"input-device", NULL, "where training samples are decoded and transformed; auto times the two JPEG decoders",
     DATA, FIELD(CHOICE, input_device), .may_change = true, .in_step_bench = true, .in_loader_bench = true,
     CHOICES({"auto", RONDO_INPUT_AUTO}, {"host", RONDO_INPUT_HOST}, {"gpu", RONDO_INPUT_GPU})},
    {"seed", "N", "the seed of the order, the augmentation and the initial weights",
     DATA, FIELD(SEED, seed), .in_step_bench = true, .in_loader_bench = true},
    {"no-shuffle", NULL, "take samples in the order of the files",
     DATA, FIELD(OFF_SWITCH, shuffle), .in_loader_bench = true},
    {"sync-bn", NULL, "take batch norm's statistics over the whole global batch (SyncBatchNorm)",
     RECIPE, FIELD(SWITCH, sync_bn), .in_step_bench = true},
    {"nesterov", NULL, "give SGD Nesterov's momentum",
     OPTIMIZER, FIELD(SWITCH, nesterov), .needs = "--optimizer sgd", .in_step_bench = true},
    {"no-decay-norm-bias", NULL, "spare batch norms and biases the weight decay, and LARS's scaling",
     OPTIMIZER, FIELD(OFF_SWITCH, decay_norm_bias), .in_step_bench = true},
    {"trust-coefficient", "X", "scales the learning rate that LARS gives each tensor",
     OPTIMIZER, FIELD(REAL, trust_coefficient), .above_min = true, .in_step_bench = true,
     .needs = "--optimizer lars"},
    {"clip-norm", "X", "gradient clipping: scale larger gradients down to this norm; 0 is off",
     OPTIMIZER, FIELD(REAL, clip_norm), .in_step_bench = true},
    {"milestones", "EPOCH,...", "epochs after which --schedule step lowers the learning rate",
     OPTIMIZER, FIELD(LIST, milestones), .above_min = true, .needs = "--schedule step",
     .default_text = "1/3 and 2/3 of the run"},
    {"lr-gamma", "X", "what --schedule step multiplies the learning rate by at each milestone",
     OPTIMIZER, FIELD(REAL, lr_gamma), .max = 1, .needs = "--schedule step"},
    {"poly-power", "X", "the exponent of --schedule poly",
     OPTIMIZER, FIELD(REAL, poly_power), .needs = "--schedule poly"},
    {"label-smoothing", "X", "the share of each training label that is spread over all classes",
     RECIPE, FIELD(REAL, label_smoothing), .max = 1, .in_step_bench = true},
    {"mixup-alpha", "X", "--augment mixup draws its weight from Beta(X, X)",
     RECIPE, FIELD(REAL, mixup_alpha), .min = 1e-6, .max = 1e6, .in_step_bench = true,
     .needs = "--augment mixup"},
    {"cutmix-alpha", "X", "--augment cutmix draws its area from Beta(X, X)",
     RECIPE, FIELD(REAL, cutmix_alpha), .min = 1e-6, .max = 1e6, .in_step_bench = true,
     .needs = "--augment cutmix"},
    {"erase-probability", "P", "the share of images in which --augment erase erases a box",
     RECIPE, FIELD(REAL, erase_probability), .max = 1, .in_step_bench = true, .in_loader_bench = true,
     .needs = "--augment erase"},
    {"jitter", "X", "--augment color-jitter scales brightness, contrast and saturation by 1 - X to 1 + X",
     RECIPE, FIELD(REAL, jitter), .max = 1, .in_step_bench = true, .in_loader_bench = true,
     .needs = "--augment color-jitter"},
    {"hue-jitter", "X", "--augment color-jitter turns the hue by up to this share of a circle",
     RECIPE, FIELD(REAL, hue_jitter), .max = 0.5, .in_step_bench = true, .in_loader_bench = true,
     .needs = "--augment color-jitter"},
    {"ema", "DECAY", "also score and save a moving average of the weights, such as 0.999; 0 is off",
     RECIPE, FIELD(REAL, ema), .max = 1, .below_max = true, .in_step_bench = true},
    {"freeze", "PREFIX,...", "tensors whose names begin so keep their values, running statistics "
                             "included",
     RECIPE, FIELD(TEXT, freeze)},
    {"best", "METRIC", "the validation metric that chooses best.safetensors, such as loss or f1",
     BATCHES, FIELD(TEXT, best), .default_text = "the task's own, such as top1"},
    {"patience", "N", "early stopping: end the run after N evaluations without a better --best",
     BATCHES, FIELD(COUNT, patience), .min = 1, .max = MAX_STEPS, .default_text = "never"},
    {"bucket-bytes", "N", "bytes of gradients in one all-reduce",
     COMMUNICATION, FIELD(COUNT, bucket_bytes), .min = MIN_BUCKET_BYTES, .max = MAX_BUCKET_BYTES,
     .default_text = "a size that suits the transport", .may_change = true, .in_step_bench = true},
    {"wire", NULL, "the precision of gradients in the all-reduce between GPUs",
     COMMUNICATION, FIELD(CHOICE, wire), .default_text = "fp32", .may_change = true, .in_step_bench = true,
     CHOICES({"fp32", RONDO_PRECISION_FP32}, {"bf16", RONDO_PRECISION_BF16})},
    {"timeout", "SECONDS", "end the job, naming the late rank, when a step stalls this long",
     COMMUNICATION, FIELD(REAL, timeout), .max = INFINITY, .above_min = true, .may_change = true,
     .per_rank = true, .in_step_bench = true},
    {0},
};
/* clang-format on */

const rondo_option *rondo_train_option(int index)
{
    return index >= 0 && index < COUNT_OF(train_options) - 1 ? &train_options[index] : NULL;
}
