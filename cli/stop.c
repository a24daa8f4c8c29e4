#include "cli/stop.h"

#include "cli/console.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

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

void stop_listen(void)
{
    listening_since = seconds_now();
    handle(SIGUSR1, note_signal, 0);
    handle(SIGTERM, note_signal, 0);
    handle(SIGINT, note_signal, SA_RESETHAND);
    handle(SIGXFSZ, SIG_IGN, 0); /* a limit on file size is then an error like a full disk */
}

const char *stop_signal_name(void)
{
    const int number = received;
    return number == 0         ? NULL
           : number == SIGUSR1 ? "SIGUSR1"
           : number == SIGTERM ? "SIGTERM"
                               : "SIGINT";
}

double stop_seconds_passed(void)
{
    return seconds_now() - listening_since;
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
