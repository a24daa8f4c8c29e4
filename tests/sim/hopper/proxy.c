#include "tests/sim/hopper/proxy.h"

#include "tests/sim/shared.h"
#include "tests/sim/sim.h"

#include <string.h>

enum { LINES = MAX_SHARED_BYTES / ROW_BYTES, LINE_WORDS = LINES / 64 + 1 };

/* For each warp, what a clock must show for its last access of that kind to be over. */
static struct line {
    uint32_t reads[MAX_WARPS], writes[MAX_WARPS], wgmmas[MAX_WARPS], stores[MAX_WARPS];
    uint32_t unfenced_lanes[MAX_WARPS];
    struct arrival load;
    bool just_loaded; /* no ordinary access has followed the load */
} lines[LINES];

static uint64_t unfenced_lines[MAX_WARPS * WARP_LANES][LINE_WORDS];

void proxy_begin_block(void)
{
    memset(lines, 0,
           (size_t)ceil_div((int64_t)running_launch->shared_bytes, ROW_BYTES) * sizeof *lines);
    memset(unfenced_lines, 0, sizeof unfenced_lines);
}

static struct line *line_at(uint32_t address, size_t bytes)
{
    if (address + bytes > running_launch->shared_bytes)
        sim_fault("out of bounds: address %u is not in the block's shared memory", address);
    return &lines[address / ROW_BYTES];
}

static struct line *whole_line_at(uint32_t address)
{
    return line_at(address - address % ROW_BYTES, ROW_BYTES);
}

static bool covers(const uint32_t known[MAX_WARPS], const uint32_t needed[MAX_WARPS])
{
    int behind = 0;
    for (int warp = 0; warp < MAX_WARPS; warp++)
        behind |= known[warp] < needed[warp];
    return !behind;
}

static void require_loaded(const struct line *line, const char *access)
{
    if (clock_of_warp(my_warp())->phases[line->load.barrier] < line->load.phase)
        sim_fault("missing mbarrier wait: %s shared memory that a TMA load may still be filling",
                  access);
}

static void require_unread(const struct line *line, const char *access)
{
    const struct warp_clock *clock = clock_of_warp(my_warp());
    if (!covers(clock->wgmmas, line->wgmmas))
        sim_fault("released early: %s shared memory that wgmma may still be reading", access);
    if (!covers(clock->stores, line->stores))
        sim_fault("released early: %s shared memory that a TMA store may still be reading", access);
}

static void require_fenced(const struct line *line, const char *written)
{
    static const uint32_t none[MAX_WARPS];
    if (!covers(none, line->unfenced_lanes))
        sim_fault("missing fence.proxy.async: %s reaches TMA or wgmma without one", written);
    if (!covers(clock_of_warp(my_warp())->accesses, line->writes))
        sim_fault("missing barrier: none lies between the fence after %s and TMA or wgmma",
                  written);
}

void proxy_require_fenced(uint32_t address, const char *written)
{
    require_fenced(line_at(address, 1), written);
}

void proxy_note_ordinary(uint32_t address, bool writes)
{
    struct line *line = line_at(address, 1);
    require_loaded(line, writes ? "a write of" : "a read of");
    if (line->just_loaded)
        shared_forget(shared_pointer(address - address % ROW_BYTES), ROW_BYTES);
    line->just_loaded = false;
    (writes ? line->writes : line->reads)[my_warp()] = shared_time() + 1;
    if (!writes)
        return;
    require_unread(line, "a write of");
    line->unfenced_lanes[my_warp()] |= 1U << sim_lane();
    const uint32_t index = address / ROW_BYTES;
    unfenced_lines[running_thread->index][index / 64] |= (uint64_t)1 << index % 64;
}

void sim_fence_proxy_async(void)
{
    hopper_require("fence.proxy.async");
    uint64_t *mine = unfenced_lines[running_thread->index];
    for (int word = 0; planted != PLANTED_NO_PROXY_FENCE && word < LINE_WORDS; word++) {
        for (; mine[word]; mine[word] &= mine[word] - 1) {
            struct line *line = &lines[64 * word + __builtin_ctzll(mine[word])];
            line->unfenced_lanes[my_warp()] &= ~(1U << sim_lane());
            line->writes[my_warp()] = shared_time() + 1;
        }
    }
}

void proxy_note_load(uint32_t address, struct arrival arrival)
{
    struct line *line = whole_line_at(address);
    require_unread(line, "a TMA load into");
    require_loaded(line, "a TMA load into");
    require_fenced(line, "an ordinary write");
    if (!covers(clock_of_warp(my_warp())->accesses, line->reads))
        sim_fault("released early: a TMA load into shared memory that a thread may yet read");
    line->load = arrival;
    line->just_loaded = true;
}

void proxy_note_store(uint32_t address, uint32_t group)
{
    struct line *line = whole_line_at(address);
    require_loaded(line, "a TMA store of");
    require_fenced(line, "an ordinary write");
    line->stores[my_warp()] = group;
}

void proxy_note_wgmma(uint32_t address, uint32_t group)
{
    struct line *line = whole_line_at(address);
    require_loaded(line, "wgmma reads");
    require_fenced(line, "an ordinary write");
    line->wgmmas[my_warp()] = group;
}
