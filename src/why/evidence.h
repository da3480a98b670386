/* What is known about a cluster, wherever it came from. A reader turns a live cluster, a snapshot or pasted
 * text into subjects (objects, whole or in part) and statements (what was said about them); the rules in
 * diagnose.c see nothing else. */
#pragma once

#include "object/meta.h"

#define AGE_UNKNOWN ((Duration)-1)

typedef enum {
    ORIGIN_TEXT, /* a log, or a command's output */
    ORIGIN_EVENT,
    ORIGIN_STATUS, /* a message in an object's status, which holds for as long as it is there */
} Origin;

typedef struct {
    Origin origin;
    const char *text, *source;
    const char *reason, *container; /* may be NULL */
    bool warning;
    int64_t count;
    Time time;    /* 0 if not given */
    Duration age; /* where only that is given; otherwise 0 */
    size_t order; /* of reading */
    Doc *clue;    /* what a signature made of it: {cause, ...}; or NULL */
} Statement;

typedef struct {
    const char *kind, *ns, *name; /* "" where the input does not say */
    /* NULL if it is only spoken of. What a `kubectl get pods` row says is in its member "row". */
    Doc *object;
    const char *source;
    size_t order;
    GPtrArray *statements;
    Statement *last_words; /* the line of its log that best says why it ended */
} Subject;

typedef struct {
    GPtrArray *subjects;
    Subject *loose;       /* for text that is about nothing in particular */
    GPtrArray *successes; /* statements such as "deployment.apps/web configured" */
    GHashTable *listed;   /* the kinds of which it has every object */
    GPtrArray *gaps;      /* what could not be read */
    Time now;             /* when it was taken, or else the latest time in it */
    bool now_known, has_state;
    size_t order;
    GHashTable *by_name;
    GStringChunk *strings;
} Evidence;

#define SUBJECT_EACH(subject, evidence) EACH_IN_ARRAY (Subject, subject, (evidence)->subjects)
#define STATEMENT_EACH(statement, subject) EACH_IN_ARRAY (Statement, statement, (subject)->statements)
#define EACH_IN_ARRAY(type, item, array)                                                            \
    for (guint item##_index = 0; item##_index == 0; item##_index = G_MAXUINT)                       \
        for (type * item;                                                                           \
             (array) && item##_index < (array)->len && (item = (array)->pdata[item##_index], true); \
             item##_index++)

Evidence *evidence_new(void);
void evidence_free(Evidence *evidence);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Evidence, evidence_free)

/* Where either side has no namespace, the name alone decides. */
Subject *evidence_find(const Evidence *evidence, const char *kind, const char *ns, const char *name);
/* Find or add. Without a name it is always a new one. */
Subject *evidence_subject(Evidence *evidence, const char *kind, const char *ns, const char *name);
/* Move all that is known of a nameless subject to another. */
void evidence_merge(Evidence *evidence, Subject *from, Subject *into);

/* Add an object or a list. `kind` stands in where it names none, and may be NULL. Returns false if it is
 * no Kubernetes object. */
bool evidence_add(Evidence *evidence, const Doc *object, const char *kind, const char *source);
/* Lay a later sighting over what is known of a subject. */
void evidence_observe(Evidence *evidence, Subject *subject, const Doc *object, const char *source);
/* Returns whether it meant anything. The strings are copied. */
bool evidence_say(Evidence *evidence, Subject *subject, Statement statement);
/* A container's log, or with a NULL `container` a pod's, in sections as `kubectl cluster-info dump` has. */
void evidence_add_log(Evidence *evidence, Subject *pod, const char *container, Bytes log, const char *source);
void evidence_note_gap(Evidence *evidence, const char *what);
/* Is it a cluster's own records, rather than the pieces that someone chose to paste? */
bool evidence_is_whole(const Evidence *evidence);

/* "pods", "po" and "pod" give "Pod"; what is unknown is returned as it is, less any group. */
const char *kind_from_alias(const char *alias);
bool is_kind(const Subject *subject, const char *kind);
/* "Pod default/web" */
const char *subject_title(const Subject *subject);
Duration evidence_age(const Evidence *evidence, Time time);
Duration statement_age(const Evidence *evidence, const Statement *statement);
bool statement_is_later(const Evidence *evidence, const Statement *a, const Statement *b);

/* ---- Readers ---- */

#define MAX_PASTE (64 * MIB)

/* Anything that people paste. `name` is what to call it. */
void evidence_read_paste(Evidence *evidence, Bytes text, const char *name);
/* In a fiber: a snapshot as a folder or an archive, or any other file. */
int evidence_read_path(Evidence *evidence, const char *path, Error *err);
