/* Remembers kernel choices, in this process and in $XDG_CACHE_HOME/rondo/kernels-VERSION/MODEL/JOB.
 *
 * Each choice is a file of its own that is replaced whole, so any number of ranks and jobs can
 * share the folder with no lock. A cache is never a reason to fail: what cannot be read is chosen
 * again. */
#ifndef LAYERS_CONV_CUDA_CHOICE_CACHE_H
#define LAYERS_CONV_CUDA_CHOICE_CACHE_H

struct choice_key {
    char model[96]; /* the GPU's */
    char job[240];  /* fit to be a file's name */
};

struct choice {
    char text[32];
};

/* Empty if nothing is known. A damaged file may give any text, so look it up before using it. */
struct choice choice_recall(const struct choice_key *key);

void choice_remember(const struct choice_key *key, const char *name);

#endif
