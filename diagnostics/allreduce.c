#include "diagnostics/allreduce_probe.h"
#include "util/text.h"

#include <inttypes.h>

#include <rondo/measure.h>

static rondo_status check_options(const rondo_context *context, rondo_allreduce_options *options,
                                  const rondo_allreduce_options *given)
{
    TRY(options_adopt(options, given, "rondo_allreduce_options"));
    if (options->bytes < 1 || options->bytes % (int64_t)sizeof(float) != 0)
        return REFUSE("--bytes must be a positive multiple of 4, the size of a float, not %" PRId64,
                      options->bytes);
    if (!(options->seconds >= 0) || !(options->timeout > 0))
        return REFUSE("--seconds and --timeout must be above 0");
    if ((unsigned)options->transport > RONDO_TRANSPORT_NCCL)
        return REFUSE("there is no transport %d", (int)options->transport);
    if (options->transport == RONDO_TRANSPORT_NCCL && !context->gpus_are_exclusive)
        return REFUSE("--transport nccl needs a whole GPU for each rank");
    return RONDO_OK;
}

static rondo_status check_ranks_agree(rondo_group *group, const rondo_allreduce_options *options)
{

    const struct short_text text =
        format_short("--bytes %" PRId64 "\n--seconds %g\ntransport %d", options->bytes,
                     options->seconds, (int)options->transport);
    return rondo_group_check_same(group, text.text);
}

static rondo_status check_sum(const struct allreduce_probe *probe, int64_t wrong)
{
    if (wrong == 0)
        return RONDO_OK;
    return FAIL(RONDO_ERROR_IO,
                "%s gave a wrong sum for %" PRId64 " of %" PRId64
                " elements; do not train on these hosts until 'rondo doctor' passes",
                probe->transport->name, wrong, probe->floats);
}

rondo_status rondo_measure_allreduce(rondo_context *context, const rondo_allreduce_options *given,
                                     rondo_allreduce_time *time)
{
    REQUIRE(context);
    REQUIRE(time);
    rondo_allreduce_options options = RONDO_ALLREDUCE_OPTIONS_INIT;
    TRY(context_agree(context, check_options(context, &options, given)));
    TRY(check_ranks_agree(context->group, &options));
    *time = (rondo_allreduce_time){"none", 0, 0};
    if (rondo_group_size(context->group) == 1)
        return RONDO_OK;
    const struct allreduce_probe probe = {
        .transport =
            options.transport == RONDO_TRANSPORT_MPI ? &mpi_collective : context_transport(context),
        .floats = options.bytes / (int64_t)sizeof(float),
        .seconds = options.seconds,
        .timeout = options.timeout,
        .whole = true,
    };
    struct allreduce_result result;
    TRY(probe_allreduce(context, &probe, &result));
    *time = (rondo_allreduce_time){probe.transport->name, result.seconds, result.bus_gb_per_second};
    return context_agree(context, check_sum(&probe, result.wrong));
}
