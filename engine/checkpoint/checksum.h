/* A checkpoint's length and checksum, kept in the user block that HDF5 allows before a file. They
 * cover HDF5's own structures too, so the library never has to parse a damaged file. */
#ifndef ENGINE_CHECKPOINT_CHECKSUM_H
#define ENGINE_CHECKPOINT_CHECKSUM_H

#include "util/status.h"

/* Replaces `path` with the checksum header and then these bytes. */
rondo_status checksum_write(const char *path, const void *bytes, int64_t count);

/* Reads the whole file. Sets *damage to what is wrong with it, such as "is cut off", or to NULL.
 * Fails only if it cannot be read, which says nothing of its content. */
rondo_status checksum_verify(const char *path, const char **damage);

#endif
