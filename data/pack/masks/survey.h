/* Finding all that a folder's masks hold, before any is packed. */
#ifndef DATA_PACK_MASKS_SURVEY_H
#define DATA_PACK_MASKS_SURVEY_H

#include "data/pack/masks/mask_file.h"
#include "data/pack/masks/pairs.h"

enum { MAX_CODES = 4096 };

/* Different codes, in rising order. Starts zeroed. */
struct code_set {
    int64_t count;
    struct code_entry {
        mask_code code;
        int64_t sample; /* the first that has it */
    } entries[MAX_CODES];
};

/* The code's place, or the one where it would go. */
int64_t code_set_place(const struct code_set *set, mask_code code);

/* Collective. Decodes every mask, and fails for the first that cannot hold classes. The result does
 * not depend on the ranks or threads. */
rondo_status masks_survey(const struct pairs *pairs, const rondo_pack_options *options,
                          rondo_group *group, struct code_set *codes);

#endif
