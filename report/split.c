#include "report/split.h"

#include <math.h>

static const char *const keys[SPLIT_PARTS] = {"compute", "communication", "waiting", "input",
                                              "optimizer"};
static const char *const names[SPLIT_PARTS] = {
    "compute", "exposed communication", "waiting for a slower rank", "input wait", "optimiser"};

bool split_read(const json_t *owner, double seconds[SPLIT_PARTS])
{
    const json_t *split = json_object_get(owner, "split");
    for (int i = 0; i < SPLIT_PARTS; i++)
        seconds[i] = fmax(member_number(split, keys[i]), 0);
    return json_is_object(split);
}

struct bars split_bars(const char *title, const char *note)
{
    return (struct bars){title, note, names, SPLIT_PARTS, UNIT_SECONDS};
}
