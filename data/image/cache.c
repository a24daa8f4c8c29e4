#include "data/image/cache.h"

#include "core/os/quota.h"
#include "core/os/shared_memory.h"
#include "util/numeric.h"

#include <stdatomic.h>
#include <string.h>

enum { EMPTY = 0, CLAIMED = -1, ENTRY_ALIGNMENT = 64 };

/* At the start of the memory, which begins as zeros. Entries follow the table. */
struct table {
    _Atomic int64_t used;     /* bytes of entries */
    _Atomic int64_t places[]; /* of each key's entry, from the table's start */
};

struct entry {
    struct image_shape shape;
    uint8_t pixels[];
};

struct decoded_cache {
    struct shared_memory memory;
    int64_t table_bytes;
};

rondo_status decoded_cache_open(rondo_group *group, int64_t photos, int64_t bytes,
                                struct decoded_cache **result)
{
    const int64_t room = host_memory_share(1);
    TRY(rondo_group_agree(group, bytes <= room
                                     ? ALLOCATE(result, 1)
                                     : REFUSE("--cache-decoded asks for %s, but this "
                                              "host has %s free; ask for less",
                                              format_bytes(bytes).text, format_bytes(room).text)));
    struct decoded_cache *cache = *result;
    cache->table_bytes =
        round_up((1 + photos * KEYS_A_PHOTO) * (int64_t)sizeof(int64_t), ENTRY_ALIGNMENT);
    return shared_memory_open(group, "--cache-decoded", cache->table_bytes + bytes, &cache->memory);
}

struct image decoded_cache_find(const struct decoded_cache *cache, int64_t key)
{
    const int64_t place = ((struct table *)cache->memory.data)->places[key];
    if (place == EMPTY || place == CLAIMED)
        return (struct image){0};
    struct entry *entry = (struct entry *)(cache->memory.data + place);
    return (struct image){entry->shape, entry->pixels};
}

bool decoded_cache_claim(struct decoded_cache *cache, int64_t key, int64_t bytes, int64_t *room)
{
    struct table *table = (struct table *)cache->memory.data;
    if (!atomic_compare_exchange_strong(&table->places[key], &(int64_t){EMPTY}, CLAIMED))
        return false;
    bytes = round_up((int64_t)sizeof(struct entry) + bytes, ENTRY_ALIGNMENT);
    for (int64_t used = table->used; cache->table_bytes + used + bytes <= cache->memory.bytes;) {
        *room = cache->table_bytes + used;
        if (atomic_compare_exchange_weak(&table->used, &used, used + bytes))
            return true;
    }
    return false;
}

void decoded_cache_keep(struct decoded_cache *cache, int64_t key, int64_t room, struct image image)
{
    struct entry *entry = (struct entry *)(cache->memory.data + room);
    entry->shape = image.shape;
    memcpy(entry->pixels, image.pixels, (size_t)image_bytes(image.shape));
    ((struct table *)cache->memory.data)->places[key] = room;
}

void decoded_cache_close(struct decoded_cache *cache)
{
    if (cache)
        shared_memory_close(&cache->memory);
    free(cache);
}
