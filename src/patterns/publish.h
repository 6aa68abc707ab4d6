/* What a topic's handle keeps once it has published. */
#ifndef SHMQ_PATTERNS_PUBLISH_H
#define SHMQ_PATTERNS_PUBLISH_H

#include "patterns/topic.h"

/* p may be NULL. */
void publisher_free(struct publisher *p);

#endif
