/* `rondo inspect` of an ONNX file or of weights. */
#ifndef CLI_COMMANDS_INSPECT_NETWORK_H
#define CLI_COMMANDS_INSPECT_NETWORK_H

#include "cli/job/session.h"

bool path_holds_network(const char *path);
rondo_status inspect_network(const struct session *session);

#endif
