#include "engine/run/failures.h"

#include "util/json.h"
#include "util/text.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_LISTED = 100 };

/* A kind of failure's keys in status.json. */
enum { COUNT, SECONDS, LATEST, KEYS };
static const char *const restart_keys[KEYS] = {"restarts", "restart_seconds", "latest_restarts"};
static const char *const loss_keys[KEYS] = {"lost_ranks", "loss_seconds", "latest_losses"};

void failures_recall(struct run_folder *folder)
{
    json_auto_t *before = json_load_file(folder->status_path, 0, NULL);
    folder->failures = json_object();
    for (int i = 0; i < 2 * KEYS; i++) {
        const char *key = (i < KEYS ? restart_keys : loss_keys)[i % KEYS];
        json_object_set(folder->failures, key, json_object_get(before, key));
    }
}

static int64_t count_of(const struct run_folder *folder, const char *const keys[KEYS])
{
    return json_integer_value(json_object_get(folder->failures, keys[COUNT]));
}

int64_t failures_lost_ranks(const struct run_folder *folder)
{
    return count_of(folder, loss_keys);
}

static double to_hundredths(double seconds)
{
    return rint(seconds * 100) / 100;
}

/* Takes the reference to `entry`, which has its "step" and "seconds". `count` is the new total. */
static rondo_status note(struct run_folder *folder, const char *const keys[KEYS], int64_t count,
                         json_t *entry)
{
    json_t *all = folder->failures, *listed = json_object_get(all, keys[LATEST]);
    json_t *latest = json_is_array(listed) ? json_incref(listed) : json_array();
    const int64_t step = json_integer_value(json_object_get(entry, "step"));
    const double seconds =
        json_number_value(json_object_get(all, keys[SECONDS])) + member_number(entry, "seconds");
    json_array_append_new(latest, entry);
    if (json_array_size(latest) > MOST_LISTED)
        json_array_remove(latest, 0);
    json_object_set_new(all, keys[COUNT], json_integer(count));
    json_object_set_new(all, keys[SECONDS], json_real(to_hundredths(seconds)));
    json_object_set_new(all, keys[LATEST], latest);
    return run_folder_set_state(folder, "running", step, NULL);
}

rondo_status failures_note_restart(struct run_folder *folder, const rondo_run_options *options,
                                   int64_t step)
{
    if (options->restarts <= 0)
        return RONDO_OK;
    rondo_log(RONDO_LOG_INFO, "the restart has cost %.1f s, with the steps to be done again",
              options->restart_seconds);
    return note(folder, restart_keys, count_of(folder, restart_keys) + options->restarts,
                json_pack("{s:I, s:f, s:o*}", "step", (json_int_t)step, "seconds",
                          to_hundredths(options->restart_seconds), "reason",
                          json_string(options->restart_reason)));
}

rondo_status failures_note_loss(struct run_folder *folder, struct rank_loss loss)
{
    rondo_log(RONDO_LOG_WARNING,
              "%s; going on after step %" PRId64
              " with %d rank%s. That has cost %.1f s, of which recovery took %.1f s",
              loss.reason, loss.step, loss.left, plural(loss.left), loss.seconds,
              loss.recovery_seconds);
    return note(folder, loss_keys, loss.lost,
                json_pack("{s:I, s:i, s:f, s:f, s:o*}", "step", (json_int_t)loss.step, "ranks",
                          loss.left, "seconds", to_hundredths(loss.seconds), "recovery_seconds",
                          to_hundredths(loss.recovery_seconds), "reason",
                          json_string(loss.reason)));
}
