#include "cli/job/stop.h"

#include "cli/output/console.h"
#include "util/clock.h"

#include <rondo/data.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/time.h>
#include <unistd.h>

/* Batch systems warn with SIGUSR1 or SIGUSR2, and a limit on CPU time with SIGXCPU. */
static const char *const stop_signals[NSIG] = {
    [SIGUSR1] = "SIGUSR1", [SIGUSR2] = "SIGUSR2", [SIGTERM] = "SIGTERM",
    [SIGINT] = "SIGINT",   [SIGHUP] = "SIGHUP",   [SIGXCPU] = "SIGXCPU",
};

/* Any thread may run a handler, so these are atomic rather than sig_atomic_t. */
static atomic_int received, forced_status;
static double listening_since;

static void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | flags};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

static void note_signal(int number)
{
    received = number;
}

static void do_nothing(int number)
{
}

static bool is_under_nohup;

static void look_for_nohup(void)
{
    struct sigaction action = {0};
    is_under_nohup = sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* This runs before any library starts. UCX, which an MPI may link, takes SIGHUP as it does. */
__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = look_for_nohup;

void stop_listen(void)
{
    listening_since = clock_seconds();
    for (int number = 1; number < NSIG; number++) {
        const bool ignored = number == SIGHUP && is_under_nohup;
        if (stop_signals[number])
            handle(number, ignored ? SIG_IGN : note_signal, number == SIGINT ? SA_RESETHAND : 0);
    }
    handle(SIGPIPE, do_nothing, 0); /* not SIG_IGN, which a launched job would inherit */
}

static struct sigaction earlier_bus_action;

static void recover(int number)
{
    rondo_recover_from_sigbus();
    sigaction(number, &earlier_bus_action, NULL);
    raise(number);
}

void stop_catch_bus_errors(void)
{
    sigaction(SIGBUS, NULL, &earlier_bus_action);
    handle(SIGBUS, recover, SA_NODEFER);
}

const char *stop_signal_name(void)
{
    return stop_signals[received];
}

double stop_seconds_passed(void)
{
    return clock_seconds() - listening_since;
}

static void leave(int number)
{
    _exit(forced_status);
}

void stop_by_force(double seconds, int exit_status)
{
    forced_status = exit_status;
    handle(SIGALRM, leave, 0);
    const time_t whole = (time_t)seconds;
    const struct itimerval timer = {
        .it_value = {whole, (suseconds_t)((seconds - (double)whole) * 1e6)}};
    setitimer(ITIMER_REAL, &timer, NULL);
}
