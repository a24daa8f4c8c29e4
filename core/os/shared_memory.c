#include "core/os/shared_memory.h"

#include "core/scoped.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* How other processes reach the file of a host's first rank. */
struct offer {
    int process, descriptor;
    ino_t inode;
};

static rondo_status create(const char *purpose, int64_t bytes, struct offer *offer)
{
    struct stat status;
    offer->descriptor = memfd_create("rondo", MFD_CLOEXEC);
    if (offer->descriptor < 0 || ftruncate(offer->descriptor, bytes) != 0 ||
        fstat(offer->descriptor, &status) != 0)
        return FAIL(RONDO_ERROR_MEMORY, "no memory for %s: %s", purpose, strerror(errno));
    offer->inode = status.st_ino;
    return RONDO_OK;
}

/* In another namespace of processes, the same path may be another file. */
static rondo_status attach(const char *purpose, struct offer offer, struct shared_memory *memory)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", offer.process, offer.descriptor);
    const bool same =
        stat(path, &status) == 0 && status.st_ino == offer.inode && status.st_size == memory->bytes;
    const int file = same ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return REFUSE("%s needs the ranks of a host to see each other in /proc; start their "
                      "containers in the host's PID namespace, or leave it out",
                      purpose);
    void *data = mmap(NULL, (size_t)memory->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    const int error = errno;
    close(file);
    if (data == MAP_FAILED)
        return FAIL(RONDO_ERROR_MEMORY, "no memory for %s: %s", purpose, strerror(error));
    memory->data = data;
    return RONDO_OK;
}

static void withdraw(struct offer *offer)
{
    if (offer->descriptor >= 0)
        close(offer->descriptor);
}

rondo_status shared_memory_open(rondo_group *group, const char *purpose, int64_t bytes,
                                struct shared_memory *memory)
{
    *memory = (struct shared_memory){.bytes = bytes};
    SCOPED_BY(withdraw) struct offer own = {getpid(), -1, 0};
    SCOPED struct offer *offers = NULL;
    TRY(rondo_group_agree(group,
                          group_local_rank(group) == 0 ? create(purpose, bytes, &own) : RONDO_OK));
    TRY(group_all_gather(group, &own, sizeof own, (void **)&offers));
    return rondo_group_agree(group, attach(purpose, offers[group_host(group)], memory));
}

void shared_memory_close(struct shared_memory *memory)
{
    if (memory->data)
        munmap(memory->data, (size_t)memory->bytes);
    *memory = (struct shared_memory){0};
}
