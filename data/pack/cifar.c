/* CIFAR's binary files: records of a label, and then 32x32 planes of red, green and blue. CIFAR-100
 * puts a coarse label in front. The class names are in a text file beside them. */
#include "data/pack/source.h"

#include "core/scoped.h"
#include "data/classes.h"
#include "data/sniff.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIDE = 32, PIXEL_BYTES = SIDE * SIDE * 3, MAX_NAMES_BYTES = 1 << 20 };

static const struct edition {
    int label_bytes, classes;
    const char *names_file;
} cifar10 = {1, 10, "batches.meta.txt"}, cifar100 = {2, 100, "fine_label_names.txt"};

struct cifar_file {
    const char *path;
    int descriptor;
    int64_t records;
};

struct cifar_source {
    struct source base;
    const struct edition *edition;
    struct cifar_file *files;
    int64_t file_count;
};

static rondo_status read_record(const struct cifar_source *cifar, int64_t row, void *pixels,
                                int32_t *label)
{
    const struct cifar_file *file = cifar->files;
    for (; row >= file->records; file++)
        row -= file->records;
    const int64_t label_bytes = cifar->edition->label_bytes, bytes = label_bytes + PIXEL_BYTES;
    uint8_t record[2 + PIXEL_BYTES];
    TRY(io_read(file->descriptor, file->path, record, bytes, row * bytes));
    *label = record[label_bytes - 1];
    if (*label >= cifar->edition->classes)
        return REFUSE("%s, row %" PRId64
                      ": the label %d is not among the classes of CIFAR-%d, so the "
                      "file is damaged or not CIFAR's",
                      file->path, row, *label, cifar->edition->classes);
    convert_image(record + label_bytes, UINT8_NUMBERS, NULL, RONDO_LAYOUT_NCHW,
                  (struct image){cifar->base.shape, pixels});
    return RONDO_OK;
}

static rondo_status read_pixels(struct source *source, int64_t first, int64_t count, void *pixels,
                                int32_t *labels)
{
    for (int64_t i = 0; i < count; i++)
        TRY(read_record((struct cifar_source *)source, first + i,
                        (uint8_t *)pixels + i * PIXEL_BYTES, &labels[i]));
    return RONDO_OK;
}

static void close_cifar(struct source *source)
{
    struct cifar_source *cifar = (struct cifar_source *)source;
    for (int64_t i = 0; i < cifar->file_count; i++)
        close(cifar->files[i].descriptor);
    free(cifar->files);
}

static rondo_status add_file(struct cifar_source *cifar, const char *path)
{
    struct cifar_file *file = &cifar->files[cifar->file_count];
    struct stat status;
    TRY(io_open(path, &file->descriptor, &status));
    file->path = path;
    cifar->file_count++;
    if (!cifar->edition)
        cifar->edition = status.st_size % (1 + PIXEL_BYTES) == 0 ? &cifar10 : &cifar100;
    const int64_t bytes = cifar->edition->label_bytes + PIXEL_BYTES;
    file->records = status.st_size / bytes;
    cifar->base.samples += file->records;
    if (file->records > 0 && status.st_size % bytes == 0)
        return RONDO_OK;
    struct sniffed found;
    TRY(sniff_file(path, &found));
    if (!found.words)
        found.words =
            "cut off, or of another kind: its records are not all of 3,073 or 3,074 bytes";
    return sniff_refuse(path, "one of CIFAR's binary files", found);
}

static rondo_status parse_names(char *text, const char *path, struct cifar_source *cifar)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    struct names *names = &cifar->base.class_names;
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    char *rest = NULL;
    for (char *name = strtok_r(text, " \t\r\n", &rest); name;
         name = strtok_r(NULL, " \t\r\n", &rest)) {
        TRY(class_name_check(name, path));
        TRY(names_add(names, "%s", name));
    }
    if (names->count != cifar->edition->classes)
        return REFUSE("%s should hold %d class names of one word each, not %" PRId64
                      "; correct it or remove it",
                      path, cifar->edition->classes, names->count);
    return RONDO_OK;
}

static rondo_status read_names(struct cifar_source *cifar)
{
    const char *beside = cifar->files[0].path;
    SCOPED char *path = NULL;
    TRY(format_text(&path, "%.*s%s", (int)(io_base_name(beside) - beside), beside,
                    cifar->edition->names_file));
    if (access(path, F_OK) != 0)
        return RONDO_OK;
    SCOPED_BY(buffer_free) struct buffer text = {0};
    int64_t bytes = 0;
    TRY(io_read_file(path, MAX_NAMES_BYTES, &text, &bytes));
    return parse_names((char *)text.data, path, cifar);
}

static rondo_status open_cifar(const rondo_pack_options *options, struct source **source)
{
    struct cifar_source *cifar = NULL;
    TRY(ALLOCATE(&cifar, 1));
    *source = &cifar->base;
    cifar->base = (struct source){.sample_bytes = PIXEL_BYTES,
                                  .shape = {SIDE, SIDE, 3, RONDO_PIXEL_UINT8},
                                  .read_pixels = read_pixels,
                                  .close = close_cifar};
    TRY(ALLOCATE(&cifar->files, options->input_count));
    TRY(add_file(cifar, options->inputs[0]));
    for (int64_t i = 1; i < options->input_count; i++)
        TRY(add_file(cifar, options->inputs[i]));
    return read_names(cifar);
}

rondo_status source_open_cifar(const rondo_pack_options *options, rondo_group *group,
                               struct source **source)
{
    return rondo_group_agree(group, open_cifar(options, source));
}
