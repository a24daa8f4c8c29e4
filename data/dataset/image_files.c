/* A data set whose samples are image files, read where they lie. */
#include "core/scoped.h"
#include "data/dataset/state.h"
#include "data/image/encoded.h"

#include <inttypes.h>
#include <unistd.h>

static rondo_status check_openable(const char *path)
{
    if (io_is_folder(path))
        return REFUSE("%s is a folder; name the photos in it, as in %s/*.jpg", path, path);
    int descriptor = -1;
    struct stat status;
    TRY(io_open(path, &descriptor, &status));
    close(descriptor);
    return RONDO_OK;
}

rondo_status decode_file_header(const char *path, struct buffer *file,
                                struct image_decoder *decoder, struct image_shape *shape)
{
    int64_t bytes = 0;
    TRY(io_read_file(path, ENCODED_MAX_BYTES, file, &bytes));
    const rondo_status status = decode_header(decoder, file->data, bytes, shape);
    return status == RONDO_OK ? status : rondo_fail(status, "%s: %s", path, rondo_error_message());
}

/* Small images of one size are taken as they are. Anything else is a photo to be resized. */
static rondo_status choose_size(const struct names *paths, bool upright, struct image_shape *size)
{
    SCOPED_BY(buffer_free) struct buffer file = {0};
    SCOPED_BY(image_decoder_free) struct image_decoder decoder = {.style.upright = upright};
    bool alike = true;
    for (int64_t i = 0; alike && i < paths->count; i++) {
        struct image_shape shape = {0};
        TRY(decode_file_header(paths->items[i], &file, &decoder, &shape));
        alike = (i == 0 || image_same_size(shape, *size)) && shape.height <= DEFAULT_PHOTO_SIDE &&
                shape.width <= DEFAULT_PHOTO_SIDE;
        size->height = alike ? shape.height : DEFAULT_PHOTO_SIDE;
        size->width = alike ? shape.width : DEFAULT_PHOTO_SIDE;
    }
    return RONDO_OK;
}

/* Tiles need each file's size. *common is that of all, or has height and width 0. */
static rondo_status read_sizes(rondo_dataset *dataset, bool upright, struct image_shape *common)
{
    const struct names *paths = &dataset->image_files;
    SCOPED_BY(buffer_free) struct buffer file = {0};
    SCOPED_BY(image_decoder_free) struct image_decoder decoder = {.style.upright = upright};
    TRY(ALLOCATE(&dataset->file_sizes, 2 * paths->count));
    for (int64_t i = 0; i < paths->count; i++) {
        struct image_shape shape = {0};
        TRY(decode_file_header(paths->items[i], &file, &decoder, &shape));
        dataset->file_sizes[2 * i] = (int32_t)shape.height;
        dataset->file_sizes[2 * i + 1] = (int32_t)shape.width;
        const bool alike = i == 0 || image_same_size(shape, *common);
        common->height = alike ? shape.height : 0;
        common->width = alike ? shape.width : 0;
    }
    return RONDO_OK;
}

static rondo_status list_files(const char *const *paths, int64_t count,
                               const rondo_dataset_options *given, rondo_dataset *dataset)
{
    REQUIRE(paths);
    rondo_dataset_options options;
    struct preprocessing followed;
    TRY(dataset_adopt_options(given, &options, &followed));
    options.path = "the image files";
    if (count < 1)
        return REFUSE("no image files were given");
    for (int64_t i = 0; i < count; i++) {
        REQUIRE(paths[i]);
        TRY(check_openable(paths[i]));
        TRY(names_add(&dataset->image_files, "%s", paths[i]));
    }
    /* Files are converted as they are read, so they count as having the wanted channels. */
    struct image_shape stored = {.channels = options.channels    ? options.channels
                                             : followed.channels ? followed.channels
                                                                 : 3};
    if (options.height || options.width)
        TRY(image_check_shape((struct image_shape){options.height, options.width, 1, 0}, "--size"));
    dataset->dense = task_is_dense(options.task);
    dataset->by_region = options_read_by_region(&options, &followed);
    if (dataset->by_region)
        TRY(read_sizes(dataset, options.exif_rotation != RONDO_METADATA_IGNORE, &stored));
    else if (!options.height && !followed.height)
        TRY(choose_size(&dataset->image_files, options.exif_rotation != RONDO_METADATA_IGNORE,
                        &stored));
    dataset->info = (rondo_dataset_info){.samples = count,
                                         .classes = 1,
                                         .files = count,
                                         .unlabelled = true,
                                         .photos = count,
                                         .spatial_dims = 2,
                                         .whole_samples = count};
    TRY(dataset_settle_preprocessing(dataset, &options, &followed, stored));
    return dataset_describe_as(dataset, options.path);
}

static rondo_status check_ranks_agree(const rondo_dataset *dataset)
{
    uint64_t hash = 0;
    for (int64_t i = 0; i < dataset->image_files.count; i++)
        hash = hash_text(hash, io_base_name(dataset->image_files.items[i]));
    char text[96];
    snprintf(text, sizeof text, "%" PRId64 " image files\nfile names that hash to %" PRIx64,
             dataset->info.samples, hash);
    return rondo_group_check_same(dataset->group, text);
}

rondo_status rondo_dataset_open_photos_as(const char *const *paths, int64_t count,
                                          const rondo_dataset_options *options, rondo_group *group,
                                          rondo_dataset **dataset)
{
    REQUIRE(dataset);
    TRY(ALLOCATE(dataset, 1));
    (*dataset)->group = group;
    TRY_OR_DESTROY(rondo_group_agree(group, list_files(paths, count, options, *dataset)),
                   rondo_dataset_close, dataset);
    TRY_OR_DESTROY(check_ranks_agree(*dataset), rondo_dataset_close, dataset);
    return RONDO_OK;
}

rondo_status rondo_dataset_open_photos(const char *const *paths, int64_t count, int64_t height,
                                       int64_t width, int64_t channels, rondo_group *group,
                                       rondo_dataset **dataset)
{
    rondo_dataset_options options = RONDO_DATASET_OPTIONS_INIT;
    options.height = height;
    options.width = width;
    options.channels = channels;
    return rondo_dataset_open_photos_as(paths, count, &options, group, dataset);
}
