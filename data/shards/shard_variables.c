/* Examining a file whose samples are read by region. */
#include "data/shards/shard_scan.h"

#include "data/hdf5/discover_dense.h"
#include "data/hdf5/labels.h"
#include "data/hdf5/name_hints.h"

#include <inttypes.h>

enum {
    MOST_VARIABLES = 1024,
    FEWEST_MAP_COLUMNS = 33, /* fewer beside as many rows of an image are taken for classes */
};

bool variables_are_asked_for(const struct search *search)
{
    return options_read_by_region(search->options, search->followed) || search->images_in->listed ||
           search->labels_in->listed ||
           (h5_integer_attribute(search->images_in->root, "rondo_format", 0) >= 4 &&
            catalog_find(search->images_in, "/images") &&
            catalog_find(search->images_in, "/images")->rank != 4);
}

bool variables_are_likely(const struct search *search)
{
    struct search trial = *search;
    SCOPED_BY(dense_arrays_free) struct dense_arrays found = {0};
    const rondo_status status = discover_dense(&trial, &found);
    if (found.inputs.count == 0 || (found.inputs.count > 1 && status != RONDO_OK))
        return false;
    const struct array *images = found.inputs.items[0];
    const struct array *map = found.targets.count > 0 ? found.targets.items[0] : NULL;
    if (images->rank == 5 || (!map && found.sample_target))
        return true;
    return map && (!search->labels || search->labels == map) &&
           (map->rank > 2 ? !labels_fit(map, map->dims[0]) || map->dims[0] == 1
                          : map->rank == 2 && map->dims[1] >= FEWEST_MAP_COLUMNS);
}

static bool applies_cf(const struct search *search)
{
    return search->options->cf_attributes != RONDO_METADATA_IGNORE;
}

static rondo_status refuse_misfit(const struct search *search, const struct variable *first,
                                  const struct catalog *catalog, const struct array *array,
                                  const char *what)
{
    const char *axes = first->axes.letters;
    const struct short_text size =
        region_text(axes_region(axes, first->dims), axes_spatial_dims(axes));
    return REFUSE("the %s %s:%s do not fit the images %s:%s, which are read as %" PRId64
                  " of %s; there must be a value for each pixel of each, so resample or cut one of "
                  "the two, or give --layout if the images are read wrongly",
                  what, catalog->file, array_text(array).text, search->images_in->file,
                  array_text(search->images).text, axes_size(axes, first->dims, 'n'), size.text);
}

/* An input without rows, such as a map of heights, goes with every sample. */
static rondo_status add_variable(const struct search *search, const struct catalog *catalog,
                                 const struct array *array, bool is_input, struct shard *shard)
{
    const struct variable *first = shard->variables;
    struct variable *variable = &shard->variables[shard->variable_count++];
    const bool rows = variable_has_rows(first);
    if (!axes_match(first->axes.letters, first->dims, array, &variable->axes) &&
        !(is_input && rows &&
          axes_match(first->axes.letters + 1, first->dims + 1, array, &variable->axes)))
        return refuse_misfit(search, first, catalog, array, is_input ? "channels" : "targets");
    variable->lead = is_input ? 0 : search->options->lead;
    return H5_SCOPE(variable_open(catalog, array, applies_cf(search), variable));
}

static rondo_status open_variables(const struct search *search, const struct dense_arrays *found,
                                   struct shard *shard)
{
    if (found->inputs.count + found->targets.count > MOST_VARIABLES)
        return REFUSE("%s: past the limit of %d variables; stack them in one array",
                      search->images_in->file, MOST_VARIABLES);
    TRY(ALLOCATE(&shard->variables, found->inputs.count + found->targets.count));
    struct variable *first = &shard->variables[shard->variable_count++];
    TRY(variable_open(search->images_in, search->images, applies_cf(search), first));
    TRY(discover_axes(search, found, &first->axes, first->dims));
    for (int64_t i = 1; i < found->inputs.count; i++)
        TRY(add_variable(search, search->images_in, found->inputs.items[i], true, shard));
    shard->inputs = shard->variable_count;
    for (int64_t i = 0; i < found->targets.count; i++)
        TRY(add_variable(search, found->targets_in, found->targets.items[i], false, shard));
    for (int i = 0; i < shard->variable_count; i++) {
        const struct variable *variable = &shard->variables[i];
        if (variable_channels(variable) == 0 ||
            region_pixels(axes_region(variable->axes.letters, variable->dims)) == 0)
            return REFUSE("%s:%s is empty", variable->file, variable->path);
        *(i < shard->inputs ? &shard->shape.channels : &shard->columns) +=
            variable_channels(variable);
        shard->cf.packs |= i < shard->inputs && variable->cf.packs;
    }
    const struct region size = axes_region(first->axes.letters, first->dims);
    shard->shape.height = size.size[AXIS_HEIGHT];
    shard->shape.width = size.size[AXIS_WIDTH];
    shard->storage = first->storage;
    shard->stamp = first->stamp;
    shard->self_contained = true; /* each variable answers for itself */
    shard->shape.type = shard_decoding(shard, true).shape.type;
    return RONDO_OK;
}

static rondo_status infer_task(const struct search *search, const struct array *array,
                               struct shard *shard)
{
    const struct variable *targets = &shard->variables[shard->inputs];
    const bool floats =
        array_holds_floats(array) || (targets->cf.packs && packing_scales(&targets->cf.packing));
    const bool packed = shard->packed && search->labels_in == search->images_in;
    shard->task = packed ? h5_integer_attribute(search->images_in->root, "task", 0) : 0;
    if (task_is_dense(shard->task))
        return RONDO_OK;
    shard->task = floats || search->options->lead ? RONDO_TASK_FIELD : RONDO_TASK_SEGMENT;
    shard->may_be_masks = floats && shard->columns == 1 && !search->options->lead;
    if (floats && array->rank == 2 && variable_has_rows(targets) && !search->options->lead)
        return REFUSE("%s could be a row of %" PRId64 " numbers for each signal, or a number for "
                      "each of its points; give --task regress or --task field",
                      shard->text[SHARD_LABELS], array->dims[1]);
    return RONDO_OK;
}

static rondo_status name_columns(const struct dense_arrays *found, struct names *names)
{
    for (int64_t i = 0; i < found->targets.count; i++)
        TRY(names_add(names, "%s", io_base_name(found->targets.items[i]->path)));
    return RONDO_OK;
}

static rondo_status settle_dense(const struct search *search, const struct dense_arrays *found,
                                 struct shard *shard, struct names *names)
{
    const struct array *array = found->targets.items[0];
    TRY(format_text(&shard->text[SHARD_LABELS], "%s:%s", found->targets_in->file, array->path));
    shard->task = search->options->task;
    if (!shard->task)
        TRY(infer_task(search, array, shard));
    if (shard->task == RONDO_TASK_SEGMENT && shard->columns > 1)
        return REFUSE(
            "%s has %" PRId64 " numbers for each pixel: for measurements give --task "
            "field, and for --task segment store one class for each, such as their argmax",
            shard->text[SHARD_LABELS], shard->columns);
    if (found->targets.count > 1 && found->targets.count == shard->columns)
        TRY(name_columns(found, names));
    return shard_name_dense_classes(search, array, shard, names);
}

static struct short_text describe_variables(const struct variable *variables,
                                            struct selection arrays)
{
    struct short_text text = format_short("%.300s", selection_text(arrays).text);
    const struct cf *cf = &variables->cf;
    if (arrays.count == 1 && cf->packs && packing_scales(&cf->packing))
        text_append(&text, " with scale_factor %g and add_offset %g", cf->packing.scale,
                    cf->packing.offset);
    return text;
}

static rondo_status describe(const struct search *search, const struct dense_arrays *found,
                             struct shard *shard)
{
    const char *axes = shard->variables->axes.letters;
    struct short_text targets = format_short("not used");
    if (found->targets.count > 0)
        targets = describe_variables(shard->variables + shard->inputs, found->targets);
    else if (search->labels)
        targets = format_short("%.400s", array_text(search->labels).text);
    if (found->targets.count > 0 && search->options->lead)
        text_append(&targets, ", %" PRId64 " later", search->options->lead);
    const bool apart = strcmp(search->images_in->file, search->labels_in->file) != 0;
    const bool may_be_volume = strcmp(axes, "nhw") == 0 && found->targets.count > 0 &&
                               !search->options->layout && !search->options->lead &&
                               !shard->standard;
    return format_text(
        &shard->text[SHARD_READING], "images %s as %s, %sx%" PRId64 "%s%s; targets %s%s%s",
        describe_variables(shard->variables, found->inputs).text, axes_flag(axes).letters,
        region_text(shard_region(shard), axes_spatial_dims(axes)).text, shard->shape.channels,
        shard->file_per_sample ? ", one in each file" : "",
        may_be_volume ? " (if it is one volume, give --layout dhw)" : "",
        apart ? search->labels_in->file : "", apart ? ":" : "", targets.text);
}

/* The targets themselves are read with those of the other files. */
static rondo_status note_sample_target(struct search *search, const struct dense_arrays *found,
                                       struct shard *shard)
{
    search->labels = found->sample_target;
    if (!search->labels || strcmp(search->labels_in->file, search->images_in->file) != 0)
        return REFUSE("%s holds one sample, but it is not clear which of its arrays has the "
                      "targets; give %s DATA:/path",
                      search->images_in->file, labels_flag(search->options));
    shard->file_per_sample = true;
    shard->columns = search->labels->rank ? search->labels->dims[0] : 1;
    shard->task = search->options->task;
    if (!shard->task && shard->columns == 1 && !array_holds_floats(search->labels))
        shard->task = RONDO_TASK_CLASSIFY;
    return format_text(&shard->text[SHARD_LABELS], "%s", search->labels->path);
}

static rondo_status count_samples(const struct search *search, bool dense, struct shard *shard)
{
    const struct variable *first = shard->variables;
    /* Prediction forecasts from every row, unless it is to take the samples of a run's split. */
    const int64_t lead =
        dense || search->options->role == RONDO_DATA_TRAINING ? search->options->lead : 0;
    shard->samples = axes_size(first->axes.letters, first->dims, 'n');
    shard->file_per_sample = !variable_has_rows(first) && search->in_folder;
    if (search->options->lead && !dense && !search->options->unlabelled)
        return REFUSE("--lead takes targets for each pixel; give --task field or segment");
    if (lead > 0 && lead >= shard->samples && !shard->file_per_sample)
        return REFUSE("%s has %" PRId64 " row%s, so none has another %" PRId64
                      " later; lower --lead",
                      search->images_in->file, shard->samples, plural(shard->samples), lead);
    shard->samples -= shard->file_per_sample ? 0 : lead;
    return RONDO_OK;
}

rondo_status shard_scan_variables(struct search *search, struct shard *shard, struct names *names)
{
    SCOPED_BY(dense_arrays_free) struct dense_arrays found = {0};
    search->labels = NULL;
    TRY(discover_dense(search, &found));
    TRY(open_variables(search, &found, shard));
    const bool dense = found.targets.count > 0;
    TRY(count_samples(search, dense, shard));
    if (!dense && variable_has_rows(shard->variables)) {
        TRY(shard_scan_labels(search, shard, names));
    } else {
        TRY(shard_begin_rows(search, shard));
        if (!search->options->unlabelled)
            TRY(dense ? settle_dense(search, &found, shard, names)
                      : note_sample_target(search, &found, shard));
    }
    shard->standard =
        shard->packed || (strcmp(search->images->path, "/images") == 0 && found.inputs.count == 1 &&
                          search->images->rank > 3 && strchr(shard->variables->axes.letters, 'c') &&
                          shard->variables->axes.letters[1] != 'c');
    return describe(search, &found, shard);
}
