#include "tests/sim/fiber.h"

#include "tests/sim/sim.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

/* Null unless AddressSanitizer is in the process. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

enum { STACK_BYTES = 128 << 10, GUARD_BYTES = 4096, SAVED_REGISTERS = 6 };

/* Saves what the x86-64 ABI has a callee keep, and resumes the stack that `to` points into. */
void swap_stacks(void **from, void *to);
__asm__(".pushsection .text\n"
        ".type swap_stacks, @function\n"
        "swap_stacks:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".popsection\n");

static struct fiber *switched_from;
static void (*fiber_body)(void);

static void arrive(void *fake_stack)
{
    if (__sanitizer_finish_switch_fiber) /* which also tells where the host's stack is */
        __sanitizer_finish_switch_fiber(fake_stack, &switched_from->stack,
                                        &switched_from->stack_bytes);
}

static void depart(struct fiber *from, struct fiber *to, void **fake_stack)
{
    switched_from = from;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(fake_stack, to->stack, to->stack_bytes);
    swap_stacks(&from->stack_pointer, to->stack_pointer);
}

static void begin(void)
{
    arrive(NULL);
    fiber_body();
}

static void make_stack(struct fiber *fiber)
{
    char *guard = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED || mprotect(guard, GUARD_BYTES, PROT_NONE) != 0)
        sim_fault("cannot map a thread's stack");
    fiber->stack = guard + GUARD_BYTES;
    /* Uneven tops keep the stacks from competing for the same cache sets. */
    fiber->stack_bytes = STACK_BYTES - (size_t)64 * sim_random(64);
}

void fiber_start(struct fiber *fiber, void (*body)(void))
{
    if (!fiber->stack)
        make_stack(fiber);
    fiber_body = body;
    uintptr_t *top = (uintptr_t *)((char *)fiber->stack + fiber->stack_bytes);
    top[-1] = 0; /* begin's return address, where backtraces stop */
    top[-2] = (uintptr_t)begin;
    top[-3] = 0; /* its frame pointer */
    fiber->stack_pointer = top - 2 - SAVED_REGISTERS;
}

void fiber_switch(struct fiber *from, struct fiber *to)
{
    void *fake_stack = NULL;
    depart(from, to, &fake_stack);
    arrive(fake_stack);
}

void fiber_leave(struct fiber *from, struct fiber *to)
{
    depart(from, to, NULL);
}
