/* Warp-wide operations: votes, shuffles, and the emulations of mma, ldmatrix and stmatrix. */
#include "core/tensor.h"
#include "tests/sim/block.h"
#include "tests/sim/hopper/order.h"
#include "tests/sim/shared.h"
#include "tests/sim/sim.h"

static const uint32_t whole_warp = UINT32_MAX;

static void order_lanes(struct thread *lanes, uint32_t mask)
{
    shared_order_warp(lanes[0].index / WARP_LANES);
}

void sim_sync_warp(uint32_t mask)
{
    warp_meet(order_lanes, mask);
}

static void count_votes(struct thread *lanes, uint32_t mask)
{
    uint32_t ballot = 0;
    for (uint32_t rest = mask; rest; rest &= rest - 1)
        ballot |= lanes[__builtin_ctz(rest)].vote << __builtin_ctz(rest);
    for (uint32_t rest = mask; rest; rest &= rest - 1)
        lanes[__builtin_ctz(rest)].vote = ballot;
}

uint32_t sim_ballot(uint32_t mask, bool vote)
{
    running_thread->vote = vote;
    warp_meet(count_votes, mask);
    return running_thread->vote;
}

/* A value from a lane that is not there is undefined, so it is a NaN here. */
static void exchange(struct thread *lanes, uint32_t mask)
{
    for (uint32_t rest = mask; rest; rest &= rest - 1) {
        struct thread *lane = &lanes[__builtin_ctz(rest)];
        const int source = lane->shuffle.source;
        lane->shuffle.received = mask >> source & 1 ? lanes[source].shuffle.offered : UINT64_MAX;
    }
}

uint64_t sim_shuffle(uint32_t mask, uint64_t value, int source_lane)
{
    running_thread->shuffle.offered = value;
    running_thread->shuffle.source = source_lane;
    warp_meet(exchange, mask);
    return running_thread->shuffle.received;
}

static void require_tensor_cores(uint32_t mask, const char *instruction)
{
    if (mask != whole_warp)
        sim_fault("%s needs all 32 lanes of a warp, but has %#x", instruction, mask);
    if (sim_capability() < 80)
        sim_fault("%s is not available on sm_%d", instruction, sim_capability());
}

static void unpack(uint32_t pair, float *first, float *second)
{
    *first = bf16_to_float((uint16_t)pair);
    *second = bf16_to_float((uint16_t)(pair >> 16));
}

static void multiply(struct thread *lanes, uint32_t mask)
{
    require_tensor_cores(mask, "mma");
    typedef float half_row __attribute__((vector_size(16)));
    static float a[16][16];
    static union {
        float values[8];
        half_row halves[2];
    } b[16], product[16];

    for (int lane = 0; lane < WARP_LANES; lane++) {
        const int g = lane / 4, k = 2 * (lane % 4);
        for (int r = 0; r < 4; r++) {
            float *pair = &a[g + 8 * (r % 2)][k + 8 * (r / 2)];
            unpack(lanes[lane].mma.a.r[r], &pair[0], &pair[1]);
        }
        for (int r = 0; r < 2; r++)
            unpack(lanes[lane].mma.b[r], &b[k + 8 * r].values[g], &b[k + 8 * r + 1].values[g]);
    }
    for (int row = 0; row < 16; row++) {
        half_row left = {0}, right = {0};
        for (int k = 0; k < 16; k++) {
            left += a[row][k] * b[k].halves[0];
            right += a[row][k] * b[k].halves[1];
        }
        product[row].halves[0] = left;
        product[row].halves[1] = right;
    }
    for (int lane = 0; lane < WARP_LANES; lane++) {
        for (int r = 0; r < 4; r++)
            lanes[lane].mma.sums.r[r] +=
                product[lane / 4 + 8 * (r / 2)].values[2 * (lane % 4) + r % 2];
    }
}

struct sim_sums sim_mma(struct sim_sums sums, struct sim_registers a, uint32_t b0, uint32_t b1)
{
    struct thread *me = running_thread;
    me->mma.sums = sums;
    me->mma.a = a;
    me->mma.b[0] = b0;
    me->mma.b[1] = b1;
    warp_meet(multiply, whole_warp);
    return me->mma.sums;
}

static void deal_rows(struct thread *lanes, uint32_t mask)
{
    require_tensor_cores(mask, "ldmatrix");
    for (int lane = 0; lane < WARP_LANES; lane++) {
        const int g = lane / 4, column = 2 * (lane % 4);
        for (int matrix = 0; matrix < 4; matrix++) {
            const uint16_t *pair = &lanes[8 * matrix + g].ldmatrix.row[column];
            lanes[lane].ldmatrix.loaded.r[matrix] = pair[0] | (uint32_t)pair[1] << 16;
        }
    }
}

static void deal_columns(struct thread *lanes, uint32_t mask)
{
    require_tensor_cores(mask, "ldmatrix");
    for (int lane = 0; lane < WARP_LANES; lane++) {
        const int g = lane / 4, row = 2 * (lane % 4);
        for (int matrix = 0; matrix < 4; matrix++) {
            const struct thread *pair = &lanes[8 * matrix + row];
            lanes[lane].ldmatrix.loaded.r[matrix] =
                pair[0].ldmatrix.row[g] | (uint32_t)pair[1].ldmatrix.row[g] << 16;
        }
    }
}

static void collect_rows(struct thread *lanes, uint32_t mask)
{
    require_tensor_cores(mask, "stmatrix");
    for (int lane = 0; lane < WARP_LANES; lane++) {
        for (int matrix = 0; matrix < 4; matrix++)
            memcpy(&lanes[8 * matrix + lane / 4].ldmatrix.row[(ptrdiff_t)(lane % 4) * 2],
                   &lanes[lane].ldmatrix.loaded.r[matrix], sizeof(uint32_t));
    }
}

void sim_stmatrix(void *row, struct sim_registers matrices)
{
    struct thread *me = running_thread;
    hopper_require("stmatrix");
    me->ldmatrix.loaded = matrices;
    warp_meet(collect_rows, whole_warp);
    require_aligned(row, sizeof me->ldmatrix.row, "stmatrix");
    shared_write(row, sizeof me->ldmatrix.row);
    memcpy(row, me->ldmatrix.row, sizeof me->ldmatrix.row);
}

struct sim_registers sim_ldmatrix(const void *row, int matrices, bool transposed)
{
    struct thread *me = running_thread;
    if (sim_lane() < 8 * matrices) {
        require_aligned(row, sizeof me->ldmatrix.row, "ldmatrix");
        shared_read(row, sizeof me->ldmatrix.row);
        memcpy(me->ldmatrix.row, row, sizeof me->ldmatrix.row);
    }
    warp_meet(transposed ? deal_columns : deal_rows, whole_warp);
    return me->ldmatrix.loaded;
}
