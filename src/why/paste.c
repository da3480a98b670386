/* The passes over a paste, the commands in it, and whatever is left: logs, errors and prose. */
#include "why/paste.h"

#include "doc/json.h"
#include "doc/yaml.h"
#include "why/causes.h"

#define SPACES " \t\n\v\f"
#define MIN_WRAPPED 50  /* a shorter line was not cut off */
#define MAX_WRAP 4      /* lines that one message may have been wrapped over */
#define MAX_FAILURES 64 /* of parsing, after which the rest is read as words only */

const char *word(const Reader *r, size_t at)
{
    return at < r->count ? r->words[at].text : "";
}

bool starts_line(const Reader *r, size_t at)
{
    return at == 0 || at >= r->count || r->words[at].line != r->words[at - 1].line;
}

const char *words_between(const Reader *r, size_t from, size_t to)
{
    StrList words = { 0 };
    for (size_t at = from; at < MIN(to, r->count); at++)
        str_list_add(&words, r->words[at].text);
    return str_join(words, " ");
}

const char *source_at(const Reader *r, size_t at)
{
    return strf("%s:%zu", r->name, r->words[MIN(at, r->count - 1)].line);
}

bool is_name(const char *text)
{
    return g_ascii_isalnum(*text) && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-")] &&
           !str_ends(text, ".");
}

bool is_number(const char *text)
{
    return *text && !text[strspn(text, "0123456789")] && strlen(text) < 10;
}

bool is_camel(const char *text)
{
    const char *end = text;
    while (g_ascii_isalnum(*end))
        end++;
    return g_ascii_isupper(*text) && !*end && end - text > 2;
}

Duration parse_age(const char *text)
{
    static const char units[] = "smhdy";
    static const Duration sizes[] = { SECOND, MINUTE, HOUR, 24 * HOUR, 365 * 24 * HOUR };
    Duration age = 0;
    for (int parts = 0; parts < 3 && g_ascii_isdigit(*text); parts++) {
        char *end;
        long count = strtol(text, &end, 10);
        if (!*end || !strchr(units, *end))
            break;
        age += MIN(count, 50 * sizes[4] / sizes[strchr(units, *end) - units]) *
               sizes[strchr(units, *end) - units];
        if (!*(text = end + 1))
            return MAX(age, 1);
    }
    return AGE_UNKNOWN;
}

const Doc *parse_labels(const char *text)
{
    MemberList labels = { 0 };
    const char *key, *value;
    STR_EACH (pair, str_split(text, ","))
        if (str_cut(pair, "=", &key, &value))
            member_list_add(&labels, key, doc_of_str(value));
    return doc_of_members(labels);
}

/* ---- Words that no shape claims ---- */

static bool after_blank_line(const Reader *r, size_t at)
{
    return at > 0 && at < r->count && r->words[at].line > r->words[at - 1].line + 1 &&
           !r->words[at].follows_on;
}

/* Where the line breaks are gone, the start of a log's next record can still be told. */
static bool starts_record(const Reader *r, size_t at)
{
    const char *text = word(r, at), *before = word(r, at - 1);
    if (starts_line(r, at))
        return !str_ends(before, ":") && !str_eq(text, "*");
    bool klog = strlen(text) == 5 && strchr("IWEF", *text) && is_number(text + 1);
    bool date = strlen(text) >= 10 && str_starts(text, "20") && strchr("-/", text[4]) &&
                !str_in(before, "time", "after", "before", "At");
    bool outcome =
        strchr(text, '/') && str_in(word(r, at + 1), "created", "configured", "evicted", "drained");
    return klog || date || outcome ||
           (str_eq(text, "error") && str_eq(word(r, at + 1), "when") && !str_ends(before, ":")) ||
           (*text == '{' && str_ends(before, "}")) ||
           (str_eq(text, "Error") && str_eq(word(r, at + 1), "from") && !str_ends(before, ":"));
}

static size_t record_end(const Reader *r, size_t at, size_t limit)
{
    do
        at++;
    while (at < limit && !starts_record(r, at));
    return at;
}

/* A message may prove more with the lines that it was wrapped onto. */
static size_t wrapped_end(const Reader *r, size_t from, size_t end, size_t limit)
{
    const char *first = words_between(r, from, end);
    const Doc *alone = strlen(first) < MIN_WRAPPED ? NULL : signature_match(first);
    for (size_t lines = 1, to = end; strlen(first) >= MIN_WRAPPED && lines < MAX_WRAP && to < limit &&
                                     starts_line(r, to) && !after_blank_line(r, to);
         lines++) {
        size_t next = record_end(r, to, limit);
        const Doc *own = signature_match(words_between(r, to, next)),
                  *joined = signature_match(words_between(r, from, to = next));
        if (own && (!doc_same(own, joined, "cause") || doc_len(own, "") >= doc_len(joined, "") ||
                    doc_same(own, alone, "cause")))
            break;
        if (joined && (!doc_same(joined, alone, "cause") || doc_len(joined, "") > doc_len(alone, "")))
            return to;
    }
    return end;
}

static void pass_on_loose(Reader *r, size_t from, size_t to)
{
    for (size_t end; from < to; from = end) {
        SCRATCH_SCOPE;
        end = wrapped_end(r, from, record_end(r, from, to), to);
        const char *text = words_between(r, from, end), *source = source_at(r, from);
        /* Among the values of a description, "error" is only a word. */
        bool value = r->draft.open && r->draft.section != SECTION_EVENTS &&
                     r->words[from].line <= r->last_key_line + 1;
        if (value)
            r->last_key_line = r->words[end - 1].line;
        if (!read_logged_event(r, text, source) && (!value || signature_match(text)))
            evidence_say(r->evidence, r->log_of ? r->log_of : r->evidence->loose,
                         (Statement){ ORIGIN_TEXT, text, source, .container = r->log_container });
    }
}

size_t claim(Reader *r, size_t from, size_t to, Sink *sink)
{
    size_t end = r->unclaimed;
    if (r->sink) {
        while (end < from && !after_blank_line(r, end))
            end++;
        TAKE(r->sink)(r, words_between(r, r->unclaimed, end));
    }
    pass_on_loose(r, end, from);
    r->sink = sink;
    return r->unclaimed = to;
}

/* ---- Commands, which say what the output after them is about ---- */

static void begin_log(Reader *r, const char *ns, const char *pod, const char *container)
{
    r->log_of = evidence_subject(r->evidence, "Pod", ns, pod);
    r->log_container = container;
}

/* Returns how many words a flag and its value take. */
static size_t read_flag(const Reader *r, size_t at, const Doc **flags)
{
    const char *name, *value;
    bool joined = str_cut(word(r, at), "=", &name, &value);
    bool takes_value =
        str_in(name, "-n", "--namespace", "-c", "--container", "-l", "--selector", "-o", "--output",
               "--context", "--kubeconfig", "--tail", "--since", "-f", "--filename") &&
        !(str_eq(name, "-f") && !strpbrk(word(r, at + 1), "./"));
    if (takes_value)
        doc_set_member(flags, "", str_copy_n(name + strspn(name, "-"), str_eq(name, "--context") ? 2 : 1),
                       doc_of_str(joined ? value : word(r, at + 1)));
    return takes_value && !joined ? 2 : 1;
}

static size_t read_command(Reader *r, size_t at)
{
    const char *program = word(r, at);
    if (!str_ends(program, "kubectl") && !str_ends(program, "kubectl.exe") &&
        !str_in(program, "k", "kc", "oc", "helm", "kubeadm", "journalctl"))
        return 0;
    const Doc *flags = NULL;
    StrList arguments = { 0 };
    size_t end = at + 1;
    while (!starts_line(r, end) && end < at + 16) {
        const char *next = word(r, end);
        const char *verb = arguments.len ? arguments.items[0] : "";
        size_t wanted = str_in(verb, "get", "describe") ? 3 : str_eq(verb, "logs") ? 2 : 1;
        if (*next == '-')
            end += read_flag(r, end, &flags);
        else if (arguments.len < wanted && is_name(key_name(next)) &&
                 !(arguments.len == 2 && strchr(arguments.items[1], '/')))
            str_list_add(&arguments, word(r, end++));
        else
            break;
    }
    const char *const *args = str_list_terminated(arguments);
    if (!str_in(program, "journalctl", "kubeadm") &&
        !str_in(args[0], "get", "describe", "logs", "events", "apply", "create", "delete", "drain", "rollout",
                "wait", "install", "upgrade"))
        return 0;
    claim(r, at, end, NULL);
    draft_finish(r);
    const char *first = arguments.len > 1 ? args[1] : "";
    r->ns = doc_str(flags, "n");
    r->kind = kind_from_alias(strchr(first, '/') ? key_namespace(first) : first);
    r->target = strchr(first, '/') ? key_name(first) : arguments.len > 2 ? args[2] : NULL;
    r->columns.len = 0;
    r->log_of = NULL;
    r->log_container = NULL;
    /* Prose says "kubectl logs shows nothing" too. */
    if (str_eq(args[0], "logs") &&
        (strchr(first, '-') || starts_line(r, end) || evidence_find(r->evidence, "Pod", r->ns, first)))
        begin_log(r, r->ns, strchr(first, '/') && !str_eq(r->kind, "Pod") ? "" : key_name(first),
                  str_or(doc_str(flags, "c"), NULL));
    if (!str_in(args[0], "get", "describe"))
        r->kind = r->target = NULL;
    return end;
}

/* "==== START logs for container NAME of pod NAMESPACE/NAME ====" */
static size_t read_log_marker(Reader *r, size_t at)
{
    if (!str_eq(word(r, at), "====") || !str_eq(word(r, at + 2), "logs") || !str_eq(word(r, at + 7), "pod"))
        return 0;
    claim(r, at, at + 10, NULL);
    r->log_of = NULL;
    if (str_eq(word(r, at + 1), "START"))
        begin_log(r, key_namespace(word(r, at + 8)), key_name(word(r, at + 8)), word(r, at + 5));
    return MIN(at + 10, r->count);
}

static size_t count_lines(const char *from, const char *to)
{
    size_t lines = 0;
    for (; from < to && (from = memchr(from, '\n', to - from)); from++)
        lines++;
    return lines;
}

/* Output that a program has quoted, as Ansible and test frameworks do, has its line breaks as "\n".
 * Backticks are Markdown's. */
static char *unescape_breaks(Bytes text)
{
    char *copy = str_copy_n(text.data, text.len);
    for (char *at = copy; (at = strchr(at, '`')); at++)
        *at = ' ';
    for (char *at = copy; (at = strchr(at, '\\')); at += at[1] ? 2 : 1)
        if (at[1] == 'n' || at[1] == 't')
            at[0] = at[1] = ' ';
    return copy;
}

static void read_words(Reader *r, Bytes text, size_t line)
{
    Word *words = NULL;
    size_t count = 0, cap = 0;
    for (char *at = unescape_breaks(text);;) {
        char *start = at + strspn(at, SPACES);
        line += count_lines(at, start);
        if (!*start) {
            *at = '\0';
            break;
        }
        words = scratch_reserve(words, count, &cap, sizeof(Word));
        words[count++] = (Word){ start, line, start > at && start[-1] == '\v' };
        *at = at < start ? '\0' : *at;
        at = start + strcspn(start, SPACES);
    }
    r->words = words;
    r->count = count;
    r->unclaimed = 0;
    static size_t (*const shapes[])(Reader *, size_t) = { read_command, read_log_marker, read_event,
                                                          read_table, read_description };
    for (size_t at = 0, next; at < count; at = next ? next : at + 1) {
        next = 0;
        for (size_t i = 0; !next && i < COUNT(shapes); i++)
            next = shapes[i](r, at);
    }
    claim(r, count, count, NULL);
    draft_finish(r);
}

/* ---- Whole objects ---- */

static bool starts_with_key(const char *at, const char *format)
{
    STR_EACH (key, str_list_of(STRINGS("apiVersion", "kind", "metadata", "items")))
        if (*at == (*format == '"' ? '"' : *key) && str_starts(at, strf(format, key)))
            return true;
    return false;
}

/* Returns the length of the JSON object at `at`, 0 if there is none, and -1 if it is broken. */
static ssize_t json_at(const char *at, const char *end, const Doc **ret)
{
    Bytes rest = { at, end - at };
    if (*at != '{' || !starts_with_key(at + 1 + strspn(at + 1, SPACES), "\"%s\""))
        return 0;
    return json_parse_next(&rest, ret, NULL) < 0 ? -1 : rest.data - at;
}

static bool continues_yaml(const char *line, size_t indent)
{
    size_t own = strspn(line, " "),
           key = strspn(line + own, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (own > indent || line[own] == '\n' || line[own] == '#')
        return true;
    return own == indent &&
           (str_starts(line + own, "- ") ||
            (g_ascii_islower(line[own]) && line[own + key] == ':' && !str_starts(line + own, "error:")));
}

/* The same for the YAML that starts on the line at `at`. */
static ssize_t yaml_at(const char *at, const Doc **ret)
{
    size_t indent = strspn(at, " ");
    if (!starts_with_key(at + indent, "%s:") &&
        !(str_starts(at + indent, "- ") && starts_with_key(at + indent + 2, "%s:")))
        return 0;
    const char *end = at;
    do
        end = strchrnul(end, '\n');
    while (*end && continues_yaml(++end, indent));
    StrList repeated = { 0 };
    if (yaml_parse((Bytes){ at, end - at }, ret, &repeated, NULL) < 0 || repeated.len)
        return -1;
    if (doc_type(*ret) == DOC_ARRAY)
        *ret = doc_build("{items:%p}", *ret);
    return *meta_name(*ret) || doc_has(*ret, "items") || doc_has(*ret, "involvedObject") ? end - at : -1;
}

void evidence_read_paste(Evidence *evidence, Bytes input, const char *name)
{
    SCRATCH_SCOPE;
    Reader r = { evidence, name };
    const char *text = paste_clean(input), *end = text + strlen(text), *unread = text;
    size_t line = 1, failures = 0;
    for (const char *at = text; at < end && failures < MAX_FAILURES; at++) {
        const Doc *object = NULL;
        ssize_t len = *at == '{'                     ? json_at(at, end, &object)
                      : at == text || at[-1] == '\n' ? yaml_at(at, &object)
                                                     : 0;
        failures += len < 0;
        if (len <= 0 ||
            !(*meta_name(object) || doc_has(object, "items") || doc_has(object, "involvedObject")))
            continue;
        read_words(&r, (Bytes){ unread, at - unread }, line);
        line += count_lines(unread, at);
        evidence_add(evidence, object, NULL, strf("%s:%zu", name, line));
        line += count_lines(at, at + len);
        unread = at + len;
        at = unread - 1;
    }
    read_words(&r, (Bytes){ unread, end - unread }, line);
}
