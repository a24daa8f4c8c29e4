/* uneven_failure [--stuck] RANK...: those ranks suffer a device failure. The others finish, or with
 * --stuck wait for them in a collective. */
#include "cli/job/launch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static rondo_status work(int argc, char **argv, rondo_group *group)
{
    const bool stuck = argc > 1 && strcmp(argv[1], "--stuck") == 0;
    for (int i = 1 + stuck; i < argc; i++) {
        if (strtol(argv[i], NULL, 10) == rondo_group_rank(group))
            return FAIL(RONDO_ERROR_DEVICE, "the GPU fell off the bus");
    }
    return stuck ? rondo_group_agree(group, RONDO_OK) : RONDO_OK;
}

int main(int argc, char **argv)
{
    static rondo_group *group;
    rondo_status status = launch_start(INFINITY, &group);
    if (status == RONDO_OK)
        status = work(argc, argv, group);
    return launch_end(launch_settle(status));
}
