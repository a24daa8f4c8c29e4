/* A file has a line for the unfused choice and one for the fused: NAME VARIANT SECONDS. */
#include "layers/conv/cuda/autotune/cache.h"

#include "core/cuda/cache.h"
#include "core/random.h"
#include "util/file.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* Enough for a dozen networks. Past that, the oldest choice is left to the disk. */
enum { REMEMBERED = 2048 };

static struct {
    uint64_t key;
    struct autotune_results choices;
} memory[REMEMBERED];
static int64_t ever_remembered;
static pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER;

static const char no_name[] = "none";

static uint64_t settings_key(const struct conv_task *task)
{
    struct device *device = task->problem.device;
    const struct cuda_device *gpu = cuda_device_of(device);
    const int64_t settings[] = {device->by_shape_alone, task->problem.collective_blocks,
                                device->tf32,           device->without_cudnn,
                                gpu->multiprocessors,   device->disqualified};
    uint64_t key = 0;
    for (int i = 0; i < COUNT_OF(settings); i++)
        key = random_mix(key + (uint64_t)settings[i] + 1);
    for (const struct conv_algorithm *const *each = task->algorithms; *each; each++) {
        key = random_mix(key + random_key((*each)->name));
        if ((*each)->library_version)
            key = random_mix(key + (uint64_t)(*each)->library_version(device));
    }
    return key;
}

uint64_t conv_cache_key(const struct conv_task *task)
{
    const uint64_t setup = cuda_setup_key(cuda_device_of(task->problem.device)->model);
    return random_mix(random_mix(setup + settings_key(task)) +
                      random_key(conv_task_name(task).text));
}

static rondo_status path_of(const struct conv_task *task, char **path)
{
    char subfolder[32];
    snprintf(subfolder, sizeof subfolder, "autotune-%016" PRIx64, settings_key(task));
    return cuda_cache_path(cuda_device_of(task->problem.device)->model, subfolder,
                           conv_task_name(task).text, path);
}

static bool parse_choice(const struct conv_task *task, FILE *file, bool fused,
                         struct autotune_result *choice)
{
    char line[128], *rest = NULL;
    if (!fgets(line, sizeof line, file) || !(rest = strchr(line, ' ')))
        return false;
    *rest++ = '\0';
    const long variant = strtol(rest, &rest, 10);
    *choice = (struct autotune_result){NO_ALGORITHM, (int)variant, strtof(rest, &rest)};
    for (int i = 0; task->algorithms[i]; i++) {
        if (strcmp(task->algorithms[i]->name, line) == 0 && variant >= 0 &&
            variant < task->algorithms[i]->variants && conv_task_admits(task, i, fused))
            choice->algorithm = i;
    }
    const bool whole = strchr(rest, '\n') && choice->seconds >= 0;
    return whole && (choice->algorithm != NO_ALGORITHM || (fused && strcmp(line, no_name) == 0));
}

static bool read_choices(const struct conv_task *task, struct autotune_results *choices)
{
    char *path = NULL;
    FILE *file = path_of(task, &path) == RONDO_OK ? fopen(path, "re") : NULL;
    free(path);
    if (!file)
        return false;
    const bool found = parse_choice(task, file, false, &choices->unfused) &&
                       parse_choice(task, file, true, &choices->fused);
    fclose(file);
    return found;
}

struct record {
    const struct conv_task *task;
    struct autotune_results choices;
};

static void write_choice(FILE *file, const struct conv_task *task, struct autotune_result choice)
{
    fprintf(file, "%s %d %.9g\n",
            choice.algorithm == NO_ALGORITHM ? no_name : task->algorithms[choice.algorithm]->name,
            choice.variant, choice.seconds);
}

static rondo_status write_record(FILE *file, const void *content)
{
    const struct record *record = content;
    write_choice(file, record->task, record->choices.unfused);
    write_choice(file, record->task, record->choices.fused);
    return RONDO_OK;
}

bool conv_cache_find(const struct conv_task *task, struct autotune_results *choices)
{
    const uint64_t key = conv_cache_key(task);
    bool found = false;
    pthread_mutex_lock(&memory_lock);
    for (int64_t i = ever_remembered - 1; i >= max64(0, ever_remembered - REMEMBERED); i--) {
        if ((found = memory[i % REMEMBERED].key == key)) {
            *choices = memory[i % REMEMBERED].choices;
            break;
        }
    }
    pthread_mutex_unlock(&memory_lock);
    return found || read_choices(task, choices);
}

static void remember(const struct conv_task *task, struct autotune_results choices)
{
    const uint64_t key = conv_cache_key(task);
    pthread_mutex_lock(&memory_lock);
    const int64_t slot = ever_remembered++ % REMEMBERED;
    memory[slot].key = key;
    memory[slot].choices = choices;
    pthread_mutex_unlock(&memory_lock);
}

void conv_cache_adopt(const struct conv_task *task, struct autotune_results choices)
{
    remember(task, choices);
    if (task->pass != CONV_DGRAD || !task->problem.norm.fusions.epilogue)
        return;
    /* The dReLU's offer may lapse, once the consumer before is known to be faster without it. */
    struct conv_task without_drelu = *task;
    struct autotune_results known;
    without_drelu.problem.norm.fusions.epilogue = false;
    if (!conv_cache_find(&without_drelu, &known))
        remember(&without_drelu,
                 (struct autotune_results){choices.unfused, {.algorithm = NO_ALGORITHM}});
}

void conv_cache_store(const struct conv_task *task, struct autotune_results choices)
{
    conv_cache_adopt(task, choices);
    char *path = NULL;
    if (path_of(task, &path) != RONDO_OK ||
        file_replace(path, write_record, &(struct record){task, choices}) != RONDO_OK)
        rondo_log(RONDO_LOG_DEBUG, "the next run will choose this kernel again: %s",
                  rondo_error_message());
    free(path);
}
