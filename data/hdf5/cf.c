#include "data/hdf5/cf.h"

#include "util/numeric.h"

#include <float.h>
#include <strings.h>

/* What netCDF leaves in unwritten cells of a variable without a _FillValue. Bytes have such a value
 * too, but by netCDF's conventions all of theirs are valid. */
static double default_fill(struct number_type number)
{
    const bool is_signed = number.kind == NUMBER_SIGNED;
    if (number.kind == NUMBER_FLOAT)
        return 0x1.ep122;
    if (number.bytes == 2)
        return is_signed ? -32767 : 65535;
    if (number.bytes == 4)
        return is_signed ? -2147483647.0 : 4294967295.0;
    return number.bytes == 1 ? NAN : is_signed ? -0x1p63 : 0x1p64;
}

struct variable {
    hid_t dataset;
    struct number_type number; /* as stored */
    const char *name;
    struct cf *cf;
};

struct attribute {
    int count; /* 0 if there is none */
    bool floats;
    double values[MOST_MISSING_VALUES - 1];
};

static rondo_status read_attribute(const struct variable *variable, const char *name, int least,
                                   int most, struct attribute *attribute)
{
    *attribute = (struct attribute){0};
    if (H5Aexists(variable->dataset, name) <= 0)
        return RONDO_OK;
    const hid_t opened = h5_hold(H5Aopen(variable->dataset, name, H5P_DEFAULT));
    const hssize_t count = H5Sget_simple_extent_npoints(h5_hold(H5Aget_space(opened)));
    if (count < least || count > most || H5Aread(opened, H5T_NATIVE_DOUBLE, attribute->values) < 0)
        return REFUSE(
            "%s: its attribute %s is not %s%d number%s; correct it, or give --cf-attributes ignore",
            variable->name, name, least < most ? "up to " : "", most, most > 1 ? "s" : "");
    attribute->count = (int)count;
    attribute->floats = H5Tget_class(h5_hold(H5Aget_type(opened))) == H5T_FLOAT;
    return RONDO_OK;
}

static bool says_true(hid_t dataset, const char *name)
{
    if (H5Aexists(dataset, name) <= 0)
        return false;
    const hid_t attribute = h5_hold(H5Aopen(dataset, name, H5P_DEFAULT));
    const hid_t type = h5_hold(H5Aget_type(attribute));
    char fixed[16] = "", *varying = NULL;
    if (H5Tget_class(type) != H5T_STRING ||
        H5Sget_simple_extent_npoints(h5_hold(H5Aget_space(attribute))) != 1)
        return false;
    if (H5Tis_variable_str(type) > 0)
        H5Aread(attribute, type, &varying);
    else if (H5Tget_size(type) < sizeof fixed)
        H5Aread(attribute, type, fixed);
    const bool said = strcasecmp(varying ? varying : fixed, "true") == 0;
    H5free_memory(varying);
    return said;
}

/* An attribute should have the variable's type, but is often a double, or signed where the variable
 * only stands for unsigned numbers. */
static double as_stored(const struct variable *variable, double value)
{
    const struct number_type number = variable->number;
    if (number.kind == NUMBER_FLOAT)
        return number.bytes == 4 && fabs(value) <= FLT_MAX ? (float)value : value;
    return variable->cf->is_unsigned && value < 0 ? value + ldexp(1, 8 * number.bytes) : value;
}

static rondo_status read_scaling(const struct variable *variable)
{
    struct packing *packing = &variable->cf->packing;
    struct attribute scale, offset;
    TRY(read_attribute(variable, "scale_factor", 1, 1, &scale));
    TRY(read_attribute(variable, "add_offset", 1, 1, &offset));
    packing->scale = scale.count ? scale.values[0] : 1;
    packing->offset = offset.values[0];
    if (!isnormal(packing->scale) || !isfinite(packing->offset))
        return REFUSE("%s has scale_factor %g and add_offset %g, which leave no values; correct "
                      "them, or give --cf-attributes ignore",
                      variable->name, packing->scale, packing->offset);
    return RONDO_OK;
}

/* HDF5's own fill value counts only where it is netCDF's, since h5py's users choose 0 or 255 for it
 * with no thought of marking such pixels as missing. */
static void find_default_fill(const struct variable *variable, struct attribute *fill)
{
    const hid_t creation = h5_hold(H5Dget_create_plist(variable->dataset));
    H5D_fill_value_t defined = H5D_FILL_VALUE_UNDEFINED;
    double value = 0;
    if (H5Pfill_value_defined(creation, &defined) < 0 || defined != H5D_FILL_VALUE_USER_DEFINED ||
        H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &value) < 0)
        return;
    const double usual = default_fill(variable->number);
    if (value == usual || (variable->number.kind == NUMBER_FLOAT && fabs(value / usual - 1) < 1e-6))
        *fill = (struct attribute){.count = 1, .values = {value}};
}

static rondo_status read_missing(const struct variable *variable)
{
    struct packing *packing = &variable->cf->packing;
    struct attribute fill, missing;
    TRY(read_attribute(variable, "_FillValue", 1, 1, &fill));
    TRY(read_attribute(variable, "missing_value", 0, COUNT_OF(missing.values), &missing));
    if (fill.count == 0)
        find_default_fill(variable, &fill);
    for (int i = 0; i < fill.count + missing.count; i++)
        packing->missing[packing->missing_count++] =
            as_stored(variable, i < missing.count ? missing.values[i] : fill.values[0]);
    return RONDO_OK;
}

/* CF wants a range in the stored numbers. One given as floats for packed integers, as in NCEP's
 * reanalysis, is in the unpacked values. */
static void set_bound(const struct variable *variable, double value, bool floats, bool upper)
{
    struct packing *packing = &variable->cf->packing;
    if (floats && variable->number.kind != NUMBER_FLOAT && packing_scales(packing)) {
        value = nearbyint((value - packing->offset) / packing->scale);
        upper ^= packing->scale < 0;
    } else {
        value = as_stored(variable, value);
    }
    *(upper ? &packing->valid_max : &packing->valid_min) = value;
}

static rondo_status read_valid_range(const struct variable *variable)
{
    struct attribute range, least, most;
    TRY(read_attribute(variable, "valid_range", 2, 2, &range));
    TRY(read_attribute(variable, "valid_min", 1, 1, &least));
    TRY(read_attribute(variable, "valid_max", 1, 1, &most));
    /* The older way to say that bytes are unsigned. */
    const double top = range.count ? range.values[1] : most.values[0];
    variable->cf->is_unsigned |= variable->number.kind == NUMBER_SIGNED &&
                                 variable->number.bytes == 1 && !(range.floats || most.floats) &&
                                 top > INT8_MAX && range.values[0] >= 0 && least.values[0] >= 0;
    if (least.count)
        set_bound(variable, least.values[0], least.floats, false);
    if (most.count)
        set_bound(variable, most.values[0], most.floats, true);
    for (int i = 0; i < range.count; i++)
        set_bound(variable, range.values[i], range.floats, i == 1);
    const struct packing *packing = &variable->cf->packing;
    if (packing->valid_min > packing->valid_max)
        return REFUSE("%s has an empty valid_range; correct it, or give --cf-attributes ignore",
                      variable->name);
    return RONDO_OK;
}

rondo_status cf_read(hid_t dataset, struct number_type number, const char *name, struct cf *cf)
{
    *cf =
        (struct cf){.is_unsigned = number.kind == NUMBER_SIGNED && says_true(dataset, "_Unsigned"),
                    .packing = {.valid_min = -INFINITY, .valid_max = INFINITY}};
    const struct variable variable = {dataset, number, name, cf};
    TRY(read_scaling(&variable));
    TRY(read_valid_range(&variable));
    TRY(read_missing(&variable));
    const struct packing *packing = &cf->packing;
    const bool bytes = number.bytes == 1 && (number.kind == NUMBER_UNSIGNED || cf->is_unsigned);
    cf->packs = packing_scales(packing) || packing->missing_count > 0 ||
                packing->valid_min > (bytes ? 0 : -INFINITY) ||
                packing->valid_max < (bytes ? UINT8_MAX : INFINITY);
    return RONDO_OK;
}
