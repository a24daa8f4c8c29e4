#include "engine/report/report.h"

const struct result_kind result_kinds[] = {
    {"run", "Training", NULL, write_runs},
    {"scaling", "Scaling", "points", write_sweeps},
    {"allreduce", "All-reduce", "sizes", write_allreduces},
    {0},
};
