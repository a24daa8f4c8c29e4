#include "engine/inference/scan.h"

#include "core/scoped.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>

struct sample_range scan_range(const struct scan *scan, int64_t batch)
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

static struct sample_range own_range(const struct scan *scan, int64_t index)
{
    return scan_range(scan, scan->first + index * scan->stride);
}

static bool next_request(void *user, struct loader_request *request)
{
    struct scan *scan = user;
    if (scan->requested == scan->count)
        return false;
    const struct sample_range range = own_range(scan, scan->requested++);
    request->first = range.first;
    request->count = range.count;
    return true;
}

/* A rank that is short of memory may have had to shrink the batch. */
static rondo_status partition_batches(struct scan *scan, rondo_group *group,
                                      enum partition partition)
{
    const int ranks = rondo_group_size(group), rank = rondo_group_rank(group);
    SCOPED int64_t *batches = NULL;
    scan->batch = scan->inference.program.options.batch;
    TRY(group_all_gather(group, &scan->batch, sizeof *batches, (void **)&batches));
    for (int i = 0; i < ranks; i++)
        scan->batch = min64(scan->batch, batches[i]);
    const int64_t count = ceil_div(scan->samples, scan->batch);
    scan->first = partition == PARTITION_ROUND_ROBIN ? rank : share_begin(count, ranks, rank);
    scan->stride = partition == PARTITION_ROUND_ROBIN ? ranks : 1;
    scan->count = share_begin(count, ranks, rank + 1) - share_begin(count, ranks, rank);
    return RONDO_OK;
}

static rondo_status open_input(struct scan *scan, const rondo_model *model)
{
    const struct prefetcher_options options = {
        .device = model->context->device,
        .data = scan->data,
        .loader = {.mean = model->info.mean, .std = model->info.std},
        .batch = scan->batch,
        .target_bytes = model_target_bytes(model),
        .next = next_request,
        .user = scan};
    TRY(prefetcher_open(&options, &scan->prefetcher));
    return ALLOCATE(&scan->logits, scan->batch * model->info.classes);
}

rondo_status scan_open(rondo_model *model, rondo_dataset *data, int64_t batch,
                       enum partition partition, struct scan *scan)
{
    const rondo_context *context = model->context;
    *scan = (struct scan){.data = data, .samples = rondo_dataset_describe(data)->samples};
    TRY(model_accept_images(model, data));
    TRY(context_agree(context,
                      inference_open(model, data, batch, scan->samples, &scan->inference)));
    TRY(partition_batches(scan, context->group, partition));
    return context_agree(context, open_input(scan, model));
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
    TRY(inference_finish(&scan->inference, scan->logits));
    *range = own_range(scan, scan->finished++);
    return RONDO_OK;
}

void scan_rewind(struct scan *scan)
{
    scan->requested = scan->started = scan->finished = 0;
}

rondo_status scan_check(const struct scan *scan, int64_t sample, const float *logits)
{
    bool finite = true;
    for (int64_t k = 0; k < scan->inference.model->info.classes; k++)
        finite &= isfinite(logits[k]) != 0;
    if (finite)
        return RONDO_OK;
    return FAIL(RONDO_ERROR_DIVERGED,
                "the logits of sample %" PRId64 " of %s are not finite; the weights have diverged, "
                "or the image holds a huge value",
                sample, rondo_dataset_describe(scan->data)->path);
}

void scan_close(struct scan *scan)
{
    inference_close(&scan->inference);
    prefetcher_close(&scan->prefetcher);
    free(scan->logits);
    *scan = (struct scan){0};
}
