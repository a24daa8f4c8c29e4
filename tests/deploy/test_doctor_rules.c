/* The doctor's judgement of made-up clusters, which have the hardware that a test machine lacks. */
#include "diagnostics/doctor/checkup.h"
#include "tests/deploy/fixture.h"
#include "util/numeric.h"

#include <stdio.h>

enum { RANKS = 4 };

/* Two hosts, each with two GPUs, four cores and InfiniBand. */
struct cluster {
    struct device device;
    rondo_group group;
    rondo_context context;
    struct rank_facts facts[RANKS];
    rondo_checkup checkup;
};

static void make_sound(struct cluster *cluster)
{
    *cluster = (struct cluster){
        .device.kind = RONDO_DEVICE_CUDA,
        .group = {.size = RANKS, .local_size = 2},
        .context = {.group = &cluster->group, .device = &cluster->device},
        .checkup = {.context = &cluster->context,
                    .ranks = RANKS,
                    .facts = cluster->facts,
                    .network = {.transport = "NCCL", .bytes = 1 << 20, .seconds = 0.01}},
    };
    for (int rank = 0; rank < RANKS; rank++) {
        struct rank_facts *facts = &cluster->facts[rank];
        *facts = (struct rank_facts){.host = rank / 2 * 2,
                                     .placement = {"node", "gpu", 2, 2},
                                     .core_quota = INT64_MAX,
                                     .lockable_bytes = INT64_MAX,
                                     .gflops = 100 + rank,
                                     .device_sharers = 1,
                                     .gpu = {.visible = 2, .nccl = "2.21.5"},
                                     .samples = 10,
                                     .images_per_second = 1000,
                                     .rdma_port = {LINK_RDMA, "mlx5_0", 0},
                                     .carrier = {LINK_RDMA, "mlx5_0", 0}};
        for (int core = 0; core < 4; core++) {
            CPU_SET(core, &facts->launcher_cores);
            if (core / 2 == rank % 2)
                CPU_SET(core, &facts->cores);
        }
    }
}

/* The findings, as "code@ranks code@ranks". */
static const char *judge(struct cluster *cluster)
{
    static char text[256];
    ck_ok(checkup_judge(&cluster->checkup));
    text[0] = '\0';
    const rondo_finding *finding = NULL;
    for (int i = 0; (finding = rondo_checkup_finding(&cluster->checkup, i)); i++) {
        ck_assert(*finding->message && *finding->remedy);
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s@%s", i ? " " : "",
                 finding->code, finding->ranks);
    }
    checkup_drop_findings(&cluster->checkup);
    make_sound(cluster);
    return text;
}

START_TEST(each_fault_has_its_finding)
{
    static struct cluster cluster;
    struct rank_facts *facts = cluster.facts;
    make_sound(&cluster);
    ck_assert_str_eq(judge(&cluster), "");
    facts[3].gflops = 70;
    ck_assert_str_eq(judge(&cluster), "slow-rank@3");
    facts[0].images_per_second = 300;
    ck_assert_str_eq(judge(&cluster), "slow-data@0");
    facts[2].gpu = facts[3].gpu = (struct gpu_inventory){.visible = 2, .nccl = "2.18.1"};
    ck_assert_str_eq(judge(&cluster), "versions-differ@2-3");
    facts[2].gpu.visible = facts[3].gpu.visible = 8;
    ck_assert_str_eq(judge(&cluster), "gpus-idle@2-3");
    facts[1].partitioned = true;
    ck_assert_str_eq(judge(&cluster), "gpu-shared@1");
    facts[0].core_quota = facts[1].core_quota = 3;
    ck_assert_str_eq(judge(&cluster), "cores-crowded@0-1");
    CPU_SET(7, &facts[2].launcher_cores);
    ck_assert_str_eq(judge(&cluster), "cores-idle@2");
    facts[1].lockable_bytes = 64 << 10;
    facts[2].wrong_sums = 1;
    ck_assert_str_eq(judge(&cluster), "wrong-sum@2 memlock-low@1");
    cluster.checkup.refusal = (struct kept_error){RONDO_ERROR_UNAVAILABLE, "mixed devices"};
    ck_assert_str_eq(judge(&cluster), "device-refused@0-3");
    facts[0].no_gpu = (struct kept_error){RONDO_ERROR_UNAVAILABLE, "no driver"};
    ck_assert_str_eq(judge(&cluster), "no-gpu@0");

    const struct link ethernet = {LINK_SOCKETS, "eth0", 0};
    facts[0].carrier = facts[2].carrier = ethernet;
    facts[2].rdma_port.kind = LINK_NONE;
    ck_assert_str_eq(judge(&cluster), "tcp-despite-rdma@0 tcp-between-hosts@0,2");
    cluster.group.local_size = RANKS;
    facts[0].carrier = ethernet;
    ck_assert_str_eq(judge(&cluster), "tcp-within-host@0");
}
END_TEST

static void write_number(const char *path, const char *format, long number)
{
    char text[256];
    write_file(path, text, (size_t)snprintf(text, sizeof text, format, number));
}

static void read_host(long ip_bytes, long rdma_words, struct links *links)
{
    write_number(test_path("proc/net/dev"),
                 "Inter-|   Receive |  Transmit\n face |bytes packets|bytes packets\n"
                 "    lo: 5 1 0 0 0 0 0 0 5 1 0 0 0 0 0 0\n"
                 "   ib0:99999999 1 0 0 0 0 0 0 %ld 1 0 0 0 0 0 0\n",
                 ip_bytes);
    write_number(test_path("sys/class/infiniband/mlx5_0/ports/1/state"), "%ld: DOWN\n", 1);
    write_number(test_path("sys/class/infiniband/mlx5_1/ports/1/state"), "%ld: ACTIVE\n", 4);
    write_number(test_path("sys/class/infiniband/mlx5_1/ports/1/counters/port_xmit_data"), "%ld\n",
                 rdma_words);
    links_read(test_path("."), links);
}

START_TEST(the_route_is_where_the_counters_rose)
{
    static const struct {
        long ip_bytes, rdma_words;
        enum link_kind kind;
        const char *name;
    } cases[] = {{999, 249, LINK_NONE, ""},
                 {999, 250, LINK_RDMA, "mlx5_1"},
                 {1000, 260, LINK_SOCKETS, "ib0"}};
    static struct links before, after;
    read_host(5000, 5000, &before);
    ck_assert_str_eq(links_find(&before, LINK_RDMA).name, "mlx5_1");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        read_host(5000 + cases[i].ip_bytes, 5000 + cases[i].rdma_words, &after);
        const struct link carrier = links_carrier(&before, &after, 1000);
        ck_assert_int_eq(carrier.kind, cases[i].kind);
        ck_assert_str_eq(carrier.name, cases[i].name);
    }
}
END_TEST

START_TEST(a_long_list_of_ranges_is_cut_short)
{
    bool set[100];
    for (int i = 0; i < COUNT_OF(set); i++)
        set[i] = i % 3 != 2;
    char text[40];
    format_ranges(set, COUNT_OF(set), text, sizeof text);
    ck_assert_str_eq(text, "0-1,3-4,6-7,9-10,...");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("doctor's rules");
    TCase *tests = test_case(suite, "rules");
    tcase_add_test(tests, each_fault_has_its_finding);
    tcase_add_test(tests, the_route_is_where_the_counters_rose);
    tcase_add_test(tests, a_long_list_of_ranges_is_cut_short);
    return suite;
}
