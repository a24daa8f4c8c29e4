/* From a trial's repeats to a point: its median, its efficiency, and the cause of any loss. */
#include "cli/commands/ring.h"
#include "cli/commands/scale/sweep.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A smaller loss of efficiency is not given a cause, and a smaller part of it is not named. */
static const double least_loss = 0.03, least_part = 0.01;

static const char *const parts[] = {"compute", "communication", "waiting", "input", "optimizer"};
enum { PARTS = COUNT_OF(parts) };
static const char *const losses[PARTS] = {"slower compute", "communication", "waiting", "input",
                                          "the optimiser"};

static double rate_of(const json_t *run)
{
    return number_in(run, "images_per_second");
}

static int by_rate(const void *a, const void *b)
{
    const double first = rate_of(*(json_t *const *)a), second = rate_of(*(json_t *const *)b);
    return (first > second) - (first < second);
}

/* Sets point[key] to the mean of two runs' objects of numbers, if they have them. */
static void set_mean(json_t *point, const char *key, const json_t *a, const json_t *b)
{
    json_t *first = json_object_get(a, key), *mean = json_is_object(first) ? json_object() : NULL;
    for (void *at = json_object_iter(first); at; at = json_object_iter_next(first, at)) {
        const char *name = json_object_iter_key(at);
        if (json_is_number(json_object_iter_value(at)))
            json_object_set_new(
                mean, name,
                json_real((number_in(first, name) + number_in(json_object_get(b, key), name)) / 2));
    }
    json_object_set_new(point, key, mean);
}

/* What the step's buckets would take without overlap, on a ring of the measured links. */
static void add_overlap(json_t *point, const json_t *buckets)
{
    const json_t *measured = json_object_get(point, "link");
    const struct link link = {number_in(measured, "latency_seconds"),
                              number_in(measured, "bytes_per_second"),
                              json_integer_value(json_object_get(measured, "local_ranks"))};
    const int64_t ranks = json_integer_value(json_object_get(point, "ranks"));
    double seconds = 0;
    for (size_t i = 0; link.bytes_per_second > 0 && i < json_array_size(buckets); i++)
        seconds += ring_seconds(ranks, link, number_in(json_array_get(buckets, i), "bytes"));
    if (!(seconds > 0))
        return;
    const double exposed = number_in(json_object_get(point, "split"), "communication");
    json_object_set_new(point, "allreduce_seconds", json_real(seconds));
    json_object_set_new(point, "hidden", json_real(fmax(1 - exposed / seconds, 0)));
}

/* The split and the link are those of the median run, so that they explain the median rate. */
static void add_measurements(json_t *point, const struct trial *trial)
{
    json_t *runs[MOST_REPEATS];
    const size_t count = json_array_size(trial->runs);
    bool oversubscribed = false;
    for (size_t i = 0; i < count; i++) {
        runs[i] = json_array_get(trial->runs, i);
        oversubscribed |= member_is_true(runs[i], "oversubscribed");
    }
    qsort(runs, count, sizeof(json_t *), by_rate);
    const json_t *below = runs[(count - 1) / 2], *above = runs[count / 2];
    const double median = (rate_of(below) + rate_of(above)) / 2;
    const double lowest = rate_of(runs[0]), highest = rate_of(runs[count - 1]);
    json_object_set(point, "micro_batch", json_object_get(below, "micro_batch"));
    json_object_set(point, "hosts", json_object_get(below, "hosts"));
    json_object_set_new(point, "oversubscribed", json_boolean(oversubscribed));
    json_object_set_new(point, "images_per_second", json_real(median));
    json_object_set_new(point, "min_images_per_second", json_real(lowest));
    json_object_set_new(point, "max_images_per_second", json_real(highest));
    if (count > 1)
        json_object_set_new(point, "spread", json_real((highest - lowest) / median));
    json_object_set_new(point, "seconds_per_step", json_real((double)trial->batch_size / median));
    set_mean(point, "split", below, above);
    set_mean(point, "link", below, above);
    add_overlap(point, json_object_get(below, "buckets"));
}

static double share_of(const json_t *point, const char *part)
{
    const json_t *split = json_object_get(point, "split");
    double sum = 0;
    for (int i = 0; i < PARTS; i++)
        sum += number_in(split, parts[i]);
    return sum > 0 ? number_in(split, part) / sum : 0;
}

/* With perfect scaling, the ranks together would spend as long on each part for each image as at
 * the base. What a part takes beyond that is its loss, and the losses sum to 1 - efficiency.
 * Returns the part that loses most, or NULL. */
static const char *add_losses(json_t *point, const json_t *base, double efficiency)
{
    json_t *lost = json_object();
    const char *worst = NULL;
    double most = 0;
    for (int i = 0; i < PARTS; i++) {
        const double loss = share_of(point, parts[i]) - efficiency * share_of(base, parts[i]);
        json_object_set_new(lost, parts[i], json_real(loss));
        worst = loss > most ? parts[i] : worst;
        most = fmax(most, loss);
    }
    json_object_set_new(point, "lost", lost);
    return worst;
}

/* What follows "N% is lost". */
static const char *wording(const char *cause, const json_t *point, const json_t *base)
{
    const double micro_batch = number_in(point, "micro_batch");
    const double micro_batches = ceil(number_in(point, "batch_size") / micro_batch);
    if (strcmp(cause, "communication") == 0)
        return "to communication that backward does not hide. A larger batch for each rank, or a "
               "faster network, would help.";
    if (strcmp(cause, "input") == 0)
        return "waiting for input. --stage, more --threads or faster storage would help.";
    if (strcmp(cause, "optimizer") == 0)
        return "to the optimiser, which every rank runs whole, however few its images. A larger "
               "batch would help.";
    if (strcmp(cause, "waiting") == 0)
        return fmod(micro_batches, number_in(point, "ranks")) > 0
                   ? "waiting, since the micro-batches divide unevenly among the ranks. Another "
                     "--micro-batch would help."
                   : "waiting for a slower rank. 'rondo doctor' finds one that is always slow, and "
                     "--balance works around it.";
    return micro_batch < number_in(base, "micro_batch")
               ? "to slower compute: each rank has a smaller micro-batch, and ranks may compete "
                 "for memory or power."
               : "to slower compute at the same micro-batch: ranks may compete for memory, cache "
                 "or power.";
}

/* Names the parts that take the loss `left` after the worst. One part's gain may offset another's
 * loss, so they are named only until that is used up. */
static struct short_text other_losses(const json_t *lost, const char *worst, double left)
{
    struct short_text sentence = {""};
    for (int i = 0; i < PARTS; i++) {
        const double loss = fmin(number_in(lost, parts[i]), left);
        if (parts[i] == worst || !(loss >= least_part))
            continue;
        left -= loss;
        text_append(&sentence, *sentence.text ? ", %.0f%% to %s" : " Another %.0f%% goes to %s",
                    100 * loss, losses[i]);
    }
    text_append(&sentence, "%s", *sentence.text ? "." : "");
    return sentence;
}

static json_t *explain(const json_t *point, const json_t *base, const char *worst)
{
    const json_t *lost = json_object_get(point, "lost");
    const double whole = 1 - number_in(point, "efficiency");
    const double most = fmin(number_in(lost, worst), whole);
    const bool noisy = fmax(number_in(point, "spread"), number_in(base, "spread")) > whole;
    return json_sprintf("%.0f%% is lost %s%s%s", 100 * most, wording(worst, point, base),
                        other_losses(lost, worst, whole - most).text,
                        noisy ? " The repeats differ by more, so this may be noise." : "");
}

static void set_cause(json_t *point, const char *cause, json_t *explanation)
{
    json_object_set_new(point, "cause", json_string(cause));
    json_object_set_new(point, "explanation", explanation);
}

static void compare_with_base(json_t *point, const json_t *base)
{
    const double speedup = rate_of(point) / rate_of(base);
    const double efficiency = speedup * number_in(base, "ranks") / number_in(point, "ranks");
    json_object_set(point, "base_ranks", json_object_get(base, "ranks"));
    json_object_set_new(point, "speedup", json_real(speedup));
    json_object_set_new(point, "efficiency", json_real(efficiency));
    const char *worst = add_losses(point, base, efficiency);
    if (member_is_true(point, "oversubscribed"))
        set_cause(point, "oversubscription",
                  json_string("Oversubscribed: the ranks share cores or GPUs, so this point says "
                              "nothing about scaling."));
    else if (1 - efficiency < least_loss || !worst)
        set_cause(point, "none", json_string(point == base ? "" : "Little or nothing is lost."));
    else
        set_cause(point, worst, explain(point, base, worst));
}

static const char *state_of(const struct sweep *sweep, const struct trial *trial)
{
    const int64_t runs = (int64_t)json_array_size(trial->runs);
    if (trial->error[0])
        return "failed";
    return runs == sweep->settings.scale.repeats ? "done" : runs > 0 ? "partial" : "pending";
}

/* The base is the first point that has a measurement. */
static bool add_mode(json_t *points, const struct sweep *sweep, unsigned mode, const char *name)
{
    const json_t *base = NULL;
    for (const struct trial *trial = sweep->trials; trial < sweep->trials + sweep->trial_count;
         trial++) {
        if (!(trial->modes & mode))
            continue;
        json_t *point =
            json_pack("{ss sI sI ss}", "mode", name, "ranks", (json_int_t)trial->ranks,
                      "batch_size", (json_int_t)trial->batch_size, "state", state_of(sweep, trial));
        if (json_array_append_new(points, point) != 0)
            return false;
        if (trial->error[0])
            json_object_set_new(point, "error", json_from_bytes(trial->error));
        if (json_array_size(trial->runs) > 0) {
            add_measurements(point, trial);
            base = base ? base : point;
            compare_with_base(point, base);
        }
        json_object_set(point, "runs", trial->runs);
    }
    return true;
}

json_t *sweep_points(const struct sweep *sweep)
{
    json_t *points = json_array();
    if (add_mode(points, sweep, SCALE_WEAK, "weak") &&
        add_mode(points, sweep, SCALE_STRONG, "strong"))
        return points;
    json_decref(points);
    return NULL;
}
