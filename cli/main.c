#include "cli/job/launch.h"
#include "cli/job/session.h"
#include "cli/job/stop.h"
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

static rondo_status read_request(int argc, char **argv, const struct command **command,
                                 struct settings *settings)
{
    int words = 0;
    TRY(command_find(argc - 1, argv + 1, command, &words));
    return settings_parse(*command, argc - words, argv + words, settings);
}

/* Returns whether the command wants MPI. Signals are caught before MPI starts, which takes long
 * enough for one to arrive. */
static bool prepare(int argc, char **argv)
{
    const struct command *command = NULL;
    int words = 0;
    if (command_find(argc - 1, argv + 1, &command, &words) != RONDO_OK)
        return true;
    if (command->stops_on_signal)
        stop_listen();
    return !command->without_mpi;
}

/* Under a launcher, the other ranks leave the work to rank 0. */
static rondo_status run_without_mpi(int argc, char **argv, struct settings *settings,
                                    struct session *session)
{
    if (launch_claimed_rank() != 0)
        return RONDO_OK;
    const struct command *command = NULL;
    TRY(read_request(argc, argv, &command, settings));
    console_open(0, settings->progress, settings->verbose);
    TRY(command->run(session));
    return console_close();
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
    const rondo_status status = read_request(argc, argv, &command, settings);
    TRY(launch_start(status == RONDO_OK ? timeout_for_ranks(command, settings) : INFINITY,
                     &session->group));
    /* Ranks may have been given different arguments, so a mistake may strike only some. */
    TRY(rondo_group_agree(session->group, status));
    TRY(status);
    console_open(rondo_group_rank(session->group), settings->progress, settings->verbose);
    TRY(settings_check_same(command, settings, session->group));
    if (settings->data.stage) /* one rank copies the data to its host, which may take any time */
        TRY(rondo_group_set_timeout(session->group, INFINITY));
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
    rondo_status status = prepare(argc, argv) ? run(argc, argv, &settings, &session)
                                              : run_without_mpi(argc, argv, &settings, &session);
    progress_stop();
    status = launch_settle(status);
    if (!launch_is_broken(status))
        session_close(&session);
    settings_release(&settings);
    return launch_end(status);
}
