#include "data/shards/store.h"

#include "core/os/mapping.h"
#include "data/hdf5/hyperslab.h"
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
    MOST_MAPPED_ROW_BYTES = 2048, /* beyond which a system call is a small part of the cost */
    SHARD_PIXELS = -1,            /* in place of a variable's number */
};

/* A shard's pixels or one of its variables, open for reading as its storage calls for. */
struct handle {
    const struct array_state *state; /* NULL for the file of one sample, or after a failure */
    struct variable array;           /* which owns nothing */
    int descriptor;
    struct values *values;
    struct stamp stamp;
    struct mapping mapping;
};

struct array_state {
    _Atomic(struct handle *) handle;
    _Atomic int64_t modified;   /* its file's time when this rank first opened it */
    _Atomic(uint8_t *) *blocks; /* of whole rows, or a variable's chunks; may be NULL */
    int64_t block_count;
};

struct shard_state {
    struct array_state pixels;
    struct array_state *variables;
};

struct store {
    atomic_int references;
    struct index index;
    struct shard_state *states;
    int64_t file_allowance;
    _Atomic int64_t files_left, bytes_left;
    pthread_mutex_t block_locks[BLOCK_LOCKS]; /* so that no block is decompressed twice */
    bool maps_small_rows;
    struct decoded_cache *decoded;
};

int64_t store_block_rows(const struct shard *shard)
{
    const struct storage *storage = &shard->storage;
    if (storage->access == ACCESS_PLAIN || shard->inputs > 0)
        return 0;
    const int64_t rows = min64(storage->reach.chunk_rows, MAX_BLOCK_BYTES / storage->row_bytes);
    return max64(1, min64(rows, shard->samples));
}

static rondo_status make_slots(struct array_state *state, int64_t count)
{
    if (count > 0)
        TRY(ALLOCATE(&state->blocks, count));
    state->block_count = count;
    return RONDO_OK;
}

static rondo_status make_state(const struct shard *shard, bool caches, struct shard_state *state)
{
    const int64_t rows = store_block_rows(shard);
    TRY(make_slots(&state->pixels, rows ? ceil_div(shard->samples, rows) : 0));
    if (shard->variable_count > 0)
        TRY(ALLOCATE(&state->variables, shard->variable_count));
    for (int i = 0; i < shard->variable_count && caches && !shard->file_per_sample; i++)
        TRY(make_slots(&state->variables[i], storage_chunk_count(&shard->variables[i].storage)));
    return RONDO_OK;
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
    for (int64_t i = 0; i < store->index.count; i++)
        TRY(make_state(&store->index.shards[i], cache_bytes > 0, &store->states[i]));
    return RONDO_OK;
}

struct store *store_retain(struct store *store)
{
    store->references++;
    return store;
}

void store_map_small_rows(struct store *store)
{
    store->maps_small_rows = true;
}

rondo_status store_cache_decoded(struct store *store, rondo_group *group, int64_t bytes)
{
    return decoded_cache_open(group, store->index.samples, bytes, &store->decoded);
}

struct decoded_cache *store_decoded_cache(const struct store *store)
{
    return store->decoded;
}

static void handle_close(struct handle *handle)
{
    if (handle)
        mapping_close(handle->mapping);
    if (handle && handle->descriptor >= 0)
        close(handle->descriptor);
    if (handle && handle->values)
        H5_SCOPE((values_close(handle->values), RONDO_OK));
    free(handle);
}

static void free_state(struct array_state *state)
{
    handle_close(state->handle);
    for (int64_t block = 0; block < state->block_count; block++)
        free(state->blocks[block]);
    free(state->blocks);
}

void store_release(struct store *store)
{
    if (!store || --store->references > 0)
        return;
    for (int64_t i = 0; store->states && i < store->index.count; i++) {
        struct shard_state *state = &store->states[i];
        free_state(&state->pixels);
        for (int k = 0; state->variables && k < store->index.shards[i].variable_count; k++)
            free_state(&state->variables[k]);
        free(state->variables);
    }
    for (int i = 0; i < BLOCK_LOCKS; i++)
        pthread_mutex_destroy(&store->block_locks[i]);
    decoded_cache_close(store->decoded);
    index_free(&store->index);
    free(store->states);
    free(store);
}

const struct index *store_index(const struct store *store)
{
    return &store->index;
}

static rondo_status open_dataset(const struct variable *array, struct values **values)
{
    hid_t file = H5I_INVALID_HID, dataset = H5I_INVALID_HID;
    TRY(h5_open_file(array->file, &file));
    TRY(h5_open_object(file, array->file, array->path, &dataset));
    return values_open(dataset, array->path, values);
}

/* Another rank's file may have been a copy with a time of its own, and then it is enough that this
 * one is older than the job. */
static rondo_status check_as_examined(const struct store *store, struct array_state *state,
                                      const struct variable *array, struct stamp now)
{
    const bool older_copy = !array->examined_here && now.modified < store->index.began;
    int64_t before = 0;
    if (state)
        atomic_compare_exchange_strong(&state->modified, &before, now.modified);
    if (now.bytes != array->stamp.bytes || (before && before != now.modified) ||
        (now.modified != array->stamp.modified && !older_copy))
        return io_fail_as_changed(array->file, now.bytes < array->stamp.bytes);
    return RONDO_OK;
}

/* Replaces the reader's own handle. */
static rondo_status handle_open(const struct store *store, struct array_state *state,
                                const struct variable *array, struct store_reader *reader)
{
    handle_close(reader->handle);
    TRY(ALLOCATE(&reader->handle, 1));
    struct handle *handle = reader->handle;
    *handle = (struct handle){.array = *array, .descriptor = -1};
    struct stat status;
    TRY(io_open(array->file, &handle->descriptor, &status));
    handle->stamp = io_stamp_of(&status);
    TRY(check_as_examined(store, state, array, handle->stamp));
    if (array->storage.access != ACCESS_PLAIN) {
        close(handle->descriptor);
        handle->descriptor = -1;
        TRY(H5_SCOPE(open_dataset(array, &handle->values)));
        if (!array->self_contained)
            handle->values->latest = max64(array->storage.reach.modified, store->index.began);
    }
    handle->state = state;
    return RONDO_OK;
}

/* Follows every read, also one that failed, since a change is then the likely cause. */
static rondo_status check_unchanged(const struct handle *handle)
{
    TRY(io_check_unchanged(handle->descriptor, handle->array.file, handle->stamp));
    return handle->array.self_contained ? RONDO_OK
                                        : H5_SCOPE(values_check_unchanged(handle->values));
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

static struct variable pixels_of(const struct shard *shard)
{
    return (struct variable){.storage = shard->storage,
                             .stamp = shard->stamp,
                             .examined_here = shard->examined_here,
                             .self_contained = shard->self_contained,
                             .file = shard->text[SHARD_PIXEL_FILE],
                             .path = shard->text[SHARD_PIXEL_ARRAY]};
}

static struct array_state *state_of(const struct store *store, const struct shard *shard,
                                    int variable)
{
    struct shard_state *state = &store->states[shard - store->index.shards];
    return variable == SHARD_PIXELS ? &state->pixels : &state->variables[variable];
}

static rondo_status find_handle(struct store *store, struct store_reader *reader,
                                const struct shard *shard, int variable,
                                const struct handle **found)
{
    struct array_state *state = state_of(store, shard, variable);
    *found = state->handle;
    if (!*found && reader->handle && reader->handle->state == state)
        *found = reader->handle;
    if (*found)
        return RONDO_OK;

    const struct variable array =
        variable == SHARD_PIXELS ? pixels_of(shard) : shard->variables[variable];
    TRY(handle_open(store, state, &array, reader));
    *found = reader->handle;
    const int64_t cost = handle_cost(store, &array.storage);
    if (!allowance_spend(&store->files_left, cost))
        return RONDO_OK;
    if (store->maps_small_rows && variable == SHARD_PIXELS && !shard->photos &&
        array.storage.access == ACCESS_PLAIN && array.storage.row_bytes <= MOST_MAPPED_ROW_BYTES)
        reader->handle->mapping = mapping_open(reader->handle->descriptor, array.stamp.bytes);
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
    TRY(find_handle(store, reader, shard, SHARD_PIXELS, &handle));
    const struct hyperslab box = storage_rows(&shard->storage, first, count);
    const rondo_status status =
        storage_read_box(&shard->storage, handle->values, &box, NULL, &reader->chunk, rows);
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
    if (*slot || !allowance_spend(&store->bytes_left, bytes))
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
    const int64_t block_rows = max64(1, store_block_rows(shard)), first = row - row % block_rows;
    const int64_t count = min64(block_rows, shard->samples - first);
    _Atomic(uint8_t *) *slot = &state_of(store, shard, SHARD_PIXELS)->blocks[row / block_rows];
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

void store_prefetch(const struct store *store, int64_t sample)
{
    const struct shard *shard = index_find(&store->index, sample);
    const struct handle *handle = state_of(store, shard, SHARD_PIXELS)->handle;
    const int64_t row = sample - shard->first, bytes = shard->storage.row_bytes;
    __builtin_prefetch(shard->labels + row);
    for (int64_t at = 0; handle && handle->mapping.data && at < bytes + 63; at += 64)
        __builtin_prefetch(handle->mapping.data + shard->storage.offset + row * bytes + at);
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
    TRY(find_handle(store, reader, shard, SHARD_PIXELS, &handle));
    const int64_t offset = storage->offset + start;
    const rondo_status status =
        reader->shuffles && mapping_read(handle->mapping, room, sample->count, offset)
            ? RONDO_OK
            : io_read(handle->descriptor, shard->text[SHARD_PIXEL_FILE], room, sample->count,
                      offset);
    TRY(check_now_or_later(reader, handle));
    return status;
}

rondo_status store_open_variable(struct store *store, struct store_reader *reader,
                                 const struct shard *shard, int variable, int64_t row,
                                 const struct variable **opened)
{
    const struct index *index = &store->index;
    *opened = &shard->variables[variable];
    if (!shard->file_per_sample)
        return RONDO_OK;
    const struct names *files =
        index->staged_files.count ? &index->staged_files : &index->sample_files;
    variable_free(&reader->sample_file);
    TRY(variable_open_like(*opened, files->items[row], &reader->sample_file));
    if (reader->sample_file.stamp.modified > max64(shard->stamp.modified, index->began))
        return io_fail_as_changed(files->items[row], false);
    *opened = &reader->sample_file;
    return handle_open(store, NULL, *opened, reader);
}

/* Flat rows are fetched whole, unless pread can reach into them. */
static rondo_status read_box(const struct handle *handle, const struct chunk_cache *cache,
                             struct store_reader *reader, struct hyperslab box, void *out)
{
    const struct variable *array = &handle->array;
    const struct storage *storage = &array->storage;
    if (storage->access == ACCESS_PLAIN) {
        const struct runs runs = hyperslab_runs(&box, array->dims, storage->number.bytes);
        return hyperslab_pread(&runs, handle->descriptor, array->file, storage->offset,
                               &reader->chunk.spare, out);
    }
    const bool flat = box.rank != storage->rank;
    const struct hyperslab stored = flat ? storage_rows(storage, box.start[0], 1) : box;
    if (flat)
        TRY(buffer_reserve(&reader->rows, storage->row_bytes));
    const rondo_status status = storage_read_box(storage, handle->values, &stored, cache,
                                                 &reader->chunk, flat ? reader->rows.data : out);
    if (status == RONDO_ERROR_INPUT)
        return REFUSE("%s:%s is damaged near row %" PRId64 ": %s", array->file, array->path,
                      box.start[0], rondo_error_message());
    box.start[0] = 0;
    if (flat && status == RONDO_OK)
        hyperslab_copy(&box, array->dims, storage->number.bytes, reader->rows.data, out);
    return status;
}

rondo_status store_read_box(struct store *store, struct store_reader *reader,
                            const struct shard *shard, int variable, const struct hyperslab *box,
                            void *out)
{
    const struct handle *handle = reader->handle;
    if (!shard->file_per_sample)
        TRY(find_handle(store, reader, shard, variable, &handle));
    const struct chunk_cache cache = {state_of(store, shard, variable)->blocks, &store->bytes_left};
    const rondo_status status = read_box(handle, cache.slots ? &cache : NULL, reader, *box, out);
    TRY(check_now_or_later(reader, handle));
    return status;
}

void store_reader_free(struct store_reader *reader)
{
    handle_close(reader->handle);
    variable_free(&reader->sample_file);
    free(reader->rows.data);
    free(reader->box.data);
    free(reader->chunk.data.data);
    free(reader->chunk.spare.data);
}
