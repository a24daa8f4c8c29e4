/* Axes, lines and bars: where they put a value. */
#include "report/split.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <math.h>
#include <stdlib.h>

static char *page;
static size_t page_size;
static FILE *out;

static void open_page(void)
{
    out = open_memstream(&page, &page_size);
}

static void close_page(void)
{
    fclose(out);
    free(page);
}

static const char *written(void)
{
    fflush(out);
    return page;
}

START_TEST(numbers_read_as_people_write_them)
{
    static const struct {
        double value;
        enum unit unit;
        const char *text;
    } cases[] = {
        {0.031249, UNIT_NUMBER, "0.0312"},  {999.7, UNIT_NUMBER, "1,000"},
        {1281167, UNIT_COUNT, "1,281,167"}, {-0.0, UNIT_NUMBER, "0"},
        {NAN, UNIT_PERCENT, "–"},           {1.00549, UNIT_PERCENT, "100.5%"},
        {1.934, UNIT_FACTOR, "1.93×"},      {3.1e-4, UNIT_SECONDS, "310 µs"},
        {0.99999, UNIT_SECONDS, "1 s"},     {65536, UNIT_BYTES, "64 KiB"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const struct short_text shown = quantity(cases[i].value, cases[i].unit);
        ck_assert_str_eq(shown.text, cases[i].text);
    }
}
END_TEST

static double random_size(unsigned *seed, int decades)
{
    return pow(10, decades * (2.0 * rand_r(seed) / RAND_MAX - 1));
}

START_TEST(any_range_gets_a_few_distinct_ticks_that_enclose_it)
{
    unsigned seed = 7;
    for (int trial = 0; trial < 20000; trial++) {
        const struct axis axis = {.log = trial % 2, .from_zero = trial % 3 == 0};
        const double low = random_size(&seed, trial % 5 ? 4 : 60);
        const double high = trial % 7 ? low * (1 + random_size(&seed, 17)) : low;
        const struct ruler ruler = ruler_make(&axis, low, high, true);
        bool sound = ruler.tick_count >= 2 && ruler.tick_count <= 9 &&
                     ruler.low <= low * (1 + 1e-8) && ruler.high >= high * (1 - 1e-8) &&
                     ruler_place(&ruler, ruler.low) == 0 && ruler_place(&ruler, ruler.high) == 1;
        for (int i = 1; i < ruler.tick_count; i++)
            sound &= strcmp(brief_quantity(ruler.ticks[i], axis.unit).text,
                            brief_quantity(ruler.ticks[i - 1], axis.unit).text) != 0;
        if (!sound)
            ck_abort_msg("trial %d: %.17g to %.17g", trial, low, high);
    }
}
END_TEST

START_TEST(a_line_goes_through_its_points_and_breaks_at_nan)
{
    struct chart chart = {.title = "t", .x = {"x", .from_zero = true}, .y = {.log = true}};
    chart_add_series(&chart, 0, "line");
    static const double values[] = {1, 10, NAN, 100, 10000};
    for (int i = 0; i < COUNT_OF(values); i++)
        chart_add_point(&chart, (struct chart_point){.x = i, .y = values[i]});
    ck_ok(chart_write(out, &chart));
    ck_contains(written(), "d=\"M0 4000 1000 3000\"");
    ck_contains(written(), "d=\"M3000 2000 4000 0\"");
    ck_contains(written(), "cx=\"75%\" cy=\"50%\"");
    ck_assert(!strstr(written(), "nan"));
}
END_TEST

START_TEST(a_chart_with_no_measurement_is_left_out)
{
    struct chart chart = {.title = "t", .x = {"x"}};
    chart_add_series(&chart, COLOR_FAINT, "ideal")->guide = true;
    chart_add_point(&chart, (struct chart_point){.x = 1, .y = 1});
    chart_add_series(&chart, 0, "line");
    chart_add_point(&chart, (struct chart_point){.x = 1, .y = INFINITY});
    ck_ok(chart_write(out, &chart));
    ck_assert_str_eq(written(), "");
}
END_TEST

START_TEST(a_bar_is_shared_out_among_its_parts)
{
    bars_add(out, "<i>", (double[SPLIT_PARTS]){0.003, NAN, 0.001}, 0.5);
    ck_contains(written(), "&#60;i&#62;");
    ck_contains(written(), ">4 ms<");
    ck_contains(written(), "class=\"c0\" x=\"0%\" width=\"37.5%\"");
    ck_contains(written(), "class=\"c2\" x=\"37.5%\" width=\"12.5%\"");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("charts");
    TCase *tests = test_case(suite, "charts");
    tcase_add_checked_fixture(tests, open_page, close_page);
    tcase_add_test(tests, numbers_read_as_people_write_them);
    tcase_add_test(tests, any_range_gets_a_few_distinct_ticks_that_enclose_it);
    tcase_add_test(tests, a_line_goes_through_its_points_and_breaks_at_nan);
    tcase_add_test(tests, a_chart_with_no_measurement_is_left_out);
    tcase_add_test(tests, a_bar_is_shared_out_among_its_parts);
    return suite;
}
