#include "tests/sim/memory.h"

#include "tests/sim/queue.h"
#include "tests/sim/sim.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 1 << 16, PAGE_COUNT = 1 << 20, WORD_BYTES = 4, ALIGNMENT = 256 };

/* The work that last wrote a word, and work of two streams that has read it since. */
struct history {
    work_id writer, readers[2];
};

struct allocation {
    char *begin;
    size_t bytes;
    int gpu;
    struct history *words;
    uint64_t writes;
    bool reachable, poisoned;
    struct allocation *next; /* of the pinned ones, or of the exposed ones */
};

/* Device addresses are never reused, and a free page follows each allocation, so that a stale or
 * stray pointer finds nothing. */
static char *arena;
static size_t used_pages, allocated_bytes;
static struct allocation *owners[PAGE_COUNT], *pinned, *exposed;
static struct sigaction earlier_handler;
static int64_t bytes_touched;

static size_t page_of(const void *address)
{
    return ((uintptr_t)address - (uintptr_t)arena) / PAGE_BYTES;
}

static bool in_arena(const void *address)
{
    return arena && page_of(address) < PAGE_COUNT;
}

static void on_segmentation_fault(int number, siginfo_t *info, void *context)
{
    if (in_arena(info->si_addr))
        sim_fault("the host touched device memory, at %p", info->si_addr);
    sigaction(SIGSEGV, &earlier_handler, NULL); /* the access is tried again, and goes there */
}

static void reserve_arena(void)
{
    arena = mmap(NULL, (size_t)PAGE_COUNT * PAGE_BYTES, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena == MAP_FAILED)
        sim_fault("cannot reserve addresses for device memory");
    used_pages = 1;
    const struct sigaction handler = {.sa_sigaction = on_segmentation_fault,
                                      .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &handler, &earlier_handler);
}

static void protect(struct allocation *allocation, bool reachable)
{
    if (mprotect(allocation->begin, allocation->bytes, reachable ? PROT_READ | PROT_WRITE : 0) != 0)
        sim_fault("cannot change the protection of device memory");
    allocation->reachable = reachable;
}

/* Only what the GPU touches is mapped, or ever filled: changing protection is slow. */
static void expose(struct allocation *allocation)
{
    protect(allocation, true);
    if (!allocation->poisoned)
        memset(allocation->begin, POISON, allocation->bytes);
    allocation->poisoned = true;
    allocation->next = exposed;
    exposed = allocation;
}

void memory_hide(void)
{
    for (; exposed; exposed = exposed->next)
        protect(exposed, false);
}

static bool holds(const struct allocation *allocation, const void *address, size_t bytes)
{
    const size_t offset = (uintptr_t)address - (uintptr_t)allocation->begin;
    return offset < allocation->bytes && bytes <= allocation->bytes - offset;
}

static struct allocation *owner_of(const void *address)
{
    if (in_arena(address))
        return owners[page_of(address)];
    struct allocation *allocation = pinned;
    while (allocation && !holds(allocation, address, 1))
        allocation = allocation->next;
    return allocation;
}

enum place memory_place(const void *address)
{
    if (in_arena(address))
        return PLACE_DEVICE;
    return owner_of(address) ? PLACE_PINNED : PLACE_PAGEABLE;
}

bool memory_fits(const void *address, size_t bytes)
{
    const struct allocation *owner = owner_of(address);
    return owner ? holds(owner, address, bytes) : address && !in_arena(address);
}

uint64_t memory_pinned_writes(const void *address)
{
    return owner_of(address)->writes;
}

static void require_ordered(work_id earlier, const char *mine, const char *theirs)
{
    if (!work_happened_before(earlier))
        sim_fault("missing event: this work %s memory that work on stream %d %s, and nothing "
                  "orders the two",
                  mine, work_stream(earlier), theirs);
}

/* Returns the bytes of the words that the running work had not yet touched in that way. */
static int64_t note_access(struct allocation *owner, const void *address, size_t bytes,
                           enum access access)
{
    int64_t fresh_words = 0;
    if (!owner || !holds(owner, address, bytes))
        sim_fault("out of bounds: a %s of %zu bytes at %p is not within a live allocation",
                  access == ACCESS_READ ? "read" : "write", bytes, address);
    if (!owner->reachable)
        expose(owner);
    const size_t offset = (size_t)((const char *)address - owner->begin);
    const work_id me = running_work->id;
    const struct history *last = &owner->words[(offset + bytes - 1) / WORD_BYTES];
    for (struct history *word = &owner->words[offset / WORD_BYTES]; word <= last; word++) {
        if (access == ACCESS_WRITE) {
            require_ordered(word->writer, "writes", "writes");
            require_ordered(word->readers[0], "writes", "reads");
            require_ordered(word->readers[1], "writes", "reads");
            fresh_words += word->writer != me;
            *word = (struct history){.writer = me};
        } else if (word->readers[0] != me) {
            require_ordered(word->writer, "reads", "writes");
            fresh_words += word->readers[1] != me && word->writer != me;
            word->readers[!work_happened_before(word->readers[0])] = me;
        }
    }
    owner->writes += access == ACCESS_WRITE;
    queue_time += bytes;
    return fresh_words * WORD_BYTES;
}

/* A real kernel can use any pinned memory, but so slowly that only reading a flag is no mistake. */
void memory_access(const void *address, size_t bytes, enum access access)
{
    enum { FLAG_BYTES = 256 };
    struct allocation *owner = owner_of(address);
    if (!in_arena(address) && (!owner || owner->bytes > FLAG_BYTES || access == ACCESS_WRITE))
        sim_fault("out of bounds: the GPU touched %p, which is not device memory", address);
    bytes_touched += note_access(owner, address, bytes, access);
}

int64_t sim_bytes_touched(void)
{
    return bytes_touched;
}

void memory_copy_access(const void *address, size_t bytes, enum access access)
{
    if (memory_place(address) != PLACE_PAGEABLE)
        note_access(owner_of(address), address, bytes, access);
}

static struct allocation *new_allocation(char *begin, size_t bytes)
{
    struct allocation *allocation = sim_new(sizeof *allocation);
    allocation->begin = begin;
    allocation->bytes = bytes;
    cudaGetDevice(&allocation->gpu);
    allocation->words = sim_new((bytes / WORD_BYTES + 1) * sizeof *allocation->words);
    return allocation;
}

static size_t pages_for(size_t bytes)
{
    return (size_t)ceil_div((int64_t)bytes, PAGE_BYTES);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    *total = (size_t)sim_setting("MEMORY_MIB", 2048) << 20;
    *free = *total > allocated_bytes ? *total - allocated_bytes : 0;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr)
{
    const struct allocation *owner = owner_of(ptr);
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered,
                                                 .device = cudaInvalidDeviceId};
    if (owner) {
        attributes->type = in_arena(ptr) ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
        attributes->device = owner->gpu;
    }
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    CUDA_TRY(capture_forbid());
    size_t available = 0, total = 0;
    cudaMemGetInfo(&available, &total);
    if (!arena)
        reserve_arena();
    if (size > available || used_pages + pages_for(size) >= PAGE_COUNT)
        return cudaErrorMemoryAllocation;
    *devPtr = NULL;
    if (size == 0)
        return cudaSuccess;

    char *begin = arena + used_pages * PAGE_BYTES;
    struct allocation *allocation = new_allocation(begin, size);
    for (size_t i = 0; i < pages_for(size); i++)
        owners[used_pages++] = allocation;
    used_pages++;
    allocated_bytes += size;
    *devPtr = begin;
    return cudaSuccess;
}

/* Like the real ones, both ways of freeing wait for all work on the GPU. */
static cudaError_t find_freed(void *address, enum place place, struct allocation **allocation)
{
    CUDA_TRY(cudaDeviceSynchronize());
    *allocation = owner_of(address);
    if (!*allocation || (*allocation)->begin != address || memory_place(address) != place)
        sim_fault("%p is freed twice, or by the wrong function", address);
    free((*allocation)->words);
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr)
{
    struct allocation *allocation = NULL;
    if (!devPtr)
        return cudaSuccess;
    CUDA_TRY(find_freed(devPtr, PLACE_DEVICE, &allocation));
    for (size_t i = 0; i < pages_for(allocation->bytes); i++)
        owners[page_of(devPtr) + i] = NULL;
    madvise(devPtr, allocation->bytes, MADV_DONTNEED);
    allocated_bytes -= allocation->bytes;
    free(allocation);
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags)
{
    CUDA_TRY(capture_forbid());
    if (size > (size_t)PAGE_COUNT * PAGE_BYTES || posix_memalign(pHost, ALIGNMENT, size) != 0)
        return cudaErrorMemoryAllocation;
    struct allocation *allocation = new_allocation(memset(*pHost, POISON, size), size);
    allocation->reachable = true;
    allocation->next = pinned;
    pinned = allocation;
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *ptr)
{
    struct allocation *allocation = NULL, **link = &pinned;
    CUDA_TRY(find_freed(ptr, PLACE_PINNED, &allocation));
    while (*link != allocation)
        link = &(*link)->next;
    *link = allocation->next;
    free(allocation);
    free(ptr);
    return cudaSuccess;
}
