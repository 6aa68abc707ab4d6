/* What the two modules for iceoryx2 share. */
#ifndef BENCH_PEERS_ICEORYX2_H
#define BENCH_PEERS_ICEORYX2_H

#include "transport.h"
#include "trial.h"

#include <iox2/iceoryx2.h>
#include <string.h>

static inline void require_iox2(int code, const char *action)
{
    if (code != IOX2_OK)
        trial_fail("cannot %s: iceoryx2's error %d", action, code);
}

/* All of its files carry the trial's name, so they are removed with it. */
static inline iox2_node_h open_node(void)
{
    iox2_config_h config;
    iox2_node_h node;
    iox2_set_log_level(iox2_log_level_e_ERROR);
    require_iox2(iox2_config_default(NULL, &config), "make a configuration");
    require_iox2(iox2_config_global_set_root_path(&config, trial.folder), "set the root path");
    require_iox2(iox2_config_global_set_prefix(&config, trial.name), "set the prefix");
    iox2_node_builder_h builder = iox2_node_builder_new(NULL);
    iox2_node_builder_set_config(&builder, &config);
    iox2_node_builder_set_signal_handling_mode(&builder, iox2_signal_handling_mode_e_DISABLED);
    require_iox2(iox2_node_builder_create(builder, NULL, iox2_service_type_e_IPC, &node),
                 "create a node");
    return node;
}

static inline iox2_service_builder_h service_builder(const struct queue *queue)
{
    iox2_node_h node = open_node();
    iox2_service_name_h name;
    require_iox2(iox2_service_name_new(NULL, queue->name, strlen(queue->name), &name),
                 "name a service");
    return iox2_node_service_builder(&node, NULL, iox2_cast_service_name_ptr(name));
}

#endif
