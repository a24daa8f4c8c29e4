#include "core/os/cores.h"

#include "core/os/quota.h"

#include <omp.h>
#include <stdio.h>
#include <unistd.h>

static cpu_set_t cores_of(const cpu_set_t *processors)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int processor = 0; processor < CPU_SETSIZE; processor++) {
        if (!CPU_ISSET(processor, processors))
            continue;
        char folder[64];
        snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/topology", processor);
        const int64_t lowest = kernel_number(folder, "thread_siblings_list", "");
        CPU_SET(lowest >= 0 ? lowest : processor, &cores);
    }
    return cores;
}

static cpu_set_t processors_of(pid_t process)
{
    cpu_set_t processors;
    CPU_ZERO(&processors);
    sched_getaffinity(process, sizeof processors, &processors);
    return processors;
}

cpu_set_t cores_of_this_process(void)
{
    cpu_set_t processors = processors_of(0);
    /* With OMP_PROC_BIND, this thread is already bound to the first of the process's places. */
    int ids[CPU_SETSIZE];
    for (int place = 0; place < omp_get_num_places(); place++) {
        const int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            continue;
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < count; i++)
            CPU_SET(ids[i], &processors);
    }
    return cores_of(&processors);
}

cpu_set_t cores_of_launcher(void)
{
    const cpu_set_t processors = processors_of(getppid());
    return cores_of(&processors);
}

double cores_exact_share(const cpu_set_t *mine, const cpu_set_t *all, int count)
{
    double share = 1e-9; /* so that three thirds make a whole */
    for (int core = 0; core < CPU_SETSIZE; core++) {
        int holders = 0;
        for (int i = 0; CPU_ISSET(core, mine) && i < count; i++)
            holders += CPU_ISSET(core, &all[i]) != 0;
        share += holders ? 1.0 / holders : 0;
    }
    return share;
}

int cores_share(const cpu_set_t *mine, const cpu_set_t *all, int count)
{
    const double share = cores_exact_share(mine, all, count);
    return share < 1 ? 1 : (int)share;
}
