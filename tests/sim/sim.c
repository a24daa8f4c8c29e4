#include "tests/sim/sim.h"

#include "tests/sim/block.h"
#include "tests/sim/queue.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void sim_fault(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "simulated GPU: %s\n", message);
    if (running_work)
        fprintf(stderr, "    in %s, on stream %d\n", running_work->name, running_work->stream);
    if (running_thread)
        fprintf(stderr, "    block (%u, %u, %u), thread (%u, %u, %u)\n", blockIdx.x, blockIdx.y,
                blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
    abort();
}

int64_t sim_setting(const char *name, int64_t fallback)
{
    char variable[64];
    snprintf(variable, sizeof variable, "RONDO_SIM_%s", name);
    const char *text = getenv(variable);
    if (!text)
        return fallback;
    char *end = NULL;
    const int64_t value = strtoll(text, &end, 10);
    if (end == text || *end)
        sim_fault("%s is \"%s\", but must be a whole number", variable, text);
    return value;
}

uint32_t sim_random(uint32_t limit)
{
    static uint64_t state;
    if (state == 0)
        state = 2 * (uint64_t)sim_setting("SEED", 0) + 1;
    state *= 0xf1357aea2e62a9c5U;
    return (uint32_t)((state >> 32) * limit >> 32);
}

void *sim_new(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        sim_fault("the host is out of memory for %zu bytes", bytes);
    return memory;
}
