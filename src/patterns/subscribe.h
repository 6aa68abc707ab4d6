/* Ending the subscriptions that nobody asked to end. */
#ifndef SHMQ_PATTERNS_SUBSCRIBE_H
#define SHMQ_PATTERNS_SUBSCRIBE_H

#include "patterns/topic.h"

/* End the subscriptions of the dead: out of turn, or as the periodic check. They wait for nobody.
 */
void subscriptions_check(const shmq_topic *t);
void subscriptions_check_if_due(const shmq_topic *t);

/* End those that are tied to this handle. */
void subscriptions_untie(const shmq_topic *t);

#endif
