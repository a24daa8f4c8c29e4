/* What a shard stores for each code of a folder's masks. */
#ifndef DATA_PACK_MASKS_LEGEND_H
#define DATA_PACK_MASKS_LEGEND_H

#include "data/pack/masks/survey.h"

struct legend {
    struct code_set codes;
    uint16_t values[MAX_CODES]; /* of those */
    bool colours;               /* the values are places among the names, such as "#ff0000" */
};

/* Gives the codes their values, and adds the names of colours. Fails, naming a file, for a value
 * outside the classes that the options give. Only the rank that `tells` logs. */
rondo_status legend_settle(struct legend *legend, const struct pairs *pairs,
                           const rondo_pack_options *options, bool tells, struct names *names);

#endif
