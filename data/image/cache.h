/* Decoded photos, in memory that the ranks of a host share. It takes no lock. Photos are kept until
 * it is full, and never dropped: under a shuffle no eviction rule would hit more often. */
#ifndef DATA_IMAGE_CACHE_H
#define DATA_IMAGE_CACHE_H

#include "data/image/image.h"

struct decoded_cache;

/* A photo has a key for each size at which a JPEG can be decoded. */
enum { KEYS_A_PHOTO = 4 };

/* Collective. Memory is taken as it is filled. Close it also after a failure. */
rondo_status decoded_cache_open(rondo_group *group, int64_t photos, int64_t bytes,
                                struct decoded_cache **result);

/* Its pixels are NULL if the key has none yet. They may not be changed. */
struct image decoded_cache_find(const struct decoded_cache *cache, int64_t key);

/* True for one caller at most, who then has `bytes` at *room for decoded_cache_keep. */
bool decoded_cache_claim(struct decoded_cache *cache, int64_t key, int64_t bytes, int64_t *room);
void decoded_cache_keep(struct decoded_cache *cache, int64_t key, int64_t room, struct image image);

void decoded_cache_close(struct decoded_cache *cache); /* accepts NULL */

#endif
