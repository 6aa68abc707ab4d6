/* The verbs that are built into the shmq program, each defined in the file of its name. */
#ifndef TOOLS_VERBS_H
#define TOOLS_VERBS_H

#include "common/verb.h"

#endif
