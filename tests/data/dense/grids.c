#include "tests/data/dense/grids.h"

#include "core/random.h"

enum { SIDE = 32, MOST_CHANNELS = 4 };

double place_code(struct grid at)
{
    return (double)((((at.n * SIDE + at.d) * SIDE + at.h) * SIDE + at.w) * MOST_CHANNELS + at.c);
}

struct grid place_of(double code)
{
    const int64_t pixel = (int64_t)code / MOST_CHANNELS;
    return (struct grid){pixel / SIDE / SIDE / SIDE, pixel / SIDE / SIDE % SIDE,
                         pixel / SIDE % SIDE, pixel % SIDE, (int64_t)code % MOST_CHANNELS};
}

double mask_at(struct grid at)
{
    return (double)(random_mix((uint64_t)place_code(at) + 1) % 3);
}

double field_at(struct grid at)
{
    return -place_code(at) - 0.5;
}

static int64_t *along(struct grid *grid, char axis)
{
    int64_t *const members[] = {&grid->n, &grid->d, &grid->h, &grid->w, &grid->c};
    static const char letters[] = "ndhwc";
    return members[strchr(letters, axis) - letters];
}

struct grid grid_place(const char *axes, struct grid size, int64_t index)
{
    struct grid at = {.n = size.n};
    for (int i = (int)strlen(axes) - 1; i >= 0; i--) {
        *along(&at, axes[i]) = index % *along(&size, axes[i]);
        index /= *along(&size, axes[i]);
    }
    return at;
}

int64_t grid_elements(const char *axes, struct grid size)
{
    int64_t count = 1;
    for (; *axes; axes++)
        count *= *along(&size, *axes);
    return count;
}

void put_grid(const char *file, struct test_array array, const char *axes, struct grid size,
              grid_values values)
{
    const int64_t count = grid_elements(axes, size);
    double *all = NULL;
    ck_ok(ALLOCATE(&all, count));
    for (int64_t i = 0; i < count; i++)
        all[i] = values(grid_place(axes, size, i));
    const int rank = (int)strlen(axes);
    for (int i = 0; i < COUNT_OF(array.dims); i++) {
        array.dims[i] = i < rank ? *along(&size, axes[i]) : 0;
        array.chunk[i] = min64(array.chunk[i], array.dims[i]);
    }
    array.values = all;
    put_array(file, array);
    free(all);
}

const char *write_pair(const char *name, const char *axes, struct grid size, rondo_task task)
{
    const char *path = test_path("%s", name);
    const bool mask = task == RONDO_TASK_SEGMENT;
    put_grid(path, (struct test_array){.path = "images", "<f4"}, axes, size, place_code);
    put_grid(path, (struct test_array){.path = "labels", mask ? "u1" : "<f4"},
             axes_without(axes, 'c').letters, size, mask ? mask_at : field_at);
    return path;
}

rondo_status try_dense(rondo_dataset *dataset, struct loader_options options, int64_t number,
                       int64_t batch, struct dense_epoch *epoch)
{
    const rondo_dataset_info *info = rondo_dataset_describe(dataset);
    ck_assert_int_eq(info->pixel_type, RONDO_PIXEL_FLOAT);
    const int64_t pixels = info->depth * info->height * info->width;
    const int64_t columns = info->task == RONDO_TASK_FIELD ? info->classes : 1;
    *epoch = (struct dense_epoch){.samples = info->samples, pixels, info->channels, columns};
    ck_ok(ALLOCATE(&epoch->inputs, info->samples * pixels * info->channels));
    ck_ok(ALLOCATE(&epoch->fields, info->samples * pixels * columns));
    struct loader *loader = NULL;
    rondo_status status = loader_open(dataset, &options, &loader);
    for (int64_t end = info->samples; end > 0 && status == RONDO_OK; end -= batch) {
        const int64_t first = max64(0, end - batch);
        loader_submit(loader, (struct loader_request){
                                  .epoch = number,
                                  .first = first,
                                  .count = end - first,
                                  .images = epoch->inputs + first * pixels * info->channels,
                                  .targets = epoch->fields + first * pixels * columns});
        status = loader_wait(loader);
    }
    loader_close(loader);
    return status;
}

struct dense_epoch read_dense(rondo_dataset *dataset, struct loader_options options)
{
    struct dense_epoch epoch;
    ck_ok(try_dense(dataset, options, 0, 16, &epoch));
    return epoch;
}

void dense_free(struct dense_epoch epoch)
{
    free(epoch.inputs);
    free(epoch.fields);
}
