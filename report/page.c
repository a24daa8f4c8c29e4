#include "report/page.h"

#include "util/numeric.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

/* Charts place their parts in percent, so that they stretch while their text keeps its size. */
static const char *const style[] = {
    ":root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1b2028;--faint:#5b6472;"
    "--rule:#e0e3e8;--bad:#b42318;--c0:#2468c8;--c1:#d9650f;--c2:#b8439a;--c3:#12876a;"
    "--c4:#7a6ad8;--c5:#96760a;--c6:#1591ad;--c7:#c93b3b}",
    "@media(prefers-color-scheme:dark){:root{--page:#111419;--card:#1b2028;--ink:#e6e9ee;"
    "--faint:#9ba5b4;--rule:#323945;--bad:#ff9288;--c0:#6aa5f5;--c1:#f5a054;--c2:#e58ccd;"
    "--c3:#4cc7a4;--c4:#ab9ff5;--c5:#d9bc4e;--c6:#5ccbe3;--c7:#f57f7f}}",
    "body{max-width:1160px;margin:0 auto;padding:20px 14px;background:var(--page);"
    "color:var(--ink);font:15px/1.4 system-ui,sans-serif;overflow-wrap:anywhere}",
    "h1{font-size:24px;margin:0}h2{font-size:18px;margin:28px 0 4px}p{margin:4px 0}",
    "small,footer,.faint{color:var(--faint)}.bad{color:var(--bad)}",
    "footer{margin-top:20px;font-size:13px}summary{cursor:pointer;margin-top:12px}",
    ".tiles,.charts{display:grid;gap:12px;margin:12px 0}",
    ".tiles{grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}",
    ".charts,.wide{grid-template-columns:repeat(auto-fit,minmax(min(100%,400px),1fr))}",
    ".tiles>div,figure,.table{margin:0;padding:12px 14px;background:var(--card);"
    "border:1px solid var(--rule);border-radius:8px}",
    ".tiles b{display:block;font-size:26px;line-height:1.25}",
    "figcaption{font-weight:600}figcaption small{display:block;font-weight:400}",
    ".legend{display:flex;flex-wrap:wrap;gap:0 14px;margin-top:4px;font-size:13px}",
    ".legend svg{display:inline;width:18px;height:10px;margin-right:5px}",
    "figure{display:flex;flex-direction:column}",
    ".plot{height:200px;margin:auto 20px 40px 50px;padding-top:16px}",
    "svg{display:block;width:100%;overflow:visible}.plot>svg{height:100%}",
    "text{font-size:12px;fill:var(--faint)}",
    ".bar{display:flex;justify-content:space-between;gap:12px;margin:8px 0 2px;font-size:13px}",
    "text.share{fill:var(--card);font-weight:600;pointer-events:none}",
    ".middle{text-anchor:middle}.end{text-anchor:end}.grid{stroke:var(--rule)}",
    ".line{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round;"
    "vector-effect:non-scaling-stroke}.dashed{stroke-dasharray:5 4;stroke-width:1.5}",
    ".band{fill:currentColor;opacity:.18}rect{fill:currentColor}",
    "circle{fill:currentColor;stroke:currentColor;stroke-width:2}.hollow{fill:var(--card)}",
    ".table{margin:12px 0;overflow-x:auto}table{width:100%;border-collapse:collapse;"
    "font-size:14px;font-variant-numeric:tabular-nums;overflow-wrap:normal}",
    "th,td{padding:4px 16px 4px 0;text-align:left;vertical-align:top}",
    "th{color:var(--faint);font-weight:500;white-space:nowrap}"
    "tr+tr{border-top:1px solid var(--rule)}",
    ".number{white-space:nowrap}.facts th{width:11em}.facts td{overflow-wrap:anywhere}",
    ".dots{stroke-width:5;stroke-linecap:round;opacity:.55}",
    "figure .table{margin:6px 0 0;padding:0;border:0}.rows>figure{margin:12px 0}",
    ".matrix{overflow-x:auto;margin-top:6px}.matrix table{width:auto;font-size:12px}"
    ".matrix tr{border:0}.matrix th{padding:3px 6px;text-align:right;vertical-align:bottom}"
    ".matrix span{writing-mode:vertical-rl;rotate:180deg}",
    ".matrix td{padding:3px 5px;min-width:2em;text-align:right;white-space:nowrap;"
    "background:rgb(60 130 230/calc(var(--share)*.7))}",
    ".mistakes,.panels{display:grid;gap:12px;margin-top:8px;font-size:13px}.mistakes p{margin:0}",
    ".mistakes{grid-template-columns:repeat(auto-fill,minmax(160px,1fr))}",
    ".panels{grid-template-columns:repeat(auto-fit,minmax(200px,300px))}",
    "img{display:block;width:100%;image-rendering:pixelated}",
    ".legend i{display:inline-block;width:10px;height:10px;margin-right:5px;"
    "outline:1px solid var(--rule)}",
};

static void write_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        const char c = *text;
        if (c == '<' || c == '>' || c == '&' || c == '"' || c == '\'')
            fprintf(out, "&#%d;", c);
        else
            fputc((unsigned char)c < ' ' ? ' ' : c, out);
    }
}

void markup(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            fputc(*format, out);
        } else if (*format == 's') {
            write_escaped(out, va_arg(arguments, const char *));
        } else if (*format == 'd') {
            fprintf(out, "%d", va_arg(arguments, int));
        } else {
            fprintf(out, "%g", round(100 * va_arg(arguments, double)) / 100);
        }
    }
    va_end(arguments);
}

void page_begin(FILE *out, const char *title)
{
    markup(out,
           "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
           "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
           "<title>%s</title>\n<style>\n",
           title);
    for (int i = 0; i < COUNT_OF(style); i++)
        fprintf(out, "%s\n", style[i]);
    for (int color = 0; color < PAGE_COLORS; color++)
        markup(out, ".c%d{color:var(--c%d)}", color, color);
    markup(out, "\n</style>\n</head>\n<body>\n<h1>%s</h1>\n", title);
}

void page_end(FILE *out)
{
    markup(out, "<footer>Written by rondo %s</footer>\n</body>\n</html>\n", rondo_version());
}

void page_tile(FILE *out, const char *label, const char *value, const char *detail)
{
    markup(out, "<div><small>%s</small><b>%s</b><small>%s</small></div>\n", label, value, detail);
}

void table_begin(FILE *out, const char *const *headings)
{
    markup(out, "<div class=\"table\"><table>\n<tr>");
    for (; *headings; headings++)
        markup(out, "<th>%s</th>", *headings);
}

void table_number(FILE *out, double value, enum unit unit)
{
    markup(out, "<td class=\"number\">%s</td>", quantity(value, unit).text);
}

static void write_scalar(FILE *out, const json_t *value)
{
    char *text =
        json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    markup(out, "%s", json_is_string(value) ? json_string_value(value) : text ? text : "–");
    free(text);
}

void table_value(FILE *out, const json_t *value)
{
    markup(out, "<td>");
    if (!json_is_array(value))
        write_scalar(out, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        markup(out, "%s", i ? ", " : "");
        write_scalar(out, json_array_get(value, i));
    }
    markup(out, "</td>");
}

void table_end(FILE *out)
{
    markup(out, "\n</table></div>\n");
}

void page_facts(FILE *out, const char *title, json_t *object)
{
    if (json_object_size(object) == 0)
        return;
    markup(out, "<details><summary>%s</summary><div class=\"table facts\"><table>", title);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        markup(out, "\n<tr><th>%s</th>", json_object_iter_key(at));
        table_value(out, json_object_iter_value(at));
    }
    table_end(out);
    markup(out, "</details>\n");
}
