/* Limits of control groups, on made-up hosts. */
#include "core/os/quota.h"
#include "tests/support/test.h"
#include "util/numeric.h"

#include <stdio.h>
#include <sys/stat.h>

static const char *root;

static void begin_host(const char *kind, int number)
{
    root = test_path("%s-%d", kind, number);
}

static void write_file(const char *folder, const char *name, const char *text)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

START_TEST(tmpfs_counts_as_used_and_page_cache_does_not)
{
    static const struct {
        const char *groups, *folder, *limit_file, *statistics;
    } hosts[] = {
        {"0::/job/step\n", "sys/fs/cgroup/job", "memory.max",
         "anon 100\nfile 3500\nanon_thp 7\nshmem_thp 9\nshmem 3000\n"},
        {"9:memory:/job/step\n0::/\n", "sys/fs/cgroup/memory/job", "memory.limit_in_bytes",
         "rss 1\nshmem 2\ntotal_cache 3500\ntotal_rss 100\ntotal_shmem 3000\n"},
        {"9:hugetlb,memory:/job\n", "sys/fs/cgroup/memory,hugetlb/job", "memory.limit_in_bytes",
         "total_rss 3100\n"},
    };
    begin_host("memory", _i);
    write_file("proc/self", "cgroup", hosts[_i].groups);
    write_file(hosts[_i].folder, hosts[_i].limit_file, "4000\n");
    write_file(hosts[_i].folder, "memory.stat", hosts[_i].statistics);
    ck_assert_int_eq(cgroup_memory_room(root), 900);
}
END_TEST

static const struct {
    const char *groups, *folder;
    int64_t cores;
} quotas[] = {
    {"4:cpu,cpuacct:/job\n", "sys/fs/cgroup/cpu,cpuacct/job", 3},
    {"4:cpuacct,cpu:/job\n", "sys/fs/cgroup/cpu,cpuacct/job", 3},
    {"4:cpuacct,cpu:/job\n", "sys/fs/cgroup/cpuacct,cpu/job", 3},
    {"5:cpuacct:/\n4:cpu:/job:1\n", "sys/fs/cgroup/cpu/job:1", 3},
    {"4:cpuset,cpu,cpuacct:/docker/1\n", "sys/fs/cgroup/cpu",
     3}, /* a container sees only its own */
    {"5:cpuset:/job\n4:cpu:/\n", "sys/fs/cgroup/cpu/job", INT64_MAX},
    {"nonsense\n", "sys/fs/cgroup/cpu", INT64_MAX},
};

START_TEST(a_quota_is_found_however_its_controller_is_listed)
{
    begin_host("cpu", _i);
    write_file("proc/self", "cgroup", quotas[_i].groups);
    write_file(quotas[_i].folder, "cpu.cfs_quota_us", "250000\n");
    write_file(quotas[_i].folder, "cpu.cfs_period_us", "100000\n");
    ck_assert_int_eq(cgroup_cores(root), quotas[_i].cores);
}
END_TEST

START_TEST(the_tightest_enclosing_group_counts)
{
    begin_host("nested", 0);
    write_file("proc/self", "cgroup", "0::/job/step/task\n");
    write_file("sys/fs/cgroup/job", "cpu.max", "200000 100000\n");
    write_file("sys/fs/cgroup/job/step", "cpu.max", "800000 100000\n");
    write_file("sys/fs/cgroup/job/step/task", "cpu.max", "max 100000\n");
    ck_assert_int_eq(cgroup_cores(root), 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("quota");
    TCase *tests = test_case(suite, "cgroups");
    tcase_add_loop_test(tests, tmpfs_counts_as_used_and_page_cache_does_not, 0, 3);
    tcase_add_loop_test(tests, a_quota_is_found_however_its_controller_is_listed, 0,
                        COUNT_OF(quotas));
    tcase_add_test(tests, the_tightest_enclosing_group_counts);
    return suite;
}
