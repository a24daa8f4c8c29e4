/* What a running command holds. main closes the handles, and only once every rank has ended the
 * command, so a command can return at its first failure and no clean-up can hang. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "cli/settings.h"
#include "cli/status.h"

struct session {
    const struct settings *settings;
    rondo_group *group;
    rondo_dataset *data, *validation;
};

/* Collective. */
void session_close(struct session *session);

#endif
