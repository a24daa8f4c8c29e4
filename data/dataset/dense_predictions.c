/* HDF5 lays out the file and is done with it. The values then go to their places with pwrite, so a
 * full disk is an error like any other. */
#include "data/dataset/dense_predictions.h"

#include "data/dataset/state.h"
#include "data/hdf5/hyperslab.h"
#include "data/hdf5/output/output.h"
#include "data/hdf5/output/predictions.h"
#include "util/file.h"
#include "util/numeric.h"

#include <fcntl.h>
#include <unistd.h>

enum { VALUE_BYTES = 4, METADATA_BYTES = 1 << 16 };

struct dense_predictions {
    rondo_dataset *dataset;
    char *path, *draft;
    int descriptor;
    int64_t columns;
    struct axes_name axes;
    int64_t dims[MAX_AXES];
    int64_t offset;      /* of the values in the file */
    struct region first; /* of the stored pixels, where the data set is part of one sample */
    int32_t *sizes;      /* [samples][2] if the photos differ */
    struct names names;
    struct buffer box;
};

/* Those of the training targets, with the samples first unless the input has no such axis. */
static struct axes_name choose_axes(const rondo_dataset *dataset, int64_t columns)
{
    const struct shard *shard = dataset->store ? store_index(dataset->store)->shards : NULL;
    const bool alone = shard && !shard->photos && dataset->info.whole_samples == 1 &&
                       !shard->file_per_sample && !variable_has_rows(shard->variables);
    const char *trained = dataset->preprocessing.target_axes.letters;
    const int64_t dims = dataset->info.spatial_dims;
    struct axes_name axes;
    if (axes_spatial_dims(trained) == dims && (columns <= 1 || strchr(trained, 'c')))
        snprintf(axes.letters, sizeof axes.letters, "%s%.5s", alone ? "" : "n",
                 trained + (trained[0] == 'n'));
    else
        snprintf(axes.letters, sizeof axes.letters, "%s%s%s", alone ? "" : "n", &"dhw"[AXES - dims],
                 columns ? "c" : "");
    return axes;
}

static rondo_status measure(struct dense_predictions *p)
{
    const rondo_dataset *dataset = p->dataset;
    const int64_t samples = dataset->info.whole_samples;
    struct region largest = p->first = dataset_stored_frame(dataset, 0);
    for (int64_t i = 1; dataset->info.photos && i < samples; i++) {
        const struct region own = dataset_stored_frame(dataset, i);
        if (!p->sizes && !region_same_size(own, largest))
            TRY(ALLOCATE(&p->sizes, 2 * samples));
        for (int axis = 0; axis < AXES; axis++)
            largest.size[axis] = max64(largest.size[axis], own.size[axis]);
    }
    for (int64_t i = 0; p->sizes && i < 2 * samples; i++)
        p->sizes[i] = (int32_t)dataset_stored_frame(dataset, i / 2).size[AXIS_HEIGHT + i % 2];
    p->axes = choose_axes(dataset, p->columns);
    const struct hyperslab all = axes_select(p->axes.letters, 0, samples, largest, p->columns);
    memcpy(p->dims, all.size, sizeof p->dims);
    for (int64_t i = 0; i < samples && p->names.count == i; i++) {
        const char *name = NULL;
        TRY(dataset_name(p->dataset, i, &name));
        if (name)
            TRY(names_add(&p->names, "%s", name));
    }
    return RONDO_OK;
}

static rondo_status lay_out(struct dense_predictions *p)
{
    hid_t file = H5I_INVALID_HID;
    TRY(h5_create_file(p->draft, &file));
    const int rank = (int)strlen(p->axes.letters);
    hsize_t dims[MAX_AXES];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = (hsize_t)p->dims[axis];
    const hid_t creation = h5_hold(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_obj_track_times(creation, false);
    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    const hid_t array = h5_hold(H5Dcreate2(
        file, "predictions", p->columns ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT32,
        h5_hold(H5Screate_simple(rank, dims, NULL)), H5P_DEFAULT, creation, H5P_DEFAULT));
    const haddr_t offset = H5Dget_offset(array);
    p->offset = (int64_t)offset;
    if (p->names.count == p->dataset->info.whole_samples)
        TRY(h5_write_texts(file, "names", &p->names));
    const hsize_t pairs[] = {(hsize_t)p->dataset->info.whole_samples, 2};
    if (offset == HADDR_UNDEF ||
        (p->sizes && h5_write_array(file, "sizes", H5T_NATIVE_INT32, 2, pairs, p->sizes) < 0) ||
        H5Fflush(file, H5F_SCOPE_LOCAL) < 0)
        return H5_FAIL(RONDO_ERROR_IO, "cannot write %s", p->path);
    return RONDO_OK;
}

/* HDF5 must not be the one to meet a full disk, so the room is tried first. */
static rondo_status try_room(struct dense_predictions *p)
{
    int64_t values = 1, longest = 0;
    for (int axis = 0; p->axes.letters[axis]; axis++)
        values *= p->dims[axis];
    for (int64_t i = 0; i < p->names.count; i++)
        longest = max64(longest, (int64_t)strlen(p->names.items[i]));
    const int64_t bytes = values * VALUE_BYTES + METADATA_BYTES +
                          p->dataset->info.whole_samples * (longest + 2 * sizeof(int32_t));
    p->descriptor = open(p->draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (p->descriptor < 0)
        return FAIL_TO_WRITE(p->path);
    errno = posix_fallocate(p->descriptor, 0, bytes);
    return errno == 0 ? RONDO_OK
                      : FAIL(RONDO_ERROR_IO, "cannot write the %s of %s: %s",
                             format_bytes(bytes).text, p->path, strerror(errno));
}

rondo_status dense_predictions_open(const char *path, rondo_dataset *dataset, int64_t columns,
                                    struct dense_predictions **result)
{
    TRY(ALLOCATE(result, 1));
    struct dense_predictions *p = *result;
    *p = (struct dense_predictions){.dataset = dataset, .columns = columns, .descriptor = -1};
    if (!dataset->dense && (dataset->resizes || dataset->preprocessing.crops))
        return REFUSE("%s was opened for a task with one target a sample, so only its centre is "
                      "read; open it with the preprocessing of the weights",
                      dataset->info.path);
    TRY(predictions_check_path(path));
    TRY(measure(p));
    TRY(format_text(&p->path, "%s", path));
    TRY(file_draft_name(path, &p->draft));
    TRY(try_room(p));
    return H5_SCOPE(lay_out(p));
}

/* A tile's own part, as stored pixels, each of which takes the nearest of the tile's. */
struct patch {
    struct tile tile;
    struct region stored, resized, part;
};

static int64_t place_in_tile(const struct patch *patch, int axis, int64_t i)
{
    const struct tile *tile = &patch->tile;
    const double scale = (double)patch->resized.size[axis] / (double)patch->stored.size[axis];
    const int64_t at =
        (int64_t)(((double)(patch->part.start[axis] + i) + 0.5) * scale) - tile->input.start[axis];
    return min64(max64(at, tile->own.start[axis]),
                 tile->own.start[axis] + tile->own.size[axis] - 1);
}

/* Into the order of the file's axes. */
static void gather(const struct dense_predictions *p, const struct patch *patch,
                   const struct hyperslab *slab, const uint8_t *values)
{
    const struct steps steps = axes_steps(p->axes.letters, slab->size);
    const int64_t columns = max64(1, p->columns), *size = patch->part.size,
                  *input = patch->tile.input.size;
    for (int64_t row = 0; row < size[AXIS_DEPTH] * size[AXIS_HEIGHT]; row++) {
        const int64_t z = row / size[AXIS_HEIGHT], y = row % size[AXIS_HEIGHT];
        const int64_t from = (place_in_tile(patch, AXIS_DEPTH, z) * input[AXIS_HEIGHT] +
                              place_in_tile(patch, AXIS_HEIGHT, y)) *
                             input[AXIS_WIDTH];
        const int64_t to = z * steps.spatial[AXIS_DEPTH] + y * steps.spatial[AXIS_HEIGHT];
        for (int64_t x = 0; x < size[AXIS_WIDTH]; x++) {
            const int64_t pixel = from + place_in_tile(patch, AXIS_WIDTH, x);
            for (int64_t k = 0; k < columns; k++)
                memcpy(p->box.data +
                           (to + x * steps.spatial[AXIS_WIDTH] + k * steps.channel) * VALUE_BYTES,
                       values + (pixel * columns + k) * VALUE_BYTES, VALUE_BYTES);
        }
    }
}

static rondo_status write_at(const struct dense_predictions *p, const uint8_t *bytes, int64_t count,
                             int64_t offset)
{
    for (int64_t done = 0; done < count;) {
        const ssize_t written =
            pwrite(p->descriptor, bytes + done, (size_t)(count - done), offset + done);
        if (written < 0 && errno != EINTR)
            return FAIL_TO_WRITE(p->path);
        done += max64(0, written);
    }
    return RONDO_OK;
}

rondo_status dense_predictions_put(struct dense_predictions *predictions, int64_t sample,
                                   const void *values)
{
    struct dense_predictions *p = predictions;
    struct patch patch = {.tile = dataset_tile(p->dataset, sample)};
    patch.stored = dataset_stored_region(p->dataset, patch.tile.whole);
    patch.resized = dataset_resized(p->dataset, patch.stored);
    struct region own = patch.tile.own;
    for (int axis = 0; axis < AXES; axis++)
        own.start[axis] += patch.tile.input.start[axis];
    struct region in_file = patch.part = dataset_to_stored(p->dataset, patch.stored, own);
    for (int axis = 0; axis < AXES; axis++)
        in_file.start[axis] -= p->first.start[axis];
    const struct hyperslab slab =
        axes_select(p->axes.letters, patch.tile.whole, 1, in_file, p->columns);
    const int64_t count = hyperslab_elements(&slab);
    if (count == 0)
        return RONDO_OK;
    TRY(buffer_reserve(&p->box, count * VALUE_BYTES));
    gather(p, &patch, &slab, values);
    int32_t *classes = (int32_t *)p->box.data;
    for (int64_t i = 0; !p->columns && i < count; i++)
        classes[i] = dataset_mask_value(p->dataset, classes[i]);
    const struct runs runs = hyperslab_runs(&slab, p->dims, VALUE_BYTES);
    for (int64_t i = 0; i < runs.count; i++)
        TRY(write_at(p, p->box.data + i * runs.bytes, runs.bytes,
                     p->offset + run_offset(&runs, i)));
    return RONDO_OK;
}

rondo_status dense_predictions_finish(struct dense_predictions *predictions)
{
    const int closed = close(predictions->descriptor);
    predictions->descriptor = -1;
    return closed == 0 ? file_publish(predictions->draft, predictions->path)
                       : FAIL_TO_WRITE(predictions->path);
}

void dense_predictions_free(struct dense_predictions *predictions)
{
    if (!predictions)
        return;
    if (predictions->descriptor >= 0)
        close(predictions->descriptor);
    if (predictions->draft)
        unlink(predictions->draft);
    free(predictions->draft);
    free(predictions->path);
    free(predictions->sizes);
    names_free(&predictions->names);
    buffer_free(&predictions->box);
    free(predictions);
}
