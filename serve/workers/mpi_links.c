#include "serve/workers/mpi_links.h"

#include "serve/workers/doorbell.h"

#include <mpi.h>
#include <poll.h>
#include <string.h>

enum { IMAGES_TAG, LOGITS_TAG, FAILURE_TAG, PROFILE_TAG };

/* MPI moves a message only while both ends poll. So a sender polls until its message has gone, and
 * rings the receiver's doorbell each time. A receiver whose doorbell is out of reach polls too.
 * Polls come at an eighth of the time since the latest message, within these bounds. */
static const double shortest_delay = 20e-6, longest_delay = 1e-3;

/* A rank that waits for its doorbell still makes sure this often. */
static const double delay_with_doorbell = 0.05;

struct link {
    uint64_t doorbell_name;
    bool rings; /* each end can reach the other's doorbell */
    MPI_Request sending, receiving;
    double sent_at, next_poll; /* the second is for a receiver that has a doorbell */
};

struct links {
    rondo_group *group;
    MPI_Comm communicator;
    int rank, ranks;
    struct doorbell doorbell;
    struct link *to;                 /* [ranks] */
    struct worker_profile *profiles; /* [ranks] */
};

static void handshake(struct links *links, int rank)
{
    struct link *link = &links->to[rank];
    MPI_Sendrecv(&links->doorbell.name, 1, MPI_UINT64_T, rank, PROFILE_TAG, &link->doorbell_name, 1,
                 MPI_UINT64_T, rank, PROFILE_TAG, links->communicator, MPI_STATUS_IGNORE);
    int reaches = doorbell_ring(links->doorbell, link->doorbell_name), is_reached = 0;
    MPI_Sendrecv(&reaches, 1, MPI_INT, rank, PROFILE_TAG, &is_reached, 1, MPI_INT, rank,
                 PROFILE_TAG, links->communicator, MPI_STATUS_IGNORE);
    link->rings = reaches && is_reached;
    doorbell_heard(links->doorbell);
}

rondo_status links_open(rondo_group *group, struct links **result)
{
    const int ranks = rondo_group_size(group);
    struct links *links = malloc(sizeof *links);
    struct link *to = calloc((size_t)ranks, sizeof *to);
    struct worker_profile *profiles = calloc((size_t)ranks, sizeof *profiles);
    const bool allocated = links && to && profiles;
    const rondo_status status = rondo_group_agree(group, allocated ? RONDO_OK : OUT_OF_MEMORY());
    if (!allocated || status != RONDO_OK) {
        free(links);
        free(to);
        free(profiles);
        return status;
    }
    *links =
        (struct links){.group = group,
                       .rank = rondo_group_rank(group),
                       .ranks = ranks,
                       .doorbell = ranks > 1 ? doorbell_open() : (struct doorbell){.socket = -1},
                       .to = to,
                       .profiles = profiles};
    if (ranks > 1) /* a process that runs alone may not have started MPI */
        MPI_Comm_dup(MPI_COMM_WORLD, &links->communicator);
    for (int rank = 0; rank < ranks; rank++) {
        to[rank].sending = to[rank].receiving = MPI_REQUEST_NULL;
        if ((rank == 0) != (links->rank == 0))
            handshake(links, rank);
    }
    *result = links;
    return RONDO_OK;
}

void links_close(struct links *links)
{
    if (!links)
        return;
    if (links->ranks > 1)
        MPI_Comm_free(&links->communicator);
    doorbell_close(links->doorbell);
    for (int rank = 1; rank < links->ranks; rank++)
        free(links->profiles[rank].seconds);
    free(links->profiles);
    free(links->to);
    free(links);
}

rondo_status links_gather_profiles(struct links *links, const struct worker_profile *mine,
                                   const struct worker_profile **all)
{
    struct worker_profile *profiles = links->profiles;
    profiles[0] = *mine;
    if (links->ranks > 1)
        MPI_Gather(mine, sizeof *mine, MPI_BYTE, profiles, sizeof *mine, MPI_BYTE, 0,
                   links->communicator);
    rondo_status status = RONDO_OK;
    for (int rank = 1; rank < links->ranks && links->rank == 0; rank++) {
        profiles[rank].seconds = calloc((size_t)profiles[rank].max_batch + 1, sizeof(double));
        if (!profiles[rank].seconds)
            status = OUT_OF_MEMORY();
    }
    TRY(rondo_group_agree(links->group, status));
    if (links->rank != 0)
        MPI_Send(mine->seconds, (int)mine->max_batch + 1, MPI_DOUBLE, 0, PROFILE_TAG,
                 links->communicator);
    for (int rank = 1; rank < links->ranks && links->rank == 0; rank++)
        MPI_Recv(profiles[rank].seconds, (int)profiles[rank].max_batch + 1, MPI_DOUBLE, rank,
                 PROFILE_TAG, links->communicator, MPI_STATUS_IGNORE);
    *all = profiles;
    return RONDO_OK;
}

/* MPI_Test may move a message without seeing that this completed it, so it is asked again. */
static bool is_complete(MPI_Request *request, MPI_Status *status)
{
    int complete = 0;
    for (int turn = 0; turn < 3 && !complete; turn++)
        MPI_Test(request, &complete, status);
    return complete;
}

static bool has_sent(struct links *links, struct link *link)
{
    if (link->sending == MPI_REQUEST_NULL)
        return true;
    const bool sent = is_complete(&link->sending, MPI_STATUS_IGNORE);
    if (link->rings)
        doorbell_ring(links->doorbell, link->doorbell_name);
    return sent;
}

static void start_sending(struct links *links, int rank, const void *data, int64_t bytes, int tag)
{
    struct link *link = &links->to[rank];
    MPI_Isend(data, (int)bytes, MPI_BYTE, rank, tag, links->communicator, &link->sending);
    link->sent_at = clock_seconds();
    has_sent(links, link);
}

static void start_receiving(struct links *links, int rank, void *data, int64_t bytes)
{
    MPI_Irecv(data, (int)bytes, MPI_BYTE, rank, MPI_ANY_TAG, links->communicator,
              &links->to[rank].receiving);
}

/* It does not poll in vain, since on a crowded host a fruitless MPI_Test gives up the core. */
static bool has_received(struct links *links, int rank, MPI_Status *status)
{
    struct link *link = &links->to[rank];
    const double now = clock_seconds();
    if (!has_sent(links, link) || (link->rings && now < link->next_poll))
        return false;
    link->next_poll = now + delay_with_doorbell;
    return is_complete(&link->receiving, status);
}

void links_listen(struct links *links)
{
    if (links->doorbell.socket < 0 || !doorbell_heard(links->doorbell))
        return;
    for (int rank = 0; rank < links->ranks; rank++)
        links->to[rank].next_poll = 0;
}

int links_descriptor(const struct links *links)
{
    return links->doorbell.socket;
}

double links_delay(const struct links *links)
{
    const double now = clock_seconds();
    double delay = delay_with_doorbell;
    for (const struct link *link = links->to; link < links->to + links->ranks; link++) {
        if (link->sending != MPI_REQUEST_NULL ||
            (link->receiving != MPI_REQUEST_NULL && !link->rings))
            delay = fmin(delay, fmin((now - link->sent_at) / 8, longest_delay));
    }
    return fmax(delay, shortest_delay);
}

static void wait_to_poll(struct links *links)
{
    const struct timespec delay = as_timespec(links_delay(links));
    ppoll(&(struct pollfd){links->doorbell.socket, POLLIN, 0}, 1, &delay, NULL);
    links_listen(links);
}

rondo_status links_work(struct links *links, rondo_predictor *predictor, struct batch *batch)
{
    rondo_status status = RONDO_OK;
    do {
        MPI_Status received;
        start_receiving(links, 0, batch->images, batch->capacity * batch->image_bytes);
        while (!has_received(links, 0, &received))
            wait_to_poll(links);
        int bytes = 0;
        MPI_Get_count(&received, MPI_BYTE, &bytes);
        batch->count = bytes / batch->image_bytes;
        batch->failed = false;
        if (batch->count > 0)
            status = batch_compute(batch, predictor);
        start_sending(links, 0, batch->answer,
                      batch->failed ? (int64_t)strlen(batch->answer) + 1
                                    : batch->count * batch->logit_bytes,
                      batch->failed ? FAILURE_TAG : LOGITS_TAG);
        while (!has_sent(links, &links->to[0]))
            wait_to_poll(links);
    } while (batch->count > 0);
    return status;
}

void links_send(struct links *links, int rank, struct batch *batch)
{
    start_receiving(links, rank, batch->answer, batch_answer_limit(batch, batch->count));
    start_sending(links, rank, batch->images, batch->count * batch->image_bytes, IMAGES_TAG);
}

bool links_has_answered(struct links *links, int rank, struct batch *batch)
{
    MPI_Status received;
    if (!has_received(links, rank, &received))
        return false;
    batch->failed = received.MPI_TAG == FAILURE_TAG;
    return true;
}
