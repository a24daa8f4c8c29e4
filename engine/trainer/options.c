#include "engine/trainer/options.h"

#include "engine/trainer/run_config.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

rondo_status check_count(const char *flag, int64_t value, int64_t least, int64_t most)
{
    if (value < least || value > most)
        return REFUSE("%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, flag, least, most,
                      value);
    return RONDO_OK;
}

/* A count's default may lie outside its limits, and then means "choose"; so does any negative count
 * where the default is one. */
static rondo_status check_option(const rondo_option *option, const rondo_train_options *options)
{
    const void *field = (const char *)options + option->offset;
    const void *initial = (const char *)&default_train_options + option->offset;
    double value = 0;
    if (option->kind == RONDO_OPTION_CHOICE && *(const int *)field != *(const int *)initial &&
        !option_choice_name(option, *(const int *)field))
        return REFUSE("--%s has no choice numbered %d", option->name, *(const int *)field);
    if (option->kind == RONDO_OPTION_REAL)
        value = *(const double *)field;
    else if (option->kind == RONDO_OPTION_COUNT &&
             *(const int64_t *)field != *(const int64_t *)initial &&
             (*(const int64_t *)field >= 0 || *(const int64_t *)initial >= 0))
        value = (double)*(const int64_t *)field;
    else
        return RONDO_OK;
    const double max = option->max != 0 ? option->max : FLT_MAX;
    if (!(value >= option->min && value <= max))
        return REFUSE("--%s must be from %.13g to %.13g, not %.13g", option->name, option->min, max,
                      value);
    return RONDO_OK;
}

static rondo_status check_milestones(const rondo_train_options *options)
{
    TRY(check_count("the number of --milestones", options->milestone_count, 0, MAX_MILESTONES));
    if (options->milestone_count > 0)
        REQUIRE(options->milestones);
    for (int64_t i = 0; i < options->milestone_count; i++) {
        const float epoch = options->milestones[i];
        if (!(epoch > (i ? options->milestones[i - 1] : 0) && epoch <= FLT_MAX))
            return REFUSE("--milestones must be epochs above 0 in rising order, such as 30,60,80; "
                          "%g is out of place",
                          epoch);
    }
    return RONDO_OK;
}

rondo_status train_options_check(const rondo_train_options *options)
{
    if (options->wire == RONDO_PRECISION_TF32)
        return REFUSE("--wire must be fp32 or bf16: tf32 is only for products");
    if (!(options->timeout > 0))
        return REFUSE("--timeout must be above 0, not %g", options->timeout);
    for (const rondo_option *option = train_options; option->name; option++) {
        if (option->offset != offsetof(rondo_train_options, epochs) || options->steps == 0)
            TRY(check_option(option, options));
    }
    TRY(check_milestones(options));
    if (options->reproducible && options->wire == RONDO_PRECISION_BF16)
        return REFUSE("--wire bf16 rounds each rank's gradients, so the bits would "
                      "depend on the ranks; drop it, or --reproducible");
    if (options->balance && options->sync_bn)
        return REFUSE(
            "--balance cannot time ranks that wait for each other at every batch norm, as "
            "they do with --sync-bn; drop one of the two");
    return RONDO_OK;
}

/* Whether one of the choices that `needs` names is in force. */
static bool is_met(const char *needs, const rondo_train_options *options)
{
    const rondo_option *other = option_of_line(needs);
    if (!other->choices)
        return option_is_set(other, options);
    const int value = *(const int *)((const char *)options + other->offset);
    for (const char *word = needs; (word = strchr(word, ' '));) {
        const size_t length = strcspn(++word, " ");
        for (const rondo_choice *choice = other->choices; choice->name; choice++) {
            if (strlen(choice->name) == length && strncmp(word, choice->name, length) == 0 &&
                (other->kind == RONDO_OPTION_SET ? value & choice->value : value == choice->value))
                return true;
        }
    }
    return false;
}

void train_options_warn_if_unused(const rondo_train_options *options)
{
    for (const rondo_option *option = train_options; option->name; option++) {
        if (option->needs && option_is_set(option, options) && !is_met(option->needs, options))
            rondo_log(RONDO_LOG_WARNING, "--%s has no effect without %s", option->name,
                      option->needs);
    }
    for (int64_t i = 0; i < options->milestone_count; i++) {
        if (options->milestones[i] >= (double)options->epochs)
            rondo_log(RONDO_LOG_WARNING,
                      "--milestones has epoch %g, but the run ends with epoch %" PRId64,
                      options->milestones[i], options->epochs);
    }
}
