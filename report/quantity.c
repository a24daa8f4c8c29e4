#include "report/quantity.h"

#include <math.h>
#include <stdio.h>

static struct quantity with_suffix(double value, const char *suffix)
{
    struct quantity result;
    const long long whole = fabs(value) < 1e9 ? llround(value) : 0;
    if (whole >= 1000000)
        snprintf(result.text, sizeof result.text, "%lld,%03lld,%03lld%s", whole / 1000000,
                 whole / 1000 % 1000, whole % 1000, suffix);
    else if (whole >= 1000)
        snprintf(result.text, sizeof result.text, "%lld,%03lld%s", whole / 1000, whole % 1000,
                 suffix);
    else
        snprintf(result.text, sizeof result.text, "%.3g%s", value + 0.0, suffix);
    return result;
}

static struct quantity in_percent(double fraction)
{
    struct quantity result;
    snprintf(result.text, sizeof result.text, "%.4g%%", round(1000 * fraction) / 10 + 0.0);
    return result;
}

static struct quantity in_bytes(double bytes)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB"};
    int unit = 0;
    while (unit < 4 && bytes >= ldexp(1, 10 * (unit + 1)))
        unit++;
    return with_suffix(ldexp(bytes, -10 * unit), units[unit]);
}

static struct quantity in_seconds(double seconds)
{
    if (seconds == 0)
        return with_suffix(0, "");
    if (fabs(seconds) < 0.9995e-3)
        return with_suffix(1e6 * seconds, " µs");
    return fabs(seconds) < 0.9995 ? with_suffix(1e3 * seconds, " ms") : with_suffix(seconds, " s");
}

struct quantity quantity(double value, enum unit unit)
{
    if (!(fabs(value) < 1e100))
        return (struct quantity){"–"};
    switch (unit) {
    case UNIT_PERCENT:
        return in_percent(value);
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

struct quantity brief_quantity(double value, enum unit unit)
{
    if ((unit != UNIT_NUMBER && unit != UNIT_COUNT) || !(value >= 1e4 && value < 1e9))
        return quantity(value, unit);
    return value < 1e6 ? with_suffix(value / 1e3, "k") : with_suffix(value / 1e6, "M");
}

double member_number(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_number(member) ? json_number_value(member) : NAN;
}

const char *member_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
