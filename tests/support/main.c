#include "tests/support/test.h"

#include "core/group.h"
#include "util/memory.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <rondo/mpi.h>

static rondo_group *world;
static SRunner *runner;
static char scratch[PATH_MAX];
static char **paths;
static int64_t path_count;
static char log_text[1 << 16];
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

rondo_group *test_group(void)
{
    return world;
}

const char *test_path(const char *format, ...)
{
    char name[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    ck_ok(GROW(&paths, path_count));
    ck_ok(format_text(&paths[path_count], "%s/%s", scratch, name));
    return paths[path_count++];
}

static void keep_log(rondo_log_level level, const char *message, void *user)
{
    pthread_mutex_lock(&log_lock);
    const size_t used = strlen(log_text);
    snprintf(log_text + used, sizeof log_text - used, "%s\n", message);
    pthread_mutex_unlock(&log_lock);
}

const char *test_take_log(void)
{
    static char taken[sizeof log_text];
    pthread_mutex_lock(&log_lock);
    memcpy(taken, log_text, sizeof taken);
    log_text[0] = '\0';
    pthread_mutex_unlock(&log_lock);
    return taken;
}

/* A rank that failed a test may have left the others inside a collective, so it ends the job. */
static void abort_after_failure(void)
{
    if (world && srunner_ntests_failed(runner) > 0) {
        srunner_print(runner, CK_NORMAL);
        fflush(stdout);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

TCase *test_case(Suite *suite, const char *name)
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, 0);
    tcase_add_checked_fixture(tests, abort_after_failure, NULL);
    suite_add_tcase(suite, tests);
    return tests;
}

static void give_up(const char *what)
{
    fprintf(stderr, "cannot %s: %s\n", what, rondo_error_message());
    exit(EXIT_FAILURE);
}

static void make_scratch(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/rondo-test-XXXXXX", parent ? parent : "/tmp");
    if (rondo_group_rank(world) == 0 && !mkdtemp(scratch))
        give_up("make a scratch folder");
    if (group_broadcast(world, scratch, sizeof scratch, 0) != RONDO_OK)
        give_up("share the scratch folder");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

int main(int argc, char **argv)
{
    const bool under_mpirun = getenv("RONDO_TEST_MPI");
    if (under_mpirun) {
        int provided = 0;
        const bool threaded = !getenv("RONDO_TEST_MPI_FUNNELED");
        MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED,
                        &provided);
        if (rondo_group_open_mpi(MPI_COMM_WORLD, &world) != RONDO_OK)
            give_up("join the other ranks");
    }
    make_scratch();
    rondo_set_log_callback(keep_log, NULL);

    runner = srunner_create(test_suite());
    if (under_mpirun)
        srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, rondo_group_rank(world) == 0 ? CK_ENV : CK_SILENT);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;

    if (under_mpirun) {
        abort_after_failure();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (rondo_group_rank(world) == 0)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    srunner_free(runner);
    rondo_group_close(world);
    if (under_mpirun)
        MPI_Finalize();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
