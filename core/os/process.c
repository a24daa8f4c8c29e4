#include "core/os/process.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_pidfd_open /* older headers; every architecture in use has these numbers */
#define SYS_pidfd_send_signal 424
#define SYS_pidfd_open 434
#endif

struct process_id process_own_id(void)
{
    struct stat space;
    const int own = (int)syscall(SYS_pidfd_open, getpid(), 0);
    const bool known = own >= 0 && close(own) == 0 && stat("/proc/self/ns/pid", &space) == 0;
    return (struct process_id){getpid(), known ? space.st_ino : 0};
}

int process_open(struct process_id id)
{
    return id.space != 0 && id.space == process_own_id().space
               ? (int)syscall(SYS_pidfd_open, (pid_t)id.pid, 0)
               : -1;
}

void process_kill(int handle)
{
    if (handle >= 0)
        syscall(SYS_pidfd_send_signal, handle, SIGKILL, NULL, 0);
}
