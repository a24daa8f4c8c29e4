#include "cli/output/placement.h"

#include "cli/output/console.h"
#include "cli/output/format.h"

#include <stdio.h>
#include <string.h>

enum { MOST_ROWS = 16 };

struct row {
    char ranks[32], hosts[160];
    const char *device;
    int threads, cores;
};

/* "cuda:3 NVIDIA H100" without its number. */
static const char *device_model(const rondo_placement *placement)
{
    const char *space = strchr(placement->device, ' ');
    return space && strncmp(placement->device, "cuda:", 5) == 0 ? space + 1 : placement->device;
}

static bool alike(const rondo_placement *a, const rondo_placement *b)
{
    return strcmp(device_model(a), device_model(b)) == 0 && a->threads == b->threads &&
           a->cores == b->cores;
}

static struct row make_row(const rondo_placement *placements, int first, int last)
{
    const rondo_placement *placement = &placements[first];
    struct row row = {.device = first == last ? placement->device : device_model(placement),
                      .threads = placement->threads,
                      .cores = placement->cores};
    snprintf(row.ranks, sizeof row.ranks, first == last ? "%d" : "%d-%d", first, last);
    const bool one_host = strcmp(placement->host, placements[last].host) == 0;
    snprintf(row.hosts, sizeof row.hosts, one_host ? "%s" : "%s .. %s", placement->host,
             placements[last].host);
    return row;
}

void print_placements(const rondo_placement *placements, int ranks)
{
    struct row rows[MOST_ROWS];
    int count = 0, next = 0, widths[] = {sizeof "rank" - 1, sizeof "host" - 1, sizeof "device" - 1};
    for (; next < ranks && count < MOST_ROWS; count++) {
        const int first = next++;
        while (ranks > MOST_ROWS && next < ranks && alike(&placements[first], &placements[next]))
            next++;
        rows[count] = make_row(placements, first, next - 1);
        widths[0] = widest(widths[0], rows[count].ranks);
        widths[1] = widest(widths[1], rows[count].hosts);
        widths[2] = widest(widths[2], rows[count].device);
    }
    print_note("%-*s  %-*s  %-*s  threads  cores", widths[0], "rank", widths[1], "host", widths[2],
               "device");
    for (const struct row *row = rows; row < rows + count; row++)
        print_note("%-*s  %-*s  %-*s  %7d  %5d", widths[0], row->ranks, widths[1], row->hosts,
                   widths[2], row->device, row->threads, row->cores);
    if (next < ranks)
        print_note("and %d more ranks", ranks - next);
}
