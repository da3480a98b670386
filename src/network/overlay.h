/* Joins the cluster's namespaces on several machines, over VXLAN. Machine M is 10.240.2.M there. Machine 0
 * has every node that no other has, and any other machine only the node of its own number. */
#pragma once

#include "doc/doc.h"

#define OVERLAY_PORT 4789

typedef struct Overlay Overlay;

typedef struct {
    const char *dir;     /* as for cluster_network_enter() */
    int number;          /* of this machine */
    const char *address; /* its own, on the real network */
    uint32_t id;         /* 24 bits that tell this cluster's packets from another's */
} OverlayConfig;

/* In a fiber, inside the cluster's network. It lasts as long as that does, and at first accepts nothing. */
int overlay_start(const OverlayConfig *config, Overlay **ret, Error *err);
/* In a fiber, one at a time: exchange packets with these machines, each {number, address}, and no others.
 * This machine may be among them. */
int overlay_connect(Overlay *overlay, DocList machines, Error *err);
