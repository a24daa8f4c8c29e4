#include "engine/context/isa.h"

#include "util/numeric.h"

struct instruction_set {
    const char *name;
    bool (*runs_here)(void);
    const struct kernel_entry *kernels;
    bool (*runs_bf16)(void); /* NULL: it emulates that, for tests */
    enum cpu_products bf16;
};

extern const struct kernel_entry kernel_table_portable[];

static bool always(void)
{
    return true;
}

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

extern const struct kernel_entry kernel_table_avx2[], kernel_table_avx512[];
bool amx_agrees_avx512(void);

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

static bool has_avx512_bf16(void)
{
#ifdef HAVE_BF16_INSTRUCTIONS
    unsigned a = 0, b = 0, c = 0, d = 0;
    return has_avx512() && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 5 & 1;
#else
    return false;
#endif
}

/* Linux gives a process the tiles only once it asks. Their first product is checked. */
static bool has_amx(void)
{
    enum { BF16_AND_TILES = 1 << 22 | 1 << 24, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned a = 0, b = 0, c = 0, d = 0;
    return has_avx512_bf16() && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
           (d & BF16_AND_TILES) == BF16_AND_TILES &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0 && amx_agrees_avx512();
}
#endif

/* Best first. */
static const struct instruction_set sets[] = {
#ifdef __x86_64__
    {"amx", has_amx, kernel_table_avx512, always, PRODUCTS_AMX},
    {"avx512", has_avx512, kernel_table_avx512, has_avx512_bf16, PRODUCTS_BF16},
    {"avx2", has_avx2, kernel_table_avx2, NULL, PRODUCTS_BF16},
#endif
#ifdef __aarch64__
    {"neon", always, kernel_table_portable, NULL, PRODUCTS_BF16},
#endif
    {"portable", always, kernel_table_portable, NULL, PRODUCTS_BF16},
};

const char *cpu_backend_best(bool bf16)
{
    for (int i = 0; i < COUNT_OF(sets); i++) {
        const struct instruction_set *set = &sets[i];
        if ((bf16 ? set->runs_bf16 && set->runs_bf16() : set->bf16 != PRODUCTS_AMX) &&
            set->runs_here())
            return set->name;
    }
    return NULL;
}

rondo_status cpu_backend_open(const char *isa, bool bf16, struct device **device)
{
    for (int i = 0; i < COUNT_OF(sets); i++) {
        const struct instruction_set *set = &sets[i];
        if (strcmp(set->name, isa) != 0 || !set->runs_here())
            continue;
        if (bf16 && set->runs_bf16 && !set->runs_bf16())
            return FAIL(RONDO_ERROR_UNAVAILABLE,
                        "--precision bf16 with --isa %s needs AVX-512 BF16", isa);
        TRY(cpu_device_open(isa, set->kernels, device));
        (*device)->products = bf16 ? set->bf16 : PRODUCTS_FP32;
        return RONDO_OK;
    }
    return FAIL(RONDO_ERROR_UNAVAILABLE,
                "--isa %s does not run on this processor; the widest that does is %s", isa,
                cpu_backend_best(false));
}
