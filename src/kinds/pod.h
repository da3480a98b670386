/* Shared by the files that check pods. */
#pragma once

#include "kinds/rules.h"

#define APPARMOR_ANNOTATION "container.apparmor.security.beta.kubernetes.io/"
#define MIRROR_ANNOTATION "kubernetes.io/config.mirror"

/* What the checks of a container need to know of its pod. */
typedef struct {
    const Field *pod, *spec;
    bool is_template;
    Seen volumes, block_volumes; /* the sound ones */
    Seen claims;
    const Field **containers; /* init, ordinary and ephemeral, followed by NULL */
} PodCheck;

/* container.c: all three lists. */
void check_containers(const PodCheck *check);
/* resources.claims, of a container or of the pod's spec. */
void check_claims(const PodCheck *check, const Field *container);

/* security.c */
void check_container_security(const PodCheck *check, const Field *context);
/* Also what the operating system and the host's namespaces rule out. */
void check_pod_security(const PodCheck *check);
void check_profile_annotations(const Field *annotations, const Doc *spec);
/* Copy a new pod's AppArmor annotations to the fields that replace them. */
void adopt_apparmor_annotations(Write *write);

/* pod_update.c */
FieldRule check_pod_update, check_ephemeral_update, check_resize, check_pod_status;

/* pod_columns.c */
extern const Column pod_columns[];
const Doc *pod_row_conditions(const Doc *pod);
