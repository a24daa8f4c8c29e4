/* A batch that is fetched but not transformed, as the host hands it to a GPU. */
#ifndef DATA_LOADER_STAGING_H
#define DATA_LOADER_STAGING_H

#include "data/dataset/sample.h"
#include "data/loader/transform.h"

struct staging {
    char *memory; /* to upload: the jobs, then their pixels and filters */
    int64_t batch, image_bytes;
    bool resident;          /* the GPU has every sample as it is stored */
    struct jpeg_job *jpegs; /* [batch], if the GPU may decode */
    uint8_t *files;
    bool decodes; /* in this batch */

    /* The loader's threads share these. */
    _Atomic int64_t used;  /* of `memory` */
    _Atomic int64_t spare; /* what samples may yet take of it, beyond one image's size each */
    _Atomic int64_t jpeg_count, files_left, decoded_left;
};

/* Whether a GPU can transform such samples: whole images of bytes. */
bool staging_takes(const rondo_dataset *dataset);
rondo_status staging_check(const rondo_dataset *dataset); /* the same, as a refusal */

/* Whether they could be resident: arrays that are stored at the input's size. */
bool staging_may_reside(const rondo_dataset *dataset);

/* Whether its samples are decoded anew each time, and may be JPEGs. */
bool staging_may_decode(const rondo_dataset *dataset);

/* Of `memory`, and of the GPU's room for the photos that it decodes. */
int64_t staging_bytes(const struct staging *staging);
int64_t staging_decoded_bytes(const struct staging *staging);

/* The caller then provides `memory`. */
struct staging staging_for(const rondo_dataset *dataset, int64_t batch, bool resident);
rondo_status staging_allow_jpegs(struct staging *staging);

/* Empties it for `count` samples. */
void staging_begin(struct staging *staging, int64_t count, bool decodes);

/* Fetches a sample as job `index`. One that is too large to send is resized here. */
rondo_status staging_add(struct staging *staging, int64_t index, const rondo_dataset *dataset,
                         struct sample_reader *reader, int64_t sample,
                         const struct transform *transform);

static inline struct transform_job *staging_jobs(const struct staging *staging)
{
    return (struct transform_job *)staging->memory;
}

void staging_free(struct staging *staging); /* but for `memory` */

#endif
