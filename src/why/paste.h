/* Reading pasted text. It is first cleaned of what terminals, chats and CI add. Whole JSON and YAML objects
 * are then parsed, and the rest is read as a stream of words, in which kubectl's output is known by its shape
 * alone. So indentation, and even line breaks, may have been lost. */
#pragma once

#include "why/evidence.h"

typedef struct {
    const char *text;
    size_t line;
    bool follows_on; /* the lines before it look blank only because they were joined */
} Word;

typedef enum {
    SECTION_TOP,
    SECTION_CONTAINERS,
    SECTION_CONDITIONS,
    SECTION_VOLUMES,
    SECTION_GATES,
    SECTION_EVENTS,
    SECTION_OTHER
} Section;

/* An object being put together from `kubectl describe`, or from YAML or JSON that would not parse. */
typedef struct {
    bool open, manifest; /* its keys are a manifest's */
    bool init, template; /* which containers these are */
    bool limits;
    bool event; /* `object` is whom it is about, and has its reason and message as a status */
    Section section;
    const char *kind, *source, *state; /* `state` is a path in `status` */
    const Doc *object;
    const Doc *container, *status, *condition, *volume; /* the items under way */
    Subject *subject;                                   /* once it is known */
} Draft;

typedef struct Reader Reader;
/* Takes the words that no shape has claimed, up to the next that one does. */
typedef void Sink(Reader *r, const char *text);

struct Reader {
    Evidence *evidence;
    const char *name;
    const Word *words;
    size_t count;

    size_t unclaimed; /* the first word that nothing has taken */
    Sink *sink;       /* NULL: it is a log, or prose */
    Statement statement;
    Subject *speaker; /* whom `statement` is about */

    const char *kind, *ns, *target; /* of the last command */
    Subject *log_of;
    const char *log_container;
    StrList columns; /* of the last table */
    Draft draft;
    size_t last_key_line;
};

/* Without colours, frames, quoting marks, line numbers and CI's time stamps, but with all its lines. */
char *paste_clean(Bytes text);

/* "" past the end. */
const char *word(const Reader *r, size_t at);
bool starts_line(const Reader *r, size_t at);
const char *words_between(const Reader *r, size_t from, size_t to);
const char *source_at(const Reader *r, size_t at);
bool is_name(const char *text);
bool is_number(const char *text);
/* CamelCase, as reasons and condition types are. */
bool is_camel(const char *text);
/* kubectl's "3m20s" or "2d5h"; AGE_UNKNOWN if it is not one. */
Duration parse_age(const char *text);
/* A plain map from "a=b,c=d". */
const Doc *parse_labels(const char *text);

/* Take the words from `from` up to `to` for a shape, first passing on those before them. What follows goes
 * to `sink`. Returns `to`. */
size_t claim(Reader *r, size_t from, size_t to, Sink *sink);

/* Each looks for its shapes at a word. It returns the word after the one it finds, or 0. */
size_t read_table(Reader *r, size_t at);
size_t read_event(Reader *r, size_t at);
size_t read_description(Reader *r, size_t at);
/* An Event as a log has it; returns whether `text` is one. */
bool read_logged_event(Reader *r, const char *text, const char *source);

/* The subject of the draft, which is a `likely_kind` if nothing else says. */
Subject *draft_subject(Reader *r, const char *likely_kind);
void draft_finish(Reader *r);
