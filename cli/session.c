#include "cli/session.h"

void session_close(struct session *session)
{
    rondo_group_close(session->group);
}
