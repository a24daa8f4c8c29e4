/* What a run would take on some number of ranks, from a sweep or from a given rate. */
#ifndef CLI_COMMANDS_PLAN_ESTIMATE_H
#define CLI_COMMANDS_PLAN_ESTIMATE_H

#include "cli/commands/plan/forecast.h"
#include "cli/options/settings.h"

enum { MOST_PLANNED_RANKS = 1024 };

enum basis { BASIS_GIVEN, BASIS_MEASURED, BASIS_FORECAST };

struct estimate {
    enum basis basis;
    struct job job;         /* from a given rate, only its ranks */
    rondo_time_split split; /* of one step; from a given rate, of none */
    double images_per_second, hours;
    double storage_bytes_per_second; /* 0 if a sample's size is unknown */
};

struct planner {
    const struct plan_settings *settings;
    struct measurements measured; /* no points with a given rate */
};

/* Whether anything is known of the link that several ranks would need. */
bool planner_reaches(const struct planner *planner, int64_t ranks);

/* The link that forecasts for these ranks assume. */
struct link planner_link(const struct planner *planner, int64_t ranks);

struct estimate planner_estimate(const struct planner *planner, int64_t ranks);

/* The fewest ranks that meet the deadline; if none do, the fastest. */
struct estimate planner_meet_deadline(const struct planner *planner);

#endif
