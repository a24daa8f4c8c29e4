/* From the command line and --config to settings, and from settings back to JSON. */
#ifndef CLI_OPTIONS_ARGUMENTS_H
#define CLI_OPTIONS_ARGUMENTS_H

#include "cli/options/command.h"

/* Lays the config file and then the flags over `settings`, which start as the defaults. argv[0] is
 * the command's last word. Release the settings whether or not this fails. */
rondo_status settings_parse(const struct command *command, int argc, char **argv,
                            struct settings *settings);
void settings_release(struct settings *settings);

/* Adds the text of each option in a JSON file to `texts`, by name. */
rondo_status config_read(const struct command *command, const char *path, json_t *texts);

/* Every option of the command that has a value, as --config reads them. Release it with free. */
rondo_status config_write(const struct command *command, const struct settings *settings,
                          char **json);

/* Collective. Refuses ranks whose version, command or options differ from rank 0's. */
rondo_status settings_check_same(const struct command *command, const struct settings *settings,
                                 rondo_group *group);

#endif
