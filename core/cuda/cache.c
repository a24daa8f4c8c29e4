#include "core/cuda/cache.h"

#include "core/random.h"
#include "util/file.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <ctype.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>

static uint64_t host_key;

static bool holds_this_code(const struct dl_phdr_info *object)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if ((uintptr_t)&host_key - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

/* An ELF file's notes hold its build ID, which the linker derives from the code. */
static int mix_in_notes(struct dl_phdr_info *object, size_t size, void *unused)
{
    if (!holds_this_code(object))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
        const unsigned char *notes = (const unsigned char *)(object->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; segment->p_type == PT_NOTE && at < segment->p_memsz; at++)
            host_key = random_mix(host_key + notes[at]);
    }
    return 1;
}

/* What cannot change under a process. Kernels change between releases too, so the build counts. */
static void find_host_key(void)
{
    host_key = random_key(cuda_driver_release().text);
    dl_iterate_phdr(mix_in_notes, NULL);
}

uint64_t cuda_setup_key(const char *model)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_host_key);
    int versions[5] = {0};
    cudaDriverGetVersion(&versions[0]);
    cudaRuntimeGetVersion(&versions[1]);
    cublasGetProperty(MAJOR_VERSION, &versions[2]);
    cublasGetProperty(MINOR_VERSION, &versions[3]);
    cublasGetProperty(PATCH_LEVEL, &versions[4]);
    uint64_t key = host_key + random_key(model);
    for (int i = 0; i < COUNT_OF(versions); i++)
        key = random_mix(key + (uint64_t)versions[i]);
    return key;
}

/* As the XDG specification says, a relative path in the variable counts as none. */
static rondo_status folder_of(const char *model, const char *subfolder, char **folder)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    const bool has_cache = cache && cache[0] == '/';
    if (!has_cache && !(home && home[0]))
        return FAIL(RONDO_ERROR_IO, "neither XDG_CACHE_HOME nor HOME names a folder");
    char name[96] = "";
    for (size_t i = 0; model[i] && i + 1 < sizeof name; i++)
        name[i] = isalnum((unsigned char)model[i]) ? model[i] : '-';
    return format_text(folder, "%s%s/rondo/kernels-" RONDO_VERSION "/%s-%016" PRIx64 "/%s",
                       has_cache ? cache : home, has_cache ? "" : "/.cache", name,
                       cuda_setup_key(model), subfolder);
}

rondo_status cuda_cache_path(const char *model, const char *subfolder, const char *name,
                             char **path)
{
    char *folder = NULL;
    TRY(folder_of(model, subfolder, &folder));
    make_folders(folder); /* a read-only cache can still be read, and writing says what is wrong */
    const rondo_status status = format_text(path, "%s/%s", folder, name);
    free(folder);
    return status;
}
