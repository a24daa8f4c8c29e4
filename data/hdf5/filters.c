#include "data/hdf5/filters.h"

#include "util/numeric.h"

#include <string.h>
#include <zlib.h>

enum { CHECKSUM_BYTES = 4, LZF_MAX_GROWTH = 88 };

static const struct known_filter {
    int id;
    const char *name;
    const char *package; /* Debian's, for a filter that HDF5 loads as a plug-in */
} known_filters[] = {
    {H5Z_FILTER_DEFLATE, "gzip", NULL},
    {H5Z_FILTER_SHUFFLE, "shuffle", NULL},
    {H5Z_FILTER_FLETCHER32, "Fletcher32", NULL},
    {H5Z_FILTER_SZIP, "szip", NULL},
    {H5Z_FILTER_NBIT, "n-bit", NULL},
    {H5Z_FILTER_SCALEOFFSET, "scale-offset", NULL},
    {FILTER_LZF, "LZF", NULL},
    {307, "bzip2", "hdf5-filter-plugin"},
    {32001, "Blosc", "hdf5-filter-plugin-blosc-serial"},
    {32004, "LZ4", "hdf5-filter-plugin"},
    {32008, "bitshuffle", "hdf5-filter-plugin"},
    {32013, "ZFP", "hdf5-filter-plugin-zfp-serial"},
    {32015, "Zstandard", NULL},
    {32026, "Blosc2", NULL},
};

static struct known_filter find_filter(int id)
{
    for (int i = 0; i < COUNT_OF(known_filters); i++) {
        if (known_filters[i].id == id)
            return known_filters[i];
    }
    return (struct known_filter){id, "unknown", NULL};
}

const char *filter_name(int id)
{
    return find_filter(id).name;
}

/* A control byte below 32 starts that many literals plus one. Otherwise its top three bits, and one
 * more byte if they are all set, give a length, and its low bits and the next byte a distance.
 * Returns the bytes written, or -1 if the input is damaged or holds more than `room`. */
static int64_t lzf_expand(const uint8_t *in, int64_t bytes, uint8_t *out, int64_t room)
{
    int64_t read = 0, written = 0;
    while (read < bytes) {
        const int64_t control = in[read++];
        int64_t length = control >> 5;
        if (length == 0) {
            length = control + 1;
            if (length > bytes - read || length > room - written)
                return -1;
            memcpy(out + written, in + read, (size_t)length);
            read += length;
            written += length;
            continue;
        }
        if (bytes - read < (length == 7 ? 2 : 1))
            return -1;
        length += 2 + (length == 7 ? in[read++] : 0);
        const int64_t distance = ((control & 31) << 8 | in[read++]) + 1;
        if (distance > written || length > room - written)
            return -1;
        for (; length > 0; length--, written++) /* by bytes, since the two may overlap */
            out[written] = out[written - distance];
    }
    return written;
}

/* h5py records a chunk's size as the third parameter; without it, allow for the most there can be.
 * Asked to compress, this declines, and HDF5 then stores the chunk as it is. */
static size_t lzf_filter(unsigned flags, size_t count, const unsigned parameters[], size_t bytes,
                         size_t *capacity, void **data)
{
    if (!(flags & H5Z_FLAG_REVERSE))
        return 0;
    const size_t most = bytes * LZF_MAX_GROWTH, whole = count >= 3 ? parameters[2] : 0;
    const size_t room = whole > 0 && whole < most ? whole + CHECKSUM_BYTES : most;
    uint8_t *out = H5allocate_memory(room, false);
    const int64_t written = out ? lzf_expand(*data, (int64_t)bytes, out, (int64_t)room) : -1;
    if (written <= 0 || (size_t)written < whole) {
        H5free_memory(out);
        return 0;
    }
    H5free_memory(*data);
    *data = out;
    *capacity = room;
    return (size_t)written;
}

void filters_register(void)
{
    static const H5Z_class2_t lzf = {H5Z_CLASS_T_VERS, FILTER_LZF, 1, 1, "lzf", NULL, NULL,
                                     lzf_filter};
    if (H5Zfilter_avail(FILTER_LZF) <= 0)
        H5Zregister(&lzf);
}

static rondo_status fail_for_filter(const char *name, int id)
{
    const struct known_filter filter = find_filter(id);
    if (filter.package)
        return REFUSE("%s needs the HDF5 filter %s (%d); install the package %s, or set "
                      "HDF5_PLUGIN_PATH to a folder that holds the filter",
                      name, filter.name, id, filter.package);
    return REFUSE(
        "%s needs the HDF5 filter %s (%d); set HDF5_PLUGIN_PATH to a folder that holds it, "
        "such as that of Python's package hdf5plugin, or write the file again with gzip",
        name, filter.name, id);
}

rondo_status pipeline_read(hid_t creation, const char *name, struct pipeline *pipeline)
{
    pipeline->count = H5Pget_nfilters(creation);
    if (pipeline->count < 0 || pipeline->count > MAX_FILTERS)
        return REFUSE("%s is damaged, or has more than %d filters", name, MAX_FILTERS);
    for (int i = 0; i < pipeline->count; i++) {
        const int id = H5Pget_filter2(creation, (unsigned)i, NULL, NULL, NULL, 0, NULL, NULL);
        if (H5Zfilter_avail(id) <= 0)
            return fail_for_filter(name, id);
        pipeline->ids[i] = id;
    }
    return RONDO_OK;
}

bool pipeline_is_direct(const struct pipeline *pipeline)
{
    for (int i = 0; i < pipeline->count; i++) {
        const int id = pipeline->ids[i];
        if (id != H5Z_FILTER_DEFLATE && id != H5Z_FILTER_SHUFFLE && id != H5Z_FILTER_FLETCHER32 &&
            id != FILTER_LZF)
            return false;
    }
    return true;
}

/* HDF5's sums run over big-endian words, are 65535 where other codes have 0, and follow the data as
 * a little-endian number. Comparing modulo 65535 covers that. */
static bool checksum_holds(const uint8_t *data, int64_t bytes)
{
    uint64_t low = 0, high = 0;
    for (int64_t i = 0; i < bytes;) {
        for (const int64_t end = min64(bytes, i + (1 << 20)); i < end; i += 2) {
            low += (uint64_t)data[i] << 8 | (i + 1 < bytes ? data[i + 1] : 0);
            high += low;
        }
        low %= 65535;
        high %= 65535;
    }
    const uint8_t *sum = data + bytes;
    return low == (uint64_t)(sum[0] | sum[1] << 8) % 65535 &&
           high == (uint64_t)(sum[2] | sum[3] << 8) % 65535;
}

/* Shuffling stored every element's first byte, then every second byte, and so on. */
static int64_t unshuffle(const uint8_t *in, int64_t bytes, int element_bytes, uint8_t *out)
{
    const int64_t count = bytes / element_bytes, whole = count * element_bytes;
    for (int byte = 0; byte < element_bytes; byte++) {
        for (int64_t i = 0; i < count; i++)
            out[i * element_bytes + byte] = in[byte * count + i];
    }
    memcpy(out + whole, in + whole, (size_t)(bytes - whole));
    return bytes;
}

static int64_t inflate_all(const uint8_t *in, int64_t bytes, uint8_t *out, int64_t room)
{
    uLongf written = (uLongf)room;
    return uncompress(out, &written, in, (uLong)bytes) == Z_OK ? (int64_t)written : -1;
}

static rondo_status undo_filter(int id, int element_bytes, int64_t room, struct chunk *chunk)
{
    const uint8_t *in = chunk->data.data;
    if (id == H5Z_FILTER_FLETCHER32) {
        chunk->bytes -= CHECKSUM_BYTES;
        if (chunk->bytes < 0 || !checksum_holds(in, chunk->bytes))
            return REFUSE("a chunk fails its Fletcher32 checksum");
        return RONDO_OK;
    }
    TRY(buffer_reserve(&chunk->spare, max64(room, chunk->bytes)));
    const struct buffer out = chunk->spare;
    if (id == H5Z_FILTER_SHUFFLE)
        chunk->bytes = unshuffle(in, chunk->bytes, element_bytes, out.data);
    else if (id == FILTER_LZF)
        chunk->bytes = lzf_expand(in, chunk->bytes, out.data, room);
    else
        chunk->bytes = inflate_all(in, chunk->bytes, out.data, room);
    chunk->spare = chunk->data;
    chunk->data = out;
    if (chunk->bytes < 0)
        return REFUSE("a chunk is not valid %s data", filter_name(id));
    return RONDO_OK;
}

rondo_status pipeline_undo(const struct pipeline *pipeline, uint32_t skipped, int element_bytes,
                           int64_t whole_bytes, struct chunk *chunk)
{
    /* An inner stage may be a little larger than the result: a checksum, or a second compressor. */
    const int64_t room = whole_bytes + whole_bytes / 16 + 64;
    for (int i = pipeline->count - 1; i >= 0; i--) {
        if (!(skipped >> i & 1))
            TRY(undo_filter(pipeline->ids[i], element_bytes, room, chunk));
    }
    if (chunk->bytes != whole_bytes)
        return REFUSE("a chunk has the wrong size");
    return RONDO_OK;
}
