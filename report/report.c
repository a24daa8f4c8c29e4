#include "report/report.h"

#include "util/file.h"

#include <locale.h>

const struct result_kind result_kinds[] = {
    {"run", "Training", NULL, write_runs},
    {"scaling", "Scaling", "points", write_sweeps},
    {"allreduce", "All-reduce", "sizes", write_allreduces},
    {"latency", "Inference by batch size", "points", write_latencies},
    {"load", "Serving under load", "points", write_loads},
    {0},
};

struct contents {
    const struct result *results;
    int count;
};

static rondo_status write_section(FILE *out, const struct contents *contents,
                                  const struct result_kind *kind)
{
    struct result chosen[MOST_RESULTS];
    int count = 0;
    for (int i = 0; i < contents->count; i++) {
        if (contents->results[i].kind == kind)
            chosen[count++] = contents->results[i];
    }
    if (count > 0 && count < contents->count)
        markup(out, "<h2>%s</h2>\n", kind->heading);
    return count > 0 ? kind->write(out, chosen, count) : RONDO_OK;
}

static rondo_status write_page(FILE *out, const void *content)
{
    const struct contents *contents = content;
    const struct result *first = contents->results;
    bool alike = true;
    for (int i = 0; i < contents->count; i++)
        alike &= contents->results[i].kind == first->kind;

    const char *heading = alike ? first->kind->heading : "Report";
    const struct short_text title = contents->count == 1
                                        ? format_short("%s: %s", heading, first->name)
                                        : format_short("%s: %d results", heading, contents->count);
    page_begin(out, title.text);
    for (const struct result_kind *kind = result_kinds; kind->name; kind++)
        TRY(write_section(out, contents, kind));
    page_end(out);
    return RONDO_OK;
}

/* SVG needs decimal points, whatever locale the calling program has set. */
rondo_status report_write(const struct result *results, int count, const char *path)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return FAIL(RONDO_ERROR_MEMORY, "out of memory for %s", path);
    locale_t before = uselocale(plain);
    const rondo_status status = file_replace(path, write_page, &(struct contents){results, count});
    uselocale(before);
    freelocale(plain);
    return status;
}
