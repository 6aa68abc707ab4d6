/* The textbook bounded buffer in shared memory: one mutex and two condition variables. */
#include "process.h"
#include "transport.h"

#include <pthread.h>
#include <string.h>

struct ring {
    pthread_mutex_t mutex;
    pthread_cond_t not_full, not_empty;
    size_t head, tail;
    _Alignas(LINE_SIZE) char slots[];
};

static char *slot(const struct queue *queue, size_t position)
{
    struct ring *ring = queue->state;
    return ring->slots + position % queue->load.depth * queue->load.size;
}

static void textbook_create(struct queue *queue)
{
    struct ring *ring = shared_memory(sizeof *ring + queue->load.depth * queue->load.size);
    queue->state = ring;

    pthread_mutexattr_t mutex;
    pthread_mutexattr_init(&mutex);
    pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&ring->mutex, &mutex);

    pthread_condattr_t condition;
    pthread_condattr_init(&condition);
    pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
    pthread_cond_init(&ring->not_full, &condition);
    pthread_cond_init(&ring->not_empty, &condition);
}

static void textbook_send(struct end *end)
{
    struct ring *ring = end->queue->state;
    size_t size = payload_fill(end, end->buffer);
    pthread_mutex_lock(&ring->mutex);
    while (ring->tail - ring->head == end->queue->load.depth)
        pthread_cond_wait(&ring->not_full, &ring->mutex);
    memcpy(slot(end->queue, ring->tail++), end->buffer, size);
    pthread_mutex_unlock(&ring->mutex);
    pthread_cond_signal(&ring->not_empty);
}

static void textbook_receive(struct end *end)
{
    struct ring *ring = end->queue->state;
    size_t size = end->queue->load.size;
    pthread_mutex_lock(&ring->mutex);
    while (ring->tail == ring->head)
        pthread_cond_wait(&ring->not_empty, &ring->mutex);
    memcpy(end->buffer, slot(end->queue, ring->head++), size);
    pthread_mutex_unlock(&ring->mutex);
    pthread_cond_signal(&ring->not_full);
    payload_check(end, end->buffer, size);
}

const struct transport textbook_transport = {textbook_create, NULL, textbook_send,
                                             textbook_receive};
