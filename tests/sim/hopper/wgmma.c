/* wgmma's products, and the rules for its registers. Each warp computes its own 16 rows. */
#include "tests/sim/hopper/wgmma.h"

#include "core/tensor.h"
#include "tests/sim/hopper/proxy.h"
#include "tests/sim/queue.h"
#include "tests/sim/shared.h"
#include "tests/sim/sim.h"

#include <unistd.h>

enum { ROWS = 16, DEPTH = 16, MAX_COLUMNS = 256, CHUNK = 8, WARPGROUP_WARPS = 4 };

/* Both counts go on from block to block, so that nothing need be cleared. */
static struct registers {
    uint32_t fences, groups;           /* so far */
    uint32_t first_fence, first_group; /* their values at the block's start */
    uint32_t finished;                 /* the last group that was waited for */
    struct word {
        uint32_t fences; /* when an ordinary instruction last used it */
        uint32_t group;  /* the last that was given it */
    } * words;           /* one for each of the stack's */
} registers[MAX_WARPS * WARP_LANES];

static struct call {
    float *sums;
    const uint32_t *a_registers;
    struct sim_operand a, b;
    int n;
    bool accumulate;
} calls[MAX_WARPS * WARP_LANES];

void wgmma_begin_block(void)
{
    for (struct registers *each = registers; each < registers + COUNT_OF(registers); each++) {
        each->first_fence = each->fences;
        each->first_group = each->finished = ++each->groups;
    }
}

static struct word *word_of(const void *address)
{
    const struct fiber *fiber = &running_thread->fiber;
    struct registers *mine = &registers[running_thread->index];
    const size_t offset = (uintptr_t)address - (uintptr_t)fiber->stack;
    if (offset >= fiber->stack_bytes)
        sim_fault("wgmma's registers must be local variables");
    if (!mine->words)
        mine->words = sim_new(fiber->stack_bytes / sizeof(float) * sizeof *mine->words);
    return &mine->words[offset / sizeof(float)];
}

void wgmma_note_register(const void *address, size_t bytes)
{
    const struct registers *mine = &registers[running_thread->index];
    struct word *word = word_of(address);
    for (size_t done = 0; done < bytes; done += sizeof(float), word++) {
        if (word->group > mine->finished)
            sim_fault("missing wgmma wait: a use of a register that wgmma still holds");
        word->fences = mine->fences;
    }
}

static void hand_over(const void *first, int count)
{
    const struct registers *mine = &registers[running_thread->index];
    struct word *words = word_of(first);
    bool unfenced = mine->fences == mine->first_fence;
    for (int i = 0; i < count; i++) {
        unfenced |= words[i].fences == mine->fences;
        words[i].group = mine->groups + 1;
    }
    if (unfenced)
        sim_fault("missing wgmma fence: none lies between a register's last use and wgmma");
}

void sim_wgmma_fence(void)
{
    hopper_require("wgmma");
    const struct registers *mine = &registers[running_thread->index];
    /* The first is kept, since its absence would hide the subtler mistake. */
    if (planted != PLANTED_NO_WGMMA_FENCE || mine->fences == mine->first_fence)
        registers[running_thread->index].fences++;
}

void sim_wgmma_commit(void)
{
    hopper_require("wgmma");
    registers[running_thread->index].groups++;
}

static void require_whole_warp(uint32_t mask)
{
    if (mask != UINT32_MAX)
        sim_fault("wgmma needs all 32 lanes of a warp, but has %#x", mask);
}

static void finish_groups(struct thread *lanes, uint32_t mask)
{
    require_whole_warp(mask);
    const int warp = lanes->index / WARP_LANES;
    const struct registers *first = &registers[lanes->index];
    clock_of_warp(warp)->wgmmas[warp] = first->finished - first->first_group;
    shared_order_warp(warp);
}

void sim_wgmma_wait(int pending)
{
    hopper_require("wgmma");
    struct registers *mine = &registers[running_thread->index];
    pending += planted == PLANTED_EARLY_RELEASE && pending > 0;
    mine->finished = (uint32_t)max64(mine->finished, (int64_t)mine->groups - pending);
    warp_meet(finish_groups, UINT32_MAX);
}

static const uint16_t *read_chunk(uint32_t address, bool new_line, uint32_t group)
{
    if (new_line)
        proxy_note_wgmma(address, group);
    return shared_pointer(swizzle(address));
}

/* Fills to[k][i] with the operand's element (first + i, k), as core/cuda/wgmma.h lays it out. */
static void read_operand(struct sim_operand operand, int first, int count, uint32_t group,
                         float to[DEPTH][MAX_COLUMNS])
{
    const uint32_t start = (operand.descriptor & 0x3fff) << 4;
    const uint32_t leading = (operand.descriptor >> 16 & 0x3fff) << 4;
    const uint32_t stride = (operand.descriptor >> 32 & 0x3fff) << 4;
    if (operand.descriptor >> 46 != WGMMA_DESCRIPTOR(0, 0, 0) >> 46)
        sim_fault("the simulator's wgmma knows only the 128-byte swizzle, with no base offset");
    for (int i = 0; operand.major == K_MAJOR && i < count; i++) {
        const uint32_t row = start + (first + i) / 8 * stride + (first + i) % 8 * ROW_BYTES;
        for (int k = 0; k < DEPTH; k += CHUNK) {
            const uint16_t *chunk = read_chunk(row + 2 * k, k == 0, group);
            for (int j = 0; j < CHUNK; j++)
                to[k + j][i] = bf16_to_float(chunk[j]);
        }
    }
    for (int k = 0; operand.major == MN_MAJOR && k < DEPTH; k++) {
        const uint32_t row = start + k / 8 * stride + k % 8 * ROW_BYTES;
        for (int i = 0; i < count; i += CHUNK) {
            const int at = first + i;
            const uint16_t *chunk = read_chunk(
                row + at / ROW_VALUES * leading + at % ROW_VALUES * 2, i % ROW_VALUES == 0, group);
            for (int j = 0; j < CHUNK; j++)
                to[k][i + j] = bf16_to_float(chunk[j]);
        }
    }
}

static void read_registers(const struct call *lanes, float to[DEPTH][MAX_COLUMNS])
{
    for (int lane = 0; lane < WARP_LANES; lane++) {
        for (int i = 0; i < 8; i++) {
            const uint16_t value = (uint16_t)(lanes[lane].a_registers[i / 2] >> i % 2 * 16);
            to[i / 4 * 8 + lane % 4 * 2 + i % 2][lane / 4 + i / 2 % 2 * 8] = bf16_to_float(value);
        }
    }
}

/* The clones add in the same order. */
__attribute__((target_clones("avx2", "default"))) static void
multiply_row(float a[DEPTH][MAX_COLUMNS], float b[DEPTH][MAX_COLUMNS], int row, int n,
             float *restrict product)
{
    for (int column = 0; column < n; column++) {
        float sum = 0;
#pragma GCC unroll 16
        for (int k = 0; k < DEPTH; k++)
            sum += a[k][row] * b[k][column];
        product[column] = sum;
    }
}

static void make_planted_mistake(float a[DEPTH][MAX_COLUMNS])
{
    if (planted == PLANTED_TRAP)
        sim_trap();
    while (planted == PLANTED_HANG)
        pause();
    if (planted == PLANTED_WRONG_SUMS)
        a[0][0] += 1;
}

static void multiply(struct thread *lanes, uint32_t mask)
{
    static float a[DEPTH][MAX_COLUMNS], b[DEPTH][MAX_COLUMNS], product[MAX_COLUMNS];
    require_whole_warp(mask);
    const struct call *call = &calls[lanes->index];
    for (int lane = 1; lane < WARP_LANES; lane++) {
        if (call[lane].a.descriptor != call->a.descriptor ||
            call[lane].b.descriptor != call->b.descriptor ||
            call[lane].accumulate != call->accumulate)
            sim_fault("lanes of one warp give wgmma different operands");
    }
    const struct registers *first = &registers[lanes->index];
    const uint32_t group = first->groups - first->first_group + 1;
    if (call->a_registers)
        read_registers(call, a);
    else
        read_operand(call->a, my_warp() % WARPGROUP_WARPS * ROWS, ROWS, group, a);
    read_operand(call->b, 0, call->n, group, b);
    make_planted_mistake(a);
    for (int row = 0; row < ROWS; row++) {
        multiply_row(a, b, row, call->n, product);
        for (int t = 0; t < 4; t++) {
            float *sums = call[row % 8 * 4 + t].sums + (ptrdiff_t)(row / 8) * 2;
            for (int column = 2 * t; column < call->n; column += 8, sums += 4) {
                sums[0] = (call->accumulate ? sums[0] : 0) + product[column];
                sums[1] = (call->accumulate ? sums[1] : 0) + product[column + 1];
            }
        }
    }
    queue_time += (uint64_t)call->n * ROWS * DEPTH / 64;
}

void sim_wgmma(float *sums, int n, const uint32_t *a_registers, struct sim_operand a,
               struct sim_operand b, bool accumulate)
{
    hopper_require("wgmma");
    hand_over(sums, n / 2);
    if (a_registers)
        hand_over(a_registers, 4);
    calls[running_thread->index] = (struct call){sums, a_registers, a, b, n, accumulate};
    warp_meet(multiply, UINT32_MAX);
}
