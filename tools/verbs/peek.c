/* shmq-peek: prints a channel's messages whole, and changes nothing. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/json.h"
#include "common/messages.h"
#include "common/records.h"
#include "verbs/stat/stat.h"
#include "verbs/verbs.h"

/* What the visitor ends the walk with. Its other results are errno values. */
enum {
    ENOUGH = INT32_MAX,
};

static bool only_dead, as_json;
static uint64_t id, most = UINT64_MAX;

struct listing {
    struct record_writer output;
    uint64_t count;
};

/* `text` is for reading. Where it has had to change a byte, `hex` has the payload exactly. */
static void put_payload(json_t *object, const shmq_msg *msg)
{
    json_t *exact = json_stringn(msg->data, msg->size);

    if (exact != NULL) {
        put(object, "text", exact);
        return;
    }
    char *hex = must(malloc(2 * msg->size + 1));
    for (size_t i = 0; i < msg->size; i++)
        snprintf(hex + 2 * i, 3, "%02x", ((const unsigned char *)msg->data)[i]);
    put_bytes(object, "text", msg->data, msg->size);
    put_text(object, "hex", hex);
    free(hex);
}

static int print_object(const shmq_msg *msg, shmq_message_state state, const char *note)
{
    json_t *object = must(json_object());

    put_count(object, "id", msg->id);
    put_text(object, "state", message_state_name(state));
    put_text(object, "tag", number_text(msg->tag).text);
    put_count(object, "deliveries", msg->deliveries);
    put_text(object, "note", note);
    put_count(object, "size", msg->size);
    put_payload(object, msg);
    json_dumpf(object, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(object);
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : errno;
}

static int print_message(void *context, const shmq_msg *msg, shmq_message_state state,
                         const char *note)
{
    struct listing *listing = context;
    int error = as_json ? print_object(msg, state, note)
                        : record_put(&listing->output, msg->data, msg->size);

    return error == 0 && ++listing->count == most ? ENOUGH : error;
}

static int run_peek(const struct operands *operands)
{
    const char *name = operands->values[0];
    struct listing listing = {.output = {.fd = STDOUT_FILENO, .format = chosen_format()}};
    shmq_peek_options options = {sizeof options, only_dead ? SHMQ_MESSAGE_DEAD : 0, id};
    int rc = shmq_peek(name, &options, print_message, &listing);

    if (rc == SHMQ_OK || rc == ENOUGH)
        rc = record_flush(&listing.output);
    record_writer_free(&listing.output);
    if (rc > 0)
        return exit_code_for_stdout(rc);
    if (rc == SHMQ_OK && id != 0 && listing.count == 0) {
        report("\"%s\" has no %s with id %" PRIu64, name, only_dead ? "dead letter" : "message",
               id);
        return EXIT_FAILURE;
    }
    return exit_code_for(rc, name);
}

static const struct verb_option options[] = {
    {"id", "ID", "only this message", set_number, &id, .min = 1},
    {"dead", NULL, "only the dead letters", set_flag, .target = &only_dead},
    {"count", "N", "at most this many", set_number, &most, .min = 1},
    {"json", NULL, "a JSON object on a line for each, with its id, state and reason", set_flag,
     .target = &as_json},
    {0},
};

const struct verb peek_verb = {
    .name = "peek",
    .summary = "print messages without taking them",
    .usage = "NAME",
    .description = "Print the whole payload of each queued, leased and dead message, in the order "
                   "of their ids. "
                   "It changes nothing, and needs only read permission.",
    .example = "shmq-peek jobs --count 10\n"
               "shmq-peek jobs --dead --json",
    .groups = {{NULL, options}, {NULL, record_options}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_peek,
};
