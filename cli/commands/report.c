#include "cli/job/session.h"
#include "cli/options/command.h"

static rondo_status report(struct session *session)
{
    const struct settings *settings = session->settings;
    TRY(rondo_report_write(settings->operands, settings->operand_count, settings->out));
    if (settings->json)
        return print_json(json_pack("{so}", "out", json_from_text(settings->out)));
    print_line("the report is in %s", settings->out);
    return RONDO_OK;
}

const struct command report_command = {
    .name = "report",
    .bit = COMMAND_REPORT,
    .summary = "plot and compare runs, sweeps and benchmarks in one HTML page",
    .usage = "RUN_OR_DIR... --out FILE.html",
    .description =
        "Each input is a run folder, a folder that 'rondo scale' wrote, a folder of those, or a "
        "file with the --json output of 'rondo bench allreduce' or 'rondo bench infer'. Results of "
        "one kind are compared. The page needs no other file, no network and no scripts.\n"
        "  rondo report runs/a runs/b --out compared.html",
    .min_operands = 1,
    .max_operands = INT32_MAX,
    .without_mpi = true,
    .run = report,
};
