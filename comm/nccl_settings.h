/* NCCL's settings, read from where it reads them. This needs neither NCCL nor a GPU. */
#ifndef COMM_NCCL_SETTINGS_H
#define COMM_NCCL_SETTINGS_H

/* The thread blocks that an all-reduce may take, each on an SM that backward then lacks. NCCL rates
 * a ring's block at 20 GB/s on an A100 and 36.7 on an H100 (src/graph/tuning.cc), so these sum
 * ResNet-50's gradients in about a millisecond. They are also one for each of a large host's
 * network adapters, and a whole number of the clusters of 4 that NCCL launches on sm_90. */
enum { NCCL_USUAL_BLOCKS = 8 };

/* NCCL_USUAL_BLOCKS, unless the user or the site has set bounds of their own. */
int nccl_most_blocks(void);

#endif
