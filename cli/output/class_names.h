/* Class names, as --class-names gives them and as they are shown. */
#ifndef CLI_OUTPUT_CLASS_NAMES_H
#define CLI_OUTPUT_CLASS_NAMES_H

#include "cli/output/format.h"
#include "util/status.h"

#include <jansson.h>

#include <rondo/model.h>

struct class_names {
    char *text;
    char **items; /* into the text */
    int64_t count;
};

/* One name a line, without the spaces around it. Release the names also after a failure. */
rondo_status class_names_load(const char *path, struct class_names *names);
void class_names_release(struct class_names *names);

/* Its name, or else its number. */
struct shown_text show_class(const rondo_model_info *model, int64_t class);

/* Its file's name, which may be NULL, or else its number. */
struct shown_text show_sample(int64_t number, const char *name);

/* Its name, or else null. */
json_t *class_name_json(const rondo_model_info *model, int64_t class);

#endif
