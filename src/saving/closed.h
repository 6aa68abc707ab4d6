/* What a removing save leaves for attached processes to see. The bridge looks for it too. */
#ifndef SHMQ_SAVING_CLOSED_H
#define SHMQ_SAVING_CLOSED_H

/* The error with which a removing save ends its channel or stream. No file has such an end. */
#define CLOSED_BY_SAVE "it was closed to be saved and removed"

#endif
