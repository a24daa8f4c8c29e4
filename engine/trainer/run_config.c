#include "engine/trainer/run_config.h"

#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 320 };

enum kind { COUNT, SEED, REAL, CHOICE, BITS, SWITCH, OFF_SWITCH, LENGTH, MILESTONES };

struct row {
    const char *flag;
    enum kind kind;
    size_t offset;
    const char *const *names; /* of a choice's values, or of bits; ended by NULL */
    bool may_change;          /* on a resume */
};

#define ROW(flag_, kind_, member) \
    .flag = (flag_), .kind = (kind_), .offset = offsetof(rondo_train_options, member)
#define NAMES(...) .names = ((const char *const[]){__VA_ARGS__, NULL})

/* Checkpoints store these words and rely on the defaults, so neither ever changes. An option comes
 * before those whose defaults follow from it, so that the first difference is the user's own. */
static const struct row rows[] = {
    {ROW("--reproducible", SWITCH, reproducible)},
    {ROW("--balance", SWITCH, balance), .may_change = true},
    {ROW("--batch-size", COUNT, batch_size)},
    {ROW("--micro-batch", COUNT, micro_batch)},
    {ROW("--last-batch", CHOICE, last_batch), NAMES("drop", "keep")},
    {ROW("--steps", LENGTH, steps)},
    {ROW("--optimizer", CHOICE, optimizer), NAMES("sgd", "adamw", "lars")},
    {ROW("--lr", REAL, lr)},
    {ROW("--momentum", REAL, momentum)},
    {ROW("--weight-decay", REAL, weight_decay)},
    {ROW("--schedule", CHOICE, schedule), NAMES("cosine", "constant", "step", "poly")},
    {ROW("--warmup-steps", COUNT, warmup_steps)},
    {ROW("--augment", BITS, augment),
     NAMES("crop", "flip", "resized-crop", "erase", "mixup", "cutmix")},
    {ROW("--seed", SEED, seed)},
    {ROW("--no-shuffle", OFF_SWITCH, shuffle)},
    {ROW("--sync-bn", SWITCH, sync_bn)},
    {ROW("--nesterov", SWITCH, nesterov)},
    {ROW("--no-decay-norm-bias", OFF_SWITCH, decay_norm_bias)},
    {ROW("--trust-coefficient", REAL, trust_coefficient)},
    {ROW("--clip-norm", REAL, clip_norm)},
    {ROW("--milestones", MILESTONES, milestones)},
    {ROW("--lr-gamma", REAL, lr_gamma)},
    {ROW("--poly-power", REAL, poly_power)},
    {ROW("--label-smoothing", REAL, label_smoothing)},
    {ROW("--mixup-alpha", REAL, mixup_alpha)},
    {ROW("--cutmix-alpha", REAL, cutmix_alpha)},
    {ROW("--ema", REAL, ema)},
    {ROW("--bucket-bytes", COUNT, bucket_bytes), .may_change = true},
    {ROW("--wire", CHOICE, wire), NAMES("fp32", "fp32", "bf16"), .may_change = true},
};

static const rondo_train_options defaults = RONDO_TRAIN_OPTIONS_INIT;

struct line {
    char text[LINE_BYTES];
};

#define APPEND(line, ...) \
    snprintf((line).text + strlen((line).text), LINE_BYTES - strlen((line).text), __VA_ARGS__)

/* With the fewest digits that tell it from every other double. */
static struct line format_real(double value)
{
    struct line line;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(line.text, sizeof line.text, "%.*g", digits, value);
        if (strtod(line.text, NULL) == value)
            break;
    }
    return line;
}

static struct line format_bits(const char *const *names, unsigned bits)
{
    struct line line = {""};
    for (int i = 0; names[i]; i++) {
        if (bits >> i & 1U)
            APPEND(line, "%s%s", line.text[0] ? "," : "", names[i]);
    }
    return bits ? line : (struct line){"none"};
}

static struct line format_row(const struct row *row, const rondo_train_options *options)
{
    const void *field = (const char *)options + row->offset;
    struct line line = {""};
    switch (row->kind) {
    case COUNT:
        APPEND(line, "%s %" PRId64, row->flag, *(const int64_t *)field);
        break;
    case SEED:
        APPEND(line, "%s %" PRIu64, row->flag, *(const uint64_t *)field);
        break;
    case REAL:
        APPEND(line, "%s %.32s", row->flag, format_real(*(const double *)field).text);
        break;
    case CHOICE:
        APPEND(line, "%s %s", row->flag, row->names[*(const int *)field]);
        break;
    case BITS:
        APPEND(line, "%s %.96s", row->flag, format_bits(row->names, *(const unsigned *)field).text);
        break;
    case SWITCH:
    case OFF_SWITCH:
        APPEND(line, "%s%s", *(const bool *)field == (row->kind == SWITCH) ? "" : "no ", row->flag);
        break;
    case MILESTONES:
        APPEND(line, "%s%s", options->milestone_count ? "" : "no ", row->flag);
        for (int64_t i = 0; i < options->milestone_count; i++)
            APPEND(line, "%c%.7g", i ? ',' : ' ', options->milestones[i]);
        break;
    case LENGTH:
        APPEND(line, "--steps %" PRId64 " (--epochs %" PRId64 ")", options->steps, options->epochs);
        break;
    }
    return line;
}

static rondo_status write_rows(const rondo_train_options *options, bool all, char **text)
{
    TRY(ALLOCATE(text, COUNT_OF(rows) * LINE_BYTES + 1));
    char *end = *text;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        const struct line line = format_row(row, options);
        if (all || (!row->may_change && strcmp(line.text, format_row(row, &defaults).text) != 0))
            end += snprintf(end, LINE_BYTES + 1, "%s\n", line.text);
    }
    return RONDO_OK;
}

rondo_status run_config_write(const rondo_train_options *options, char **text)
{
    return write_rows(options, false, text);
}

static const struct row *row_of_line(const char *line)
{
    const size_t length = strcspn(line, " \n");
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (strlen(row->flag) == length && strncmp(row->flag, line, length) == 0)
            return row;
    }
    return NULL;
}

rondo_status run_config_compare(const rondo_train_options *options, const char *stored)
{
    struct line before[COUNT_OF(rows)];
    for (int i = 0; i < COUNT_OF(rows); i++)
        before[i] = format_row(&rows[i], &defaults);
    while (*stored) {
        const int length = (int)strcspn(stored, "\n");
        const struct row *row = row_of_line(stored);
        if (!row)
            return FAIL(RONDO_ERROR_INPUT, "it was started with %.*s, which rondo %s does not have",
                        length, stored, rondo_version());
        snprintf(before[row - rows].text, LINE_BYTES, "%.*s", length, stored);
        stored += length + (stored[length] == '\n');
    }
    for (int i = 0; i < COUNT_OF(rows); i++) {
        const struct line now = format_row(&rows[i], options);
        if (!rows[i].may_change && strcmp(now.text, before[i].text) != 0)
            return FAIL(RONDO_ERROR_INPUT, "it was started with %s, but this run has %s",
                        before[i].text, now.text);
    }
    return RONDO_OK;
}

bool run_config_fixes(const char *name)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (strcmp(row->flag + strlen("--"), name) == 0)
            return !row->may_change;
    }
    return false;
}

rondo_status run_config_check_ranks(const rondo_train_options *options, rondo_group *group)
{
    char *text = NULL;
    TRY(write_rows(options, true, &text));
    const rondo_status status = rondo_group_check_same(group, text);
    free(text);
    return status;
}
