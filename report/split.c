#include "report/split.h"

#include <math.h>

static const char *const keys[SPLIT_PARTS] = {"compute", "communication", "waiting", "input",
                                              "optimizer"};
static const char *const names[SPLIT_PARTS] = {
    "compute", "exposed communication", "waiting for a slower rank", "input wait", "optimiser"};

/* Of the chart's width: what a percentage needs on the narrowest screen. */
static const double label_width = 0.11;

bool split_read(const json_t *owner, double seconds[SPLIT_PARTS])
{
    const json_t *split = json_object_get(owner, "split");
    for (int i = 0; i < SPLIT_PARTS; i++)
        seconds[i] = fmax(member_number(split, keys[i]), 0);
    return json_is_object(split);
}

void bars_begin(FILE *out, const char *title, const char *note)
{
    figure_begin(out, title, note);
    for (int i = 0; i < SPLIT_PARTS; i++)
        markup(out, "<span><svg><rect class=\"c%d\" width=\"18\" height=\"10\"/></svg>%s</span>",
               i % PAGE_COLORS, names[i]);
    figure_end_legend(out);
}

void bars_add(FILE *out, const char *name, const double *parts, double length)
{
    double sum = 0;
    for (int i = 0; i < SPLIT_PARTS; i++)
        sum += fmax(parts[i], 0);
    if (!(sum > 0 && isfinite(sum) && length > 0))
        return;
    markup(out,
           "<p class=\"bar\"><span>%s</span><span class=\"faint number\">%s</span></p>"
           "<svg role=\"img\" aria-label=\"%s\" height=\"20\">\n",
           name, quantity(sum, UNIT_SECONDS).text, name);
    double left = 0;
    for (int i = 0; i < SPLIT_PARTS; i++) {
        const double share = fmax(parts[i], 0) / sum, width = share * fmin(length, 1);
        markup(out,
               "<rect class=\"c%d\" x=\"%f%%\" width=\"%f%%\" height=\"20\">"
               "<title>%s: %s, %s</title></rect>\n",
               i % PAGE_COLORS, 100 * left, 100 * width, names[i],
               quantity(parts[i], UNIT_SECONDS).text, quantity(share, UNIT_PERCENT).text);
        if (width >= label_width)
            markup(out, "<text class=\"share middle\" x=\"%f%%\" y=\"14\">%d%%</text>\n",
                   100 * (left + width / 2), (int)lround(100 * share));
        left += width;
    }
    markup(out, "</svg>\n");
}
