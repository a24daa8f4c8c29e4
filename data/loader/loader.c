/* Requests wait in a ring. Workers take them oldest first, a slice at a time, so that all threads
 * work on the batch that is needed next. */
#include "data/loader/loader.h"

#include "core/os/thread.h"
#include "core/scoped.h"
#include "data/dataset/crop.h"
#include "data/dataset/sampler.h"
#include "data/loader/staging.h"
#include "util/clock.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORKERS = 64, SLICES_PER_WORKER = 4, MAX_SLICE = 256, PREFETCHED = 4 };

/* In standard deviations from the mean. */
enum { FARTHEST_PADDING = 4, FARTHEST_VALUE = 1000000 };

struct slot {
    struct loader_request request;
    int64_t claimed, finished; /* samples */
    struct loader_span read;
    struct kept_error error; /* the earliest sample's, whichever thread failed first */
    int64_t failed_at;
};

struct loader {
    const rondo_dataset *dataset;
    struct loader_options options;
    float *fill, *padding, limit; /* for each transform */
    pthread_t workers[MAX_WORKERS];
    int worker_count;
    struct loader_span last_read;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work_arrived, request_finished;
    struct slot *slots;                  /* [depth] */
    int64_t waited, claiming, submitted; /* counts of requests, in rising order */
    bool closing;
};

static struct slot *slot_of(const struct loader *loader, int64_t request)
{
    return &loader->slots[request % loader->options.depth];
}

int64_t loader_sample_at(const struct loader *loader, int64_t epoch, int64_t place)
{
    const struct loader_options *options = &loader->options;
    if (!options->training || !options->shuffle)
        return place;
    const struct sampler sampler =
        sampler_make(loader->dataset->info.samples,
                     random_stream(options->seed, RANDOM_ORDER, (uint64_t)epoch, 0));
    return sampler_at(&sampler, place);
}

static rondo_status read_slice(const struct loader *loader, struct sample_reader *reader,
                               const struct loader_request *request, int64_t begin, int64_t end)
{
    const struct loader_options *options = &loader->options;
    const int64_t samples = loader->dataset->info.samples;
    if (request->first < 0 || request->count > samples - request->first)
        return REFUSE("%" PRId64 " samples from place %" PRId64
                      " were asked of %s, which has %" PRId64,
                      request->count, request->first, loader->dataset->info.path, samples);
    const struct transform transform = {options->training ? options->augment : 0,
                                        loader->fill,
                                        loader->padding,
                                        loader->limit,
                                        options->seed,
                                        request->epoch,
                                        options->training,
                                        options->strengths};
    const int64_t bytes = image_bytes(dataset_shape(loader->dataset));
    int64_t ahead[PREFETCHED];
    for (int64_t i = begin, found = begin; i < end; i++) {
        for (; found < min64(end, i + PREFETCHED); found++) {
            ahead[found % PREFETCHED] =
                loader_sample_at(loader, request->epoch, request->first + found);
            sample_prefetch(loader->dataset, ahead[found % PREFETCHED]);
        }
        const int64_t sample = ahead[i % PREFETCHED];
        int32_t label = request->images ? 0 : dataset_label(loader->dataset, sample);
        if (request->images)
            TRY(sample_read(loader->dataset, reader, sample, &transform,
                            (uint8_t *)request->images + i * bytes, &label));
        if (request->staging)
            TRY(staging_add(request->staging, i, loader->dataset, reader, sample, &transform));
        if (request->labels)
            request->labels[i] = label;
        if (request->targets && task_is_dense(loader->dataset->info.task))
            TRY(crop_read_targets(loader->dataset, reader, sample, &transform,
                                  (float *)request->targets +
                                      i * dense_target_values(&loader->dataset->info)));
    }
    return RONDO_OK;
}

rondo_status loader_read_now(const struct loader *loader, const struct loader_request *request)
{
    SCOPED_BY(sample_reader_free) struct sample_reader reader = {0};
    return read_slice(loader, &reader, request, 0, request->count);
}

/* Called with the lock, which it gives up while reading. */
static void work_on_slice(struct loader *loader, struct sample_reader *reader)
{
    struct slot *slot = slot_of(loader, loader->claiming);
    const int64_t count = slot->request.count, begin = slot->claimed;
    const int64_t slices = (int64_t)SLICES_PER_WORKER * loader->options.threads;
    const int64_t end = min64(count, begin + min64(MAX_SLICE, ceil_div(count, slices)));
    slot->claimed = end;
    if (begin == 0)
        slot->read.begin = clock_seconds();
    loader->claiming += end == count;

    pthread_mutex_unlock(&loader->lock);
    const rondo_status read = read_slice(loader, reader, &slot->request, begin, end);
    const rondo_status unchanged = store_reader_check(&reader->store);
    const rondo_status status = unchanged == RONDO_OK ? read : unchanged;
    pthread_mutex_lock(&loader->lock);

    if (status != RONDO_OK && (slot->error.status == RONDO_OK || begin < slot->failed_at)) {
        error_keep(&slot->error, status);
        slot->failed_at = begin;
    }
    slot->finished += end - begin;
    if (slot->finished == count) {
        slot->read.end = clock_seconds();
        pthread_cond_signal(&loader->request_finished);
    }
}

static void *work(void *argument)
{
    struct loader *loader = argument;
    struct sample_reader reader = {.store.defers_checks = true};
    reader.store.shuffles = loader->options.training && loader->options.shuffle;
    pthread_mutex_lock(&loader->lock);
    while (!loader->closing) {
        if (loader->claiming == loader->submitted)
            pthread_cond_wait(&loader->work_arrived, &loader->lock);
        else if (slot_of(loader, loader->claiming)->request.count == 0)
            loader->claiming++;
        else
            work_on_slice(loader, &reader);
    }
    pthread_mutex_unlock(&loader->lock);
    sample_reader_free(&reader);
    return NULL;
}

/* Crops are padded with 0, as in torchvision, unless that is far from a float channel's values. */
static rondo_status take_normalization(struct loader *loader, const float *mean, const float *std)
{
    const rondo_dataset_info *info = &loader->dataset->info;
    TRY(ALLOCATE(&loader->fill, info->channels));
    memcpy(loader->fill, mean, (size_t)info->channels * sizeof *mean);
    if (info->pixel_type == RONDO_PIXEL_UINT8 || !std)
        return RONDO_OK;
    TRY(ALLOCATE(&loader->padding, info->channels));
    for (int64_t c = 0; c < info->channels; c++) {
        loader->padding[c] = fabsf(mean[c]) > FARTHEST_PADDING * std[c] ? mean[c] : 0;
        loader->limit =
            fmaxf(loader->limit, fminf(FLT_MAX, fabsf(mean[c]) + FARTHEST_VALUE * std[c]));
    }
    /* The limit is in the network's units, and bytes are compared before they are divided. */
    loader->limit = fmaxf(loader->limit, UINT8_MAX);
    return RONDO_OK;
}

static rondo_status prepare(struct loader *loader)
{
    if (loader->options.mean)
        TRY(take_normalization(loader, loader->options.mean, loader->options.std));
    TRY(ALLOCATE(&loader->slots, loader->options.depth));
    for (; loader->worker_count < loader->options.threads; loader->worker_count++)
        TRY(thread_start(&loader->workers[loader->worker_count], work, loader));
    return RONDO_OK;
}

static rondo_status check_augment(const rondo_dataset_info *info, unsigned augment)
{
    if (augment & RONDO_AUGMENT_ZFLIP && info->spatial_dims < 3)
        return REFUSE("--augment zflip takes volumes, which %s does not hold; leave it out",
                      info->path);
    if (augment & (RONDO_AUGMENT_VFLIP | RONDO_AUGMENT_ROT90) && info->spatial_dims == 1)
        return REFUSE("--augment vflip and rot90 take images or volumes, but %s holds signals, "
                      "which flip reverses",
                      info->path);
    if (augment & RONDO_AUGMENT_ROT90 && info->height != info->width)
        return REFUSE("--augment rot90 needs a square input, not %" PRId64 "x%" PRId64
                      "; give a square --crop or --size, or use flip,vflip",
                      info->height, info->width);
    if (augment & AUGMENT_EFFECTS &&
        (info->pixel_type != RONDO_PIXEL_UINT8 || info->spatial_dims != 2 ||
         (info->channels != 1 && info->channels != 3)))
        return REFUSE("--augment color-jitter and trivial take grey or RGB images of 8 bits, which "
                      "%s does not hold; leave them out",
                      info->path);
    if (augment & RONDO_AUGMENT_TRIVIAL && task_is_dense(info->task))
        return REFUSE("--augment trivial would move the pixels away from their targets; use "
                      "color-jitter");
    return RONDO_OK;
}

rondo_status loader_open(rondo_dataset *dataset, const struct loader_options *options,
                         struct loader **result)
{
    *result = NULL;
    if (options->augment & (RONDO_AUGMENT_MIXUP | RONDO_AUGMENT_CUTMIX))
        return REFUSE("mixup and cutmix pair the samples of a micro-batch, so only "
                      "training applies them; leave them out of --augment here");
    if (options->augment & ~(unsigned)AUGMENT_KNOWN)
        return REFUSE("the augmentation bits 0x%x are not ones that rondo knows",
                      options->augment & ~(unsigned)AUGMENT_KNOWN);
    TRY(check_augment(&dataset->info, options->training ? options->augment : 0));
    TRY(ALLOCATE(result, 1));
    struct loader *loader = *result;
    loader->dataset = dataset;
    loader->options = *options;
    loader->options.threads = (int)min64(MAX_WORKERS, max64(1, options->threads));
    loader->options.depth = (int)max64(1, options->depth);
    pthread_mutex_init(&loader->lock, NULL);
    pthread_cond_init(&loader->work_arrived, NULL);
    pthread_cond_init(&loader->request_finished, NULL);
    TRY_OR_DESTROY(prepare(loader), loader_close, result);
    return RONDO_OK;
}

void loader_submit(struct loader *loader, struct loader_request request)
{
    pthread_mutex_lock(&loader->lock);
    struct slot *slot = slot_of(loader, loader->submitted++);
    slot->request = request;
    slot->claimed = slot->finished = 0;
    slot->error.status = RONDO_OK;
    pthread_mutex_unlock(&loader->lock);
    pthread_cond_broadcast(&loader->work_arrived);
}

rondo_status loader_wait(struct loader *loader)
{
    pthread_mutex_lock(&loader->lock);
    const struct slot *slot = slot_of(loader, loader->waited++);
    while (slot->finished < slot->request.count)
        pthread_cond_wait(&loader->request_finished, &loader->lock);
    loader->last_read = slot->read;
    loader->claiming = max64(loader->claiming, loader->waited); /* past an empty request */
    pthread_mutex_unlock(&loader->lock);
    return error_restore(&slot->error);
}

struct loader_span loader_last_read(const struct loader *loader)
{
    return loader->last_read;
}

void loader_close(struct loader *loader)
{
    if (!loader)
        return;
    pthread_mutex_lock(&loader->lock);
    loader->closing = true;
    pthread_mutex_unlock(&loader->lock);
    pthread_cond_broadcast(&loader->work_arrived);
    for (int i = 0; i < loader->worker_count; i++)
        pthread_join(loader->workers[i], NULL);
    pthread_cond_destroy(&loader->work_arrived);
    pthread_cond_destroy(&loader->request_finished);
    pthread_mutex_destroy(&loader->lock);
    free(loader->fill);
    free(loader->padding);
    free(loader->slots);
    free(loader);
}
