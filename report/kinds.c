#include "report/report.h"

const struct result_kind result_kinds[] = {
    {"run", "Training", NULL, write_runs},
    {"scaling", "Scaling", "points", write_sweeps},
    {"allreduce", "All-reduce", "sizes", write_allreduces},
    {"latency", "Inference by batch size", "points", write_latencies},
    {"load", "Serving under load", "points", write_loads},
    {0},
};
