#include "engine/checkpoint/checksum.h"

#include "util/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define HEADER_OPENING "rondo checkpoint\nbytes "

enum { HEADER_BYTES = 512, PIECE_BYTES = 1 << 16 };

struct header {
    char text[HEADER_BYTES]; /* padded with zeros */
};

struct body {
    const void *bytes;
    int64_t count;
};

static struct header make_header(int64_t count, uLong checksum)
{
    struct header header = {""};
    snprintf(header.text, sizeof header.text, HEADER_OPENING "%" PRId64 "\ncrc32 %08lx\n", count,
             checksum);
    return header;
}

static rondo_status write_with_header(FILE *file, const void *content)
{
    const struct body *body = content;
    const struct header header =
        make_header(body->count, crc32_z(0, body->bytes, (size_t)body->count));
    fwrite(header.text, 1, sizeof header.text, file);
    fwrite(body->bytes, 1, (size_t)body->count, file);
    return RONDO_OK;
}

rondo_status checksum_write(const char *path, const void *bytes, int64_t count)
{
    return file_replace(path, write_with_header, &(struct body){bytes, count});
}

static const char *find_damage(FILE *file)
{
    char stored[HEADER_BYTES + 1] = "";
    if (fread(stored, 1, HEADER_BYTES, file) < HEADER_BYTES)
        return "is cut off";
    if (strncmp(stored, HEADER_OPENING, strlen(HEADER_OPENING)) != 0)
        return "does not begin as a checkpoint does";
    Bytef piece[PIECE_BYTES];
    uLong checksum = 0;
    int64_t count = 0;
    while (!feof(file) && !ferror(file)) {
        const size_t got = fread(piece, 1, sizeof piece, file);
        checksum = crc32_z(checksum, piece, got);
        count += (int64_t)got;
    }
    if (count < strtoll(stored + strlen(HEADER_OPENING), NULL, 10))
        return "is cut off";
    return memcmp(stored, make_header(count, checksum).text, HEADER_BYTES) == 0
               ? NULL
               : "fails its checksum";
}

rondo_status checksum_verify(const char *path, const char **damage)
{
    FILE *file = fopen(path, "rbe");
    *damage = file ? find_damage(file) : NULL;
    const rondo_status status = file && !ferror(file) ? RONDO_OK : FAIL_TO_READ(path);
    if (file)
        fclose(file);
    return status;
}
