#include "layers/conv/cuda/cudnn/library.h"

#include "util/numeric.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Not libcudnn.so.9, which only passes calls on to this, and aborts the process if it cannot. */
#define FILE_NAME "libcudnn_graph.so.9"

static struct cudnn_library functions;
static bool loaded;

static bool find_functions(void *library)
{
    bool found = true;
#define FIND(result, name, parameters) \
    found = found && (*(void **)&functions.name = dlsym(library, #name)) != NULL;
    FOR_EACH_CUDNN_FUNCTION(FIND)
#undef FIND
    return found;
}

static bool load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library || !find_functions(library)) {
        rondo_log(RONDO_LOG_DEBUG, "no cuDNN: %s", dlerror());
        if (library)
            dlclose(library);
        return false;
    }
    rondo_log(RONDO_LOG_DEBUG, "loaded cuDNN %zu from %s", functions.cudnnGetVersion(), path);
    return true;
}

/* From `folder`, which may be NULL, followed by a pattern for the folders under it. */
static bool load_under(const char *folder, const char *pattern)
{
    char path[PATH_MAX];
    glob_t matches = {0};
    bool found = false;
    if (folder && folder[0] &&
        snprintf(path, sizeof path, "%s%s/" FILE_NAME, folder, pattern) < (int)sizeof path &&
        glob(path, 0, NULL, &matches) == 0) {
        for (size_t i = 0; i < matches.gl_pathc && !found; i++)
            found = load(matches.gl_pathv[i]);
    }
    globfree(&matches);
    return found;
}

#define PIP_FOLDER "/lib/python3*/*-packages/nvidia/cudnn/lib"

/* pip puts NCCL, cuBLAS and cuDNN in one folder named nvidia. */
static int copy_pip_root(struct dl_phdr_info *library, size_t size, void *root)
{
    const char *end = strstr(library->dlpi_name, "-packages/nvidia/");
    if (end)
        snprintf(root, PATH_MAX, "%.*s-packages/nvidia", (int)(end - library->dlpi_name),
                 library->dlpi_name);
    return end != NULL;
}

static bool load_beside_loaded_libraries(void)
{
    char root[PATH_MAX] = "";
    dl_iterate_phdr(copy_pip_root, root);
    return load_under(root, "/cudnn/lib");
}

/* A Python's packages lie beside its bin folder. */
static bool load_beside_programs(void)
{
    for (const char *rest = secure_getenv("PATH"); rest && *rest;) {
        const int length = (int)strcspn(rest, ":");
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", length, rest);
        if (folder[0] == '/' && load_under(folder, "/.." PIP_FOLDER))
            return true;
        rest += length + (rest[length] == ':');
    }
    return false;
}

static bool load_from_python(void)
{
    static const struct {
        const char *variable, *pattern;
    } places[] = {{"VIRTUAL_ENV", PIP_FOLDER},
                  {"CONDA_PREFIX", PIP_FOLDER},
                  {"CONDA_PREFIX", "/lib"},
                  {"HOME", "/.local" PIP_FOLDER}};
    for (int i = 0; i < COUNT_OF(places); i++) {
        if (load_under(secure_getenv(places[i].variable), places[i].pattern))
            return true;
    }
    return load_beside_programs();
}

static void search(void)
{
    const char *named = secure_getenv("RONDO_CUDNN_DIR");
    if (!named || !named[0]) {
        loaded = load(FILE_NAME) || load_beside_loaded_libraries() || load_from_python();
        return;
    }
    loaded = load_under(named, "");
    if (!loaded)
        rondo_log(RONDO_LOG_WARNING,
                  "RONDO_CUDNN_DIR is %s, which has no " FILE_NAME " that loads, so cuDNN is left "
                  "out; name the lib folder of cuDNN 9",
                  named);
}

const struct cudnn_library *cudnn_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, search);
    return loaded ? &functions : NULL;
}

int64_t cudnn_version(void)
{
    return cudnn_library() ? (int64_t)functions.cudnnGetVersion() : 0;
}

rondo_status cudnn_status(unsigned status, const char *function)
{
    enum { CODES_IN_A_CATEGORY = 1000 };
    if (status == CUDNN_STATUS_SUCCESS)
        return RONDO_OK;
    rondo_fail(RONDO_ERROR_DEVICE, "cuDNN failed in %s: %s", function,
               functions.cudnnGetErrorString(status));
    const bool unsupported = status - status % CODES_IN_A_CATEGORY == CUDNN_STATUS_NOT_SUPPORTED;
    return unsupported ? RONDO_ERROR_UNAVAILABLE : RONDO_ERROR_DEVICE;
}
