#include "data/hdf5/h5.h"

#include "data/hdf5/filters.h"
#include "data/hdf5/numpy_view.h"
#include "data/sniff.h"
#include "util/memory.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <rondo/data.h>

enum { MAX_HELD = 1024, MAX_DEPTH = 64 };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct {
    hid_t held[MAX_HELD];
    int held_count;
    int marks[MAX_DEPTH]; /* held_count as each open scope began */
    int depth;
    H5E_auto2_t printer; /* the host program's, put back afterwards */
    void *printer_data;
} scopes;

void rondo_hdf5_lock(void)
{
    pthread_mutex_lock(&lock);
}

void rondo_hdf5_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void h5_enter(void)
{
    pthread_mutex_lock(&lock);
    if (scopes.depth == 0) {
        H5Eget_auto2(H5E_DEFAULT, &scopes.printer, &scopes.printer_data);
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    }
    scopes.marks[scopes.depth++] = scopes.held_count;
}

rondo_status h5_leave(rondo_status status)
{
    const int mark = scopes.marks[--scopes.depth];
    while (scopes.held_count > mark)
        H5Idec_ref(scopes.held[--scopes.held_count]);
    if (scopes.depth == 0) {
        H5Eclear2(H5E_DEFAULT);
        H5Eset_auto2(H5E_DEFAULT, scopes.printer, scopes.printer_data);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

bool h5_is_thread_safe(void)
{
    hbool_t safe = false;
    h5_enter();
    H5is_library_threadsafe(&safe);
    h5_leave(RONDO_OK);
    return safe;
}

hid_t h5_hold(hid_t id)
{
    if (id < 0)
        return id;
    if (scopes.held_count == MAX_HELD) {
        H5Idec_ref(id);
        return H5I_INVALID_HID;
    }
    return scopes.held[scopes.held_count++] = id;
}

struct cause {
    char text[512];
};

static herr_t keep_innermost(unsigned index, const H5E_error2_t *error, void *user)
{
    struct cause *cause = user;
    if (index == 0 && error->desc)
        snprintf(cause->text, sizeof cause->text, "%.*s", (int)strcspn(error->desc, "\n"),
                 error->desc);
    return 0;
}

static struct cause latest_cause(void)
{
    struct cause cause = {"no reason given"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
    return cause;
}

void h5_explain(rondo_status status, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    rondo_fail(status, "%s (HDF5: %s)", message, latest_cause().text);
}

hid_t h5_file_access(void)
{
    const hid_t access = h5_hold(H5Pcreate(H5P_FILE_ACCESS));
#if !H5_VERSION_GE(1, 12, 0) || H5_VERSION_GE(1, 12, 1) /* 1.12.0 alone lacks this */
    H5Pset_file_locking(access, false, true);
#endif
    return access;
}

static bool is_open_with_locks(struct cause cause)
{
    return strstr(cause.text, "locking") && strstr(cause.text, "don't match");
}

static bool is_too_new(struct cause cause)
{
    return strstr(cause.text, "bad version number") || strstr(cause.text, "superblock version");
}

static const char too_new[] =
    "is damaged, or needs a later HDF5 than this rondo was built with; if "
    "h5py wrote it, write it again without libver='latest'";

/* Follows HDF5's own failure to open the file. */
static rondo_status open_otherwise(const char *path, hid_t *file)
{
    const struct cause cause = latest_cause();
    struct sniffed found;
    TRY(sniff_file(path, &found));
    if (file_is_numpy(found.kind))
        return numpy_view_open(path, found.kind == FILE_NPZ, file);
    if (found.kind != FILE_HDF5)
        return sniff_refuse(path, "an HDF5 file", found);
    const char *why = "is damaged or cut off; copy or download it again";
    if (strstr(cause.text, "truncated"))
        why = "is cut off; copy or download it again";
    else if (strstr(cause.text, "open for write"))
        why = "is being written, or its writer died; wait for it, or run h5clear -s on it";
    else if (is_too_new(cause))
        why = too_new;
    else if (strstr(cause.text, " lock"))
        why = "cannot be locked; set HDF5_USE_FILE_LOCKING=FALSE";
    return REFUSE("%s %s (HDF5: %s)", path, why, cause.text);
}

rondo_status h5_open_file(const char *path, hid_t *file)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) /* HDF5 would wait on a pipe */
        return open_otherwise(path, file);
    filters_register();
    *file = h5_hold(H5Fopen(path, H5F_ACC_RDONLY, h5_file_access()));
    /* HDF5 lets a process open a file twice only with the same flags for locking, and the host
     * program may have it open with the default ones. */
    if (*file < 0 && is_open_with_locks(latest_cause()))
        *file = h5_hold(H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT));
    return *file < 0 ? open_otherwise(path, file) : RONDO_OK;
}

static rondo_status fail_to_follow(hid_t location, const char *file, const char *name)
{
    const struct cause cause = latest_cause();
    H5L_info_t link;
    if (H5Lget_info(location, name, &link, H5P_DEFAULT) < 0)
        return REFUSE("%s has no %s; %s lists what it holds", file, name,
                      io_has_extension(file, ".npz") ? "unzip -l" : "h5ls -r");
    char value[2 * PATH_MAX] = "";
    const char *target = NULL, *inside = NULL;
    if (link.type == H5L_TYPE_EXTERNAL && link.u.val_size < sizeof value &&
        H5Lget_val(location, name, value, sizeof value, H5P_DEFAULT) >= 0 &&
        H5Lunpack_elink_val(value, link.u.val_size, NULL, &target, &inside) >= 0)
        return REFUSE("%s:%s links to %s:%s, which is missing or damaged; put that file beside it",
                      file, name, target, inside);
    return REFUSE("%s:%s %s (HDF5: %s)", file, name,
                  link.type == H5L_TYPE_SOFT ? "is a link to nothing"
                  : is_too_new(cause)        ? too_new
                                             : "is damaged",
                  cause.text);
}

rondo_status h5_open_object(hid_t location, const char *file, const char *name, hid_t *object)
{
    const hid_t access = h5_hold(H5Pcreate(H5P_LINK_ACCESS));
    H5Pset_elink_fapl(access, h5_file_access());
    *object = h5_hold(H5Oopen(location, name, access));
    if (*object < 0) { /* the same for a linked file, of which HDF5 keeps the cause to itself */
        H5Pset_elink_fapl(access, h5_hold(H5Pcreate(H5P_FILE_ACCESS)));
        *object = h5_hold(H5Oopen(location, name, access));
    }
    return *object < 0 ? fail_to_follow(location, file, name)
                       : numpy_view_check(*object, file, name);
}

rondo_status h5_file_name(hid_t object, char **name)
{
    char path[PATH_MAX] = "";
    if (H5Fget_name(object, path, sizeof path) < 0)
        return H5_FAIL(RONDO_ERROR_INPUT, "cannot tell which file holds a dataset");
    return format_text(name, "%s", numpy_view_path(path));
}

bool h5_read_attribute(hid_t object, const char *name, hid_t type, void *value)
{
    const hid_t attribute = h5_hold(H5Aopen(object, name, H5P_DEFAULT));
    return H5Sget_simple_extent_npoints(h5_hold(H5Aget_space(attribute))) == 1 &&
           H5Aread(attribute, type, value) >= 0;
}

int64_t h5_integer_attribute(hid_t object, const char *name, int64_t fallback)
{
    int64_t value = 0;
    const bool read =
        H5Aexists(object, name) > 0 && h5_read_attribute(object, name, H5T_NATIVE_INT64, &value);
    return read ? value : fallback;
}
