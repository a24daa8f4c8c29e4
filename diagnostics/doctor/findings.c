/* Applying the rules to every rank, and merging the ranks of which they say the same. */
#include "diagnostics/doctor/rules.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>

void format_ranges(const bool *set, int count, char *text, size_t size)
{
    enum { RANGE_BYTES = sizeof ",2147483647-2147483647,..." };
    size_t used = 0;
    text[0] = '\0';
    for (int first = 0; first < count; first++) {
        if (!set[first])
            continue;
        if (size - used < RANGE_BYTES) {
            snprintf(text + used, size - used, ",...");
            return;
        }
        int last = first;
        while (last + 1 < count && set[last + 1])
            last++;
        used += (size_t)snprintf(text + used, size - used, last > first ? "%s%d-%d" : "%s%d",
                                 used ? "," : "", first, last);
        first = last;
    }
}

static rondo_status record(rondo_checkup *checkup, const struct rule *rule, const char *message,
                           int rank)
{
    for (int i = 0; i < checkup->finding_count; i++) {
        const struct finding *finding = &checkup->findings[i];
        if (finding->shown.code == rule->code && strcmp(finding->shown.message, message) == 0) {
            finding->concerns[rank] = true;
            return RONDO_OK;
        }
    }
    TRY(GROW(&checkup->findings, checkup->finding_count));
    struct finding *finding = &checkup->findings[checkup->finding_count++];
    finding->shown =
        (rondo_finding){.severity = rule->severity, .code = rule->code, .remedy = rule->remedy};
    finding->status = rule->status;
    TRY(ALLOCATE(&finding->concerns, checkup->ranks));
    finding->concerns[rank] = true;
    return format_text((char **)&finding->shown.message, "%s", message);
}

static int by_value(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The upper one of an even count, so that the slower of two ranks is held against the faster. */
static double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, by_value);
    return values[count / 2];
}

static rondo_status find_typical(const rondo_checkup *checkup, struct rank_check *check)
{
    double *values = NULL;
    TRY(ALLOCATE(&values, checkup->ranks));
    for (int rank = 0; rank < checkup->ranks; rank++)
        values[rank] = checkup->facts[rank].gflops;
    check->typical_gflops = median(values, checkup->ranks);
    for (int rank = 0; rank < checkup->ranks; rank++)
        values[rank] = checkup->facts[rank].images_per_second;
    check->typical_reading = median(values, checkup->ranks);
    free(values);
    return RONDO_OK;
}

rondo_status checkup_judge(rondo_checkup *checkup)
{
    checkup_drop_findings(checkup);
    struct rank_check check = {.checkup = checkup};
    TRY(find_typical(checkup, &check));
    for (const struct rule *rule = doctor_rules; rule->code; rule++) {
        for (int rank = 0; rank < checkup->ranks; rank++) {
            check.facts = &checkup->facts[rank];
            if (rule->applies(&check))
                TRY(record(checkup, rule, check.message, rank));
        }
    }
    for (int i = 0; i < checkup->finding_count; i++) {
        char ranks[1024];
        format_ranges(checkup->findings[i].concerns, checkup->ranks, ranks, sizeof ranks);
        TRY(format_text((char **)&checkup->findings[i].shown.ranks, "%s", ranks));
    }
    return RONDO_OK;
}

void checkup_drop_findings(rondo_checkup *checkup)
{
    for (int i = 0; i < checkup->finding_count; i++) {
        free((char *)checkup->findings[i].shown.ranks);
        free((char *)checkup->findings[i].shown.message);
        free(checkup->findings[i].concerns);
    }
    free(checkup->findings);
    checkup->findings = NULL;
    checkup->finding_count = 0;
}
