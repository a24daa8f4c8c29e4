#include "cli/commands/bench/machine.h"

#include "cli/output/format.h"
#include "util/memory.h"
#include "util/numeric.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static void add_once(json_t *list, const char *text)
{
    json_t *item = json_from_text(text);
    size_t index = json_array_size(list);
    while (index > 0 && !json_equal(json_array_get(list, index - 1), item))
        index--;
    if (index == 0)
        json_array_append(list, item);
    json_decref(item);
}

/* The value on the first line of a file in /proc that has this key, or "". */
static struct short_text proc_value(const char *path, const char *key)
{
    struct short_text value = {""};
    FILE *file = fopen(path, "re");
    if (!file)
        return value;
    for (char line[256]; !*value.text && fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) == 0)
            sscanf(line + strlen(key), " : %255[^\n]", value.text);
    }
    fclose(file);
    return value;
}

int64_t peak_resident_bytes(void)
{
    return 1024 * strtoll(proc_value("/proc/self/status", "VmHWM").text, NULL, 10);
}

static json_t *describe_software(const rondo_context *context)
{
    static const char *const components[] = {"mpi",    "hdf5",  "driver", "cuda",
                                             "cublas", "cudnn", "nccl"};
    json_t *software = json_pack("{ss}", "rondo", rondo_version());
    struct utsname system;
    if (uname(&system) == 0)
        json_object_set_new(
            software, "system",
            json_sprintf("%s %s %s", system.sysname, system.release, system.machine));
    for (int i = 0; i < COUNT_OF(components); i++) {
        char version[128];
        if (rondo_component_version(context, components[i], version, sizeof version) == RONDO_OK &&
            version[0])
            json_object_set_new(software, components[i], json_string(version));
    }
    return software;
}

void add_machine_to_json(const struct session *session, json_t *result)
{
    json_t *hosts = json_array(), *devices = json_array();
    bool oversubscribed = false;
    for (int rank = 0; rank < rondo_group_size(session->group); rank++) {
        const rondo_placement *placement = rondo_context_placement(session->context, rank);
        add_once(hosts, placement->host);
        add_once(devices, placement->device);
        oversubscribed |= placement->oversubscribed;
    }
    const struct short_text processor = proc_value("/proc/cpuinfo", "model name");
    json_object_set_new(result, "hosts", json_integer((json_int_t)json_array_size(hosts)));
    json_object_set_new(result, "oversubscribed", json_boolean(oversubscribed));
    json_object_set_new(
        result, "hardware",
        json_pack("{so* sI ss so so}", "processor",
                  *processor.text ? json_string(processor.text) : NULL, "hardware_threads",
                  (json_int_t)sysconf(_SC_NPROCESSORS_ONLN), "memory",
                  format_bytes(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)).text, "devices",
                  devices, "hosts", hosts));
    json_object_set_new(result, "software", describe_software(session->context));
}
