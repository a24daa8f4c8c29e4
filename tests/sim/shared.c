/* Each byte remembers who last wrote it and who has read it since, and when. Two accesses race
 * unless a barrier lies between them, so a race is found in whatever order the threads ran. */
#include "tests/sim/shared.h"

#include "tests/sim/block.h"
#include "tests/sim/hopper/proxy.h"
#include "tests/sim/memory.h"
#include "tests/sim/sim.h"

#include <link.h>
#include <string.h>

enum { MARGIN_BYTES = 4096, MAX_COPIES = 256 };

/* The margin turns a small overrun of the largest block into a fault. */
_Alignas(1024) _Thread_local unsigned char dynamic_shared_bytes[MAX_SHARED_BYTES + MARGIN_BYTES];

/* A stamp is a time in its high bits and an actor in its low ones. An actor is a thread's index,
 * or one of these. */
enum {
    SOME_LANES = MAX_BLOCK_THREADS, /* plus a thread's index: several readers of its warp */
    SOME_WARPS = 2 * MAX_BLOCK_THREADS,
    ATOMICS,
    COPY_IN_FLIGHT,
    TMA, /* whose order hopper/proxy.c has checked */
    TICK = 4 * MAX_BLOCK_THREADS,
};

static struct cell {
    uint64_t write, read;
} * cells;

static unsigned char *storage; /* the module's thread-local storage, with a cell for each byte */
static size_t storage_bytes;
static uintptr_t unused_begin,
    unused_bytes; /* dynamic shared memory that the launch did not ask for */
static uint64_t now, block_began, block_ordered, warp_ordered[MAX_BLOCK_THREADS / WARP_LANES];

/* Each thread's cp.async copies that no wait has covered, as a ring. */
static struct copies {
    unsigned first, end, groups;
    struct copy {
        void *to;
        unsigned bytes, group;
        unsigned char data[16];
    } * ring;
} copies[MAX_BLOCK_THREADS];

static int find_storage(struct dl_phdr_info *object, size_t size, void *dynamic)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_TLS &&
            (uintptr_t)dynamic - (uintptr_t)object->dlpi_tls_data < segment->p_memsz) {
            storage = object->dlpi_tls_data;
            storage_bytes = segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

bool shared_contains(const void *address)
{
    return (uintptr_t)address - (uintptr_t)storage < storage_bytes;
}

void *shared_pointer(uint32_t dynamic_offset)
{
    return dynamic_shared_bytes + dynamic_offset;
}

static uint32_t time_of(uint64_t stamp)
{
    return (uint32_t)((stamp - block_began) / TICK);
}

uint32_t shared_time(void)
{
    return time_of(now);
}

void shared_begin_launch(size_t dynamic_bytes)
{
    if (!shared_contains(dynamic_shared_bytes) &&
        !dl_iterate_phdr(find_storage, dynamic_shared_bytes))
        sim_fault("cannot find the storage that stands for shared memory");
    if (!cells)
        cells = sim_new(storage_bytes * sizeof *cells);
    unused_begin = (uintptr_t)dynamic_shared_bytes + dynamic_bytes;
    unused_bytes = sizeof dynamic_shared_bytes - dynamic_bytes;
}

void shared_order_block(void)
{
    now += TICK;
    block_ordered = now;
}

void shared_order_warp(int warp)
{
    now += TICK;
    warp_ordered[warp] = now;
    if (hopper_in_use)
        clock_of_warp(warp)->accesses[warp] = shared_time();
}

void shared_begin_block(int threads)
{
    shared_order_block();
    block_began = now;
    for (int i = 0; i < threads; i++)
        copies[i].first = copies[i].end = 0;
}

static int actor_of(uint64_t stamp)
{
    return (int)(stamp % TICK);
}

static bool in_my_warp(int actor)
{
    return actor < SOME_WARPS &&
           actor % MAX_BLOCK_THREADS / WARP_LANES == running_thread->index / WARP_LANES;
}

static bool passed_on_by_barriers(uint64_t stamp)
{
    const int actor = actor_of(stamp), warp = actor % MAX_BLOCK_THREADS / WARP_LANES;
    return actor == TMA ||
           (actor < SOME_WARPS && time_of(stamp) < clock_of_warp(my_warp())->accesses[warp]);
}

/* Whether an access is sure to have come before whatever the running thread does now. */
static bool happened_before(uint64_t stamp)
{
    const int me = running_thread->index, actor = actor_of(stamp);
    return stamp < block_ordered || actor == me ||
           (in_my_warp(actor) && stamp < warp_ordered[me / WARP_LANES]) ||
           (hopper_in_use && passed_on_by_barriers(stamp));
}

static void check_last_write(uint64_t stamp, const char *access)
{
    if (actor_of(stamp) == COPY_IN_FLIGHT && stamp >= block_began)
        sim_fault("missing cp.async wait: %s of shared memory that a copy is still filling",
                  access);
    if (!happened_before(stamp))
        sim_fault("missing __syncthreads: %s of shared memory that another thread wrote", access);
}

static struct cell *cells_of(const void *address, size_t bytes)
{
    const uintptr_t last = (uintptr_t)address + bytes - 1;
    if (!shared_contains(address) || last - (uintptr_t)storage >= storage_bytes ||
        last - unused_begin < unused_bytes)
        sim_fault("out of bounds: %zu bytes at %p are not in the block's shared memory", bytes,
                  address);
    return &cells[(const unsigned char *)address - storage];
}

void shared_forget(const void *address, size_t bytes)
{
    struct cell *cell = cells_of(address, bytes);
    for (size_t i = 0; i < bytes; i++)
        cell[i] = (struct cell){.write = now + TMA};
}

/* No ordinary access spans two lines, since each is aligned to its size. */
static void check_async_proxy(const void *address, bool writes)
{
    const uintptr_t offset = (uintptr_t)address - (uintptr_t)dynamic_shared_bytes;
    if (hopper_in_use && offset < MAX_SHARED_BYTES)
        proxy_note_ordinary((uint32_t)offset, writes);
}

static struct cell after_read(struct cell cell)
{
    check_last_write(cell.write, "a read");
    const int me = running_thread->index;
    if (happened_before(cell.read))
        cell.read = now + (uint64_t)me;
    else
        cell.read =
            now + (uint64_t)(in_my_warp(actor_of(cell.read)) ? SOME_LANES + me : SOME_WARPS);
    return cell;
}

static bool same(struct cell a, struct cell b)
{
    return a.write == b.write && a.read == b.read;
}

/* Neighbouring bytes nearly always share a history, so each history is judged once. */
void shared_read(const void *address, size_t bytes)
{
    struct cell *cell = cells_of(address, bytes);
    check_async_proxy(address, false);
    for (size_t i = 0; i < bytes;) {
        const struct cell before = cell[i], after = after_read(before);
        const size_t first = i;
        for (; i < bytes && same(cell[i], before); i++)
            cell[i].read = after.read;
        if (before.write < block_began)
            memset((char *)address + first, POISON, i - first);
    }
}

static void note_write(const void *address, size_t bytes, int actor)
{
    struct cell *cell = cells_of(address, bytes);
    check_async_proxy(address, true);
    for (size_t i = 0; i < bytes;) {
        const struct cell before = cell[i];
        if (actor != ATOMICS || actor_of(before.write) != ATOMICS)
            check_last_write(before.write, "a write");
        if (!happened_before(before.read))
            sim_fault("missing __syncthreads: a write of shared memory that another thread read");
        for (; i < bytes && same(cell[i], before); i++)
            cell[i] = (struct cell){.write = now + (uint64_t)actor};
    }
}

void shared_write(const void *address, size_t bytes)
{
    note_write(address, bytes, running_thread->index);
}

void shared_atomic(const void *address, size_t bytes)
{
    if (cells_of(address, bytes)->write < block_began)
        memset((void *)address, POISON, bytes);
    note_write(address, bytes, ATOMICS);
}

void sim_cp_async(void *shared, const void *global, int bytes, bool valid)
{
    struct copies *mine = &copies[running_thread->index];
    if (sim_capability() < 80)
        sim_fault("cp.async is not available on sm_%d", sim_capability());
    if (mine->end - mine->first == MAX_COPIES)
        sim_fault("a thread has %d cp.async copies in flight", MAX_COPIES);
    if (!mine->ring)
        mine->ring = sim_new(MAX_COPIES * sizeof *mine->ring);
    require_aligned(shared, (size_t)bytes, "cp.async");
    note_write(shared, (size_t)bytes, COPY_IN_FLIGHT);

    struct copy *copy = &mine->ring[mine->end++ % MAX_COPIES];
    *copy = (struct copy){.to = shared, .bytes = (unsigned)bytes, .group = mine->groups};
    if (valid) {
        require_aligned(global, (size_t)bytes, "cp.async");
        memory_access(global, (size_t)bytes, ACCESS_READ);
        memcpy(copy->data, global, (size_t)bytes);
    }
}

void sim_cp_async_commit(void)
{
    copies[running_thread->index].groups++;
}

void sim_cp_async_wait(int pending)
{
    struct copies *mine = &copies[running_thread->index];
    for (; mine->first != mine->end; mine->first++) {
        const struct copy *copy = &mine->ring[mine->first % MAX_COPIES];
        if (mine->groups - copy->group <= (unsigned)pending)
            break;
        memcpy(copy->to, copy->data, copy->bytes);
        struct cell *cell = cells_of(copy->to, copy->bytes);
        for (unsigned i = 0; i < copy->bytes; i++)
            cell[i].write = now + (uint64_t)running_thread->index;
    }
    if (mine->first == mine->end)
        mine->first = mine->end = 0;
}
