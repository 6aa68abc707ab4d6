/* Find a transport by its name, and set a queue up on it. */
#include "transport.h"

#include "process.h"
#include "trial.h"

#include <string.h>
#include <sys/param.h>

/* What a channel with the default settings holds. */
#define DEFAULT_CAPACITY ((size_t)1024)
#define DEFAULT_MEMORY   ((size_t)4 << 20)

static const struct transport *find_transport(const char *name)
{
    static const struct {
        const char *name;
        const struct transport *transport;
    } built_in[] = {
        {"shmq", &channel_transport},      {"pipe", &pipe_transport},
        {"socket", &socket_transport},     {"mq", &mq_transport},
        {"textbook", &textbook_transport}, {"bare", &bare_transport},
        {"select", &select_transport},     {"foreseen", &foreseen_transport},
        {"topic", &topic_transport},       {"stream", &stream_transport},
        {"call", &call_transport},
    };
    for (size_t i = 0; i < sizeof built_in / sizeof *built_in; i++)
        if (strcmp(name, built_in[i].name) == 0)
            return built_in[i].transport;
    return module_symbol(name, "module_transport");
}

struct queue *queue_create(const struct load *load, const char *label)
{
    struct queue *queue = private_memory(sizeof *queue);
    queue->transport = find_transport(load->transport);
    queue->name = format_text("%s-%s", trial.name, label);
    queue->load = *load;
    if (load->depth == 0)
        queue->load.depth =
            MIN(trial.depth != 0 ? trial.depth : DEFAULT_CAPACITY, DEFAULT_MEMORY / load->size);
    queue->load.batch = MIN(MAX(load->batch, 1), queue->load.depth);
    queue->load.writers = load->silent ? 0 : MAX(load->writers, 1);
    queue->load.readers = MAX(load->readers, 1);
    queue->transport->create(queue);
    return queue;
}

void queue_open(const struct queue *queue, bool writes, unsigned index, struct end *end)
{
    *end = (struct end){.queue = queue, .writes = writes, .index = index};
    end->buffer = private_memory(queue->load.size * queue->load.batch);
    if (queue->transport->open != NULL)
        queue->transport->open(end);
}
