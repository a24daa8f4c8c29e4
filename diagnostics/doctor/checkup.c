#include "diagnostics/doctor/checkup.h"

#include "diagnostics/allreduce_probe.h"
#include "util/memory.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LATENCY_FLOATS = 64, LONGEST_MEASUREMENT = 600 };

/* Below this, other programs' traffic could pass for the all-reduce's. */
enum { LEAST_TRACEABLE_BYTES = 1 << 20 };

static rondo_status adopt(rondo_checkup *checkup, const rondo_checkup_options *given,
                          rondo_context_options *asked)
{
    rondo_checkup_options *options = &checkup->options;
    TRY(options_adopt(options, given, "rondo_checkup_options"));
    if (options->bytes < (int64_t)sizeof(float))
        return REFUSE("--bytes must be at least 4, not %" PRId64, options->bytes);
    if (!(options->seconds > 0 && options->seconds <= LONGEST_MEASUREMENT && options->timeout > 0))
        return REFUSE("--seconds must be above 0 and at most %d, and --timeout above 0",
                      LONGEST_MEASUREMENT);
    return options->context ? options_adopt(asked, options->context, "rondo_context_options")
                            : RONDO_OK;
}

static rondo_status check_ranks_agree(const rondo_checkup_options *options, rondo_group *group)
{

    const struct short_text text =
        format_short("--bytes %" PRId64 "\n--seconds %g\n%s --data", options->bytes,
                     options->seconds, options->data ? "a" : "no");
    return rondo_group_check_same(group, text.text);
}

/* The rest of the checkup is still worth having when the devices are at fault. */
static rondo_status open_context(rondo_checkup *checkup, const rondo_context_options *asked,
                                 rondo_group *group)
{
    const rondo_status status = rondo_context_open(asked, group, &checkup->context);
    if (status != RONDO_ERROR_UNAVAILABLE && status != RONDO_ERROR_DEVICE)
        return status;
    error_keep(&checkup->refusal, status);
    rondo_context_options plain = RONDO_CONTEXT_OPTIONS_INIT;
    plain.device = RONDO_DEVICE_CPU;
    plain.threads = asked->threads;
    return rondo_context_open(&plain, group, &checkup->context);
}

static rondo_rank_health health_of(const struct rank_facts *facts)
{
    return (rondo_rank_health){
        .placement = &facts->placement,
        .binding = facts->binding,
        .memory_bytes = facts->memory_bytes,
        .mpi = facts->mpi,
        .hdf5 = facts->hdf5,
        .driver = facts->gpu.driver,
        .cuda = facts->gpu.cuda,
        .cublas = facts->gpu.cublas,
        .nccl = facts->gpu.nccl,
        .cudnn = facts->gpu.cudnn,
        .gflops = facts->gflops,
        .data_readable = facts->samples > 0,
        .images_per_second = facts->samples > 0 ? facts->images_per_second : 0,
    };
}

static rondo_status share_facts(rondo_checkup *checkup, const struct rank_facts *mine)
{
    struct rank_facts *all = NULL;
    TRY(group_all_gather(checkup->context->group, mine, sizeof *mine, (void **)&all));
    free(checkup->facts);
    checkup->facts = all;
    for (int rank = 0; rank < checkup->ranks; rank++)
        checkup->health[rank] = health_of(&all[rank]);
    return RONDO_OK;
}

static rondo_status examine(rondo_checkup *checkup, const rondo_checkup_options *given,
                            rondo_group *group)
{
    rondo_context_options asked = RONDO_CONTEXT_OPTIONS_INIT;
    TRY(rondo_group_agree(group, adopt(checkup, given, &asked)));
    TRY(check_ranks_agree(&checkup->options, group));
    const rondo_dataset_options *data = checkup->options.data;
    checkup->options.context = NULL;
    checkup->options.data = NULL;
    TRY(rondo_group_agree(group, ALLOCATE(&checkup->health, checkup->ranks)));
    TRY(open_context(checkup, &asked, group));

    struct rank_facts mine;
    memset(&mine, 0, sizeof mine);
    TRY(survey_rank(checkup, &asked, data, &mine));
    TRY(share_facts(checkup, &mine));
    return rondo_group_agree(group, checkup_judge(checkup));
}

rondo_status rondo_checkup_open(const rondo_checkup_options *options, rondo_group *group,
                                rondo_checkup **checkup)
{
    REQUIRE(checkup);
    TRY(ALLOCATE(checkup, 1));
    (*checkup)->options = (rondo_checkup_options)RONDO_CHECKUP_OPTIONS_INIT;
    (*checkup)->ranks = rondo_group_size(group);
    const rondo_status status = examine(*checkup, options, group);
    if (status != RONDO_OK) {
        rondo_checkup_close(*checkup);
        *checkup = NULL;
    }
    return status;
}

/* However the sum is arranged, each host must send about the whole array in each round. */
static rondo_status trace_allreduce(const rondo_context *context,
                                    const struct allreduce_probe *probe,
                                    struct allreduce_result *result, struct link *carrier,
                                    bool *traced)
{
    struct links before, after;
    links_read("", &before);
    TRY(probe_allreduce(context, probe, result));
    links_read("", &after);
    const int64_t least = result->rounds * probe->floats * (int64_t)sizeof(float) / 2;
    *traced = least >= LEAST_TRACEABLE_BYTES;
    *carrier = *traced ? links_carrier(&before, &after, least) : (struct link){LINK_NONE};
    return RONDO_OK;
}

/* One host on sockets slows them all, so it names the route. */
static void name_route(rondo_checkup *checkup, bool traced)
{
    const struct link *carrier = &checkup->facts[0].carrier;
    for (int rank = 0; rank < checkup->ranks && carrier->kind != LINK_SOCKETS; rank++) {
        if (checkup->facts[rank].carrier.kind == LINK_SOCKETS)
            carrier = &checkup->facts[rank].carrier;
    }
    const char *route =
        checkup->context->gpus_are_exclusive ? "NVLink, PCIe or shared memory" : "shared memory";
    if (carrier->kind != LINK_NONE)
        route = carrier->kind == LINK_SOCKETS ? "TCP over " : "RDMA over ";
    else if (!traced || checkup_spans_hosts(checkup))
        route = "unknown";
    snprintf(checkup->route, sizeof checkup->route, "%s%s", route, carrier->name);
}

static rondo_status test_network(rondo_checkup *checkup)
{
    const rondo_context *context = checkup->context;
    const rondo_checkup_options *options = &checkup->options;
    struct allreduce_probe probe = {context_transport(context), LATENCY_FLOATS,
                                    options->seconds / 4, options->timeout, .whole = false};
    struct allreduce_result small, large;
    TRY(probe_allreduce(context, &probe, &small));
    probe.floats = options->bytes / (int64_t)sizeof(float);
    probe.seconds = options->seconds;
    struct rank_facts mine = checkup->facts[rondo_group_rank(context->group)];
    bool traced = false;
    TRY(trace_allreduce(context, &probe, &large, &mine.carrier, &traced));
    mine.wrong_sums = small.wrong + large.wrong;
    TRY(share_facts(checkup, &mine));
    name_route(checkup, traced);

    const int64_t bytes = probe.floats * (int64_t)sizeof(float);
    checkup->network = (rondo_network_health){
        .transport = probe.transport->name,
        .route = checkup->route,
        .verified = true,
        .bytes = bytes,
        .seconds = large.seconds,
        .bus_gb_per_second = large.bus_gb_per_second,
        .latency_seconds = small.seconds,
    };
    for (int rank = 0; rank < checkup->ranks; rank++)
        checkup->network.verified &= checkup->facts[rank].wrong_sums == 0;
    return rondo_group_agree(context->group, checkup_judge(checkup));
}

rondo_status rondo_checkup_test_network(rondo_checkup *checkup)
{
    REQUIRE(checkup);
    const rondo_status status = checkup->ranks > 1 ? test_network(checkup) : RONDO_OK;
    if (status != RONDO_ERROR_COMM)
        return status;
    return FAIL(status,
                "the all-reduce failed: %s. Let the hosts reach each other on every TCP port, and "
                "name the interface that joins them: %s",
                rondo_error_message(),
                checkup->context->gpus_are_exclusive ? "mpirun -x NCCL_SOCKET_IFNAME=eth0"
                                                     : "mpirun --mca btl_tcp_if_include eth0");
}

const rondo_rank_health *rondo_checkup_rank(const rondo_checkup *checkup, int rank)
{
    return checkup && rank >= 0 && rank < checkup->ranks ? &checkup->health[rank] : NULL;
}

const rondo_network_health *rondo_checkup_network(const rondo_checkup *checkup)
{
    return checkup && checkup->network.transport ? &checkup->network : NULL;
}

const rondo_finding *rondo_checkup_finding(const rondo_checkup *checkup, int index)
{
    const bool exists = checkup && index >= 0 && index < checkup->finding_count;
    return exists ? &checkup->findings[index].shown : NULL;
}

int rondo_checkup_slowest_rank(const rondo_checkup *checkup)
{
    int slowest = 0;
    for (int rank = 1; checkup && rank < checkup->ranks; rank++) {
        if (checkup->facts[rank].gflops < checkup->facts[slowest].gflops)
            slowest = rank;
    }
    return slowest;
}

rondo_status rondo_checkup_verdict(const rondo_checkup *checkup)
{
    REQUIRE(checkup);
    const struct finding *gravest = checkup->findings;
    if (checkup->finding_count == 0 || gravest->status == RONDO_OK)
        return RONDO_OK;
    return rondo_fail(gravest->status, "training would fail: %s", gravest->shown.message);
}

void rondo_checkup_close(rondo_checkup *checkup)
{
    if (!checkup)
        return;
    checkup_drop_findings(checkup);
    rondo_context_close(checkup->context);
    free(checkup->facts);
    free(checkup->health);
    free(checkup);
}
