/* A checkup is a record of facts from each rank, which every rank then judges by the same rules. */
#ifndef DIAGNOSTICS_DOCTOR_CHECKUP_H
#define DIAGNOSTICS_DOCTOR_CHECKUP_H

#include "diagnostics/doctor/inventory.h"
#include "diagnostics/doctor/links.h"
#include "engine/context/context.h"

#include <sched.h>

#include <rondo/doctor.h>

/* It travels between ranks as bytes. */
struct rank_facts {
    int host; /* the lowest rank there */
    rondo_placement placement;
    cpu_set_t cores, launcher_cores;
    char binding[128];
    int64_t core_quota, memory_bytes;
    int64_t lockable_bytes; /* INT64_MAX without a limit */
    char mpi[VERSION_BYTES], hdf5[VERSION_BYTES];
    double gflops;

    int device_sharers;
    bool partitioned;
    struct gpu_inventory gpu; /* all zeros without one */
    struct kept_error no_gpu; /* why there is none, unless the CPU was asked for */

    struct kept_error data_error;
    int64_t samples;      /* 0 without readable data */
    uint64_t data_digest; /* of its shape, size and class counts */
    double images_per_second;

    struct link rdma_port, carrier; /* an active one, and the one that the all-reduce took */
    int64_t wrong_sums;
};

struct finding {
    rondo_finding shown;
    rondo_status status; /* of an error */
    bool *concerns;      /* [ranks] */
};

struct rondo_checkup {
    rondo_checkup_options options; /* without its pointers */
    rondo_context *context;        /* on the CPU, if the one asked for could not be opened */
    struct kept_error refusal;     /* of that one */
    int ranks;
    struct rank_facts *facts;  /* [ranks] */
    rondo_rank_health *health; /* [ranks] */
    rondo_network_health network;
    char route[LINK_NAME_BYTES + 32];
    struct finding *findings;
    int finding_count;
};

/* Collective. Fills in all of this rank's facts but those of the all-reduce. */
rondo_status survey_rank(const rondo_checkup *checkup, const rondo_context_options *asked,
                         const rondo_dataset_options *data, struct rank_facts *facts);

/* Collective, for about `seconds`. This rank's speed in a 3x3 convolution, which all ranks run at
 * once and at one size. */
rondo_status probe_compute(const rondo_context *context, double seconds, double *gflops);

/* Replaces the findings with what the facts show, the gravest first. */
rondo_status checkup_judge(rondo_checkup *checkup);
void checkup_drop_findings(rondo_checkup *checkup);

/* Writes the places that are set, as in "0-3,8", and ends in "..." if they do not all fit. */
void format_ranges(const bool *set, int count, char *text, size_t size);

static inline bool checkup_spans_hosts(const rondo_checkup *checkup)
{
    return group_local_size(checkup->context->group) < checkup->ranks;
}

#endif
