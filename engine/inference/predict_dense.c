/* In each round every rank finishes a batch of tiles, and then they send them to rank 0 in turn. So
 * no rank holds more than two batches, whatever the size of a sample or the number of ranks. */
#include "engine/inference/predict_dense.h"

#include "core/scoped.h"
#include "data/dataset/dense_predictions.h"
#include "engine/inference/tiles.h"
#include "util/numeric.h"

/* A batch of finished tiles. */
struct parcel {
    int64_t *numbers; /* [batch] */
    float *outputs;   /* [batch][outputs] */
};

struct dense_job {
    rondo_model *model;
    const rondo_predict_options *options;
    struct scan scan;
    struct tiler tiler;
    struct parcel own, received;
    /* Only on rank 0. */
    void *answers; /* for a tile: int32 classes, or floats in the targets' units */
    struct dense_predictions *file;
    struct kept_error failure; /* which the others learn of after the round */
};

/* Moves the tile's own part to the front of an array that has `bytes` for each of its pixels. */
static void keep_own_part(const struct tile *tile, int64_t bytes, void *array)
{
    const int64_t *start = tile->own.start, *size = tile->own.size, *side = tile->input.size;
    for (int64_t row = 0; row < size[0] * size[1]; row++) {
        const int64_t from =
            ((start[0] + row / size[1]) * side[1] + start[1] + row % size[1]) * side[2] + start[2];
        memmove((char *)array + row * size[2] * bytes, (char *)array + from * bytes,
                (size_t)(size[2] * bytes));
    }
}

static rondo_status report_tile(const struct dense_job *job, int64_t number, float *outputs)
{
    const rondo_model_info *model = &job->model->info;
    const struct tile tile = dataset_tile(job->scan.data, number);
    const bool field = model_regresses(model);
    const int64_t floats = model->classes * (int64_t)sizeof(float);
    keep_own_part(&tile, floats, outputs);
    keep_own_part(&tile, field ? floats : (int64_t)sizeof(int32_t), job->answers);
    rondo_prediction prediction = {.sample = tile.whole,
                                   .logits = outputs,
                                   .values = field ? job->answers : NULL,
                                   .mask = field ? NULL : job->answers};
    for (int axis = 0; axis < AXES; axis++) {
        prediction.origin[axis] =
            tile.input.start[axis] + tile.own.start[axis] - tile.frame.start[axis];
        prediction.extents[axis] = tile.own.size[axis];
    }
    return job->options->report(&prediction, job->options->user);
}

static rondo_status take_tile(const struct dense_job *job, int64_t number, float *outputs)
{
    const rondo_model_info *model = &job->model->info;
    if (model_regresses(model))
        outputs_to_units(model, outputs, model_pixels(model), job->answers);
    for (int64_t i = 0; !model_regresses(model) && i < model_pixels(model); i++)
        ((int32_t *)job->answers)[i] =
            logits_top_class(outputs + i * model->classes, model->classes);
    if (job->file)
        TRY(dense_predictions_put(job->file, number, job->answers));
    return job->options->report ? report_tile(job, number, outputs) : RONDO_OK;
}

static rondo_status fill_parcel(struct dense_job *job, int64_t count)
{
    TRY(error_restore(&job->failure));
    for (int64_t i = 0; i < count; i++) {
        struct scanned tile;
        TRY(tiler_next(&job->tiler, &tile));
        job->own.numbers[i] = tile.sample;
        memcpy(job->own.outputs + i * job->model->info.outputs, tile.outputs,
               (size_t)job->tiler.output_bytes);
    }
    return RONDO_OK;
}

static rondo_status send_parcel(struct dense_job *job, int sender, int64_t count)
{
    rondo_group *group = job->model->context->group;
    const int rank = rondo_group_rank(group);
    const struct parcel *parcel = rank == sender ? &job->own : &job->received;
    if (sender != 0 && count > 0) {
        TRY(group_broadcast(group, parcel->numbers, count * (int64_t)sizeof(int64_t), sender));
        TRY(group_broadcast(group, parcel->outputs, count * job->tiler.output_bytes, sender));
    }
    for (int64_t i = 0; rank == 0 && i < count && job->failure.status == RONDO_OK; i++)
        error_keep(&job->failure, take_tile(job, parcel->numbers[i],
                                            parcel->outputs + i * job->model->info.outputs));
    return RONDO_OK;
}

static rondo_status predict_rounds(struct dense_job *job)
{
    const rondo_context *context = job->model->context;
    const int ranks = rondo_group_size(context->group);
    const int64_t batch = job->scan.batch;
    SCOPED int64_t *counts = NULL;
    TRY(group_all_gather(context->group, &job->tiler.tile_count, sizeof *counts, (void **)&counts));
    int64_t most = 0;
    for (int rank = 0; rank < ranks; rank++)
        most = max64(most, counts[rank]);
    for (int64_t done = 0; done < most; done += batch) {
        TRY(context_agree(context, fill_parcel(job, min64(batch, job->tiler.tile_count - done))));
        for (int rank = 0; rank < ranks; rank++)
            TRY(send_parcel(job, rank, min64(batch, counts[rank] - done)));
    }
    if (job->failure.status == RONDO_OK && job->file)
        error_keep(&job->failure, dense_predictions_finish(job->file));
    return context_agree(context, error_restore(&job->failure));
}

static rondo_status parcel_open(const struct dense_job *job, struct parcel *parcel)
{
    TRY(ALLOCATE(&parcel->numbers, job->scan.batch));
    return ALLOCATE(&parcel->outputs, job->scan.batch * job->model->info.outputs);
}

static rondo_status prepare(struct dense_job *job)
{
    const rondo_model_info *model = &job->model->info;
    TRY(tiler_open(&job->scan, TILE_RING_BYTES, &job->tiler));
    TRY(parcel_open(job, &job->own));
    if (rondo_group_size(job->model->context->group) > 1)
        TRY(parcel_open(job, &job->received));
    if (!context_is_root(job->model->context))
        return RONDO_OK;
    TRY(allocate_zeroed(&job->answers, 1, (size_t)model_target_bytes(job->model)));
    return job->options->predictions_path
               ? dense_predictions_open(job->options->predictions_path, job->scan.data,
                                        model_regresses(model) ? model->classes : 0, &job->file)
               : RONDO_OK;
}

static void job_close(struct dense_job *job)
{
    dense_predictions_free(job->file);
    tiler_close(&job->tiler);
    scan_close(&job->scan);
    free(job->own.numbers);
    free(job->own.outputs);
    free(job->received.numbers);
    free(job->received.outputs);
    free(job->answers);
}

rondo_status predict_dense(rondo_model *model, rondo_dataset *data,
                           const rondo_predict_options *options)
{
    if (options->logits_path)
        return REFUSE("--logits is for tasks with one answer a sample; give --out");
    SCOPED_BY(job_close) struct dense_job job = {.model = model, .options = options};
    TRY(scan_open(model, data, options->batch, false, &job.scan));
    TRY(context_agree(model->context, prepare(&job)));
    return predict_rounds(&job);
}
