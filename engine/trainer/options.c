#include "engine/trainer/options.h"

#include "engine/step/step.h"
#include "util/numeric.h"

#include <float.h>
#include <inttypes.h>

static const double LEAST_ALPHA = 1e-6, MOST_ALPHA = 1e6;

rondo_status check_count(const char *flag, int64_t value, int64_t least, int64_t most)
{
    if (value < least || value > most)
        return FAIL(RONDO_ERROR_INPUT, "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64,
                    flag, least, most, value);
    return RONDO_OK;
}

static rondo_status check_counts(const rondo_train_options *options)
{
    if (options->steps == 0)
        TRY(check_count("--epochs", options->epochs, 1, MAX_STEPS));
    else
        TRY(check_count("--steps", options->steps, 1, MAX_STEPS));
    TRY(check_count("--batch-size", options->batch_size, 1, MAX_BATCH_SIZE));
    if (options->micro_batch != 0)
        TRY(check_count("--micro-batch", options->micro_batch, 1, MAX_BATCH_SIZE));
    if (options->bucket_bytes != 0)
        TRY(check_count("--bucket-bytes", options->bucket_bytes, MIN_BUCKET_BYTES,
                        MAX_BUCKET_BYTES));
    TRY(check_count("--last-batch", options->last_batch, 0, RONDO_LAST_BATCH_KEEP));
    TRY(check_count("--optimizer", options->optimizer, 0, RONDO_OPTIMIZER_LARS));
    TRY(check_count("--schedule", options->schedule, 0, RONDO_SCHEDULE_POLY));
    if (options->wire == RONDO_PRECISION_TF32)
        return FAIL(RONDO_ERROR_INPUT, "--wire must be fp32 or bf16: tf32 is only for products");
    TRY(check_count("--wire", options->wire, 0, RONDO_PRECISION_BF16));
    return check_count("the number of --milestones", options->milestone_count, 0, MAX_MILESTONES);
}

static rondo_status check_amounts(const rondo_train_options *options)
{
    const struct {
        const char *flag;
        double value, least, most;
    } amounts[] = {
        {"--lr", options->lr, 0, FLT_MAX},
        {"--momentum", options->momentum, 0, 1},
        {"--weight-decay", options->weight_decay, 0, FLT_MAX},
        {"--trust-coefficient", options->trust_coefficient, 0, FLT_MAX},
        {"--clip-norm", options->clip_norm, 0, FLT_MAX},
        {"--lr-gamma", options->lr_gamma, 0, 1},
        {"--poly-power", options->poly_power, 0, FLT_MAX},
        {"--label-smoothing", options->label_smoothing, 0, 1},
        {"--mixup-alpha", options->mixup_alpha, LEAST_ALPHA, MOST_ALPHA},
        {"--cutmix-alpha", options->cutmix_alpha, LEAST_ALPHA, MOST_ALPHA},
        {"--ema", options->ema, 0, 1},
    };
    for (int i = 0; i < COUNT_OF(amounts); i++) {
        if (!(amounts[i].value >= amounts[i].least && amounts[i].value <= amounts[i].most))
            return FAIL(RONDO_ERROR_INPUT, "%s must be from %g to %g, not %g", amounts[i].flag,
                        amounts[i].least, amounts[i].most, amounts[i].value);
    }
    if (!(options->timeout > 0))
        return FAIL(RONDO_ERROR_INPUT, "--timeout must be above 0, not %g", options->timeout);
    return RONDO_OK;
}

static rondo_status check_milestones(const rondo_train_options *options)
{
    if (options->milestone_count > 0)
        REQUIRE(options->milestones);
    for (int64_t i = 0; i < options->milestone_count; i++) {
        const float epoch = options->milestones[i];
        if (!(epoch > (i ? options->milestones[i - 1] : 0) && epoch <= FLT_MAX))
            return FAIL(RONDO_ERROR_INPUT,
                        "--milestones must be epochs above 0 in rising order, such as 30,60,80; "
                        "%g is out of place",
                        epoch);
    }
    return RONDO_OK;
}

rondo_status train_options_check(const rondo_train_options *options)
{
    TRY(check_counts(options));
    TRY(check_amounts(options));
    TRY(check_milestones(options));
    if (options->reproducible && options->wire == RONDO_PRECISION_BF16)
        return FAIL(RONDO_ERROR_INPUT, "--wire bf16 rounds each rank's sums, so the bits would "
                                       "depend on the ranks; drop it, or --reproducible");
    if (options->balance && options->sync_bn)
        return FAIL(RONDO_ERROR_INPUT,
                    "--balance cannot time ranks that wait for each other at every batch norm, as "
                    "they do with --sync-bn; drop one of the two");
    return RONDO_OK;
}

void train_options_warn_if_unused(const rondo_train_options *options)
{
    const rondo_train_options *o = options, usual = RONDO_TRAIN_OPTIONS_INIT;
    const struct {
        const char *flag, *needs;
        bool set, used;
    } pairs[] = {
        {"--nesterov", "--optimizer sgd", o->nesterov, o->optimizer == RONDO_OPTIMIZER_SGD},
        {"--momentum", "--optimizer sgd or lars", o->momentum != usual.momentum,
         o->optimizer != RONDO_OPTIMIZER_ADAMW},
        {"--trust-coefficient", "--optimizer lars", o->trust_coefficient != usual.trust_coefficient,
         o->optimizer == RONDO_OPTIMIZER_LARS},
        {"--milestones", "--schedule step", o->milestone_count > 0,
         o->schedule == RONDO_SCHEDULE_STEP},
        {"--lr-gamma", "--schedule step", o->lr_gamma != usual.lr_gamma,
         o->schedule == RONDO_SCHEDULE_STEP},
        {"--poly-power", "--schedule poly", o->poly_power != usual.poly_power,
         o->schedule == RONDO_SCHEDULE_POLY},
        {"--mixup-alpha", "--augment mixup", o->mixup_alpha != usual.mixup_alpha,
         o->augment & RONDO_AUGMENT_MIXUP},
        {"--cutmix-alpha", "--augment cutmix", o->cutmix_alpha != usual.cutmix_alpha,
         o->augment & RONDO_AUGMENT_CUTMIX},
    };
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i].set && !pairs[i].used)
            rondo_log(RONDO_LOG_WARNING, "%s has no effect without %s", pairs[i].flag,
                      pairs[i].needs);
    }
    for (int64_t i = 0; i < o->milestone_count; i++) {
        if (o->milestones[i] >= (double)o->epochs)
            rondo_log(RONDO_LOG_WARNING,
                      "--milestones has epoch %g, but the run ends with epoch %" PRId64,
                      o->milestones[i], o->epochs);
    }
}
