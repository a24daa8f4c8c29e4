#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

static const char *const severities[] = {"note", "warning", "error"};

static void print_ranks(const rondo_checkup *checkup, bool with_data)
{
    const rondo_rank_health *health = NULL;
    int host = widest(0, "host"), device = widest(0, "device"), cores = widest(0, "cores");
    for (int rank = 0; (health = rondo_checkup_rank(checkup, rank)); rank++) {
        host = widest(host, health->placement->host);
        device = widest(device, health->placement->device);
        cores = widest(cores, health->binding);
    }
    print_line("rank  %-*s  %-*s  %-*s  threads  free memory  GFLOP/s%s", host, "host", device,
               "device", cores, "cores", with_data ? "    images/s" : "");
    for (int rank = 0; (health = rondo_checkup_rank(checkup, rank)); rank++) {
        const struct short_text reading = format_short(
            "  %10s",
            health->data_readable ? format_rate(health->images_per_second).text : "unreadable");
        print_line("%-4d  %-*s  %-*s  %-*s  %7d  %11s  %7s%s", rank, host, health->placement->host,
                   device, health->placement->device, cores, health->binding,
                   health->placement->threads, format_bytes(health->memory_bytes).text,
                   format_rate(health->gflops).text, with_data ? reading.text : "");
    }
}

static struct short_text software_of(const rondo_rank_health *health)
{
    return format_short(
        *health->cuda ? "rondo %s, %s, HDF5 %s, driver %s, CUDA %s, cuBLAS %s, NCCL %s, cuDNN %s"
                      : "rondo %s, %s, HDF5 %s",
        rondo_version(), health->mpi, health->hdf5, health->driver, health->cuda, health->cublas,
        health->nccl, *health->cudnn ? health->cudnn : "none");
}

/* Neighbours with the same software share a line. */
static void print_software(const rondo_checkup *checkup, int ranks)
{
    for (int first = 0, next = 1; first < ranks; first = next++) {
        const struct short_text software = software_of(rondo_checkup_rank(checkup, first));
        while (next < ranks &&
               strcmp(software.text, software_of(rondo_checkup_rank(checkup, next)).text) == 0)
            next++;
        const bool alone = next == first + 1;
        print_line("%-12s%s", format_short(alone ? "rank %d" : "ranks %d-%d", first, next - 1).text,
                   software.text);
    }
}

static void print_slowest(const rondo_checkup *checkup, int ranks)
{
    double fastest = 0;
    for (int rank = 0; rank < ranks; rank++)
        fastest = fmax(fastest, rondo_checkup_rank(checkup, rank)->gflops);
    const int slowest = rondo_checkup_slowest_rank(checkup);
    const rondo_rank_health *health = rondo_checkup_rank(checkup, slowest);
    print_line("slowest     rank %d on %s, at %.0f%% of the fastest's speed", slowest,
               health->placement->host, 100 * health->gflops / fastest);
}

static void print_network(const rondo_network_health *network)
{
    if (!network) {
        print_line("all-reduce  not tested with one rank; run doctor under mpirun or srun");
        return;
    }
    print_line("transport   %s, route: %s", network->transport, network->route);
    print_line("all-reduce  %s in %s ms, sums %s; bus bandwidth %.3g GB/s, latency %s us",
               format_bytes(network->bytes).text, format_rate(1e3 * network->seconds).text,
               network->verified ? "verified" : "WRONG", network->bus_gb_per_second,
               format_rate(1e6 * network->latency_seconds).text);
}

static void print_findings(const rondo_checkup *checkup)
{
    int counts[] = {0, 0, 0};
    const rondo_finding *finding = NULL;
    for (int i = 0; (finding = rondo_checkup_finding(checkup, i)); i++) {
        counts[finding->severity]++;
        print_line("\n%s (%s), rank%s %s: %s\n  remedy: %s", severities[finding->severity],
                   finding->code, strpbrk(finding->ranks, ",-") ? "s" : "", finding->ranks,
                   finding->message, finding->remedy);
    }
    const int errors = counts[RONDO_SEVERITY_ERROR], warnings = counts[RONDO_SEVERITY_WARNING];
    print_line("\n%d error%s, %d warning%s", errors, plural(errors), warnings, plural(warnings));
}

static json_t *version_json(const char *version)
{
    return *version ? json_from_text(version) : json_null();
}

static json_t *rank_json(const rondo_rank_health *health, int rank, bool with_data)
{
    const rondo_placement *place = health->placement;
    json_t *versions = json_pack(
        "{ss so so so so so so so}", "rondo", rondo_version(), "mpi", version_json(health->mpi),
        "hdf5", version_json(health->hdf5), "driver", version_json(health->driver), "cuda",
        version_json(health->cuda), "cublas", version_json(health->cublas), "nccl",
        version_json(health->nccl), "cudnn", version_json(health->cudnn));
    json_t *data = with_data ? json_pack("{sb sf}", "readable", health->data_readable,
                                         "images_per_second", health->images_per_second)
                             : json_null();
    return json_pack("{si so so si ss si sI sf so so}", "rank", rank, "host",
                     json_from_text(place->host), "device", json_from_text(place->device), "cores",
                     place->cores, "binding", health->binding, "threads", place->threads,
                     "memory_bytes", (json_int_t)health->memory_bytes, "gflops", health->gflops,
                     "versions", versions, "data", data);
}

static json_t *network_json(const rondo_network_health *network)
{
    if (!network)
        return json_null();
    return json_pack("{ss so sb sI sf sf sf}", "transport", network->transport, "route",
                     json_from_text(network->route), "verified", network->verified, "bytes",
                     (json_int_t)network->bytes, "seconds", network->seconds, "bus_gb_per_second",
                     network->bus_gb_per_second, "latency_seconds", network->latency_seconds);
}

static json_t *checkup_json(const rondo_checkup *checkup, bool with_data)
{
    json_t *ranks = json_array(), *findings = json_array();
    const rondo_rank_health *health = NULL;
    for (int rank = 0; (health = rondo_checkup_rank(checkup, rank)); rank++)
        json_array_append_new(ranks, rank_json(health, rank, with_data));
    const rondo_finding *finding = NULL;
    for (int i = 0; (finding = rondo_checkup_finding(checkup, i)); i++)
        json_array_append_new(
            findings, json_pack("{ss ss ss so ss}", "severity", severities[finding->severity],
                                "code", finding->code, "ranks", finding->ranks, "message",
                                json_from_text(finding->message), "remedy", finding->remedy));
    return json_pack("{sb so si so so}", "ok", rondo_checkup_verdict(checkup) == RONDO_OK, "ranks",
                     ranks, "slowest_rank", rondo_checkup_slowest_rank(checkup), "allreduce",
                     network_json(rondo_checkup_network(checkup)), "findings", findings);
}

static rondo_status run(struct session *session)
{
    const struct settings *settings = session->settings;
    rondo_dataset_options data = session_data_options(session);
    data.role = RONDO_DATA_TRAINING;
    rondo_checkup_options options = settings->checkup;
    options.context = &settings->context;
    options.data = data.path ? &data : NULL;
    TRY(rondo_checkup_open(&options, session->group, &session->checkup));

    /* What is known so far is shown first, in case the network hangs. */
    const rondo_checkup *checkup = session->checkup;
    const int ranks = rondo_group_size(session->group);
    print_ranks(checkup, options.data);
    print_line("%s", "");
    print_software(checkup, ranks);
    if (ranks > 1)
        print_slowest(checkup, ranks);
    const rondo_status status = rondo_checkup_test_network(session->checkup);
    if (status == RONDO_OK)
        print_network(rondo_checkup_network(checkup));
    print_findings(checkup);
    TRY(status);
    if (settings->json)
        TRY(print_json(checkup_json(checkup, options.data)));
    return rondo_checkup_verdict(checkup);
}

const struct command doctor_command = {
    .name = "doctor",
    .bit = COMMAND_DOCTOR,
    .summary = "check a job's hosts, GPUs, data and network before training",
    .usage = "[--data PATH] [OPTION...]",
    .description =
        "Launch it as you would launch training. It shows each rank's host, cores, device, "
        "libraries and speed, reads the data on every rank, and checks and times an all-reduce "
        "through the trainer's transport. Each finding comes with a remedy.\n"
        "  mpirun --hostfile hosts rondo doctor --data shards/train",
    .run = run,
};
