/* A trainer's options as text: one "--flag value" a line, in the words of the command line. */
#ifndef ENGINE_TRAINER_RUN_CONFIG_H
#define ENGINE_TRAINER_RUN_CONFIG_H

#include "util/status.h"

#include <rondo/options.h>
#include <rondo/train.h>

extern const rondo_option train_options[]; /* ended by one without a name */
extern const rondo_train_options default_train_options;

/* The option whose flag begins the line, or NULL. */
const rondo_option *option_of_line(const char *line);
const char *option_choice_name(const rondo_option *option, int value); /* NULL if there is none */
/* Whether it differs from its default. */
bool option_is_set(const rondo_option *option, const rondo_train_options *options);

/* The options are ones that batch_schedule_make has settled. Release a text with free. */

/* The options that define a run, for storing. Those at their default are left out, so that a text
 * still matches once later versions have more options. */
rondo_status run_config_write(const rondo_train_options *options, char **text);

/* Fails with RONDO_ERROR_INPUT unless `stored` defines the same run. The message is a clause, such
 * as "it was started with --lr 0.1, but this run has --lr 0.2". */
rondo_status run_config_compare(const rondo_train_options *options, const char *stored);

/* Whether a resume must keep this option. `name` is its flag without the dashes. */
bool run_config_fixes(const char *name);

/* Collective. Fails unless the ranks have one version of rondo, as many samples, and the same
 * options, with those that a resume may change. */
rondo_status run_config_check_ranks(const rondo_train_options *options, int64_t samples,
                                    rondo_group *group);

#endif
