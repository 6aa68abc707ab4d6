/* Finds a verb's action, and refuses what does not suit it. */
#include "common/actions.h"

#include <string.h>

#include "common/messages.h"

static bool takes(const struct action *action, const char *option)
{
    for (const char *at = action->options; (at = strstr(at, option)) != NULL; at++)
        if (at[-1] == ' ' && at[strlen(option)] == ' ')
            return true;
    return false;
}

/* The long name of the first option that was given and that the action does not take, or NULL. */
static const char *foreign_option(const struct verb *verb, const struct action *action)
{
    for (int i = 0; i < VERB_GROUPS_MAX && verb->groups[i].options != NULL; i++)
        for (const struct verb_option *o = verb->groups[i].options; o->name != NULL; o++)
            if (option_given(o->name) && !takes(action, o->name))
                return o->name;
    return NULL;
}

int run_action(const struct verb *verb, const struct action *actions,
               const struct operands *operands)
{
    const struct action *action = actions;
    const char *usage = verb->usage;
    int count = operands->count - 1;

    for (; action->name != NULL && strcmp(action->name, operands->values[0]) != 0; action++)
        usage = next_line(usage);
    if (action->name == NULL)
        return usage_error("unknown action \"%s\"", operands->values[0]);
    if (count < action->min_operands)
        return usage_error("too few arguments: expected %.*s", (int)strcspn(usage, "\n"), usage);
    if (count > action->max_operands)
        return usage_error("unexpected argument \"%s\"",
                           operands->values[1 + action->max_operands]);

    const char *foreign = foreign_option(verb, action);
    if (foreign != NULL)
        return usage_error("--%s is no option of %s", foreign, action->name);
    return action->run(operands->values + 1);
}
