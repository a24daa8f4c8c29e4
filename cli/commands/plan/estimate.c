#include "cli/commands/plan/estimate.h"

#include "cli/commands/bench/profile.h"

static struct job job_on(const struct planner *planner, int64_t ranks)
{
    const struct plan_settings *settings = planner->settings;
    const int64_t batch_size = settings->rank_batch   ? settings->rank_batch * ranks
                               : settings->batch_size ? settings->batch_size
                                                      : planner->measured.batch_size;
    const int64_t fixed =
        settings->micro_batch ? settings->micro_batch : planner->measured.micro_batch;
    const int64_t micro_batch = fixed ? fixed : (batch_size - 1) / ranks + 1;
    return (struct job){ranks, batch_size, micro_batch < batch_size ? micro_batch : batch_size};
}

struct link planner_link(const struct planner *planner, int64_t ranks)
{
    const struct plan_settings *settings = planner->settings;
    const struct measured_point *point =
        nearest_networked(&planner->measured, job_on(planner, ranks));
    struct link link = point ? point->link : (struct link){0};
    if (settings->bus_gb_per_second > 0)
        link.bytes_per_second = 1e9 * settings->bus_gb_per_second;
    if (settings->latency_microseconds >= 0)
        link.latency_seconds = 1e-6 * settings->latency_microseconds;
    return link;
}

bool planner_reaches(const struct planner *planner, int64_t ranks)
{
    return ranks == 1 || planner->measured.count == 0 ||
           planner_link(planner, ranks).bytes_per_second > 0;
}

static struct estimate from_sweep(const struct planner *planner, int64_t ranks)
{
    const struct plan_settings *settings = planner->settings;
    const bool other_link =
        ranks > 1 && (settings->bus_gb_per_second > 0 || settings->latency_microseconds >= 0);
    struct estimate estimate = {.job = job_on(planner, ranks)};
    const struct measured_point *point =
        other_link ? NULL : find_point(&planner->measured, estimate.job);
    estimate.basis = point ? BASIS_MEASURED : BASIS_FORECAST;
    estimate.split =
        point ? point->split
              : forecast_step(&planner->measured, estimate.job, planner_link(planner, ranks));
    estimate.images_per_second = (double)estimate.job.batch_size / split_seconds(&estimate.split);
    return estimate;
}

static struct estimate from_rate(const struct plan_settings *settings, int64_t ranks)
{
    return (struct estimate){
        .basis = ranks == settings->rate_ranks ? BASIS_GIVEN : BASIS_FORECAST,
        .job.ranks = ranks,
        .images_per_second =
            settings->images_per_second * (double)ranks / (double)settings->rate_ranks,
    };
}

struct estimate planner_estimate(const struct planner *planner, int64_t ranks)
{
    const struct plan_settings *settings = planner->settings;
    struct estimate estimate =
        planner->measured.count ? from_sweep(planner, ranks) : from_rate(settings, ranks);
    const double sample_bytes =
        settings->sample_bytes ? (double)settings->sample_bytes : planner->measured.sample_bytes;
    estimate.hours =
        (double)settings->images * (double)settings->epochs / estimate.images_per_second / 3600;
    estimate.storage_bytes_per_second = sample_bytes * estimate.images_per_second;
    return estimate;
}

struct estimate planner_meet_deadline(const struct planner *planner)
{
    struct estimate fastest = planner_estimate(planner, 1);
    for (int64_t ranks = 2;
         ranks <= MOST_PLANNED_RANKS && fastest.hours > planner->settings->deadline_hours;
         ranks++) {
        const struct estimate estimate = planner_estimate(planner, ranks);
        if (estimate.hours < fastest.hours)
            fastest = estimate;
    }
    return fastest;
}
