#include "cli/commands/bench/profile.h"
#include "cli/commands/plan/estimate.h"
#include "cli/commands/plan/measurements.h"
#include "cli/job/session.h"
#include "cli/options/command.h"
#include "util/numeric.h"

#include <inttypes.h>

static const char *const basis_names[] = {
    [BASIS_GIVEN] = "given", [BASIS_MEASURED] = "measured", [BASIS_FORECAST] = "forecast"};

static int64_t most_measured_ranks(const struct planner *planner)
{
    int64_t most = planner->measured.count ? 1 : planner->settings->rate_ranks;
    for (int64_t i = 0; i < planner->measured.count; i++) {
        if (planner->measured.points[i].job.ranks > most)
            most = planner->measured.points[i].job.ranks;
    }
    return most;
}

/* The table has the powers of two, and the rank counts that were measured or asked for. */
static bool in_table(const struct planner *planner, int64_t ranks, int64_t asked)
{
    bool wanted = ranks == asked || (ranks & (ranks - 1)) == 0;
    for (int64_t i = 0; i < planner->measured.count; i++)
        wanted |= planner->measured.points[i].job.ranks == ranks;
    return wanted && planner->measured.count > 0 && planner_reaches(planner, ranks);
}

static json_t *estimate_to_json(const struct estimate *estimate)
{
    json_t *object = json_pack(
        "{sf ss sI sf}", "hours", estimate->hours, "basis", basis_names[estimate->basis], "ranks",
        (json_int_t)estimate->job.ranks, "images_per_second", estimate->images_per_second);
    if (estimate->storage_bytes_per_second > 0)
        json_object_set_new(object, "storage_bytes_per_second",
                            json_real(estimate->storage_bytes_per_second));
    if (estimate->split.steps > 0) {
        json_object_set_new(object, "batch_size", json_integer(estimate->job.batch_size));
        json_object_set_new(object, "micro_batch", json_integer(estimate->job.micro_batch));
        json_object_set_new(object, "split", split_to_json(&estimate->split));
    }
    return object;
}

static rondo_status print_as_json(const struct planner *planner, const struct estimate *asked)
{
    json_t *result = estimate_to_json(asked), *table = json_array();
    for (int64_t ranks = 1; ranks <= MOST_PLANNED_RANKS; ranks++) {
        if (in_table(planner, ranks, asked->job.ranks)) {
            const struct estimate row = planner_estimate(planner, ranks);
            json_array_append_new(table, estimate_to_json(&row));
        }
    }
    json_object_set_new(result, "by_ranks", table);
    if (planner->settings->deadline_hours > 0) {
        const struct estimate best = planner_meet_deadline(planner);
        json_t *deadline = estimate_to_json(&best);
        json_object_set_new(deadline, "met",
                            json_boolean(best.hours <= planner->settings->deadline_hours));
        json_object_set_new(result, "deadline", deadline);
    }
    return print_json(result);
}

static struct short_text format_hours(double hours)
{
    return hours >= 1 ? format_short("%s hours", hours < 100 ? format_short("%.1f", hours).text
                                                             : format_rate(hours).text)
                      : format_short("%s minutes", format_rate(60 * hours).text);
}

static struct short_text format_storage(const struct estimate *estimate)
{
    const double rate = estimate->storage_bytes_per_second;
    return rate > 0 ? format_short("%s MB/s", format_rate(1e-6 * rate).text)
                    : format_short("unknown");
}

static void print_table(const struct planner *planner, int64_t asked)
{
    print_line("%5s %8s %11s %14s %8s %7s %7s %14s  %s", "ranks", "batch", "images/s", "time",
               "compute", "comm.", "waiting", "storage", "basis");
    for (int64_t ranks = 1; ranks <= MOST_PLANNED_RANKS; ranks++) {
        if (!in_table(planner, ranks, asked))
            continue;
        const struct estimate row = planner_estimate(planner, ranks);
        const double percent = 100 / split_seconds(&row.split);
        print_line("%5" PRId64 " %8" PRId64 " %11s %14s %7.0f%% %6.0f%% %6.0f%% %14s  %s", ranks,
                   row.job.batch_size, format_rate(row.images_per_second).text,
                   format_hours(row.hours).text, percent * row.split.compute,
                   percent * row.split.communication, percent * row.split.waiting,
                   format_storage(&row).text, basis_names[row.basis]);
    }
    print_line("%s", "");
}

static void print_estimate(const char *opening, const struct estimate *estimate)
{
    const bool reads = estimate->storage_bytes_per_second > 0;
    print_line("%s%s on %" PRId64 " rank%s, at %s images/s (%s)%s%s", opening,
               format_hours(estimate->hours).text, estimate->job.ranks, plural(estimate->job.ranks),
               format_rate(estimate->images_per_second).text, basis_names[estimate->basis],
               reads ? "; storage must deliver " : "", reads ? format_storage(estimate).text : "");
}

static void print_as_text(const struct planner *planner, const struct estimate *asked)
{
    if (planner->measured.count > 0)
        print_table(planner, asked->job.ranks);
    print_estimate("", asked);
    if (planner->settings->deadline_hours > 0) {
        const struct estimate best = planner_meet_deadline(planner);
        print_estimate(best.hours <= planner->settings->deadline_hours
                           ? "the fewest ranks that meet the deadline: "
                           : "no count of up to 1,024 ranks meets the deadline; the fastest: ",
                       &best);
    }
}

static void note_assumptions(const struct planner *planner, const struct estimate *asked)
{
    const int64_t measured = most_measured_ranks(planner);
    if (planner->measured.count == 0) {
        if (asked->basis == BASIS_FORECAST || planner->settings->deadline_hours > 0)
            print_note("forecasts take the rate to be that of %" PRId64
                       " rank%s (--rate-ranks), and to scale perfectly; --from a sweep would count "
                       "communication",
                       measured, plural(measured));
    } else if (planner_reaches(planner, 2)) {
        const struct link link = planner_link(planner, MOST_PLANNED_RANKS);
        print_note(
            "measured on up to %" PRId64 " rank%s; forecasts beyond assume a ring of %.3g GB/s "
            "and %.1f us a hop, which --bandwidth and --latency change",
            measured, plural(measured), 1e-9 * link.bytes_per_second, 1e6 * link.latency_seconds);
    }
}

static rondo_status show_plan(const struct planner *planner, bool as_json)
{
    const struct plan_settings *settings = planner->settings;
    const int64_t ranks = settings->ranks ? settings->ranks : most_measured_ranks(planner);
    if (!planner_reaches(planner, settings->deadline_hours > 0 ? MOST_PLANNED_RANKS : ranks))
        return REFUSE("%s measured one rank only, so it says nothing of the network; give "
                      "--bandwidth and --latency, or sweep two ranks or more",
                      settings->from);
    const struct estimate asked = planner_estimate(planner, ranks);
    note_assumptions(planner, &asked);
    if (as_json)
        return print_as_json(planner, &asked);
    print_as_text(planner, &asked);
    return RONDO_OK;
}

static rondo_status check_flags(const struct settings *settings)
{
    static const char *const for_sweeps[] = {"batch-size", "rank-batch", "micro-batch", "bandwidth",
                                             "latency"};
    if (settings->plan.from)
        return json_object_get(settings->given, "rate-ranks")
                   ? REFUSE("--rate-ranks goes with --images-per-second, not with --from")
                   : RONDO_OK;
    if (settings->plan.images_per_second == 0)
        return REFUSE("'rondo plan' needs a speed: --from scaling.json, or --images-per-second X");
    for (int i = 0; i < COUNT_OF(for_sweeps); i++) {
        if (json_object_get(settings->given, for_sweeps[i]))
            return REFUSE("--%s needs --from: a rate alone does not say how it would change",
                          for_sweeps[i]);
    }
    return RONDO_OK;
}

static rondo_status plan(struct session *session)
{
    const struct settings *settings = session->settings;
    TRY(check_flags(settings));
    struct planner planner = {.settings = &settings->plan};
    rondo_status status =
        settings->plan.from ? measurements_read(settings->plan.from, &planner.measured) : RONDO_OK;
    if (status == RONDO_OK)
        status = show_plan(&planner, settings->json);
    measurements_release(&planner.measured);
    return status;
}

const struct command plan_command = {
    .name = "plan",
    .bit = COMMAND_PLAN,
    .summary = "forecast how long a run takes, and on how many ranks",
    .usage = "--images N --epochs N --from SWEEP [--ranks N] [OPTION...]\n"
             "--images N --epochs N --images-per-second X [OPTION...]",
    .description =
        "Gives the time to train, the ranks that a deadline needs, and the bandwidth that "
        "storage must deliver. From a sweep of 'rondo scale' it forecasts up to 1,024 "
        "ranks, and marks each figure as measured or forecast.\n"
        "  rondo plan --images 1281167 --epochs 90 --from sweep --ranks 64 --deadline 2",
    .without_mpi = true,
    .run = plan,
};
