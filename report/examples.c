/* What a run's latest evaluation found, from its evaluation.json. Nothing in that has been checked,
 * so every list is cut to its limit here. */
#include "report/report.h"
#include "util/numeric.h"

#include <math.h>

enum { MOST_ITEMS = 32, MOST_POINTS = 1000, MOST_PICTURE_BYTES = 1 << 19 };

static size_t count_of(const json_t *list)
{
    return (size_t)min64(MOST_ITEMS, (int64_t)json_array_size(list));
}

static const char *text_at(const json_t *list, size_t index)
{
    const char *text = json_string_value(json_array_get(list, index));
    return text ? text : "";
}

static void write_confusion_row(FILE *out, const json_t *row, size_t classes)
{
    double sum = 0;
    for (size_t k = 0; k < classes; k++)
        sum += json_number_value(json_array_get(row, k));
    for (size_t k = 0; k < classes; k++) {
        const double count = json_number_value(json_array_get(row, k));
        const double share = count > 0 && count <= sum ? count / sum : 0;
        markup(out, "<td style=\"--share:%f\" title=\"%s\">%s</td>", sqrt(share),
               quantity(share, UNIT_PERCENT).text,
               count > 0 ? brief_quantity(count, UNIT_COUNT).text : "");
    }
}

static void write_confusion(FILE *out, const json_t *evaluation)
{
    const json_t *names = json_object_get(evaluation, "names");
    const json_t *rows = json_object_get(evaluation, "confusion");
    const size_t classes = count_of(rows);
    if (classes == 0)
        return;
    const struct short_text note =
        format_short("Counts of %s: a row is a true class, and a column a predicted one",
                     member_text(evaluation, "unit"));
    figure_begin(out, "Confusion matrix", note.text);
    figure_end_legend(out);
    markup(out, "<div class=\"matrix\"><table>\n<tr><th></th>");
    for (size_t k = 0; k < classes; k++)
        markup(out, "<th><span>%s</span></th>", text_at(names, k));
    for (size_t k = 0; k < classes; k++) {
        markup(out, "\n<tr><th>%s</th>", text_at(names, k));
        write_confusion_row(out, json_array_get(rows, k), classes);
    }
    table_end(out);
    figure_end(out);
}

static void write_classes(FILE *out, const json_t *evaluation)
{
    const json_t *classes = json_object_get(evaluation, "classes");
    const bool pixels = member_is(evaluation, "unit", "pixels");
    if (count_of(classes) == 0)
        return;
    figure_begin(out, "Classes", "The weakest first");
    figure_end_legend(out);
    table_begin(out,
                (const char *[]){"class", member_text(evaluation, "unit"), "recall", "precision",
                                 pixels ? "Dice" : "F1", pixels ? "IoU" : NULL, NULL});
    for (size_t i = 0; i < count_of(classes); i++) {
        const json_t *own = json_array_get(classes, i);
        const double labelled = member_number(own, "labelled");
        const double predicted = member_number(own, "predicted");
        const double correct = member_number(own, "correct");
        markup(out, "\n<tr><td>%s</td>", member_text(own, "name"));
        table_number(out, labelled, UNIT_COUNT);
        table_number(out, correct / labelled, UNIT_PERCENT);
        table_number(out, correct / predicted, UNIT_PERCENT);
        table_number(out, 2 * correct / (labelled + predicted), UNIT_PERCENT);
        if (pixels)
            table_number(out, correct / (labelled + predicted - correct), UNIT_PERCENT);
    }
    table_end(out);
    figure_end(out);
}

static rondo_status write_scatter(FILE *out, const json_t *scatter, const char *unit)
{
    const json_t *points = json_object_get(scatter, "points");
    const int64_t count = min64(MOST_POINTS, (int64_t)json_array_size(points) / 2);
    const struct short_text title =
        format_short("Predicted against true: %s", member_text(scatter, "name"));
    const struct short_text note =
        format_short("%s %s", quantity((double)count, UNIT_COUNT).text, unit);
    struct chart chart = {.title = title.text, .note = note.text, .x.label = "true"};
    double low = INFINITY, high = -INFINITY;
    chart_add_series(&chart, 0, "%s", "")->dots = true;
    for (size_t i = 0; i < (size_t)count; i++) {
        const double truth = json_number_value(json_array_get(points, 2 * i));
        chart_add_point(&chart,
                        (struct chart_point){
                            .x = truth, .y = json_number_value(json_array_get(points, 2 * i + 1))});
        low = fmin(low, truth);
        high = fmax(high, truth);
    }
    struct chart_series *diagonal = chart_add_series(&chart, COLOR_FAINT, "exact");
    diagonal->dashed = diagonal->guide = true;
    chart_add_point(&chart, (struct chart_point){.x = low, .y = low});
    chart_add_point(&chart, (struct chart_point){.x = high, .y = high});
    return chart_write(out, &chart);
}

static void write_picture(FILE *out, const json_t *owner, const char *words)
{
    const char *png = member_text(owner, "png");
    if (*png && strlen(png) <= MOST_PICTURE_BYTES)
        markup(out, "<img alt=\"%s\" src=\"data:image/png;base64,%s\">", words, png);
}

static void write_mistakes(FILE *out, const json_t *mistakes)
{
    if (count_of(mistakes) == 0)
        return;
    figure_begin(out, "The worst mistakes", "By their loss");
    figure_end_legend(out);
    markup(out, "<div class=\"mistakes\">\n");
    for (size_t i = 0; i < count_of(mistakes); i++) {
        const json_t *own = json_array_get(mistakes, i);
        markup(out, "<div>");
        write_picture(out, own, member_text(own, "sample"));
        markup(out, "<small>%s</small><p>%s</p><p class=\"bad\">%s</p></div>\n",
               member_text(own, "sample"), member_text(own, "true"), member_text(own, "predicted"));
    }
    markup(out, "</div>");
    figure_end(out);
}

static void write_preview(FILE *out, const json_t *preview, const json_t *legend)
{
    const json_t *panels = json_object_get(preview, "panels");
    figure_begin(out, member_text(preview, "sample"), member_text(preview, "note"));
    for (size_t i = 0; i < count_of(legend); i++) {
        const json_t *entry = json_array_get(legend, i), *color = json_object_get(entry, "color");
        markup(out, "<span><i style=\"background:rgb(%d,%d,%d)\"></i>%s</span>",
               (int)json_integer_value(json_array_get(color, 0)),
               (int)json_integer_value(json_array_get(color, 1)),
               (int)json_integer_value(json_array_get(color, 2)), member_text(entry, "name"));
    }
    figure_end_legend(out);
    markup(out, "<div class=\"panels\">\n");
    for (size_t i = 0; i < count_of(panels); i++) {
        const char *title = member_text(json_array_get(panels, i), "title");
        markup(out, "<div>");
        write_picture(out, json_array_get(panels, i), title);
        markup(out, "<small>%s</small></div>\n", title);
    }
    markup(out, "</div>");
    figure_end(out);
}

rondo_status write_examples(FILE *out, const json_t *evaluation)
{
    if (member_number(evaluation, "format") != EVALUATION_FORMAT)
        return RONDO_OK;
    markup(out, "<h2>Validation after epoch %s</h2>\n<div class=\"charts\">\n",
           quantity(member_number(evaluation, "epoch"), UNIT_COUNT).text);
    write_confusion(out, evaluation);
    write_classes(out, evaluation);
    const json_t *scatters = json_object_get(evaluation, "scatters");
    for (size_t i = 0; i < count_of(scatters); i++)
        TRY(write_scatter(out, json_array_get(scatters, i), member_text(evaluation, "unit")));
    markup(out, "</div>\n<div class=\"rows\">\n");
    write_mistakes(out, json_object_get(evaluation, "mistakes"));
    const json_t *previews = json_object_get(evaluation, "previews");
    for (size_t i = 0; i < count_of(previews); i++)
        write_preview(out, json_array_get(previews, i), json_object_get(evaluation, "legend"));
    markup(out, "</div>\n");
    return RONDO_OK;
}
