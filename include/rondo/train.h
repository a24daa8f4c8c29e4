/* Data-parallel training. docs/reference/training.md defines the arithmetic of a run. */
#ifndef RONDO_TRAIN_H
#define RONDO_TRAIN_H

#include <rondo/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rondo_trainer rondo_trainer;

typedef enum rondo_optimizer {
    RONDO_OPTIMIZER_SGD = 0,
    RONDO_OPTIMIZER_ADAMW = 1,
    RONDO_OPTIMIZER_LARS = 2
} rondo_optimizer;
typedef enum rondo_schedule {
    RONDO_SCHEDULE_COSINE = 0,
    RONDO_SCHEDULE_CONSTANT = 1,
    RONDO_SCHEDULE_STEP = 2,
    RONDO_SCHEDULE_POLY = 3
} rondo_schedule;
typedef enum rondo_last_batch {
    RONDO_LAST_BATCH_DROP = 0,
    RONDO_LAST_BATCH_KEEP = 1
} rondo_last_batch;

/* The default where a run must not depend on the ranks, or needs pieces to move among them. */
enum { RONDO_FIXED_MICRO_BATCH = 32 };

typedef struct rondo_train_options {
    size_t size;
    int64_t epochs;
    int64_t steps;       /* if not 0, the run's length in place of `epochs` */
    int64_t batch_size;  /* the global batch */
    int64_t micro_batch; /* 0: batch_size / ranks, rounded up; 32 if reproducible or balanced */
    rondo_last_batch last_batch;
    rondo_optimizer optimizer;
    double lr, momentum, weight_decay;
    rondo_schedule schedule;
    int64_t warmup_steps; /* negative: 5% of the run, rounded down */
    unsigned augment;     /* RONDO_AUGMENT_ bits */
    uint64_t seed;        /* of the order and the augmentation */
    bool shuffle;
    int64_t bucket_bytes; /* of gradients in one all-reduce; 0: a size that suits the transport */
    rondo_precision wire; /* of gradients between GPUs; AUTO is fp32, and TF32 is refused */
    double timeout;       /* seconds that a step may wait for other ranks */

    /* docs/reference/training.md and docs/how-to/recipes.md define the rest. */
    bool reproducible;    /* the same bits on any number of ranks and threads */
    bool balance;         /* move micro-batches from slow ranks to fast ones */
    bool sync_bn;         /* batch norm takes its statistics from the global batch */
    bool nesterov;        /* SGD's */
    bool decay_norm_bias; /* false: tensors of one dimension get no decay, and no learning rate from
                             LARS */
    double trust_coefficient; /* LARS's */
    double clip_norm;         /* of all gradients together; 0: none */
    const float
        *milestones; /* epochs after which the step schedule's learning rate drops; copied */
    int64_t milestone_count; /* at most 16; 0: drop after 1/3 and 2/3 of the run */
    double lr_gamma;         /* the factor of each drop */
    double poly_power;
    double label_smoothing;
    double mixup_alpha, cutmix_alpha;
    double ema;         /* the decay, each step, of a moving average of the weights; 0: none */
    const char *freeze; /* comma-separated prefixes of the tensors that keep their values; copied */
    /* These two are for rondo_trainer_run, with validation data. */
    const char *best; /* the metric that chooses the best weights; NULL: the task's own; copied */
    int64_t patience; /* end the run after so many evaluations without better weights; 0: never */
    double erase_probability;
    double jitter;     /* colour jitter scales brightness, contrast and saturation by 1 +- this */
    double hue_jitter; /* and turns the hue by up to this share of a circle */
    rondo_input_device input_device;
} rondo_train_options;

/* clang-format off */
#define RONDO_TRAIN_OPTIONS_INIT {                 \
    sizeof(rondo_train_options),                   \
    10,                    /* epochs */            \
    0,                     /* steps */             \
    128,                   /* batch_size */        \
    0,                     /* micro_batch */       \
    RONDO_LAST_BATCH_DROP, /* last_batch */        \
    RONDO_OPTIMIZER_SGD,   /* optimizer */         \
    0.1,                   /* lr */                \
    0.9,                   /* momentum */          \
    5e-4,                  /* weight_decay */      \
    RONDO_SCHEDULE_COSINE, /* schedule */          \
    -1,                    /* warmup_steps */      \
    0,                     /* augment */           \
    0,                     /* seed */              \
    true,                  /* shuffle */           \
    0,                     /* bucket_bytes */      \
    RONDO_PRECISION_AUTO,  /* wire */              \
    600,                   /* timeout */           \
    false,                 /* reproducible */      \
    false,                 /* balance */           \
    false,                 /* sync_bn */           \
    false,                 /* nesterov */          \
    true,                  /* decay_norm_bias */   \
    0.001,                 /* trust_coefficient */ \
    0,                     /* clip_norm */         \
    NULL,                  /* milestones */        \
    0,                     /* milestone_count */   \
    0.1,                   /* lr_gamma */          \
    2,                     /* poly_power */        \
    0,                     /* label_smoothing */   \
    0.2,                   /* mixup_alpha */       \
    1,                     /* cutmix_alpha */      \
    0,                     /* ema */               \
    NULL,                  /* freeze */            \
    NULL,                  /* best */              \
    0,                     /* patience */          \
    0.5,                   /* erase_probability */ \
    0.4,                   /* jitter */            \
    0,                     /* hue_jitter */        \
    RONDO_INPUT_AUTO       /* input_device */      \
}
/* clang-format on */

/* Owned by its trainer. Later versions may add fields at the end. */
typedef struct rondo_trainer_info {
    const rondo_train_options *options; /* in force: steps, micro_batch and warmup_steps are set */
    int64_t steps_per_epoch;
    int64_t memory_bytes;  /* on this rank's device */
    const char *transport; /* of gradients: "none", "MPI" or "NCCL" */
    /* The bytes that this rank's GPU kernels read and wrote in its latest step, going by their
     * operands, over its images in that step. 0 before a step, and on a CPU. */
    double bytes_moved_per_image;
} rondo_trainer_info;

/* Where the time of some steps went, in seconds, summed over them and averaged over the ranks. */
typedef struct rondo_time_split {
    int64_t steps;
    double compute;       /* forward and backward */
    double communication; /* the part of the all-reduce that computing does not hide */
    double waiting;       /* for a slower rank */
    double input;         /* waiting for data */
    double optimizer;
    double borrowed; /* of communication: what computing cores gave to transfers during backward */
} rondo_time_split;

/* The latest finished step. Owned by its trainer. Later versions may add fields at the end. */
typedef struct rondo_progress {
    int64_t step;  /* from 1; 0 before any has finished */
    int64_t epoch; /* from 1 */
    double loss;   /* the step's mean, before its update */
    double lr;
    int64_t images;            /* in all finished steps, on all ranks */
    double seconds;            /* spent on those steps, without evaluation and saving */
    double input_wait_seconds; /* of those, how long the ranks waited for their data, on average */
    /* [ranks]: how long each took over its share of a recent step, without the wait for the others;
     * 0 until that is known. A step brings news of up to 64 ranks, in turn. */
    const double *compute_seconds;
    /* The ranks learn each other's times two steps late, so this and input_wait_seconds cover the
     * latest steps only after rondo_trainer_wait. */
    rondo_time_split split;
} rondo_progress;

/* Collective. Plans and allocates all that a step needs. Ranks whose options
 * differ are refused. */
RONDO_API rondo_status rondo_trainer_create(rondo_model *model, rondo_dataset *data,
                                            const rondo_train_options *options,
                                            rondo_trainer **trainer);

RONDO_API const rondo_trainer_info *rondo_trainer_describe(const rondo_trainer *trainer);
RONDO_API const rondo_progress *rondo_trainer_progress(const rondo_trainer *trainer);

/* Collective. Starts the next step. On a GPU it returns while that step runs, so progress and
 * errors arrive one step late. A step that is not finite changes no weight, nor do later ones. */
RONDO_API rondo_status rondo_trainer_step(rondo_trainer *trainer);

/* Collective. Waits for every step that was started. */
RONDO_API rondo_status rondo_trainer_wait(rondo_trainer *trainer);

/* Collective. Exchanges the model's weights with their moving average, so that the average can be
 * scored and saved. Exchange them back before the next step. Needs the option `ema`. */
RONDO_API rondo_status rondo_trainer_swap_average(rondo_trainer *trainer);

typedef struct rondo_run_options {
    size_t size;
    const char *folder;        /* made if missing; without `resume`, refused if it holds a run */
    const char *config_json;   /* kept as config.json; may be NULL */
    rondo_dataset *validation; /* scored after each epoch and at the end; may be NULL */
    int64_t log_every;         /* steps between records in metrics.jsonl */
    /* Called on every rank after each step, and with `scores` after each evaluation. */
    void (*report)(const rondo_progress *progress, const rondo_scores *scores, void *user);
    void *user;

    bool resume;              /* go on from the folder's newest checkpoint, if it has one */
    int64_t checkpoint_every; /* steps; 0: after each epoch, and every `checkpoint_seconds` */
    double checkpoint_seconds;
    int64_t keep_checkpoints; /* the newest so many; at least 2 */
    int64_t stop_after;       /* a step to stop after; 0: none */
    double max_seconds;       /* stop before so many have passed since this call; 0: no limit */
    /* Asked before each step. Any answer but NULL, on any rank, stops the run and is recorded as
     * the reason. It may read a flag that a signal handler sets. */
    const char *(*stop_reason)(void *user);
    /* Called from another thread if this rank gets nowhere for the trainer's timeout. It cannot be
     * rescued, so have the process end, a moment later if status.json is to say why. */
    void (*stalled)(const char *message, void *user);
    /* Called on rank 0 once the run is under way, and from another thread after each checkpoint. */
    void (*saved)(int64_t step, void *user);
    /* For status.json and the report, if this job follows a failure: how many restarts they do not
     * count yet, the reason for the latest, and the time since the run last stood here. */
    int64_t restarts;
    const char *restart_reason;
    double restart_seconds;
    /* Called on each rank that is left, as soon as an elastic group has shrunk. Another may be rank
     * 0 now. */
    void (*shrunk)(void *user);
} rondo_run_options;

/* clang-format off */
#define RONDO_RUN_OPTIONS_INIT {    \
    sizeof(rondo_run_options),      \
    NULL,  /* folder */             \
    NULL,  /* config_json */        \
    NULL,  /* validation */         \
    50,    /* log_every */          \
    NULL,  /* report */             \
    NULL,  /* user */               \
    false, /* resume */             \
    0,     /* checkpoint_every */   \
    600,   /* checkpoint_seconds */ \
    2,     /* keep_checkpoints */   \
    0,     /* stop_after */         \
    0,     /* max_seconds */        \
    NULL,  /* stop_reason */        \
    NULL,  /* stalled */            \
    NULL,  /* saved */              \
    0,     /* restarts */           \
    NULL,  /* restart_reason */     \
    0,     /* restart_seconds */    \
    NULL   /* shrunk */             \
}
/* clang-format on */

/* Collective. What a resumed run must keep, though it was measured or depends on the ranks: fetch
 * it before making the model and the trainer. `mean` and `std` have room for `channels` values. If
 * the folder has no checkpoint for such images, *micro_batch becomes 0 and they are not set. */
RONDO_API rondo_status rondo_run_recall(const char *folder, rondo_group *group, int64_t channels,
                                        float *mean, float *std, int64_t *micro_batch);

/* Collective. How the run in this folder reads its data: fetch it before opening that. Give it the
 * preprocessing of any initial weights, or else empty text; without a checkpoint, that is left as
 * it is. */
RONDO_API rondo_status rondo_run_preprocessing(const char *folder, rondo_group *group,
                                               rondo_preprocessing *preprocessing);

/* Collective. Takes the remaining steps, while rank 0 keeps the run folder and its checkpoints; see
 * docs/how-to/resume.md. A resume needs a trainer that has taken no step. Returns
 * RONDO_INTERRUPTED, with everything saved, if `stop_reason` or `max_seconds` ended it early. A run
 * that `patience` ends is finished, and returns RONDO_OK. With an elastic group, a rank that gets
 * RONDO_ERROR_LEFT_OUT should raise SIGKILL: Open MPI tells the others of no other end. */
RONDO_API rondo_status rondo_trainer_run(rondo_trainer *trainer, const rondo_run_options *options);

/* Collective. */
RONDO_API void rondo_trainer_destroy(rondo_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
