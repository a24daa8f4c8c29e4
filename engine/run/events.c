/* A file is a row of records: a 64-bit length, its checksum, an Event in protobuf's encoding, and
 * that one's checksum. The few fields needed are encoded here, so training needs no protobuf. */
#include "engine/run/events.h"

#include "core/scoped.h"
#include "util/clock.h"
#include "util/file.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* TensorBoard reads a folder's files in the order of their names. */
#define NAME_OPENING "events.out.tfevents."
#define NAME_FORMAT NAME_OPENING "%010" PRId64 ".rondo"

enum { HEAD_BYTES = 12, CHECKSUM_BYTES = 4, LARGEST_RECORD = 256, LONGEST_TAG = 64 };

/* A field's key is its number and wire type, from TensorBoard's event.proto and summary.proto. */
enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum {
    EVENT_WALL_TIME = 1 << 3 | FIXED64,
    EVENT_STEP = 2 << 3 | VARINT,
    EVENT_FILE_VERSION = 3 << 3 | DELIMITED,
    EVENT_SUMMARY = 5 << 3 | DELIMITED,
    EVENT_SESSION_LOG = 7 << 3 | DELIMITED,
    SUMMARY_VALUE = 1 << 3 | DELIMITED,
    VALUE_TAG = 1 << 3 | DELIMITED,
    VALUE_SIMPLE_VALUE = 2 << 3 | FIXED32,
    SESSION_LOG_STATUS = 1 << 3 | VARINT,
};
enum { STATUS_START = 1, STEP_OFFSET = 10 /* in an Event that event_at began */ };

struct message {
    uint8_t bytes[LARGEST_RECORD];
    size_t size;
};

static void put_fixed(struct message *message, uint64_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        message->bytes[message->size++] = (uint8_t)(value >> (8 * i));
}

static void put_varint(struct message *message, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        put_fixed(message, value | 0x80, 1);
    put_fixed(message, value, 1);
}

static void put_bytes(struct message *message, const void *bytes, size_t size)
{
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

static void put_delimited(struct message *message, int key, const void *bytes, size_t size)
{
    put_varint(message, key);
    put_varint(message, size);
    put_bytes(message, bytes, size);
}

/* CRC-32C, rotated and offset as the format asks. */
static uint32_t checksum(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xA282EAD8;
}

static struct message framed(const uint8_t *event, size_t size)
{
    struct message record = {0};
    put_fixed(&record, size, 8);
    put_fixed(&record, checksum(record.bytes, 8), CHECKSUM_BYTES);
    put_bytes(&record, event, size);
    put_fixed(&record, checksum(event, size), CHECKSUM_BYTES);
    return record;
}

static struct message event_at(int64_t step)
{
    const union {
        double real;
        uint64_t bits;
    } seconds = {clock_read(CLOCK_REALTIME)};
    struct message event = {0};
    put_varint(&event, EVENT_WALL_TIME);
    put_fixed(&event, seconds.bits, 8);
    put_varint(&event, EVENT_STEP);
    put_varint(&event, (uint64_t)step);
    return event;
}

static void write_event(FILE *file, int64_t step, int key, const void *bytes, size_t size)
{
    struct message event = event_at(step);
    put_delimited(&event, key, bytes, size);
    const struct message record = framed(event.bytes, event.size);
    fwrite(record.bytes, 1, record.size, file);
}

static void write_scalar(FILE *file, int64_t step, const char *group, const char *name, double real)
{
    char tag[LONGEST_TAG];
    snprintf(tag, sizeof tag, "%s/%s", group, name);
    const union {
        float real;
        uint32_t bits;
    } scalar = {(float)real};
    struct message value = {0}, summary = {0};
    put_delimited(&value, VALUE_TAG, tag, strlen(tag));
    put_varint(&value, VALUE_SIMPLE_VALUE);
    put_fixed(&value, scalar.bits, 4);
    put_delimited(&summary, SUMMARY_VALUE, value.bytes, value.size);
    write_event(file, step, EVENT_SUMMARY, summary.bytes, summary.size);
}

static void write_scalars(FILE *file, int64_t step, const char *group, json_t *object)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *member = json_object_iter_value(at);
        if (json_is_real(member))
            write_scalar(file, step, group, json_object_iter_key(at), json_real_value(member));
    }
}

/* At START, TensorBoard drops any later steps that it has read from a job that then died. */
static void write_opening(FILE *file, int64_t step)
{
    static const char version[] = "brain.Event:2";
    static const uint8_t start[] = {SESSION_LOG_STATUS, STATUS_START};
    write_event(file, step, EVENT_FILE_VERSION, version, strlen(version));
    write_event(file, step, EVENT_SESSION_LOG, start, sizeof start);
}

rondo_status events_add(struct events *events, json_t *record)
{
    if (!events->path)
        return RONDO_OK;
    if (!events->file) {
        events->file = fopen(events->path, "wbe");
        if (!events->file)
            return FAIL_TO_WRITE(events->path);
        write_opening(events->file, events->first_step);
    }
    const int64_t step = json_integer_value(json_object_get(record, "step"));
    const bool scores = strcmp(json_string_value(json_object_get(record, "event")), "eval") == 0;
    write_scalars(events->file, step, scores ? "eval" : "train", record);
    write_scalars(events->file, step, "split", json_object_get(record, "split"));
    return fflush(events->file) == 0 && !ferror(events->file) ? RONDO_OK
                                                              : FAIL_TO_WRITE(events->path);
}

/* The step of the file's next record, or UINT64_MAX if that is missing, cut off or damaged. */
static uint64_t read_step(FILE *file)
{
    uint8_t bytes[HEAD_BYTES + UINT8_MAX + CHECKSUM_BYTES];
    if (fread(bytes, HEAD_BYTES, 1, file) != 1)
        return UINT64_MAX;
    const uint8_t *event = bytes + HEAD_BYTES;
    const size_t size = bytes[0], whole = HEAD_BYTES + size + CHECKSUM_BYTES;
    if (whole > LARGEST_RECORD || fread(bytes + HEAD_BYTES, whole - HEAD_BYTES, 1, file) != 1 ||
        memcmp(framed(event, size).bytes, bytes, whole) != 0)
        return UINT64_MAX;
    uint64_t step = 0;
    for (size_t i = 0; i < 9 && STEP_OFFSET + i < size; i++) {
        step |= (uint64_t)(event[STEP_OFFSET + i] & 0x7F) << (7 * i);
        if (event[STEP_OFFSET + i] < 0x80)
            return step;
    }
    return UINT64_MAX;
}

static rondo_status cut_after(const char *path, int64_t step)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL_TO_WRITE(path);
    off_t end = 0;
    while (read_step(file) <= (uint64_t)step)
        end = ftello(file);
    const bool cut = !ferror(file) && (end > 0 ? truncate(path, end) : unlink(path)) == 0;
    const rondo_status status = cut ? RONDO_OK : FAIL_TO_WRITE(path);
    fclose(file);
    return status;
}

/* The time in the name of one of rondo's files; negative for any other name. */
static int64_t time_of(const char *name)
{
    if (strncmp(name, NAME_OPENING, strlen(NAME_OPENING)) != 0)
        return -1;
    const int64_t stamp = strtoll(name + strlen(NAME_OPENING), NULL, 10);
    char expected[64];
    snprintf(expected, sizeof expected, NAME_FORMAT, stamp);
    return strcmp(name, expected) == 0 && stamp < INT64_MAX ? stamp : -1;
}

/* Moves *stamp past the time of every file. */
static rondo_status cut_files(DIR *listing, const char *folder, int64_t step, int64_t *stamp)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const int64_t made = time_of(entry->d_name);
        if (made < 0)
            continue;
        *stamp = made < *stamp ? *stamp : made + 1;
        SCOPED char *path = NULL;
        TRY(format_text(&path, "%s/%s", folder, entry->d_name));
        TRY(cut_after(path, step));
    }
    return RONDO_OK;
}

rondo_status events_open(struct events *events, const char *folder, int64_t step)
{
    *events = (struct events){.first_step = step + 1};
    DIR *listing = opendir(folder);
    if (!listing)
        return FAIL(RONDO_ERROR_IO, "cannot list %s: %s", folder, strerror(errno));
    int64_t stamp = time(NULL);
    const rondo_status status = cut_files(listing, folder, step, &stamp);
    closedir(listing);
    TRY(status);
    return format_text(&events->path, "%s/" NAME_FORMAT, folder, stamp);
}

void events_close(struct events *events)
{
    if (events->file)
        fclose(events->file);
    free(events->path);
    *events = (struct events){0};
}
