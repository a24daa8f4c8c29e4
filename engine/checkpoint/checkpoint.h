/* A snapshot as an HDF5 file. docs/reference/formats.md defines the format. Nothing here touches a
 * device or another rank, so any thread may call it. */
#ifndef ENGINE_CHECKPOINT_CHECKPOINT_H
#define ENGINE_CHECKPOINT_CHECKPOINT_H

#include "engine/checkpoint/snapshot.h"

#include <rondo/model.h>

/* Replaces `path`, and refuses a snapshot that is not finite. `model` gives the mean and std, and
 * is NULL for a rondo_network. */
rondo_status checkpoint_write(const char *path, const struct parameters *parameters,
                              const rondo_model_info *model, const struct snapshot *snapshot);

/* The readers take a file that has passed checksum_verify. */

rondo_status checkpoint_read_record(const char *path, struct run_record *record);

/* Fails unless the run's images have this many channels. */
rondo_status checkpoint_read_normalization(const char *path, int64_t channels, float *mean,
                                           float *std);

/* Lays the file's tensors over a snapshot that was taken of these parameters. */
rondo_status checkpoint_read_tensors(const char *path, const struct parameters *parameters,
                                     struct snapshot *snapshot);

#endif
