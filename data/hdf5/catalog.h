/* What arrays a file holds. Everything here is for use in an HDF5 scope. */
#ifndef DATA_HDF5_CATALOG_H
#define DATA_HDF5_CATALOG_H

#include "data/axes.h"
#include "data/hdf5/h5.h"

enum array_kind { ARRAY_NUMBERS, ARRAY_TEXT, ARRAY_OTHER };

struct array {
    char *path; /* in its file, from the root */
    enum array_kind kind;
    int rank;
    int64_t dims[MAX_AXES];
    char type[24]; /* such as "uint8" or "big-endian float64" */
    bool matlab;   /* MATLAB wrote it, so its axes are reversed */
};

struct catalog {
    const char *file;
    hid_t root; /* the open file */
    struct array *arrays;
    int64_t count;
    bool listed;  /* the user named each of several arrays, in this order */
    char *broken; /* why the first link that leads nowhere does, or NULL */
};

/* Opens `file`, which stays open for the scope, with no arrays listed yet. */
rondo_status catalog_open(const char *file, struct catalog *catalog);

/* Lists the dataset at `path`, or all under the group there. An array with several names is listed
 * once, by the first. */
rondo_status catalog_add(struct catalog *catalog, const char *path);

void catalog_free(struct catalog *catalog);

/* NULL if that array is not listed. */
const struct array *catalog_find(const struct catalog *catalog, const char *path);

/* Text for messages: printf("%s", array_text(a).text) gives "/x (100x28x28 uint8)". */
struct array_text {
    char text[640];
};
struct array_text array_text(const struct array *array);

/* Some of a catalog's arrays. */
struct selection {
    const struct array **items;
    int64_t count;
};
rondo_status select_all(const struct catalog *catalog, struct selection *selection);
struct array_text selection_text(struct selection selection);

/* The elements of one item along the first axis, or INT64_MAX if there are more. */
int64_t array_row_elements(const struct array *array);

#endif
