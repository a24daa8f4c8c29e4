#include "cli/output/class_names.h"

#include "cli/output/format.h"
#include "util/file.h"
#include "util/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 16 << 20 };

static char *trim(char *text)
{
    text += strspn(text, " \t\r\n");
    for (size_t length = strlen(text); length > 0 && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text;
}

rondo_status class_names_load(const char *path, struct class_names *names)
{
    size_t bytes = 0;
    const rondo_status status = file_read_text(path, MOST_BYTES, &names->text, &bytes);
    if (status != RONDO_OK)
        return FAIL(status, "--class-names: %s", rondo_error_message());
    if (bytes >= MOST_BYTES || strlen(names->text) != bytes)
        return REFUSE("--class-names %s is not UTF-8 text of under 16 MiB, with one name a line",
                      path);
    char *rest = trim(names->text);
    size_t lines = 1;
    for (const char *letter = rest; *letter; letter++)
        lines += *letter == '\n';
    TRY(ALLOCATE(&names->items, (int64_t)lines));
    while (rest) {
        char *name = names->items[names->count++] = trim(strsep(&rest, "\n"));
        if (!*name)
            return REFUSE("--class-names %s: the name of class %" PRId64 " is an empty line", path,
                          names->count - 1);
    }
    return RONDO_OK;
}

void class_names_release(struct class_names *names)
{
    free(names->text);
    free(names->items);
}

struct shown_text show_class(const rondo_model_info *model, int64_t class)
{
    return show_text(model->class_names ? model->class_names[class]
                                        : format_short("%" PRId64, class).text);
}

struct shown_text show_sample(int64_t number, const char *name)
{
    return show_text(name ? name : format_short("%" PRId64, number).text);
}

json_t *class_name_json(const rondo_model_info *model, int64_t class)
{
    return model->class_names ? json_from_text(model->class_names[class]) : json_null();
}
