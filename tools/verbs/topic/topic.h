/* What the parts of shmq-topic share. */
#ifndef TOOLS_TOPIC_H
#define TOOLS_TOPIC_H

#include <shmq/topic.h>

#include "common/verb.h"

/* topic.c. exit_code_for() and hint_and_exit_code(), with the hints that suit a topic. */
int exit_code_for_topic(int rc, const char *name);
int hint_and_exit_code_for_topic(int rc, const char *name);

/* topic.c. Open the topic as the options say. Returns the exit code. */
int open_topic(const char *name, shmq_topic **out);

/* publish.c */
extern const struct verb_option publish_options[];
int publish_action(char **operands);

#endif
