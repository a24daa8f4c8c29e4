#include "tests/cli/shell.h"

#include "util/memory.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMED_OUT = 124 };

static json_t *kept;

static json_t *keep(json_t *value)
{
    ck_assert_int_eq(json_array_append_new(kept, value), 0);
    return value;
}

void write_shard(const char *path, int64_t samples, int64_t height, int64_t width, int classes)
{
    uint8_t *images = NULL;
    int32_t *labels = NULL;
    ck_ok(ALLOCATE(&images, samples * height * width * 3));
    ck_ok(ALLOCATE(&labels, samples));
    unsigned seed = (unsigned)samples;
    for (int64_t i = 0; i < samples * height * width * 3; i++)
        images[i] = (uint8_t)rand_r(&seed);
    for (int64_t i = 0; i < samples; i++)
        labels[i] = (int32_t)(i % classes);
    const struct test_shard shard = {samples,           height,           width,           3,
                                     RONDO_PIXEL_UINT8, .images = images, .labels = labels};
    ck_ok(test_shard_write(path, &shard));
    free(images);
    free(labels);
}

static void enter_scratch(void)
{
    const char *program = getenv("RONDO");
    ck_assert_msg(program, "run this test through CTest");
    char *folder = (char *)test_path("XXXXXX");
    ck_assert(mkdtemp(folder) && chdir(folder) == 0 && symlink(program, "rondo") == 0);
    write_shard("train/a.h5", 20, 8, 6, 4);
    write_shard("train/b.h5", 20, 8, 6, 4);
    write_shard("./val.h5", 11, 8, 6, 4);
    kept = json_array();
}

static void leave_scratch(void)
{
    json_decref(kept);
}

TCase *shell_case(Suite *suite)
{
    TCase *tests = test_case(suite, "shell");
    tcase_add_checked_fixture(tests, enter_scratch, leave_scratch);
    return tests;
}

static void read_text(const char *path, char *text, size_t size)
{
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot read %s", path);
    text[fread(text, 1, size - 1, file)] = '\0';
    fclose(file);
}

const struct outcome *shell(const char *format, ...)
{
    static struct outcome outcome;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome.command, sizeof outcome.command, format, arguments);
    va_end(arguments);

    char *argv[] = {"sh", "-c", "timeout -k 5 120 sh -c \"$0\" </dev/null >.out 2>.err",
                    outcome.command, NULL};
    pid_t child = 0;
    int status = 0;
    ck_assert_int_eq(posix_spawnp(&child, argv[0], NULL, NULL, argv, environ), 0);
    ck_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    outcome.status = WEXITSTATUS(status);
    read_text(".out", outcome.out, sizeof outcome.out);
    read_text(".err", outcome.err, sizeof outcome.err);
    ck_assert_msg(outcome.status != TIMED_OUT, "%s hung:\n%.1500s", outcome.command, outcome.err);
    return &outcome;
}

const char *on_ranks(int ranks)
{
    static char launcher[64];
    snprintf(launcher, sizeof launcher, ranks == 1 ? "" : MPIRUN "-n %d ", ranks);
    return launcher;
}

const struct outcome *succeeds(const struct outcome *outcome)
{
    ck_assert_msg(outcome->status == 0, "%s exited with %d:\n%.1500s", outcome->command,
                  outcome->status, outcome->err);
    return outcome;
}

double number_after(const char *text, const char *words)
{
    ck_contains(text, words);
    return strtod(strstr(text, words) + strlen(words), NULL);
}

int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (text = strstr(text, part); text; text = strstr(text + 1, part))
        count++;
    return count;
}

void check_failure(const struct outcome *outcome, int status, const char *part)
{
    static const char mark[] = "rondo: error: ";
    const char *message = strstr(outcome->err, mark);
    const bool as_expected = outcome->status == status && occurrences(outcome->err, mark) == 1 &&
                             memmem(message, strcspn(message, "\n"), part, strlen(part));
    ck_assert_msg(as_expected, "%s should exit with %d and say \"%s\" once, but gave %d:\n%.1500s",
                  outcome->command, status, part, outcome->status, outcome->err);
}

json_t *last_line_json(const struct outcome *outcome)
{
    const char *out = succeeds(outcome)->out;
    const char *before = *out ? memrchr(out, '\n', strlen(out) - 1) : NULL;
    json_t *object = json_loads(before ? before : out, 0, NULL);
    ck_assert_msg(json_is_object(object), "no JSON object ends: %.1500s", out);
    return keep(object);
}

json_t *read_json(const char *path)
{
    json_error_t error;
    json_t *value = json_load_file(path, 0, &error);
    ck_assert_msg(value, "%s: %s", path, error.text);
    return keep(value);
}

json_t *read_records(const char *run, const char *event)
{
    json_t *records = keep(json_array());
    const char *line = succeeds(shell("cat %s/metrics.jsonl", run))->out;
    for (; *line; line += strcspn(line, "\n") + 1) {
        json_t *record = keep(json_loadb(line, strcspn(line, "\n"), 0, NULL));
        if (strcmp(string_at(record, "event"), event) == 0)
            json_array_append(records, record);
    }
    return records;
}

double number_at(const json_t *object, const char *key)
{
    ck_assert_msg(json_is_number(json_object_get(object, key)), "no number \"%s\"", key);
    return json_number_value(json_object_get(object, key));
}

const char *string_at(const json_t *object, const char *key)
{
    ck_assert_msg(json_is_string(json_object_get(object, key)), "no string \"%s\"", key);
    return json_string_value(json_object_get(object, key));
}
