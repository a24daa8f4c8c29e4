/* Linked into the command in place of rondo_predictor_run. An image that begins with a mark and a
 * rank's digit, such as "hang1", brings that fault on that rank. With NO_DOORBELLS set, the ranks
 * cannot wake each other, as when they are on different hosts. */
#include "serve/workers/doorbell.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rondo/predict.h>

rondo_status __real_rondo_predictor_run(rondo_predictor *predictor, const void *images,
                                        int64_t count, float *logits);
rondo_status __wrap_rondo_predictor_run(rondo_predictor *predictor, const void *images,
                                        int64_t count, float *logits);

bool __real_doorbell_ring(struct doorbell mine, uint64_t name);
bool __wrap_doorbell_ring(struct doorbell mine, uint64_t name);

bool __wrap_doorbell_ring(struct doorbell mine, uint64_t name)
{
    return !getenv("NO_BELLS") && __real_doorbell_ring(mine, name);
}

static bool is_marked(const char *image, const char *mark)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (!rank)
        rank = getenv("PMI_RANK");
    return memcmp(image, mark, 4) == 0 && image[4] == (rank ? *rank : '0');
}

rondo_status __wrap_rondo_predictor_run(rondo_predictor *predictor, const void *images,
                                        int64_t count, float *logits)
{
    while (is_marked(images, "hang") && access("release", F_OK) != 0)
        usleep(10000);
    if (is_marked(images, "kill"))
        raise(SIGKILL);
    if (is_marked(images, "fail"))
        return rondo_fail(RONDO_ERROR_DEVICE, "the GPU fell off the bus");
    return __real_rondo_predictor_run(predictor, images, count, logits);
}
