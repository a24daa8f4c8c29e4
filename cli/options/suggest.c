#include "cli/options/suggest.h"

#include "util/numeric.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { LONGEST = 32 };

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static int64_t edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int64_t cost[LONGEST + 1][LONGEST + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = min64(cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]),
                               min64(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                cost[i][j] = min64(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *name)
{
    const char *typed = suggestion->typed;
    const int typed_length = (int)strnlen(typed, LONGEST), length = (int)strnlen(name, LONGEST);
    const int distance = (int)edit_distance(typed, typed_length, name, length);
    const int64_t shared = min64(typed_length, length);
    const bool abbreviated = shared >= 3 && strncasecmp(typed, name, (size_t)shared) == 0;
    const bool near = distance <= (length + 1) / 3 || abbreviated;
    if (near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}
