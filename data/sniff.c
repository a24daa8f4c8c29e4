#include "data/sniff.h"

#include "data/io.h"
#include "util/numeric.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { HEAD_BYTES = 512 };

#define MAGIC(offset, text) offset, sizeof(text) - 1, text
#define HDF5_MAGIC "\x89HDF\r\n\x1a\n"

static const struct signature {
    int offset, length;
    const char *magic;
    enum file_kind kind;
    const char *words;
} signatures[] = {
    {MAGIC(0, HDF5_MAGIC), FILE_HDF5, "an HDF5 file"},
    {MAGIC(0, "\xff\xd8\xff"), FILE_JPEG, "a JPEG image"},
    {MAGIC(0, "\x89PNG\r\n\x1a\n"), FILE_PNG, "a PNG image"},
    {MAGIC(0, "\x1f\x8b\x08"), FILE_GZIP, "compressed with gzip; unpack it with gunzip"},
    {MAGIC(0, "PK\x03\x04"), FILE_OTHER, "a zip archive (as .pt files are); unpack it"},
    {MAGIC(4, "1AY&SY"), FILE_OTHER, "compressed with bzip2; unpack it with bunzip2"},
    {MAGIC(0, "\3757zXZ"), FILE_OTHER, "compressed with xz; unpack it with unxz"},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), FILE_OTHER, "compressed with zstd; unpack it with unzstd"},
    {MAGIC(0, "7z\xbc\xaf"), FILE_OTHER, "a 7-Zip archive; unpack it"},
    {MAGIC(257, "ustar"), FILE_OTHER, "a tar archive; unpack it with tar -xf"},
    {MAGIC(0, "version https://git-lfs"), FILE_OTHER,
     "a Git LFS pointer; fetch the real file with git lfs pull"},
    {MAGIC(0, "MATLAB 5.0"), FILE_OTHER, "an older MATLAB file; save it again with -v7.3"},
    {MAGIC(0, "MATLAB 7.3"), FILE_OTHER, "the start of a MATLAB file, cut off; copy it again"},
    {MAGIC(0, "\x93NUMPY"), FILE_NPY, "a NumPy array"},
    {MAGIC(0, "\x80\x02}"), FILE_OTHER, "a Python pickle; write its arrays to HDF5 with h5py"},
    {MAGIC(0, "\x80\x04\x95"), FILE_OTHER, "a Python pickle; write its arrays to HDF5 with h5py"},
    {MAGIC(0, "\x0e\x03\x13\x01"), FILE_OTHER, "an HDF4 file; convert it with h4toh5"},
    {MAGIC(0, "CDF\x01"), FILE_OTHER, "a classic netCDF file; convert it with nccopy -k nc4"},
    {MAGIC(0, "CDF\x02"), FILE_OTHER, "a classic netCDF file; convert it with nccopy -k nc4"},
    {MAGIC(0, "PAR1"), FILE_OTHER, "a Parquet file; write its images to class folders"},
    {MAGIC(0, "GIF8"), FILE_OTHER, "a GIF image; convert it to PNG"},
    {MAGIC(8, "WEBPVP8"), FILE_WEBP, "a WebP image"},
    {MAGIC(4, "ftyphei"), FILE_OTHER, "a HEIC image; convert it to JPEG"},
    {MAGIC(4, "ftypavif"), FILE_OTHER, "an AVIF image; convert it to JPEG"},
    {MAGIC(0, "II*\0"), FILE_TIFF, "a TIFF image"},
    {MAGIC(0, "MM\0*"), FILE_TIFF, "a TIFF image"},
    {MAGIC(0, "II+\0"), FILE_TIFF, "a BigTIFF image"},
    {MAGIC(0, "MM\0+"), FILE_TIFF, "a BigTIFF image"},
};

static bool is_text(const uint8_t *bytes, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (bytes[i] < ' ' && !isspace(bytes[i]))
            return false;
    }
    return true;
}

static const char *describe_text(const uint8_t *bytes, int64_t count)
{
    char text[HEAD_BYTES + 1] = "";
    memcpy(text, bytes, (size_t)count);
    if (strcasestr(text, "<html") || strcasestr(text, "<!doctype") || strstr(text, "<?xml"))
        return "a web page, most likely from a failed download; download it again";
    return "text, perhaps the error message of a failed download; look inside it";
}

/* Two zero bytes, a type from 0x08 to 0x0e, and the number of axes. */
static bool is_idx(const uint8_t *bytes, int64_t count)
{
    return count >= 4 && !bytes[0] && !bytes[1] && bytes[2] >= 0x08 && bytes[2] <= 0x0e &&
           bytes[3] >= 1 && bytes[3] <= 4;
}

/* A zip archive whose first member is a .npy file. */
static bool is_npz(const uint8_t *bytes, int64_t count)
{
    enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
    if (count < NAME_AT || memcmp(bytes, "PK\x03\x04", 4) != 0)
        return false;
    const int end = NAME_AT + (bytes[NAME_LENGTH_AT] | bytes[NAME_LENGTH_AT + 1] << 8);
    return end <= count && memcmp(bytes + end - 4, ".npy", 4) == 0;
}

struct sniffed sniff_bytes(const uint8_t *bytes, int64_t count)
{
    count = min64(count, HEAD_BYTES);
    if (count == 0)
        return (struct sniffed){FILE_OTHER, "empty, perhaps after a failed download or copy"};
    if (is_npz(bytes, count))
        return (struct sniffed){FILE_NPZ, "an archive of NumPy arrays"};
    for (int i = 0; i < COUNT_OF(signatures); i++) {
        const struct signature *known = &signatures[i];
        if (count >= known->offset + known->length &&
            memcmp(bytes + known->offset, known->magic, (size_t)known->length) == 0)
            return (struct sniffed){known->kind, known->words};
    }
    if (is_idx(bytes, count))
        return (struct sniffed){FILE_IDX, "an IDX file, which rondo pack takes"};
    if (count >= 10 && memcmp(bytes, "BM", 2) == 0 && memcmp(bytes + 6, "\0\0\0\0", 4) == 0)
        return (struct sniffed){FILE_BMP, "a BMP image"};
    return (struct sniffed){FILE_OTHER, is_text(bytes, count) ? describe_text(bytes, count) : NULL};
}

/* HDF5 may start behind a user block of 512 bytes, or any larger power of two. */
static bool has_hdf5_behind_user_block(int descriptor)
{
    char magic[sizeof HDF5_MAGIC - 1];
    for (off_t at = 512; pread(descriptor, magic, sizeof magic, at) == sizeof magic; at *= 2) {
        if (memcmp(magic, HDF5_MAGIC, sizeof magic) == 0)
            return true;
    }
    return false;
}

rondo_status sniff_file(const char *path, struct sniffed *found)
{
    int descriptor = -1;
    struct stat status;
    TRY(io_open(path, &descriptor, &status));
    uint8_t head[HEAD_BYTES];
    const int64_t count = min64(status.st_size, sizeof head);
    const rondo_status result = io_read(descriptor, path, head, count, 0);
    *found = sniff_bytes(head, result == RONDO_OK ? count : 0);
    /* A tar archive's first member lies where HDF5 would after the smallest user block. */
    const bool tar = found->words && strstr(found->words, "tar archive");
    if (found->kind == FILE_OTHER && !tar && has_hdf5_behind_user_block(descriptor))
        *found = (struct sniffed){signatures[0].kind, signatures[0].words};
    close(descriptor);
    return result;
}

rondo_status sniff_refuse(const char *name, const char *wanted, struct sniffed found)
{
    return REFUSE("%s is not %s: it is %s", name, wanted,
                  found.words ? found.words : "of an unknown kind, or its start is damaged");
}
