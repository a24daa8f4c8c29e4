#include "core/os/mapping.h"

#include <rondo/data.h>

#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* This thread's way out of a copy, while it makes one. */
static _Thread_local sigjmp_buf *volatile escape;

struct mapping mapping_open(int descriptor, int64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
        return (struct mapping){0};
    void *data = mmap(NULL, (size_t)bytes, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return (struct mapping){0};
    madvise(data, (size_t)bytes, MADV_RANDOM); /* no read-ahead of other ranks' samples */
    return (struct mapping){data, bytes};
}

bool mapping_read(struct mapping mapping, void *to, int64_t bytes, int64_t offset)
{
    sigjmp_buf here;
    if (!mapping.data || offset + bytes > mapping.bytes)
        return false;
    if (sigsetjmp(here, 0)) {
        escape = NULL;
        return false;
    }
    escape = &here;
    atomic_signal_fence(memory_order_seq_cst);
    memcpy(to, mapping.data + offset, (size_t)bytes);
    atomic_signal_fence(memory_order_seq_cst);
    escape = NULL;
    return true;
}

void rondo_recover_from_sigbus(void)
{
    if (escape)
        siglongjmp(*escape, 1);
}

void mapping_close(struct mapping mapping)
{
    if (mapping.data)
        munmap((void *)mapping.data, (size_t)mapping.bytes);
}
