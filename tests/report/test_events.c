/* The run folder's TensorBoard events, read back by a decoder that shares nothing with the writer.
 * benchmarks/compare/tensorboard.py does the same with TensorBoard's own. */
#include "tests/cli/shell.h"

#include <glob.h>
#include <stdio.h>

#define RUN TRAIN "--data train --val val.h5 --log-every 1 --steps 140 --out run --resume "

struct span {
    const uint8_t *at, *end;
};

static uint32_t crc32c(const void *data, size_t size)
{
    uint32_t crc = ~0U;
    for (size_t bit = 0; bit < 8 * size; bit++) {
        const bool carry = (crc ^ ((const uint8_t *)data)[bit / 8] >> bit % 8) & 1;
        crc = carry ? crc >> 1 ^ 0x82F63B78 : crc >> 1;
    }
    return ~crc;
}

static void read_checked(FILE *file, void *data, size_t size)
{
    uint32_t masked = 0;
    ck_assert(fread(data, size, 1, file) == 1 && fread(&masked, 4, 1, file) == 1);
    masked -= 0xA282EAD8;
    ck_assert_uint_eq(masked << 15 | masked >> 17, crc32c(data, size));
}

static uint64_t take_varint(struct span *span)
{
    uint64_t value = 0;
    for (int shift = 0; span->at < span->end && shift < 64; shift += 7) {
        value |= (uint64_t)(*span->at & 127) << shift;
        if (*span->at++ < 128)
            break;
    }
    return value;
}

/* The bytes of a message's field; empty if it has none of that number. */
static struct span field(struct span message, uint64_t number)
{
    while (message.at < message.end) {
        const uint64_t key = take_varint(&message), type = key & 7;
        const uint64_t size = type == 2 ? take_varint(&message) : type == 1 ? 8 : type == 5 ? 4 : 0;
        const uint8_t *start = message.at;
        if (type == 0)
            take_varint(&message);
        message.at += size;
        if (key >> 3 == number)
            return (struct span){start, message.at};
    }
    return (struct span){0};
}

static bool says(struct span span, const char *text)
{
    return span.at && (size_t)(span.end - span.at) == strlen(text) &&
           memcmp(span.at, text, strlen(text)) == 0;
}

/* Checks the file's scalars of one tag against the records from *next on. */
static void check_file(const char *path, const char *tag, const json_t *records, size_t *next)
{
    FILE *file = fopen(path, "rbe");
    ck_assert(file);
    for (int index = 0; ungetc(fgetc(file), file) != EOF; index++) {
        uint64_t size = 0;
        uint8_t bytes[256];
        read_checked(file, &size, sizeof size);
        ck_assert_uint_le(size, sizeof bytes);
        read_checked(file, bytes, size);
        const struct span event = {bytes, bytes + size}, value = field(field(event, 5), 1);
        ck_assert(index > 0 || says(field(event, 3), "brain.Event:2"));
        if (!says(field(value, 1), tag))
            continue;
        const json_t *record = json_array_get(records, (*next)++);
        struct span step = field(event, 2);
        float scalar = 0;
        ck_assert(field(value, 2).at);
        memcpy(&scalar, field(value, 2).at, sizeof scalar);
        ck_assert_double_eq((double)take_varint(&step), number_at(record, "step"));
        ck_assert_double_eq_tol(scalar, number_at(record, strchr(tag, '/') + 1),
                                1e-6 * (1 + scalar));
    }
    fclose(file);
}

static void check_tag(const char *tag, const char *event, size_t files)
{
    json_t *records = json_array();
    FILE *metrics = fopen("run/metrics.jsonl", "re");
    for (json_t *record; (record = json_loadf(metrics, JSON_DISABLE_EOF_CHECK, NULL));) {
        if (strcmp(string_at(record, "event"), event) == 0)
            json_array_append(records, record);
        json_decref(record);
    }
    fclose(metrics);
    glob_t found;
    ck_assert_int_eq(glob("run/*tfevents*", 0, NULL, &found), 0);
    ck_assert_uint_eq(found.gl_pathc, files);
    size_t next = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        check_file(found.gl_pathv[i], tag, records, &next);
    ck_assert_uint_gt(next, 0);
    ck_assert_uint_eq(next, json_array_size(records));
    globfree(&found);
    json_decref(records);
}

START_TEST(the_checksum_is_the_published_one)
{
    ck_assert_uint_eq(crc32c("123456789", 9), 0xE3069283);
}
END_TEST

/* Two jobs get past step 130 and lose their checkpoints, and one leaves half a record. */
START_TEST(events_repeat_the_records_across_resumes)
{
    succeeds(shell(RUN "--checkpoint-every 130 --keep-checkpoints 9 --stop-after 133"));
    succeeds(shell(RUN "--checkpoint-every 130 --keep-checkpoints 9 --stop-after 136"));
    check_tag("train/loss", "step", 2);
    succeeds(shell("rm run/checkpoints/*13[36].h5 && truncate -s -5 run/*tfevents*"));
    succeeds(shell(RUN "&& " RUN));
    check_tag("train/loss", "step", 2);
    check_tag("train/lr", "step", 2);
    check_tag("eval/top1", "eval", 2);
}
END_TEST

START_TEST(events_that_cannot_be_written_do_not_fail_the_run)
{
    const struct outcome *outcome =
        shell("mkdir -p run/events.out.tfevents.0000000001.rondo; " RUN "--stop-after 2");
    ck_assert_int_eq(occurrences(succeeds(outcome)->err, "no more TensorBoard events"), 1);
    ck_assert_uint_eq(json_array_size(read_records("run", "step")), 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("events");
    TCase *tests = shell_case(suite);
    tcase_add_test(tests, the_checksum_is_the_published_one);
    tcase_add_test(tests, events_repeat_the_records_across_resumes);
    tcase_add_test(tests, events_that_cannot_be_written_do_not_fail_the_run);
    return suite;
}
