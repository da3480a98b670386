/* Label selection in both directions, through indexes, so that its cost follows what matches and not the
 * size of the namespace. */
#pragma once

#include "client/informer.h"
#include "object/selector.h"

/* An object's spec.selector as a LabelSelector, also for the kinds in which it is a plain map. */
const Doc *selector_of(const Doc *object);

/* The objects of `resource` in `ns` that `selector` matches: all of them, or those with no controller. */
DocList cached_selected(const Client *client, const Resource *resource, const char *ns, const Doc *selector);
DocList cached_orphans(const Client *client, const Resource *resource, const char *ns, const Doc *selector);

/* The objects of `resource` whose spec.selector matches `object`. */
DocList cached_selecting(const Client *client, const Resource *resource, const Doc *object);

/* The objects of `resource` that `owner` controls. */
DocList cached_controlled(const Client *client, const Resource *resource, const Doc *owner);
DocList cached_pods_on(const Client *client, const char *node_name);
