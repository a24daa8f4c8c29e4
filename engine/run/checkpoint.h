/* A snapshot as an HDF5 file. docs/checkpoints.md defines the format. Nothing here touches a device
 * or another rank, so any thread may call it. */
#ifndef ENGINE_RUN_CHECKPOINT_H
#define ENGINE_RUN_CHECKPOINT_H

#include "engine/run/snapshot.h"

/* Replaces `path`. Refuses a snapshot that is not finite. */
rondo_status checkpoint_write(const char *path, const rondo_model *model,
                              const struct snapshot *snapshot);

/* The readers take a file that has passed checksum_verify. */

rondo_status checkpoint_read_record(const char *path, struct run_record *record);

/* Fails unless the run's images have this many channels. */
rondo_status checkpoint_read_normalization(const char *path, int64_t channels, float *mean,
                                           float *std);

/* Lays the file's tensors over a snapshot that was taken of this model's trainer. */
rondo_status checkpoint_read_tensors(const char *path, const rondo_model *model,
                                     struct snapshot *snapshot);

#endif
