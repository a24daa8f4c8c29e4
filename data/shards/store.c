#include "data/shards/store.h"

#include "data/hdf5/virtual.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_BLOCK_BYTES = 128 << 20,
    MAX_HDF5_HANDLES = 256, /* each holds about half a megabyte of HDF5's caches */
    BLOCK_LOCKS = 64,
};

/* A shard's pixels, open for reading in the way that its storage calls for. */
struct handle {
    const struct shard *shard;
    int descriptor;
    struct values *values;
    struct stamp stamp;
};

struct shard_state {
    _Atomic(struct handle *) handle;
    _Atomic int64_t modified;   /* its file's time when this rank first opened it */
    _Atomic(uint8_t *) *blocks; /* NULL for a shard that is read with pread */
};

struct store {
    atomic_int references;
    struct index index;
    struct shard_state *states;
    int64_t file_allowance;
    _Atomic int64_t files_left, bytes_left;
    pthread_mutex_t block_locks[BLOCK_LOCKS]; /* so that no block is decompressed twice */
};

int64_t store_block_rows(const struct shard *shard)
{
    const struct storage *storage = &shard->storage;
    if (storage->access == ACCESS_PLAIN)
        return 0;
    const int64_t rows = min64(storage->reach.chunk_rows, MAX_BLOCK_BYTES / storage->row_bytes);
    return max64(1, min64(rows, shard->samples));
}

static int64_t block_count(const struct shard *shard)
{
    const int64_t rows = store_block_rows(shard);
    return rows ? ceil_div(shard->samples, rows) : 0;
}

rondo_status store_create(struct index *index, int64_t cache_bytes, struct store **result)
{
    TRY(ALLOCATE(result, 1));
    struct store *store = *result;
    store->references = 1;
    store->index = *index;
    *index = (struct index){0};
    store->files_left = store->file_allowance = storage_file_allowance();
    store->bytes_left = cache_bytes;
    for (int i = 0; i < BLOCK_LOCKS; i++)
        pthread_mutex_init(&store->block_locks[i], NULL);
    TRY(ALLOCATE(&store->states, store->index.count));
    for (int64_t i = 0; i < store->index.count; i++) {
        const int64_t blocks = block_count(&store->index.shards[i]);
        if (blocks > 0)
            TRY(ALLOCATE(&store->states[i].blocks, blocks));
    }
    return RONDO_OK;
}

struct store *store_retain(struct store *store)
{
    store->references++;
    return store;
}

static void handle_close(struct handle *handle)
{
    if (handle && handle->descriptor >= 0)
        close(handle->descriptor);
    if (handle && handle->values)
        H5_SCOPE((values_close(handle->values), RONDO_OK));
    free(handle);
}

void store_release(struct store *store)
{
    if (!store || --store->references > 0)
        return;
    for (int64_t i = 0; store->states && i < store->index.count; i++) {
        struct shard_state *state = &store->states[i];
        handle_close(state->handle);
        for (int64_t block = 0; state->blocks && block < block_count(&store->index.shards[i]);
             block++)
            free(state->blocks[block]);
        free(state->blocks);
    }
    for (int i = 0; i < BLOCK_LOCKS; i++)
        pthread_mutex_destroy(&store->block_locks[i]);
    index_free(&store->index);
    free(store->states);
    free(store);
}

const struct index *store_index(const struct store *store)
{
    return &store->index;
}

static bool spend(_Atomic int64_t *left, int64_t amount)
{
    int64_t before = *left;
    while (before >= amount && !atomic_compare_exchange_weak(left, &before, before - amount))
        continue;
    return before >= amount;
}

static rondo_status open_dataset(const struct shard *shard, struct values **values)
{
    const char *path = shard->text[SHARD_PIXEL_FILE];
    hid_t file = H5I_INVALID_HID, dataset = H5I_INVALID_HID;
    TRY(h5_open_file(path, &file));
    TRY(h5_open_object(file, path, shard->text[SHARD_PIXEL_ARRAY], &dataset));
    return values_open(dataset, shard->text[SHARD_PIXEL_ARRAY], values);
}

/* Another rank's file may have been a copy with a time of its own, and then it is enough that this
 * one is older than the job. */
static rondo_status check_as_examined(const struct store *store, struct shard_state *state,
                                      const struct shard *shard, struct stamp now)
{
    const bool older_copy = !shard->examined_here && now.modified < store->index.began;
    int64_t before = 0;
    atomic_compare_exchange_strong(&state->modified, &before, now.modified);
    if (now.bytes != shard->stamp.bytes || (before && before != now.modified) ||
        (now.modified != shard->stamp.modified && !older_copy))
        return io_fail_as_changed(shard->text[SHARD_PIXEL_FILE], now.bytes < shard->stamp.bytes);
    return RONDO_OK;
}

static rondo_status handle_open(const struct store *store, struct shard_state *state,
                                struct handle *handle)
{
    const struct shard *shard = handle->shard;
    struct stat status;
    TRY(io_open(shard->text[SHARD_PIXEL_FILE], &handle->descriptor, &status));
    handle->stamp = io_stamp_of(&status);
    TRY(check_as_examined(store, state, shard, handle->stamp));
    if (shard->storage.access == ACCESS_PLAIN)
        return RONDO_OK;
    close(handle->descriptor);
    handle->descriptor = -1;
    TRY(H5_SCOPE(open_dataset(shard, &handle->values)));
    if (!shard->self_contained)
        handle->values->latest = max64(shard->storage.reach.modified, store->index.began);
    return RONDO_OK;
}

/* Follows every read, also one that failed, since a change is then the likely cause. */
static rondo_status check_unchanged(const struct handle *handle)
{
    const struct shard *shard = handle->shard;
    TRY(io_check_unchanged(handle->descriptor, shard->text[SHARD_PIXEL_FILE], handle->stamp));
    return shard->self_contained ? RONDO_OK : H5_SCOPE(values_check_unchanged(handle->values));
}

rondo_status store_reader_check(struct store_reader *reader)
{
    const int count = reader->unchecked_count;
    reader->unchecked_count = 0;
    for (int i = 0; i < count; i++)
        TRY(check_unchanged(reader->unchecked[i]));
    return RONDO_OK;
}

/* The reader's own handle may be closed by its next read, so that one cannot wait. */
static rondo_status check_now_or_later(struct store_reader *reader, const struct handle *handle)
{
    if (!reader->defers_checks || handle == reader->handle)
        return check_unchanged(handle);
    for (int i = 0; i < reader->unchecked_count; i++) {
        if (reader->unchecked[i] == handle)
            return RONDO_OK;
    }
    reader->unchecked[reader->unchecked_count++] = handle;
    return reader->unchecked_count == STORE_MOST_UNCHECKED ? store_reader_check(reader) : RONDO_OK;
}

/* In files of the allowance. */
static int64_t handle_cost(const struct store *store, const struct storage *storage)
{
    if (storage->access == ACCESS_PLAIN)
        return 1;
    const int64_t datasets = 1 + min64(storage->reach.sources, virtual_open_sources());
    return datasets * max64(1, store->file_allowance / MAX_HDF5_HANDLES);
}

static rondo_status find_handle(struct store *store, struct store_reader *reader,
                                const struct shard *shard, const struct handle **found)
{
    struct shard_state *state = &store->states[shard - store->index.shards];
    *found = state->handle;
    if (!*found && reader->handle && reader->handle->shard == shard)
        *found = reader->handle;
    if (*found)
        return RONDO_OK;

    handle_close(reader->handle);
    TRY(ALLOCATE(&reader->handle, 1));
    *reader->handle = (struct handle){.shard = shard, .descriptor = -1};
    const rondo_status status = handle_open(store, state, reader->handle);
    if (status != RONDO_OK) {
        reader->handle->shard = NULL;
        return status;
    }
    *found = reader->handle;
    const int64_t cost = handle_cost(store, &shard->storage);
    if (!spend(&store->files_left, cost))
        return RONDO_OK;
    if (atomic_compare_exchange_strong(&state->handle, &(struct handle *){NULL}, reader->handle))
        reader->handle = NULL;
    else
        store->files_left += cost;
    return RONDO_OK;
}

static rondo_status read_block(struct store *store, struct store_reader *reader,
                               const struct shard *shard, int64_t first, int64_t count,
                               uint8_t *rows)
{
    const struct handle *handle = NULL;
    TRY(find_handle(store, reader, shard, &handle));
    const rondo_status status =
        storage_read(&shard->storage, handle->values, first, count, &reader->chunk, rows);
    TRY(check_unchanged(handle));
    if (status != RONDO_ERROR_INPUT)
        return status;
    return REFUSE("%s:%s is damaged in rows %" PRId64 " to %" PRId64 ": %s",
                  shard->text[SHARD_PIXEL_FILE], shard->text[SHARD_PIXEL_ARRAY], first,
                  first + count - 1, rondo_error_message());
}

/* Under the slot's lock. Leaves the slot empty if the cache is full. */
static rondo_status fill_slot(struct store *store, struct store_reader *reader,
                              const struct shard *shard, int64_t first, int64_t count,
                              _Atomic(uint8_t *) *slot)
{
    const int64_t bytes = count * shard->storage.row_bytes;
    if (*slot || !spend(&store->bytes_left, bytes))
        return RONDO_OK;
    uint8_t *rows = NULL;
    TRY(ALLOCATE(&rows, bytes));
    const rondo_status status = read_block(store, reader, shard, first, count, rows);
    if (status == RONDO_OK)
        *slot = rows;
    else
        free(rows);
    return status;
}

static rondo_status read_from_block(struct store *store, struct store_reader *reader,
                                    const struct shard *shard, int64_t row, const uint8_t **bytes)
{
    const int64_t block_rows = store_block_rows(shard), first = row - row % block_rows;
    const int64_t count = min64(block_rows, shard->samples - first);
    _Atomic(uint8_t *) *slot = &store->states[shard - store->index.shards].blocks[row / block_rows];
    if (!*slot && reader->block != slot) {
        pthread_mutex_t *lock = &store->block_locks[(uintptr_t)slot / sizeof *slot % BLOCK_LOCKS];
        pthread_mutex_lock(lock);
        const rondo_status status = fill_slot(store, reader, shard, first, count, slot);
        pthread_mutex_unlock(lock);
        TRY(status);
    }
    const uint8_t *kept = *slot;
    if (!kept && reader->block != slot) {
        reader->block = NULL;
        TRY(buffer_reserve(&reader->rows, count * shard->storage.row_bytes));
        TRY(read_block(store, reader, shard, first, count, reader->rows.data));
        reader->block = slot;
    }
    *bytes = (kept ? kept : reader->rows.data) + (row - first) * shard->storage.row_bytes;
    return RONDO_OK;
}

rondo_status store_read(struct store *store, struct store_reader *reader, const struct shard *shard,
                        int64_t row, void *room, struct stored_sample *sample)
{
    const struct storage *storage = &shard->storage;
    const int64_t start = shard->photos ? shard->offsets[row] : row * storage->row_bytes;
    sample->count = shard->photos ? shard->offsets[row + 1] - start : storage->row_bytes;
    if (storage->access != ACCESS_PLAIN)
        return read_from_block(store, reader, shard, row, &sample->bytes);
    if (!room) {
        reader->block = NULL;
        TRY(buffer_reserve(&reader->rows, sample->count));
        room = reader->rows.data;
    }
    sample->bytes = room;
    const struct handle *handle = NULL;
    TRY(find_handle(store, reader, shard, &handle));
    const rondo_status status = io_read(handle->descriptor, shard->text[SHARD_PIXEL_FILE], room,
                                        sample->count, storage->offset + start);
    TRY(check_now_or_later(reader, handle));
    return status;
}

void store_reader_free(struct store_reader *reader)
{
    handle_close(reader->handle);
    free(reader->rows.data);
    free(reader->chunk.data.data);
    free(reader->chunk.spare.data);
}
