/* Holding samples out for validation, and the file in which a run lists them. */
#include "core/scoped.h"
#include "data/dataset/sampler.h"
#include "data/dataset/state.h"
#include "util/file.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { SPLIT_FORMAT_OF_LISTS = 1, SPLIT_FORMAT = 2 };

struct request {
    double fraction;
    uint64_t seed;
    bool stratified;
    const char *path; /* of a list, in place of the above */
};

static struct sampler split_sampler(const rondo_dataset *dataset, uint64_t seed)
{
    return sampler_make(dataset->info.whole_samples, random_stream(seed, RANDOM_SPLIT, 0, 0));
}

static void choose_at_random(const rondo_dataset *dataset, int64_t held, uint64_t seed,
                             bool *chosen)
{
    const struct sampler sampler = split_sampler(dataset, seed);
    for (int64_t i = 0; i < dataset->info.whole_samples; i++)
        chosen[i] = sampler_at(&sampler, i) < held;
}

/* One large sample is split along an axis. The part from `begin` on is held out. */
struct cut {
    int64_t axis, begin;
};

static bool is_cut(const rondo_dataset *dataset)
{
    return dataset->dense && dataset->info.whole_samples == 1 && !dataset->info.photos;
}

/* Across the axis with the most room for crops. */
static struct cut choose_cut(const rondo_dataset *dataset, double fraction)
{
    const struct region frame = dataset_tile(dataset, 0).frame,
                        input = input_region(&dataset->info);
    int best = AXIS_WIDTH;
    for (int axis = AXIS_HEIGHT; axis >= AXES - dataset->info.spatial_dims; axis--) {
        if (frame.size[axis] * input.size[best] > frame.size[best] * input.size[axis])
            best = axis;
    }
    const int64_t held =
        fraction > 0 && fraction < 1 ? llround(fraction * (double)frame.size[best]) : 0;
    return (struct cut){best, frame.start[best] + frame.size[best] - held};
}

static rondo_status assign_frames(rondo_dataset *dataset, struct cut cut, rondo_dataset *part)
{
    const struct region frame = dataset_tile(dataset, 0).frame;
    const int64_t axis = cut.axis;
    if (axis < 0 || axis >= AXES || cut.begin <= frame.start[axis] ||
        cut.begin >= frame.start[axis] + frame.size[axis])
        return REFUSE("the split leaves one side of the one sample of %s empty; give a fraction "
                      "between 0 and 1, such as 0.2",
                      dataset->info.path);
    dataset->frame = part->frame = frame;
    dataset->frame.size[axis] = cut.begin - frame.start[axis];
    part->frame.start[axis] = cut.begin;
    part->frame.size[axis] -= dataset->frame.size[axis];
    dataset->preprocessing.crops = part->preprocessing.crops = true;
    if (rondo_group_rank(dataset->group) == 0)
        rondo_log(RONDO_LOG_INFO, "%s is one sample, so its last %s are held out",
                  dataset->info.path, region_text(part->frame, dataset->info.spatial_dims).text);
    return RONDO_OK;
}

struct quota {
    int64_t class, least, most, samples;
    double owed; /* its exact share, less `samples` */
};

static int most_owed_first(const void *left, const void *right)
{
    const struct quota *a = left, *b = right;
    return a->owed != b->owed ? (a->owed < b->owed) - (a->owed > b->owed)
                              : (a->class > b->class) - (a->class < b->class);
}

/* Gives out, or takes back, `wanted` samples: one a class in each round, by largest remainder. */
static void settle_quotas(struct quota *quotas, int64_t classes, int64_t wanted)
{
    for (int64_t before = 0; wanted != 0 && wanted != before;) {
        before = wanted;
        qsort(quotas, (size_t)classes, sizeof *quotas, most_owed_first);
        for (int64_t i = 0; i < classes && wanted != 0; i++) {
            const int step = wanted > 0 ? 1 : -1;
            struct quota *quota = &quotas[step > 0 ? i : classes - 1 - i];
            if (quota->samples == (step > 0 ? quota->most : quota->least))
                continue;
            quota->samples += step;
            quota->owed -= step;
            wanted -= step;
        }
    }
}

/* Shares `held` out among the classes. Each keeps a sample for training and gives one, as far as
 * the two sides have room for that. */
static rondo_status apportion(const rondo_dataset_info *info, int64_t held, int64_t *shares)
{
    int64_t present = 0, divisible = 0, wanted = held;
    for (int64_t k = 0; k < info->classes; k++) {
        present += info->class_counts[k] > 0;
        divisible += info->class_counts[k] > 1;
    }
    SCOPED struct quota *quotas = NULL;
    TRY(ALLOCATE(&quotas, info->classes));
    for (int64_t k = 0; k < info->classes; k++) {
        const int64_t count = info->class_counts[k];
        const double exact = (double)count * (double)held / (double)info->whole_samples;
        const int64_t least = count > 1 && divisible <= held;
        const int64_t most = count - (count > 0 && present <= info->whole_samples - held);
        const int64_t samples = min64(most, max64(least, (int64_t)exact));
        quotas[k] = (struct quota){k, least, most, samples, exact - (double)samples};
        wanted -= samples;
    }
    settle_quotas(quotas, info->classes, wanted);
    for (int64_t k = 0; k < info->classes; k++)
        shares[quotas[k].class] = quotas[k].samples;
    return RONDO_OK;
}

static rondo_status choose_by_class(const rondo_dataset *dataset, int64_t held, uint64_t seed,
                                    bool *chosen)
{
    SCOPED int64_t *shares = NULL;
    TRY(ALLOCATE(&shares, dataset->info.classes));
    TRY(apportion(&dataset->info, held, shares));
    const struct sampler sampler = split_sampler(dataset, seed);
    for (int64_t place = 0; held > 0 && place < dataset->info.whole_samples; place++) {
        const int64_t sample = sampler_at(&sampler, place);
        chosen[sample] = shares[dataset_place(dataset, sample).class]-- > 0;
        held -= chosen[sample];
    }
    return RONDO_OK;
}

struct content_text {
    char text[17];
};

static rondo_status describe_content(const rondo_dataset *dataset, struct content_text *content)
{
    const rondo_dataset whole = dataset_unsplit(dataset);
    uint64_t hash = 0;
    TRY(dataset_hash_some(&whole, &hash));
    snprintf(content->text, sizeof content->text, "%016" PRIx64, hash);
    return RONDO_OK;
}

static rondo_status choose_as_listed(const rondo_dataset *dataset, json_t *file, const char *path,
                                     bool *chosen, struct cut *cut)
{
    json_int_t format = 0, samples = 0;
    const char *listed_content = NULL;
    json_t *list = NULL;
    if (json_unpack(file, "{sI sI ss so}", "rondo_format", &format, "samples", &samples, "content",
                    &listed_content, "validation", &list) != 0 ||
        format > SPLIT_FORMAT)
        return REFUSE("--split %s is not the split.json of a run, or is from a newer rondo", path);
    struct content_text content;
    TRY(describe_content(dataset, &content));
    if (samples != dataset->info.whole_samples || strcmp(content.text, listed_content) != 0)
        return REFUSE("--split %s was made of other data, or of another order: %" PRId64
                      " samples with content %s, where %s has %" PRId64
                      " with content %s; give the run's own --data",
                      path, (int64_t)samples, listed_content, dataset->info.path,
                      dataset->info.whole_samples, content.text);
    *cut = (struct cut){json_integer_value(json_object_get(file, "axis")),
                        json_integer_value(json_object_get(file, "begin"))};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        const int64_t sample = json_is_integer(entry) ? json_integer_value(entry) : -1;
        if (sample < 0 || sample >= samples)
            return REFUSE("--split %s: entry %zu of \"validation\" is not a sample's number", path,
                          i);
        chosen[sample] = true;
    }
    return RONDO_OK;
}

static rondo_status choose_from_file(const rondo_dataset *dataset, const char *path, bool *chosen,
                                     struct cut *cut)
{
    SCOPED_BY(buffer_free) struct buffer text = {0};
    int64_t bytes = 0;
    TRY(io_read_file(path, INT64_MAX - 1, &text, &bytes));
    json_auto_t *file = json_loadb((const char *)text.data, (size_t)bytes, 0, NULL);
    return choose_as_listed(dataset, file, path, chosen, cut);
}

static rondo_status choose(const rondo_dataset *dataset, struct request request, bool *chosen,
                           struct cut *cut)
{
    if (request.path)
        return choose_from_file(dataset, request.path, chosen, cut);
    if (is_cut(dataset)) {
        *cut = choose_cut(dataset, request.fraction);
        return RONDO_OK;
    }
    const int64_t total = dataset->info.whole_samples;
    const int64_t held = request.fraction > 0 && request.fraction < 1
                             ? llround(request.fraction * (double)total)
                             : 0;
    if (held < 1 || held >= total)
        return REFUSE("--val-split %g leaves one side of the %" PRId64
                      " samples of %s empty; give a fraction between 0 and 1, such as 0.1",
                      request.fraction, total, dataset->info.path);
    if (dataset->preprocessing.lead) { /* neighbours in time are alike, and share their rows */
        for (int64_t i = total - held; i < total; i++)
            chosen[i] = true;
        return RONDO_OK;
    }
    const bool has_classes =
        dataset->info.task == RONDO_TASK_CLASSIFY && dataset->info.missing == 0;
    if (request.stratified && has_classes &&
        dataset->preprocessing.format != PREPROCESSING_FORMAT_1)
        return choose_by_class(dataset, held, request.seed, chosen);
    choose_at_random(dataset, held, request.seed, chosen);
    return RONDO_OK;
}

static rondo_status assign_members(rondo_dataset *dataset, const bool *chosen, rondo_dataset *part)
{
    const int64_t total = dataset->info.whole_samples;
    int64_t held = 0, *kept = NULL;
    for (int64_t i = 0; i < total; i++)
        held += chosen[i];
    if (held == 0 || held == total)
        return REFUSE("--split leaves one side of %s empty", dataset->info.path);
    TRY(ALLOCATE(&part->members, held));
    TRY(ALLOCATE(&kept, total - held));
    for (int64_t i = 0, taken = 0; i < total; i++) {
        const int64_t member = dataset->members ? dataset->members[i] : i;
        if (chosen[i])
            part->members[taken++] = member;
        else
            kept[i - taken] = member;
    }
    free(dataset->members);
    dataset->members = kept;
    dataset->info.whole_samples = total - held;
    part->info.whole_samples = held;
    return RONDO_OK;
}

static void warn_of_lost_classes(const rondo_dataset_info *kept, const rondo_dataset_info *held)
{
    int64_t lost = 0, first = 0;
    for (int64_t k = kept->classes - 1; k >= 0; k--) {
        if ((kept->class_counts[k] > 0) != (held->class_counts[k] > 0)) {
            lost++;
            first = k;
        }
    }
    if (lost > 0)
        rondo_log(RONDO_LOG_WARNING,
                  "the split of %s leaves %" PRId64
                  " of its classes on one side only, such as class %" PRId64 ", with %" PRId64
                  " %s for training and %" PRId64
                  " for validation; the scores say nothing of those",
                  kept->path, lost, first, kept->class_counts[first],
                  task_is_dense(kept->task) ? "pixels" : "samples", held->class_counts[first]);
}

static rondo_status split_here(rondo_dataset *dataset, struct request request, rondo_dataset **part)
{
    if (!dataset->store)
        return REFUSE("only data in files can be split, not %s", dataset->info.path);
    TRY(dataset_create_part(dataset, part));
    SCOPED bool *chosen = NULL;
    TRY(ALLOCATE(&chosen, dataset->info.whole_samples));
    struct cut cut = {0};
    TRY(choose(dataset, request, chosen, &cut));
    TRY(is_cut(dataset) ? assign_frames(dataset, cut, *part)
                        : assign_members(dataset, chosen, *part));
    TRY(dataset_lay_tiles(dataset));
    return dataset_lay_tiles(*part);
}

static rondo_status recount(rondo_dataset *dataset)
{
    return task_is_dense(dataset->info.task)
               ? dataset_survey_targets(dataset, NULL)
               : rondo_group_agree(dataset->group, dataset_count_classes(dataset));
}

static rondo_status split_and_count(rondo_dataset *dataset, struct request request,
                                    rondo_dataset **part)
{
    TRY(rondo_group_agree(dataset->group, split_here(dataset, request, part)));
    REQUIRE(*part);
    TRY(recount(dataset));
    TRY(recount(*part));
    const rondo_task task = dataset->info.task;
    if (rondo_group_rank(dataset->group) == 0 && task != RONDO_TASK_REGRESS &&
        task != RONDO_TASK_FIELD)
        warn_of_lost_classes(&dataset->info, &(*part)->info);
    return RONDO_OK;
}

static rondo_status split(rondo_dataset *dataset, struct request request, rondo_dataset **held_out)
{
    *held_out = NULL;
    char text[128];
    snprintf(text, sizeof text, "--val-split %.17g\n--seed %" PRIu64 "\n%s split", request.fraction,
             request.seed, request.stratified ? "a stratified" : "no stratified");
    TRY(rondo_group_check_same(dataset->group, text));
    TRY_OR_DESTROY(split_and_count(dataset, request, held_out), rondo_dataset_close, held_out);
    return RONDO_OK;
}

rondo_status rondo_dataset_split(rondo_dataset *dataset, double fraction, uint64_t seed,
                                 rondo_dataset **held_out)
{
    REQUIRE(dataset);
    REQUIRE(held_out);
    return split(dataset, (struct request){fraction, seed, false, NULL}, held_out);
}

rondo_status rondo_dataset_split_stratified(rondo_dataset *dataset, double fraction, uint64_t seed,
                                            rondo_dataset **held_out)
{
    REQUIRE(dataset);
    REQUIRE(held_out);
    return split(dataset, (struct request){fraction, seed, true, NULL}, held_out);
}

rondo_status rondo_dataset_split_as(rondo_dataset *dataset, const char *path,
                                    rondo_dataset **held_out)
{
    REQUIRE(dataset);
    REQUIRE(path);
    REQUIRE(held_out);
    return split(dataset, (struct request){.path = path}, held_out);
}

static rondo_status write_list(FILE *file, const void *dataset)
{
    const rondo_dataset *held_out = dataset;
    struct content_text content;
    TRY(describe_content(held_out, &content));
    fprintf(file,
            "{\"rondo_format\":%d,\"samples\":%" PRId64 ",\"content\":\"%s\",\"validation\":[",
            held_out->members ? SPLIT_FORMAT_OF_LISTS : SPLIT_FORMAT,
            store_index(held_out->store)->samples, content.text);
    for (int64_t i = 0; held_out->members && i < held_out->info.whole_samples; i++)
        fprintf(file, "%s%" PRId64, i ? "," : "", held_out->members[i]);
    fputs("]", file);
    for (int axis = 0; !held_out->members && axis < AXES; axis++) {
        if (held_out->frame.start[axis] > 0)
            fprintf(file, ",\"axis\":%d,\"begin\":%" PRId64, axis, held_out->frame.start[axis]);
    }
    fputs("}\n", file);
    return RONDO_OK;
}

rondo_status dataset_write_split(const rondo_dataset *held_out, const char *path)
{
    return held_out->held_out ? file_replace(path, write_list, held_out) : RONDO_OK;
}
