/* The causes that can be named, and the messages that prove them. */
#pragma once

#include "doc/doc.h"

/* What must have happened for a fault to be over. */
typedef enum {
    STAGE_REQUEST,    /* a refused request: it has been made again and accepted */
    STAGE_OBJECT,     /* the object is well */
    STAGE_SCHEDULING, /* the pod has got past this stage, or the next ones */
    STAGE_MOUNTING,
    STAGE_PULLING,
    STAGE_CREATING,
    STAGE_RUNNING, /* the pod has been ready for a while */
    STAGE_HARMLESS,
} Stage;

/* In the two texts, {x} is the finding's variable x, and a [part] is left out if a variable in it is empty.
 */
typedef struct {
    const char *id;
    Stage stage;
    int depth;        /* deeper causes explain shallower ones, and come first */
    const char *kind; /* of the object that it names; NULL: the one that it was said of */
    const char *summary, *fix;
    const char *cleared_by; /* the reason of an Event that ends it */
} Cause;

const Cause *cause_find(const char *id);
bool cause_is_of_pods(const Cause *cause);
/* Fill in a text. With `command`, values are quoted for a shell where they need it. */
const char *cause_text(const char *template, const Doc *variables, bool command);

/* What a message proves: {cause, and the variables that it gives}; or NULL. */
const Doc *signature_match(const char *text);
/* The same for a message of the scheduler's, from "nodes are available". */
const Doc *scheduling_match(const char *text);

/* The groups of a match that are named and not empty; NULL if there is none. The pattern is compiled into
 * *slot on first use. */
const Doc *match_groups(GRegex **slot, const char *pattern, const char *text);
bool text_names_pod(const char *text, const char **ret_ns, const char **ret_name);
bool text_reports_success(const char *text);
bool text_sounds_fatal(const char *text);
