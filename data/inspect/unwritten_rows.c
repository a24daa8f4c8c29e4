/* HDF5 allocates a contiguous array whole at its first write, and parallel HDF5 all chunks at once.
 * Rows that a dead writer never reached then read as the fill value, and nothing marks them. */
#include "data/inspect/check.h"

#include "util/numeric.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_BYTES = 1 << 27,    /* that are read or decompressed */
    OPENING_BYTES = 1 << 20, /* what opening a file through HDF5 counts as */
    SHORTEST_RUN = 16,
    RUN_FACTOR = 4,
};

struct tail {
    const rondo_dataset *dataset;
    struct store_reader *reader;
    const struct shard *shard;
    double fill;
};

/* Whether the row has one number throughout, which becomes *number. One that cannot be read does
 * not. */
static bool is_filled(const struct tail *tail, int64_t row, double *number)
{
    const struct number_type type = tail->shard->storage.number;
    struct stored_sample stored;
    if (store_read(tail->dataset->store, tail->reader, tail->shard, row, NULL, &stored) !=
            RONDO_OK ||
        stored.count == type.bytes ||
        memcmp(stored.bytes, stored.bytes + type.bytes, (size_t)(stored.count - type.bytes)) != 0)
        return false;
    *number = stored_number(stored.bytes, type, 0);
    return true;
}

static bool has_the_fill(const struct tail *tail, int64_t row)
{
    double number = 0;
    return is_filled(tail, row, &number) &&
           (number == tail->fill || (isnan(number) && isnan(tail->fill)));
}

/* The first of the unwritten rows, or the count of rows. A last row of anything but zeros has to be
 * like the one before it. */
static int64_t find_unwritten_images(struct tail *tail)
{
    const int64_t rows = tail->shard->samples;
    if (!is_filled(tail, rows - 1, &tail->fill))
        return rows;
    int64_t first = rows - 1, step = 1;
    for (; step <= first && has_the_fill(tail, first - step); step *= 2)
        first -= step;
    for (step /= 2; step > 0; step /= 2)
        first -= step <= first && has_the_fill(tail, first - step) ? step : 0;
    return tail->fill == 0 || first < rows - 1 ? first : rows;
}

/* The same for labels: a last run of zeros that is far longer than any other, and than chance
 * allows. */
static int64_t find_unwritten_labels(const struct shard *shard)
{
    int64_t first = shard->samples, longest = 0, zeros = 0;
    while (first > 0 && shard->labels[first - 1] == 0)
        first--;
    const int64_t tail = shard->samples - first;
    if (tail < SHORTEST_RUN)
        return shard->samples;
    for (int64_t row = 0, run = 0; row < first; row++) {
        run = row > 0 && shard->labels[row] == shard->labels[row - 1] ? run + 1 : 1;
        longest = max64(longest, run);
        zeros += shard->labels[row] == 0;
    }
    const bool unlikely =
        zeros > 0 && (double)tail * log((double)zeros / (double)first) < log(1e-9);
    return unlikely && tail > RUN_FACTOR * longest ? first : shard->samples;
}

static bool warn_of_tail(const struct shard *shard, int64_t first, const char *what)
{
    if (first < shard->samples)
        rondo_log(RONDO_LOG_WARNING,
                  "%s: from row %" PRId64 " to the last, %" PRId64
                  ", %s, as in an array that was not written "
                  "in full; write the rest, or shrink the arrays to the rows that they have",
                  shard->text[SHARD_PATH], first, shard->samples - 1, what);
    return first < shard->samples;
}

/* From the last shard, which is the likeliest to be unfinished, for as long as the budget lasts. */
void check_unwritten_rows(const rondo_dataset *dataset)
{
    struct store_reader reader = {0};
    const struct index *index = store_index(dataset->store);
    int64_t budget = MOST_BYTES;
    for (int64_t i = index->count - 1; i >= 0; i--) {
        const struct shard *shard = &index->shards[i];
        struct tail tail = {dataset, &reader, shard, 0};
        if (shard->packed || shard->photos || shard->inputs > 0)
            continue;
        if (budget > 0 && warn_of_tail(shard, find_unwritten_images(&tail), "the images are blank"))
            break;
        if (!shard->one_hot && !shard->targets &&
            warn_of_tail(shard, find_unwritten_labels(shard), "the labels are all 0"))
            break;
        const int64_t block_rows = store_block_rows(shard);
        budget -=
            max64(1, block_rows) * shard->storage.row_bytes + (block_rows ? OPENING_BYTES : 0);
    }
    store_reader_free(&reader);
}
