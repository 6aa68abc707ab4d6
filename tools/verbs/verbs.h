/* The verbs that are built into the shmq program, each defined in the file of its name. */
#ifndef TOOLS_VERBS_H
#define TOOLS_VERBS_H

#include "common/kinds.h"
#include "common/verb.h"

extern const struct verb create_verb;
extern const struct verb send_verb;
extern const struct verb recv_verb;
extern const struct verb complete_verb;
extern const struct verb stat_verb;
extern const struct verb peek_verb;
extern const struct verb drain_verb;
extern const struct verb save_verb;
extern const struct verb restore_verb;
extern const struct verb rm_verb;
extern const struct verb stream_verb;
extern const struct verb topic_verb;
extern const struct verb limit_verb;
extern const struct verb run_verb;
extern const struct verb work_verb;
extern const struct verb call_verb;

/* rm.c: what shmq-rm does with names, which end with NULL. Returns the exit code. */
int remove_objects(char **names, enum kind kind, bool force);

/* complete.c: the first completion wins, so warn if an error was given and not stored. */
void report_if_error_lost(const char *name, const char *stored, const char *given);

#endif
