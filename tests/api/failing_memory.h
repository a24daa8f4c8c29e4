/* Allocators that fail on request and count what is held. The linker's --wrap puts them under the
 * library's own code. */
#ifndef TESTS_API_FAILING_MEMORY_H
#define TESTS_API_FAILING_MEMORY_H

#include "core/device.h"

/* From now on, tracks allocations and fails the one with this number, counted from 0. */
void memory_watch(int64_t failing);

/* Adds a device's own memory and events to those. */
void memory_watch_device(struct device *device);

struct memory_report {
    bool failed; /* the chosen allocation was reached */
    int64_t held;
};
struct memory_report memory_unwatch(void);

#endif
