/* Leases on a run folder, on file systems whose locks work, are missing, or lie. */
#include "core/os/lease.h"
#include "tests/support/test.h"
#include "util/clock.h"
#include "util/file.h"

#include <errno.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const double LEASE = 0.6;

static enum { LOCKS_WORK, LOCKS_ARE_MISSING, LOCKS_STAY_ON_ANOTHER_HOST, LOCK_KINDS } locks;
static bool on_other_host;

/* Replaces the C library's, for the code under test. */
int flock(int fd, int operation)
{
    if (locks == LOCKS_ARE_MISSING || on_other_host) {
        errno = ENOSYS;
        return -1;
    }
    return (int)syscall(SYS_flock, fd, operation);
}

static const char *new_folder(const char *name, int kind)
{
    const char *folder = test_path("%s-%d", name, kind);
    ck_ok(make_folders(folder));
    locks = kind;
    return folder;
}

/* Another job, which holds the folder until it is killed, or exits with 0 on losing it. */
static pid_t start_owner(const char *folder)
{
    int ready[2];
    ck_assert(pipe(ready) == 0);
    const pid_t child = fork();
    if (child == 0) {
        struct lease lease;
        on_other_host = locks == LOCKS_STAY_ON_ANOTHER_HOST;
        if (lease_take(folder, LEASE / 4, &lease) != RONDO_OK || write(ready[1], "!", 1) != 1)
            _exit(1);
        while (lease_check(&lease) == RONDO_OK)
            clock_sleep(0.01);
        lease_release(&lease);
        _exit(0);
    }
    close(ready[1]);
    char sign = 0;
    ck_assert(read(ready[0], &sign, 1) == 1);
    close(ready[0]);
    return child;
}

START_TEST(a_live_job_keeps_its_folder_and_a_dead_one_does_not)
{
    const char *folder = new_folder("live", _i);
    const pid_t owner = start_owner(folder);
    struct lease lease;
    const rondo_status status = lease_take(folder, 4 * LEASE, &lease);
    lease_release(&lease);
    kill(owner, SIGKILL);
    int ending = 0;
    ck_assert(waitpid(owner, &ending, 0) == owner && WIFSIGNALED(ending));
    ck_fails(status, RONDO_ERROR_INPUT, "is in use by a live job (process ");

    test_take_log();
    ck_ok(lease_take(folder, LEASE, &lease));
    ck_assert_int_eq(strstr(test_take_log(), "watching") != NULL, locks != LOCKS_WORK);
    ck_ok(lease_check(&lease));
    lease_release(&lease);
    ck_assert_msg(rmdir(folder) == 0, "the claim left a file behind");
}
END_TEST

START_TEST(a_frozen_job_that_lost_its_folder_finds_out)
{
    const char *folder = new_folder("frozen", LOCKS_ARE_MISSING);
    const pid_t owner = start_owner(folder);
    int ending = 0;
    ck_assert(kill(owner, SIGSTOP) == 0 && waitpid(owner, &ending, WUNTRACED) == owner);
    struct lease lease;
    const rondo_status status = lease_take(folder, LEASE, &lease);
    kill(owner, status == RONDO_OK ? SIGCONT : SIGKILL);
    ck_ok(status);
    ck_assert(waitpid(owner, &ending, 0) == owner && ending == 0);
    ck_ok(lease_check(&lease));
    lease_release(&lease);
}
END_TEST

/* A frozen rank keeps its lock, for which another job would be refused. */
START_TEST(an_heir_goes_by_the_beats_alone)
{
    const char *folder = new_folder("heir", _i);
    const pid_t owner = start_owner(folder);
    struct lease lease;
    const rondo_status while_it_runs = lease_inherit(folder, 20 * LEASE, &lease);
    lease_release(&lease);
    int ending = 0;
    ck_assert(kill(owner, SIGSTOP) == 0 && waitpid(owner, &ending, WUNTRACED) == owner);
    const rondo_status while_frozen = lease_inherit(folder, LEASE, &lease);
    kill(owner, while_frozen == RONDO_OK ? SIGCONT : SIGKILL);
    ck_assert_int_eq(while_it_runs, RONDO_ERROR_INPUT);
    ck_ok(while_frozen);
    ck_assert(waitpid(owner, &ending, 0) == owner && ending == 0);
    lease_release(&lease);
}
END_TEST

/* Some file servers keep a dead host's lock until that host is back. */
START_TEST(a_dead_hosts_lock_does_not_block)
{
    const char *folder = new_folder("stale", LOCKS_WORK);
    FILE *stale = fopen(test_path("stale-0/.claim"), "w");
    ck_assert(stale && flock(fileno(stale), LOCK_EX) == 0);
    fputs("process 7 on elsewhere\nanother-boot\n12\n", stale);
    fflush(stale);
    struct lease lease;
    ck_ok(lease_take(folder, LEASE, &lease));
    ck_contains(test_take_log(), "process 7 on elsewhere");
    lease_release(&lease);
    fclose(stale);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("claim");
    TCase *tests = test_case(suite, "claim");
    tcase_add_loop_test(tests, a_live_job_keeps_its_folder_and_a_dead_one_does_not, 0, LOCK_KINDS);
    tcase_add_test(tests, a_frozen_job_that_lost_its_folder_finds_out);
    tcase_add_loop_test(tests, an_heir_goes_by_the_beats_alone, 0, LOCK_KINDS);
    tcase_add_test(tests, a_dead_hosts_lock_does_not_block);
    return suite;
}
