#include "report/quantity.h"

#include <math.h>

static struct short_text with_suffix(double value, const char *suffix)
{
    const int64_t whole = fabs(value) < 1e9 ? llround(value) : 0;
    return whole >= 1000 ? format_short("%s%s", format_count(whole).text, suffix)
                         : format_short("%.3g%s", value + 0.0, suffix);
}

static struct short_text in_bytes(double bytes)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB"};
    int unit = 0;
    while (unit < 4 && bytes >= ldexp(1, 10 * (unit + 1)))
        unit++;
    return with_suffix(ldexp(bytes, -10 * unit), units[unit]);
}

static struct short_text in_seconds(double seconds)
{
    if (seconds == 0)
        return with_suffix(0, "");
    if (fabs(seconds) < 0.9995e-3)
        return with_suffix(1e6 * seconds, " µs");
    return fabs(seconds) < 0.9995 ? with_suffix(1e3 * seconds, " ms") : with_suffix(seconds, " s");
}

struct short_text quantity(double value, enum unit unit)
{
    if (!(fabs(value) < 1e100))
        return (struct short_text){"–"};
    switch (unit) {
    case UNIT_PERCENT:
        return format_short("%.4g%%", round(1000 * value) / 10 + 0.0);
    case UNIT_FACTOR:
        return with_suffix(value, "×");
    case UNIT_SECONDS:
        return in_seconds(value);
    case UNIT_BYTES:
        return in_bytes(value);
    default:
        return with_suffix(value, "");
    }
}

struct short_text brief_quantity(double value, enum unit unit)
{
    if ((unit != UNIT_NUMBER && unit != UNIT_COUNT) || !(value >= 1e4 && value < 1e9))
        return quantity(value, unit);
    return value < 1e6 ? with_suffix(value / 1e3, "k") : with_suffix(value / 1e6, "M");
}
