/* Keeping a failure's sentence while later calls run. */
#include "object/failure.h"

#include <bsd/string.h>

void failure_keep(struct failure *failure, int rc)
{
    if (failure->rc != SHMQ_OK)
        return;
    failure->rc = rc;
    strlcpy(failure->sentence, shmq_last_error(), sizeof failure->sentence);
}
