#include "report/chart.h"

#include <math.h>

/* Of the chart's width: what a percentage needs on the narrowest screen. */
static const double label_width = 0.11;

void bars_begin(FILE *out, const struct bars *bars)
{
    figure_begin(out, bars->title, bars->note);
    for (int i = 0; i < bars->part_count; i++)
        markup(out, "<span><svg><rect class=\"c%d\" width=\"18\" height=\"10\"/></svg>%s</span>",
               i % PAGE_COLORS, bars->part_names[i]);
    figure_end_legend(out);
}

void bars_add(FILE *out, const struct bars *bars, const char *name, const double *parts,
              double length)
{
    double sum = 0;
    for (int i = 0; i < bars->part_count; i++)
        sum += fmax(parts[i], 0);
    if (!(sum > 0 && isfinite(sum) && length > 0))
        return;
    markup(out,
           "<p class=\"bar\"><span>%s</span><span class=\"faint number\">%s</span></p>"
           "<svg role=\"img\" aria-label=\"%s\" height=\"20\">\n",
           name, quantity(sum, bars->unit).text, name);
    double left = 0;
    for (int i = 0; i < bars->part_count; i++) {
        const double share = fmax(parts[i], 0) / sum, width = share * fmin(length, 1);
        markup(out,
               "<rect class=\"c%d\" x=\"%f%%\" width=\"%f%%\" height=\"20\">"
               "<title>%s: %s, %s</title></rect>\n",
               i % PAGE_COLORS, 100 * left, 100 * width, bars->part_names[i],
               quantity(parts[i], bars->unit).text, quantity(share, UNIT_PERCENT).text);
        if (width >= label_width)
            markup(out, "<text class=\"share middle\" x=\"%f%%\" y=\"14\">%d%%</text>\n",
                   100 * (left + width / 2), (int)lround(100 * share));
        left += width;
    }
    markup(out, "</svg>\n");
}
