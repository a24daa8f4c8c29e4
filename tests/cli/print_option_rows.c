/* Prints "OFFSET BYTES NAME" for each field that the table of training options covers. Fails if a
 * row needs or excludes an option that does not exist. */
#include "engine/trainer/run_config.h"

#include <stdio.h>

static size_t field_bytes(rondo_option_kind kind)
{
    if (kind == RONDO_OPTION_SWITCH || kind == RONDO_OPTION_OFF_SWITCH)
        return sizeof(bool);
    return kind == RONDO_OPTION_CHOICE || kind == RONDO_OPTION_SET ? sizeof(int) : sizeof(int64_t);
}

int main(void)
{
    const rondo_option *option = NULL;
    for (int i = 0; (option = rondo_train_option(i)); i++) {
        printf("%zu %zu %s\n", option->offset, field_bytes(option->kind), option->name);
        if (option->kind == RONDO_OPTION_LIST)
            printf("%zu %zu %s\n", option->offset + sizeof(float *), sizeof(int64_t), option->name);
        char rival[64];
        snprintf(rival, sizeof rival, "--%s", option->excludes ? option->excludes : option->name);
        if (!option_of_line(rival) || (option->needs && !option_of_line(option->needs))) {
            fprintf(stderr, "the row of --%s names an option that does not exist\n", option->name);
            return 1;
        }
    }
    return 0;
}
