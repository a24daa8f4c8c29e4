/* The ground rules for calling HDF5: one thread at a time, since many builds are not thread-safe;
 * no printing; no file locks, which some cluster file systems refuse; and no leaked identifiers. */
#ifndef DATA_HDF5_H5_H
#define DATA_HDF5_H5_H

#include "util/status.h"

#include <hdf5.h>

/* Evaluates `call`, which gives a status, with the right to call HDF5. Scopes nest. */
#define H5_SCOPE(call) (h5_enter(), h5_leave(call))
void h5_enter(void);
rondo_status h5_leave(rondo_status status);

/* Whether the host program may call HDF5 while one of rondo's threads does. */
bool h5_is_thread_safe(void);

/* The rest is for use inside a scope. */

/* Returns `id`, which is closed when the innermost scope ends. Failures pass through. */
hid_t h5_hold(hid_t id);

/* Fails with `status`, and a message that ends in why the latest HDF5 call failed. */
#define H5_FAIL(status, ...) (h5_explain(status, __VA_ARGS__), (status))
void h5_explain(rondo_status status, const char *format, ...) RONDO_PRINTF(2);

/* A property list for opening files without locks. It is held. */
hid_t h5_file_access(void);

/* Opens an HDF5 or NumPy file for reading, or says what it is instead. The identifier is held. */
rondo_status h5_open_file(const char *path, hid_t *file);

/* Opens a group or dataset, following links into other files. The identifier is held. `file` is
 * the path for messages. */
rondo_status h5_open_object(hid_t location, const char *file, const char *name, hid_t *object);

/* The file in which an object really lives, to be released with free. */
rondo_status h5_file_name(hid_t object, char **name);

/* Whether there is such an attribute, of one value that could be read as `type`. */
bool h5_read_attribute(hid_t object, const char *name, hid_t type, void *value);

/* An integer attribute, or `fallback` if there is none. */
int64_t h5_integer_attribute(hid_t object, const char *name, int64_t fallback);

#endif
