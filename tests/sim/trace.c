/* Every load and store of a .cu file. Those files are compiled with -fsanitize=thread, which puts
 * a call before each access, but are linked with these functions in place of ThreadSanitizer. */
#include "tests/sim/block.h"
#include "tests/sim/hopper/order.h"
#include "tests/sim/hopper/wgmma.h"
#include "tests/sim/memory.h"
#include "tests/sim/shared.h"
#include "tests/sim/sim.h"

#include <sanitizer/asan_interface.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the toolchain's names

#pragma weak __asan_region_is_poisoned /* null unless AddressSanitizer is in the process */

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

static bool within(const void *address, const void *begin, size_t bytes)
{
    return (uintptr_t)address - (uintptr_t)begin < bytes;
}

/* The module's own image, with its constants and the kernel's arguments. */
static bool is_constant(const void *address)
{
    return within(address, __ehdr_start, (uintptr_t)_end - (uintptr_t)__ehdr_start);
}

static inline void trace(void *address, size_t bytes, enum access access)
{
    const struct thread *thread = running_thread;
    if (!thread) {
        /* The compiler cannot instrument one file for both sanitizers, so ask the other. */
        if (__asan_region_is_poisoned && __asan_region_is_poisoned(address, bytes))
            sim_fault("AddressSanitizer forbids host code's access to %p", address);
    } else if (within(address, thread->fiber.stack, thread->fiber.stack_bytes)) {
        if (hopper_in_use)
            wgmma_note_register(address, bytes);
    } else if (shared_contains(address)) {
        (access == ACCESS_READ ? shared_read : shared_write)(address, bytes);
    } else if (access == ACCESS_WRITE || !is_constant(address)) {
        memory_access(address, bytes, access);
    }
}

void sim_atomic(const void *address, size_t bytes)
{
    require_aligned(address, bytes, "an atomic");
    if (shared_contains(address))
        shared_atomic(address, bytes);
    else
        memory_access(address, bytes, ACCESS_WRITE);
}

#define HOOK(name, parameters, body) \
    void __tsan_##name parameters;   \
    void __tsan_##name parameters    \
    {                                \
        body;                        \
    }
#define HOOKS(bytes)                                                                 \
    HOOK(read##bytes, (void *address), trace(address, bytes, ACCESS_READ))           \
    HOOK(write##bytes, (void *address), trace(address, bytes, ACCESS_WRITE))         \
    HOOK(unaligned_read##bytes, (void *address), trace(address, bytes, ACCESS_READ)) \
    HOOK(unaligned_write##bytes, (void *address), trace(address, bytes, ACCESS_WRITE))

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
HOOK(read_range, (void *address, size_t bytes), trace(address, bytes, ACCESS_READ))
HOOK(write_range, (void *address, size_t bytes), trace(address, bytes, ACCESS_WRITE))
HOOK(init, (void), (void)0)

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
