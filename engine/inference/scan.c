#include "engine/inference/scan.h"

#include "core/scoped.h"
#include "data/dataset/dataset.h"
#include "util/numeric.h"
#include "util/output_name.h"

#include <inttypes.h>
#include <stdlib.h>

/* The samples of a batch, counted through all ranks; none for one past the end. */
static struct sample_range scan_range(const struct scan *scan, int64_t batch)
{
    const int64_t first = min64(scan->samples, batch * scan->batch);
    return (struct sample_range){first, min64(scan->batch, scan->samples - first)};
}

struct sample_range scan_share(const struct scan *scan, int ranks, int rank)
{
    const int64_t batches = ceil_div(scan->samples, scan->batch);
    const int64_t first = scan_range(scan, share_begin(batches, ranks, rank)).first;
    return (struct sample_range){
        first, scan_range(scan, share_begin(batches, ranks, rank + 1)).first - first};
}

int64_t scan_room(const struct scan *scan, int ranks)
{
    return ceil_div(ceil_div(scan->samples, scan->batch), ranks) * scan->batch;
}

rondo_status scan_add(struct scan *scan, struct sample_range range)
{
    while (range.count > 0) {
        struct sample_range *last = scan->count ? &scan->ranges[scan->count - 1] : NULL;
        if (!last || last->count == scan->batch || last->first + last->count != range.first) {
            TRY(GROW(&scan->ranges, scan->count));
            last = &scan->ranges[scan->count++];
            last->first = range.first;
        }
        const int64_t taken = min64(range.count, scan->batch - last->count);
        last->count += taken;
        range = (struct sample_range){range.first + taken, range.count - taken};
    }
    return RONDO_OK;
}

rondo_status scan_add_share(struct scan *scan, enum partition partition)
{
    const rondo_group *group = scan->inference.model->context->group;
    const int ranks = rondo_group_size(group), rank = rondo_group_rank(group);
    if (partition == PARTITION_CONTIGUOUS)
        return scan_add(scan, scan_share(scan, ranks, rank));
    for (int64_t batch = rank; batch * scan->batch < scan->samples; batch += ranks)
        TRY(scan_add(scan, scan_range(scan, batch)));
    return RONDO_OK;
}

static bool next_request(void *user, struct loader_request *request)
{
    struct scan *scan = user;
    if (scan->requested == scan->count)
        return false;
    const struct sample_range range = scan->ranges[scan->requested++];
    request->first = range.first;
    request->count = range.count;
    return true;
}

/* A rank that is short of memory may have had to shrink the batch. */
static rondo_status agree_on_batch(struct scan *scan, rondo_group *group)
{
    SCOPED int64_t *batches = NULL;
    scan->batch = scan->inference.program.options.batch;
    TRY(group_all_gather(group, &scan->batch, sizeof *batches, (void **)&batches));
    for (int i = 0; i < rondo_group_size(group); i++)
        scan->batch = min64(scan->batch, batches[i]);
    return RONDO_OK;
}

static rondo_status open_input(struct scan *scan, const rondo_model *model, bool with_targets)
{
    const bool dense = model_is_dense(&model->info);
    const struct prefetcher_options options = {
        .device = model->context->device,
        .data = scan->data,
        .loader = {.mean = model->info.mean, .std = model->info.std},
        .batch = scan->batch,
        .target_bytes = !dense         ? (int64_t)sizeof(int32_t)
                        : with_targets ? model_target_bytes(model)
                                       : 0,
        .dense = dense,
        .next = next_request,
        .user = scan};
    TRY(prefetcher_open(&options, &scan->prefetcher));
    return ALLOCATE(&scan->outputs, scan->batch * model->info.outputs);
}

/* Which tiles share a batch depends on the ranks, so a reproducible model takes them singly. */
rondo_status scan_open(rondo_model *model, rondo_dataset *data, int64_t batch, bool with_targets,
                       struct scan *scan)
{
    const rondo_context *context = model->context;
    *scan = (struct scan){.data = data, .samples = rondo_dataset_describe(data)->samples};
    const int64_t most = model->deterministic && model_is_dense(&model->info) ? 1 : scan->samples;
    TRY(model_accept_images(model, data));
    TRY(context_agree(context, inference_open(model, data, batch, most, &scan->inference)));
    TRY(agree_on_batch(scan, context->group));
    return context_agree(context, open_input(scan, model, with_targets));
}

static rondo_status check_finite(const struct scan *scan, int64_t sample, const float *outputs)
{
    const rondo_model_info *model = &scan->inference.model->info;
    bool finite = true;
    for (int64_t i = 0; i < model->outputs; i++)
        finite &= isfinite(outputs[i]) != 0;
    if (finite)
        return RONDO_OK;
    return FAIL(RONDO_ERROR_DIVERGED,
                "the %s of sample %" PRId64 " of %s are not finite; the weights have diverged, "
                "or the image holds a huge value",
                output_name(model), dataset_tile(scan->data, sample).whole,
                rondo_dataset_describe(scan->data)->path);
}

rondo_status scan_next(struct scan *scan, struct sample_range *range)
{
    *range = (struct sample_range){0};
    if (scan->finished == scan->count)
        return RONDO_OK;
    for (; scan->started < min64(scan->count, scan->finished + INFERENCE_DEPTH); scan->started++) {
        struct batch batch;
        TRY(prefetcher_next(&scan->prefetcher, &batch));
        TRY(inference_start(&scan->inference, &batch));
    }
    TRY(inference_finish(&scan->inference, scan->outputs));
    *range = scan->ranges[scan->finished++];
    for (int64_t i = 0; i < range->count; i++)
        TRY(check_finite(scan, range->first + i,
                         scan->outputs + i * scan->inference.model->info.outputs));
    return RONDO_OK;
}

_Static_assert((int)INFERENCE_DEPTH <= (int)PREFETCHER_HELD,
               "a finished batch's targets must last");

rondo_status scan_next_sample(struct scan *scan, struct scanned *scanned)
{
    *scanned = (struct scanned){.sample = -1};
    if (scan->left.count == 0)
        TRY(scan_next(scan, &scan->left));
    if (scan->left.count == 0)
        return RONDO_OK;
    const struct loader_request *request =
        prefetcher_request(&scan->prefetcher, scan->started - scan->finished);
    const int64_t index = request->count - scan->left.count--;
    scanned->sample = scan->left.first++;
    scanned->outputs = scan->outputs + index * scan->inference.model->info.outputs;
    if (request->targets)
        scanned->targets = (char *)request->targets + index * scan->prefetcher.options.target_bytes;
    return RONDO_OK;
}

void scan_rewind(struct scan *scan)
{
    scan->requested = scan->started = scan->finished = 0;
}

void scan_close(struct scan *scan)
{
    inference_close(&scan->inference);
    prefetcher_close(&scan->prefetcher);
    free(scan->ranges);
    free(scan->outputs);
    *scan = (struct scan){0};
}
