/*
 * The stream or list as a whole: setting it up, trimming it, its consumers, and its end.
 *
 * Each of these decides on what it reads from several commands, so each is a script, between whose
 * commands no other client's can come. They write only where they must: a Redis that is out of
 * memory still has to be read and trimmed, since that is what frees the memory.
 */
#include "bridge/stream.h"

#include <bsd/string.h>
#include <inttypes.h>

#define FAILED "failed: "

/*
 * The end of a stream that has been deleted is not the end of the next one of its name. A list is
 * deleted whenever it is empty, so there that says nothing.
 */
static const char prepare_script[] =
    "local stream, is_list, group = KEYS[1], KEYS[4] ~= KEYS[1], ARGV[1]\n"
    "for i, wanted in ipairs{'stream', 'hash', 'stream', is_list and 'list' or nil} do\n"
    "  local kind = redis.call('TYPE', KEYS[i]).ok\n"
    "  if kind ~= wanted and kind ~= 'none' then\n"
    "    return {err = 'WRONGTYPE the key \"' .. KEYS[i] .. '\" holds a ' .. kind ..\n"
    "                  ', not a ' .. wanted}\n"
    "  end\n"
    "end\n"
    "if not is_list and redis.call('TYPE', stream).ok == 'none' then\n"
    "  redis.call('XGROUP', 'CREATE', stream, 'new', 0, 'MKSTREAM')\n"
    "  redis.call('XGROUP', 'DESTROY', stream, 'new')\n"
    "  redis.call('DEL', KEYS[2])\n"
    "end\n"
    "if group ~= '' and string.find(redis.pcall('XPENDING', stream, group).err or '', 'NOGROUP') "
    "then\n" EVEN_IF_FULL "  redis.call('XGROUP', 'CREATE', stream, group, 0, 'MKSTREAM')\n"
    "end\n";

/* Defines groups(), which lists the stream's groups as tables of their properties. */
#define GROUPS_FUNCTION                                                                            \
    "local function groups()\n"                                                                    \
    "  local all = {}\n"                                                                           \
    "  if redis.call('TYPE', KEYS[1]).ok == 'none' then return all end\n"                          \
    "  for n, list in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do\n"                         \
    "    all[n] = {}\n"                                                                            \
    "    for i = 1, #list, 2 do all[n][list[i]] = list[i + 1] end\n"                               \
    "  end\n"                                                                                      \
    "  return all\n"                                                                               \
    "end\n"

/* Ids are compared as padded text, since Lua's numbers hold only 15 digits exactly. */
static const char trim_script[] = GROUPS_FUNCTION
    "local floor\n"
    "local function keep_from(id, step)\n"
    "  local ms, seq = string.match(id, '(%d+)-(%d+)')\n"
    "  if #seq < 16 then seq = string.format('%.0f', seq + step) end\n"
    "  id = string.rep('0', 20 - #ms) .. ms .. '-' .. string.rep('0', 20 - #seq) .. seq\n"
    "  if not floor or id < floor then floor = id end\n"
    "end\n"
    "for _, group in ipairs(groups()) do\n"
    "  keep_from(group['last-delivered-id'], 1)\n"
    "  if group.pending > 0 then keep_from(redis.call('XPENDING', KEYS[1], group.name)[2], 0) end\n"
    "end\n"
    "if floor then redis.call('XTRIM', KEYS[1], 'MINID', floor) end\n"
    "return redis.call('XLEN', KEYS[1])\n";

/*
 * Deleting a consumer forgets what it has pending, hence the script. A live one that has nothing
 * loses nothing, since its next read makes it again. A refusal only leaves the group untidy.
 */
static const char consumers_script[] =
    "local group, leaver, idle_ms = ARGV[1], ARGV[2], tonumber(ARGV[3])\n"
    "for _, list in ipairs(redis.pcall('XINFO', 'CONSUMERS', KEYS[1], group)) do\n"
    "  local consumer = {}\n"
    "  for i = 1, #list, 2 do consumer[list[i]] = list[i + 1] end\n"
    "  if consumer.pending == 0 and (consumer.name == leaver or consumer.idle >= idle_ms) then\n"
    "    redis.pcall('XGROUP', 'DELCONSUMER', KEYS[1], group, consumer.name)\n"
    "  end\n"
    "end\n";

/* Returns nil, "done", or a pusher's failure. */
static const char ending_script[] = GROUPS_FUNCTION
    "local name, consumer, least, held = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])\n"
    "local pushers, ending = redis.call('HVALS', KEYS[2]), 'done'\n"
    "if #pushers < least then return end\n"
    "if KEYS[3] ~= KEYS[1] and redis.call('LLEN', KEYS[3]) > 0 then return end\n"
    "for _, state in ipairs(pushers) do\n"
    "  if string.find(state, '^" FAILED "') then ending = state\n"
    "  elseif state ~= 'done' then return end\n"
    "end\n"
    "for _, group in ipairs(groups()) do\n"
    "  if group.name == name and group.pending <= held then\n"
    "    for _, holder in ipairs(redis.call('XPENDING', KEYS[1], name)[4] or {}) do\n"
    "      if holder[1] ~= consumer then return end\n"
    "    end\n"
    "    local unread = '(' .. group['last-delivered-id']\n"
    "    if #redis.call('XRANGE', KEYS[1], unread, '+', 'COUNT', 1) == 0 then return ending end\n"
    "  end\n"
    "end\n";

enum step stream_prepare(struct link *link, const char *group)
{
    link_append(link, "EVAL %s 4 %s %s %s %s %s", prepare_script, job.stream, job.pushers_key,
                job.dead_key, job.key, group ?: "");
    return link_reply(link, NULL);
}

void stream_append_length(struct link *link)
{
    link_append(link, job.list != NULL ? "LLEN %s" : "XLEN %s", job.key);
}

enum step stream_remove_consumers(struct link *link, bool is_leaving)
{
    link_append(link, "EVAL %s 1 %s %s %s %s", consumers_script, job.stream, job.group,
                is_leaving ? job.consumer : "",
                number_text((uint64_t)job.claim_after_ns / SHMQ_MS(1)).text);
    return link_reply(link, NULL);
}

enum step stream_trim(struct link *link, uint64_t *length)
{
    if (job.no_trim || job.list != NULL)
        stream_append_length(link);
    else
        link_append(link, "EVAL %s 1 %s", trim_script, job.stream);
    return link_number(link, length);
}

static enum step set_state(struct link *link, const char *command, uint64_t identity,
                           const char *state, const char *detail)
{
    link_append(link, "%s %s %s:%016" PRIx64 " %s%s", command, job.pushers_key, job.channel,
                identity, state, detail);
    return link_reply(link, NULL);
}

enum step stream_enrol(struct link *link, uint64_t identity)
{
    return set_state(link, "HSETNX", identity, "open", "");
}

enum step stream_sign_off(struct link *link, uint64_t identity, const char *error)
{
    return set_state(link, "HSET", identity, error ? FAILED : "done", error ? error : "");
}

enum step stream_ending(struct link *link, size_t held, struct ending *ending)
{
    redisReply *reply;

    link_append(link, "EVAL %s 3 %s %s %s %s %s %s %s", ending_script, job.stream, job.pushers_key,
                job.key, job.group, job.consumer, number_text(job.pushers).text,
                number_text(held).text);
    enum step step = link_reply(link, &reply);
    if (step != STEP_OK)
        return step;
    *ending = (struct ending){.ended = reply->type == REDIS_REPLY_STRING};
    ending->failed = ending->ended && strncmp(reply->str, FAILED, strlen(FAILED)) == 0;
    if (ending->failed)
        strlcpy(ending->error, reply->str + strlen(FAILED), sizeof ending->error);
    freeReplyObject(reply);
    return STEP_OK;
}
