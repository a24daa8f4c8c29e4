#include "engine/context/isa.h"

#include "util/numeric.h"

struct instruction_set {
    const char *name;
    bool (*runs_here)(void);
    const struct kernel_entry *kernels;
};

extern const struct kernel_entry kernel_table_portable[];

static bool always(void)
{
    return true;
}

#ifdef __x86_64__
extern const struct kernel_entry kernel_table_avx2[], kernel_table_avx512[];

/* The built-in also asks whether the operating system saves the wide registers. */
static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}
#endif

/* Widest first. */
static const struct instruction_set sets[] = {
#ifdef __x86_64__
    {"avx512", has_avx512, kernel_table_avx512},
    {"avx2", has_avx2, kernel_table_avx2},
#endif
    {"portable", always, kernel_table_portable},
};

const char *cpu_backend_best(void)
{
    const struct instruction_set *set = sets;
    while (!set->runs_here())
        set++;
    return set->name;
}

rondo_status cpu_backend_open(const char *isa, struct device **device)
{
    for (int i = 0; i < COUNT_OF(sets); i++) {
        if (strcmp(sets[i].name, isa) == 0 && sets[i].runs_here())
            return cpu_device_open(isa, sets[i].kernels, device);
    }
    return FAIL(RONDO_ERROR_UNAVAILABLE,
                "--isa %s does not run on this processor; the widest that does is %s", isa,
                cpu_backend_best());
}
