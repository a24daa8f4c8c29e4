/* Stacks that take turns on one host thread. glibc's swapcontext makes a system call each time. */
#ifndef TESTS_SIM_FIBER_H
#define TESTS_SIM_FIBER_H

#include <stddef.h>

/* All zeros stands for the host thread's own stack. */
struct fiber {
    void *stack_pointer;
    const void *stack;
    size_t stack_bytes;
};

/* Makes the next switch to this fiber call `body`, which must end with fiber_leave. */
void fiber_start(struct fiber *fiber, void (*body)(void));

void fiber_switch(struct fiber *from, struct fiber *to);

/* Switches for the last time. */
void fiber_leave(struct fiber *from, struct fiber *to);

#endif
