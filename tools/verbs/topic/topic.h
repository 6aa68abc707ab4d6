/* What the parts of shmq-topic share. */
#ifndef TOOLS_TOPIC_H
#define TOOLS_TOPIC_H

#include <shmq/topic.h>

#include "common/verb.h"

/* topic.c. exit_code_for(), with the hints that suit a topic. */
int exit_code_for_topic(int rc, const char *name);

/* publish.c. Publish messages, a list that ends with NULL, or else the input. */
extern const struct verb_option publish_options[];
int run_publish(shmq_topic *topic, const char *name, char **messages);

#endif
