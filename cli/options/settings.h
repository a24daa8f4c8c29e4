/* What the user asked for. Each field is set by a row of the table in options.c. */
#ifndef CLI_OPTIONS_SETTINGS_H
#define CLI_OPTIONS_SETTINGS_H

#include "cli/output/console.h"
#include "serve/serve.h"

#include <jansson.h>

#include <rondo/rondo.h>

/* Also laid over a RONDO_OPTION_LIST and its count. */
struct __attribute__((may_alias)) numbers {
    const float *values;
    int64_t count;
};

/* All 0 if not given. */
struct shape {
    int64_t height, width, channels;
    int64_t depth;        /* 0 unless there are three spatial axes */
    int64_t spatial_dims; /* as typed: a lone side of a size counts as 1, and is its height too */
};

/* Of --fill-missing. */
struct filling {
    rondo_fill how;
    double value;
};

/* Of 'rondo bench infer'. */
struct load_settings {
    const char *url, *name;
    struct numbers rates;
    double seconds, timeout, request_timeout;
    int64_t priority, connections;
};

/* Of 'rondo plan'. */
struct plan_settings {
    const char *from;
    int64_t images, epochs, ranks, rate_ranks;
    int64_t batch_size, rank_batch, micro_batch, sample_bytes;
    double images_per_second, deadline_hours;
    double bus_gb_per_second, latency_microseconds; /* 0 and negative if not given */
};

enum { SCALE_WEAK = 1 << 0, SCALE_STRONG = 1 << 1, MOST_REPEATS = 100 };

/* Of 'rondo scale'. */
struct scale_settings {
    struct numbers ranks;
    unsigned modes; /* SCALE_ bits */
    int64_t repeats, ranks_per_node;
    const char *launcher, *launcher_args, *hostfile;
    bool slurm_scripts;
    double job_timeout;
};

/* Of 'rondo launch'. */
struct restart_settings {
    int64_t most, most_idle, fewest_ranks;
};

#define NO_LABEL INT64_MIN /* --ignore-label was not given */

struct settings {
    const char *out, *config;
    bool json, verbose;
    enum progress_style progress;

    rondo_dataset_options data, validation;
    struct shape shape, size, crop;
    struct filling filling;
    struct numbers mask_values;
    int64_t classes, samples, ignore_label;
    double val_split;
    const char *split;
    enum subset { SUBSET_VALIDATION, SUBSET_TRAINING } subset;
    int64_t mistakes;
    const char *sheet;
    rondo_pack_options pack;

    const char *model, *encoder, *weights, *class_names;
    const char *loss;
    struct numbers mean, std, target_mean, target_std;
    struct numbers class_weights; /* its count may be RONDO_BALANCED */
    rondo_context_options context;
    rondo_train_options train;
    bool zero_init_residual;
    rondo_run_options run;
    bool elastic;
    int64_t eval_batch;
    int64_t timed_steps, untimed_steps;
    bool profiles;
    rondo_profile_options profile;
    rondo_allreduce_options allreduce; /* bytes is 0 for a sweep */
    int64_t max_bytes;
    struct plan_settings plan;
    rondo_checkup_options checkup;
    struct scale_settings scale;
    struct restart_settings restart;
    rondo_predict_options predict;
    struct load_settings load;
    struct serve_options serve;

    /* Not options. */
    const char **operands; /* the arguments that are not flags */
    int operand_count;
    json_t *flags; /* the text of each option that a flag set, by name */
    json_t *given; /* the text of each option that a flag or the config file set, by name */
};

extern const struct settings default_settings;

#endif
