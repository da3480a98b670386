/* Making a capture fit to share. Secret data, ConfigMap data and literal environment values are taken out
 * where they stand, and then looked for in every other string, since programs log them and tools copy them.
 * What looks like a credential goes too. Addresses and host names become hashes under a key that is thrown
 * away, so that equal ones stay equal. */
#include "why/capture.h"

#define REDACTED "REDACTED"
#define PREFIX 4  /* bytes by which values are looked up; a shorter one is not looked for */
#define MIN_ENV 6 /* "true" and "8080" would be found everywhere */

typedef struct {
    GHashTable *replacements; /* text -> what takes its place */
    GHashTable *lengths;      /* the first bytes of such texts -> GArray of their lengths */
    GHashTable *names;        /* of objects and API groups, which the bundle shows anyway */
    GRegex *credentials, *addresses;
    unsigned char key[32];
} Redactor;

static const char credential_pattern[] =
    "(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)|eyJ[\\w-]{8,}\\.[\\w-]{8,}\\.[\\w-]*|"
    "\\b(?:Bearer|Basic) \\K[\\w.~+/=-]{12,}|://[^\\s:/@]*:\\K[^\\s@/]+(?=@)|\\b(?:AKIA|ASIA)[A-Z0-9]{16}\\b|"
    "(?i:(?:password|passwd|token|secret[_-]?(?:access[_-]?)?key|client[_-]?secret|api[_-]?key)\\\\?\"?(?:=|\":|: (?=\\S*\\d)) ?\\\\?[\"']?)\\K[^\\s\"'\\\\,;&]{4,}";

/* A dotted name before a slash is mostly a label's prefix, unless it is in a URL. */
static const char address_pattern[] =
    "(?<![\\w.])(?:\\d{1,3}\\.){3}\\d{1,3}(?![\\w]|\\.\\d)|(?<![\\w:])(?:[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){7}|(?:[0-9a-f]{1,4}:){1,6}:(?:[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){0,5})?)(?![\\w:])|"
    "(?:(?<=://)|(?<=@)|(?<=lookup ))(?:[a-zA-Z0-9-]+\\.)+[a-zA-Z]{2,}\\b|"
    "(?<![\\w./-])(?:[a-z0-9-]+\\.)+(?:com|net|org|io|dev|cloud|internal|local|lan|corp|home|example|test|edu|gov|[a-z]{2}(?=:\\d))(?![\\w/-]|\\.\\w)";

static const char *hashed(const Redactor *r, const char *text)
{
    g_autofree char *digest = g_compute_hmac_for_string(G_CHECKSUM_SHA256, r->key, sizeof(r->key), text, -1);
    return strf(REDACTED "-%.12s", digest);
}

static void hide(Redactor *r, const char *text, const char *replacement)
{
    size_t len = strlen(text);
    if (len < PREFIX || g_hash_table_contains(r->replacements, text))
        return;
    g_hash_table_insert(r->replacements, g_strdup(text), (void *)replacement);
    guint32 start;
    memcpy(&start, text, PREFIX);
    if (!g_hash_table_contains(r->lengths, GUINT_TO_POINTER(start)))
        g_hash_table_insert(r->lengths, GUINT_TO_POINTER(start), g_array_new(false, false, sizeof(size_t)));
    GArray *lengths = g_hash_table_lookup(r->lengths, GUINT_TO_POINTER(start));
    guint at = 0;
    while (at < lengths->len && g_array_index(lengths, size_t, at) > len)
        at++;
    if (at == lengths->len || g_array_index(lengths, size_t, at) != len)
        g_array_insert_val(lengths, at, len);
}

/* Whole, and line by line, as a log would have it. */
static void hide_value(Redactor *r, const char *value, size_t shortest)
{
    StrList forms = strchr(value, '\n') ? str_split(value, "\n") : (StrList){ 0 };
    str_list_add(&forms, value);
    STR_EACH (form, forms) {
        const char *text = str_trim(form);
        if (strlen(text) >= (form == value ? shortest : 12) && !g_hash_table_contains(r->names, text))
            hide(r, text, REDACTED);
    }
}

static void hide_host(Redactor *r, const char *host)
{
    if (r->addresses && !str_eq(host, "localhost"))
        hide(r, host, hashed(r, host));
}

static void learn(Redactor *r, const Doc *doc, const char *key)
{
    const char *text = doc_str(doc, "");
    if (str_in(key, "host", "hosts", "hostname", "externalName", "dnsNames", "nodeName", "server") &&
        !strchr(text, '/') && !g_hostname_is_ip_address(text) && strchr(text, '.'))
        hide_host(r, text);
    if (str_eq(key, "image") && strchr(key_namespace(text), '.'))
        hide_host(r, str_copy_n(text, strcspn(text, ":/")));
    if (str_eq(key, "env"))
        hide_value(r, doc_str(doc, "value"), MIN_ENV);
    DOC_EACH (item, doc, "")
        learn(r, item, key);
    DOC_EACH_MEMBER (member, doc, "")
        learn(r, member->value, member->key->text);
}

static void learn_object(Redactor *r, const Doc *object, const char *resource)
{
    if (str_eq(resource, "nodes")) {
        hide_host(r, meta_name(object));
        hide_host(r, doc_str(doc_find(object, "status.addresses", "type", "Hostname"), "address"));
    }
    if (!str_eq(resource, "secrets")) {
        learn(r, object, "");
        return;
    }
    DOC_EACH_MEMBER (entry, object, "data") {
        Bytes value;
        if (!base64_decode(doc_str(entry->value, ""), &value) || str_eq(entry->key->text, "namespace"))
            continue;
        hide_value(r, doc_str(entry->value, ""), 2 * PREFIX);
        if (g_utf8_validate(value.data, (gssize)value.len, NULL))
            hide_value(r, value.data, PREFIX);
    }
}

static void learn_names(Redactor *r, const Doc *list)
{
    g_hash_table_add(r->names, g_strdup(key_namespace(doc_str(list, "apiVersion"))));
    g_hash_table_add(r->names, g_strdup(doc_str(list, "resource")));
    DOC_EACH (object, list, "items") {
        if (!doc_is(list, "resource", "nodes"))
            g_hash_table_add(r->names, g_strdup(meta_name(object)));
        DOC_EACH (webhook, object, "webhooks")
            g_hash_table_add(r->names, g_strdup(doc_str(webhook, "name")));
    }
}

static const char *replace_known(const Redactor *r, Bytes text, bool hosts_only)
{
    GString *out = scratch_buffer(), *candidate = scratch_buffer();
    for (size_t at = 0; at < text.len;) {
        guint32 start = 0;
        memcpy(&start, text.data + at, MIN(PREFIX, text.len - at));
        const GArray *lengths = g_hash_table_lookup(r->lengths, GUINT_TO_POINTER(start));
        const char *replacement = NULL;
        for (guint i = 0; lengths && !replacement && i < lengths->len; i++) {
            size_t len = MIN(g_array_index(lengths, size_t, i), text.len - at);
            replacement = g_hash_table_lookup(
                r->replacements,
                g_string_append_len(g_string_truncate(candidate, 0), text.data + at, (gssize)len)->str);
            /* A host's name counts only as a whole word. */
            bool secret = str_eq(replacement, REDACTED),
                 inside = (at && g_ascii_isalnum(text.data[at - 1])) || g_ascii_isalnum(text.data[at + len]);
            replacement = (secret ? hosts_only : inside) ? NULL : replacement;
        }
        g_string_append_len(out, replacement ? replacement : text.data + at, replacement ? -1 : 1);
        at += replacement ? candidate->len : 1;
    }
    return out->str;
}

static gboolean replace_address(const GMatchInfo *match, GString *out, gpointer data)
{
    const Redactor *r = data;
    g_autofree char *text = g_match_info_fetch(match, 0);
    bool plain = str_in(text, "127.0.0.1", "0.0.0.0") || g_hash_table_contains(r->names, text);
    STR_EACH (suffix, str_list_of(STRINGS("k8s.io", "kubernetes.io", ".svc", ".svc.cluster.local")))
        plain |= str_ends(text, suffix) && !g_ascii_isdigit(*text);
    g_string_append(out, plain ? text : hashed(r, text));
    return false;
}

static const Doc *redact_text(const Redactor *r, const Doc *string, bool structural)
{
    SCRATCH_SCOPE;
    const char *text = replace_known(r, doc_bytes(string, ""), structural);
    text = scratch_defer(g_free, g_regex_replace_literal(r->credentials, text, -1, 0, REDACTED, 0, NULL));
    if (text && r->addresses)
        text = scratch_defer(
            g_free, g_regex_replace_eval(r->addresses, text, -1, 0, 0, replace_address, (void *)r, NULL));
    return doc_is(string, "", text) ? string : doc_hold_outer(doc_of_str(text ? text : REDACTED));
}

static bool holds_secret(const char *key, const Doc *value)
{
    const char *name = str_lower(key);
    bool secret_word = str_ends(name, "password") || str_ends(name, "token") ||
                       str_ends(name, "privatekey") || str_ends(name, "secretkey") ||
                       str_ends(name, "apikey");
    return doc_type(value) == DOC_STRING &&
           (secret_word || str_in(key, "kubectl.kubernetes.io/last-applied-configuration",
                                  "kubectl.kubernetes.io/last-applied"));
}

static const Doc *redact(const Redactor *r, const Doc *doc, const char *key)
{
    /* A password that happens to be "Running" must not take the pod's phase with it. */
    bool structural = str_in(key, "apiVersion", "kind", "namespace", "name", "reason", "type", "status",
                             "phase", "uid", "resource", "pod", "container");
    if (doc_type(doc) == DOC_STRING)
        return redact_text(r, doc, structural);
    DocList items = { 0 };
    MemberList members = { 0 };
    DOC_EACH (item, doc, "")
        doc_list_add(&items, redact(r, item, key));
    DOC_EACH_MEMBER (member, doc, "") {
        const char *name = member->key->text;
        bool literal =
            (str_in(key, "env", "httpHeaders") &&
             (str_eq(name, "value") || (!doc_has(doc, "name") && doc_type(member->value) == DOC_STRING))) ||
            str_in(key, "data", "binaryData", "stringData");
        if (!str_in(name, "managedFields", "openAPIV3Schema"))
            member_list_add_doc(&members, member->key,
                                literal || holds_secret(name, member->value)
                                    ? doc_of_str(REDACTED)
                                    : redact(r, member->value, name));
    }
    return doc_type(doc) == DOC_ARRAY    ? doc_of_list(items)
           : doc_type(doc) == DOC_OBJECT ? doc_of_members(members)
                                         : doc;
}

static bool is_shareable(const Doc *list)
{
    return !doc_is(list, "resource", "secrets");
}

void capture_redact(Capture *capture, bool hide_addresses)
{
    g_autoptr(GHashTable) replacements = str_table_new(NULL), names = str_table_new(NULL);
    g_autoptr(GHashTable) lengths = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GRegex) credentials = g_regex_new(credential_pattern, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
    g_autoptr(GRegex) addresses =
        hide_addresses ? g_regex_new(address_pattern, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL) : NULL;
    Redactor r = { replacements, lengths, names, credentials, addresses };
    random_bytes(r.key, sizeof(r.key));
    FOR_EACH (list, capture->lists)
        learn_names(&r, list);
    FOR_EACH (list, capture->lists)
        DOC_EACH (object, list, "items")
            learn_object(&r, object, doc_str(list, "resource"));
    capture->lists =
        doc_items(redact(&r, doc_of_list(doc_list_filter(capture->lists, is_shareable)), ""), "");
    capture->logs = doc_items(redact(&r, doc_of_list(capture->logs), ""), "");
}
