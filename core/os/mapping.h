/* Reading a file through a mapping, for pieces so small that a system call would cost more than the
 * copy. A page that cannot be read raises SIGBUS, which only the program may handle: see
 * rondo_recover_from_sigbus. */
#ifndef CORE_OS_MAPPING_H
#define CORE_OS_MAPPING_H

#include <stdbool.h>
#include <stdint.h>

struct mapping {
    const char *data; /* NULL if the file is not mapped */
    int64_t bytes;
};

/* Leaves a file unmapped if it cannot be mapped, or if address space is limited. */
struct mapping mapping_open(int descriptor, int64_t bytes);

/* False unless it copied all. The caller then reads the file, which says what is wrong. */
bool mapping_read(struct mapping mapping, void *to, int64_t bytes, int64_t offset);

void mapping_close(struct mapping mapping);

#endif
