/* The stored bytes of samples, for any number of threads.
 *
 * Open files and decompressed blocks are both kept until their allowance is spent, and then never
 * dropped. Under a shuffle no eviction rule would hit more often, and this way a hit takes no lock.
 * Past the allowance, each reader holds on to its latest file and block, which serves reading in
 * order. */
#ifndef DATA_SHARDS_STORE_H
#define DATA_SHARDS_STORE_H

#include "data/image/cache.h"
#include "data/shards/index.h"

struct store;
struct handle;

/* Moves the index into the store, and leaves it empty. */
rondo_status store_create(struct index *index, int64_t cache_bytes, struct store **result);
struct store *store_retain(struct store *store);
void store_release(struct store *store); /* accepts NULL */

/* Both come before any reading. The second is collective. */
void store_map_small_rows(struct store *store);
rondo_status store_cache_decoded(struct store *store, rondo_group *group, int64_t bytes);

struct decoded_cache *store_decoded_cache(const struct store *store); /* or NULL */

const struct index *store_index(const struct store *store);

/* The rows that are decompressed together; 0 for a shard that is read with pread or by region. */
int64_t store_block_rows(const struct shard *shard);

enum { STORE_MOST_UNCHECKED = 16 };

/* One thread's state. Starts zeroed. */
struct store_reader {
    struct handle *handle;
    struct buffer rows; /* the latest block or sample */
    const void *block;  /* identifies the block in `rows`; NULL for none */
    struct chunk chunk;
    struct buffer box;           /* for callers, to hold a box until it is converted */
    struct variable sample_file; /* the latest, where each sample has a file */
    bool defers_checks;          /* its owner calls store_reader_check before using what it read */
    bool shuffles;               /* it will come back to each page, so a mapping pays */
    const struct handle *unchecked[STORE_MOST_UNCHECKED];
    int unchecked_count;
};

struct stored_sample {
    const uint8_t *bytes; /* valid until the reader's next use */
    int64_t count;
};

/* Asks the processor for a sample's label, and for its row if that is mapped. */
void store_prefetch(const struct store *store, int64_t sample);

/* `room`, if not NULL, is memory that the sample may be read straight into. */
rondo_status store_read(struct store *store, struct store_reader *reader, const struct shard *shard,
                        int64_t row, void *room, struct stored_sample *sample);

/* Comes before reading a box of a row. *opened says how its numbers are stored, until the reader's
 * next use: where each sample has a file, they may differ in that. */
rondo_status store_open_variable(struct store *store, struct store_reader *reader,
                                 const struct shard *shard, int variable, int64_t row,
                                 const struct variable **opened);

/* The numbers of a box along the variable's axes, end to end and as they are stored. */
rondo_status store_read_box(struct store *store, struct store_reader *reader,
                            const struct shard *shard, int variable, const struct hyperslab *box,
                            void *out);

/* Fails if a file that was read since the last call has changed. For small samples, one fstat for
 * each read would cost about half as much as the reading. */
rondo_status store_reader_check(struct store_reader *reader);

void store_reader_free(struct store_reader *reader);

#endif
