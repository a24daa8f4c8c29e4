#include "tests/gpu/fashion.h"

#include "tests/data/shard_writer.h"
#include "util/status.h"

#include <unistd.h>
#include <zlib.h>

#define FOLDER "/usr/share/datasets/fashion-mnist/"

static const char images_file[] = FOLDER "t10k-images-idx3-ubyte.gz";
static const char labels_file[] = FOLDER "t10k-labels-idx1-ubyte.gz";

bool fashion_is_installed(void)
{
    return access(images_file, R_OK) == 0 && access(labels_file, R_OK) == 0;
}

/* An IDX file's header is one 32-bit word, and one more for each dimension. */
static rondo_status read_start(const char *path, long dimensions, void *values, unsigned bytes)
{
    gzFile file = gzopen(path, "rb");
    const bool whole = file && gzseek(file, 4 * (1 + dimensions), SEEK_SET) > 0 &&
                       gzread(file, values, bytes) == (int)bytes;
    if (file)
        gzclose(file);
    return whole ? RONDO_OK : FAIL(RONDO_ERROR_INPUT, "cannot read %s", path);
}

rondo_status fashion_write(const char *path)
{
    uint8_t images[FASHION_SAMPLES][FASHION_SIDE][FASHION_SIDE], classes[FASHION_SAMPLES] = {0};
    int32_t labels[FASHION_SAMPLES];
    TRY(read_start(images_file, 3, images, sizeof images));
    TRY(read_start(labels_file, 1, classes, sizeof classes));
    for (int i = 0; i < FASHION_SAMPLES; i++)
        labels[i] = classes[i];
    const struct test_shard shard = {.samples = FASHION_SAMPLES,
                                     .height = FASHION_SIDE,
                                     .width = FASHION_SIDE,
                                     .channels = 1,
                                     .pixel_type = RONDO_PIXEL_UINT8,
                                     .images = images,
                                     .labels = labels};
    return test_shard_write(path, &shard);
}
