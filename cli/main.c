#include "cli/job/launch.h"
#include "cli/job/session.h"
#include "cli/job/stop.h"
#include "cli/job/supervisor.h"
#include "cli/options/arguments.h"
#include "cli/options/help.h"
#include "cli/options/options.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static bool has_argument(int argc, char **argv, const char *argument)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
        if (strcmp(argv[i], argument) == 0)
            return true;
    }
    return false;
}

/* Answers --help and --version, which must work where MPI cannot start. */
static bool answer_question(int argc, char **argv)
{
    const int skipped = argc > 1 && strcmp(argv[1], "help") == 0 ? 2 : 1;
    if (skipped == 2 && argc == 3 && print_manual(argv[2]))
        return true;
    if (skipped == 2 || has_argument(argc, argv, "--help") || has_argument(argc, argv, "-h")) {
        const struct command *command = NULL;
        int words = 0;
        const bool named =
            command_find(argc - skipped, argv + skipped, &command, &words) == RONDO_OK;
        print_help(named ? command : NULL);
        return true;
    }
    if (has_argument(argc, argv, "--version")) {
        print_line("rondo %s", rondo_version());
        return true;
    }
    return false;
}

/* The other commands have no --timeout with which to allow a rank more time. */
static double timeout_for_ranks(const struct command *command, const struct settings *settings)
{
    switch (command->bit) {
    case COMMAND_TRAIN:
    case COMMAND_BENCH_STEP:
        return settings->train.timeout;
    case COMMAND_BENCH_ALLREDUCE:
        return settings->allreduce.timeout;
    case COMMAND_DOCTOR:
        return settings->checkup.timeout;
    default:
        return INFINITY;
    }
}

static rondo_status run(int argc, char **argv, struct settings *settings, struct session *session)
{
    const struct command *command = NULL;
    int words = 0;
    rondo_status status = command_find(argc - 1, argv + 1, &command, &words);
    /* Before MPI starts, which takes long enough for a signal to arrive. */
    if (command && command->stops_on_signal)
        stop_listen();
    if (status == RONDO_OK)
        status = settings_parse(command, argc - words, argv + words, settings);
    if (command && command->bit != COMMAND_LAUNCH && !supervisor_greet())
        return RONDO_OK;
    settings->run.resume |= command && command->bit == COMMAND_TRAIN && supervisor_has_restarted();
    if (!command || !command->without_mpi)
        TRY(launch_start(command && status == RONDO_OK ? timeout_for_ranks(command, settings)
                                                       : INFINITY,
                         &session->group));
    else if (launch_claimed_rank() != 0) /* under a launcher, rank 0 does the work */
        return RONDO_OK;
    /* Ranks may have been given different arguments, so a mistake may strike only some. */
    TRY(rondo_group_agree(session->group, status));
    if (!command || status != RONDO_OK)
        return status;
    console_open(rondo_group_rank(session->group), settings->progress, settings->verbose);
    TRY(settings_check_same(command, settings, session->group));
    if (settings->elastic && command->bit == COMMAND_TRAIN)
        TRY(launch_set_elastic(session->group));
    if (settings->data.stage) /* one rank copies the data to its host, which may take any time */
        TRY(rondo_group_set_timeout(session->group, INFINITY));
    stop_catch_bus_errors();
    supervisor_beat(rondo_group_rank(session->group), timeout_for_ranks(command, settings));
    TRY(command->run(session));
    return console_close();
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */
    console_open(launch_claimed_rank(), PROGRESS_NONE, false);
    options_load();
    if (answer_question(argc, argv))
        return console_close() == RONDO_OK ? EXIT_SUCCESS : EXIT_FAILURE;

    /* Static, so that what cannot safely be closed is not reported as a leak. */
    static struct settings settings;
    static struct session session = {.settings = &settings};
    settings = default_settings;
    rondo_status status = run(argc, argv, &settings, &session);
    progress_stop();
    status = launch_settle(status);
    if (!launch_is_broken(status))
        session_close(&session);
    settings_release(&settings);
    const int exit_status = launch_end(status);
    return status == RONDO_OK ? session.exit_status : exit_status;
}
