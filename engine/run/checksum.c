/* Catching silent corruption. Ranks apply the same update to the same state, so any bit in which
 * they differ was changed by a fault. */
#include "engine/run/run.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <string.h>

enum { PIECE_FLOATS = 1 << 16, LANES = 8 };

struct checksum {
    uint64_t sums[2][LANES];
};

/* Fletcher's two sums, in lanes. The first changes with any one word, and the second with their
 * order. */
static void add_words(struct checksum *checksum, const uint32_t *words, int64_t count)
{
    struct checksum own = *checksum;
    for (int64_t i = 0; i < count; i += LANES) {
        for (int lane = 0; lane < LANES; lane++)
            own.sums[1][lane] += own.sums[0][lane] += words[i + lane];
    }
    *checksum = own;
}

static rondo_status sum_state(const rondo_trainer *trainer, struct checksum *checksum)
{
    struct state_array arrays[MAX_STATE_ARRAYS];
    const int count = updater_state(&trainer->step.updater, arrays);
    /* Not the constants, which a step sets for itself, and so a broken one on only some ranks. */
    arrays[0].floats = updater_averaged_floats(&trainer->model->parameters);
    SCOPED uint32_t *piece = NULL;
    TRY(ALLOCATE(&piece, PIECE_FLOATS));
    for (const struct state_array *array = arrays; array < arrays + count; array++) {
        for (int64_t first = 0; first < array->floats; first += PIECE_FLOATS) {
            const int64_t floats = min64(PIECE_FLOATS, array->floats - first);
            TRY(device_copy_now(trainer->device, piece, array->values + first,
                                floats * (int64_t)sizeof(float)));
            add_words(checksum, piece, floats);
        }
    }
    return RONDO_OK;
}

/* Processors of other kinds may round an update differently, so they are not compared. */
static bool is_like(const rondo_context *context, int a, int b)
{
    return same_kind_of_processor(&context->placements[a], &context->placements[b]);
}

static bool differ(const struct checksum *all, int a, int b)
{
    return memcmp(&all[a], &all[b], sizeof *all) != 0;
}

/* The first rank of this one's kind that differs from it, or -1. */
static int find_other(const rondo_context *context, const struct checksum *all, int own,
                      int *agreeing, int *differing)
{
    int other = -1;
    for (int rank = 0; rank < rondo_group_size(context->group); rank++) {
        if (!is_like(context, own, rank))
            continue;
        ++*(differ(all, own, rank) ? differing : agreeing);
        other = other < 0 && differ(all, own, rank) ? rank : other;
    }
    return other;
}

/* Each rank judges itself, so only those that are not in a majority fail. */
static rondo_status judge(const rondo_context *context, const struct checksum *all)
{
    const int own = rondo_group_rank(context->group);
    int agreeing = 0, differing = 0;
    const int other = find_other(context, all, own, &agreeing, &differing);
    if (agreeing > differing)
        return RONDO_OK;
    const rondo_placement *places = context->placements;
    const struct short_text whom =
        agreeing < differing ? format_short("the other ranks'")
                             : format_short("those of rank %d on %s", other, places[other].host);
    return FAIL(
        RONDO_ERROR_CORRUPT,
        "the weights or the optimiser's state of rank %d on %s differ from %s, so memory or "
        "arithmetic has failed; nothing of that was saved, and --resume goes on from the "
        "last checkpoint",
        own, places[own].host, whom.text);
}

/* Whether the least and the greatest of each half of a sum are the same over the ranks. */
static rondo_status are_all_equal(rondo_group *group, const struct checksum *own, bool *equal)
{
    enum { HALVES = sizeof *own / sizeof(uint32_t) };
    uint32_t halves[HALVES];
    double least[2][HALVES];
    memcpy(halves, own, sizeof halves);
    for (int i = 0; i < HALVES; i++) {
        least[0][i] = halves[i];
        least[1][i] = -least[0][i];
    }
    TRY(group_all_reduce_min(group, (double *)least, 2 * HALVES));
    *equal = true;
    for (int i = 0; i < HALVES; i++)
        *equal &= least[0][i] == -least[1][i];
    return RONDO_OK;
}

rondo_status run_compare_ranks(const struct run *run)
{
    const rondo_context *context = run->context;
    if (rondo_group_size(context->group) == 1)
        return RONDO_OK;
    struct checksum own = {0};
    SCOPED struct checksum *all = NULL;
    TRY(context_agree(context, sum_state(run->trainer, &own)));
    bool equal = false;
    TRY(are_all_equal(context->group, &own, &equal));
    if (equal)
        return RONDO_OK;
    TRY(group_all_gather(context->group, &own, sizeof own, (void **)&all));
    return context_agree(context, judge(context, all));
}
