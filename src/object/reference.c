/* The grammar is that of the OCI distribution specification, with Docker's rule for telling a registry
 * from the first part of a repository. */
#include "object/reference.h"

#define LOWER_ALNUM "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALNUM LOWER_ALNUM "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"

enum {
    NAME_MAX_LEN = 255,
    TAG_MAX_LEN = 128,
    SHA256_HEX_LEN = 64,
};

static bool made_of(const char *text, const char *alphabet)
{
    return *text && !text[strspn(text, alphabet)];
}

const char *digest_hex(const char *digest)
{
    const char *hex = str_after(digest, "sha256:");
    return hex && strlen(hex) == SHA256_HEX_LEN && made_of(hex, HEX) ? hex : NULL;
}

const char *digest_of(Bytes bytes)
{
    g_autofree char *hex =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)bytes.data, bytes.len);
    return str_cat("sha256:", hex);
}

/* Runs of letters and digits, joined by one of "/", ".", "_", "__" or any number of "-". */
static bool repository_is_valid(const char *text)
{
    for (;;) {
        size_t run = strspn(text, LOWER_ALNUM);
        text += run;
        if (!run || !*text)
            return run > 0;
        if (*text == '-')
            text += strspn(text, "-");
        else if (strchr("/._", *text))
            text += str_starts(text, "__") ? 2 : 1;
    }
}

static bool registry_is_valid(const char *text)
{
    const char *host = text, *port = NULL, *rest;
    if (*text == '[') {
        if (!str_cut(text + 1, "]", &host, &rest) || !made_of(host, HEX "ABCDEF:"))
            return false;
        return !*rest || (*rest == ':' && made_of(rest + 1, DIGITS));
    }
    if (str_cut(text, ":", &host, &port) && !made_of(port, DIGITS))
        return false;
    STR_EACH (label, str_split(host, "."))
        if (!made_of(label, ALNUM "-") || *label == '-' || str_ends(label, "-"))
            return false;
    return *host != '\0';
}

static bool tag_is_valid(const char *tag)
{
    return made_of(tag, ALNUM "_.-") && !strchr(".-", *tag) && strlen(tag) <= TAG_MAX_LEN;
}

static bool names_a_registry(const char *part)
{
    return strpbrk(part, ".:") || str_eq(part, "localhost") || !str_eq(part, str_lower(part));
}

int image_reference_parse(const char *text, ImageReference *ret, Error *err)
{
    ImageReference reference = { .registry = "docker.io", .tag = "", .digest = "" };
    const char *name, *first, *rest;

    if (strlen(text) == SHA256_HEX_LEN && made_of(text, HEX))
        return error_set(err, REASON_BAD_REQUEST,
                         "invalid repository name (%s), cannot specify 64-byte hexadecimal strings", text);
    bool has_digest = str_cut(text, "@", &name, &rest);
    if (has_digest)
        reference.digest = rest;
    if (str_cut(name, "/", &first, &rest) && names_a_registry(first)) {
        reference.registry = str_eq(first, "index.docker.io") ? "docker.io" : first;
        name = rest;
    }
    bool has_tag = str_cut(name, ":", &name, &rest);
    reference.tag = has_tag ? rest : has_digest ? "" : "latest";
    bool official = str_eq(reference.registry, "docker.io") && !strchr(name, '/');
    reference.repository = official ? str_cat("library/", name) : name;

    if (!str_eq(name, str_lower(name)))
        return error_set(err, REASON_BAD_REQUEST,
                         "invalid reference format: repository name (%s) must be lowercase",
                         reference.repository);
    if (!registry_is_valid(reference.registry) || !repository_is_valid(name) ||
        (has_tag && !tag_is_valid(reference.tag)) || (has_digest && !digest_hex(reference.digest)))
        return error_set(err, REASON_BAD_REQUEST, "invalid reference format");
    if (strlen(reference.repository) > NAME_MAX_LEN)
        return error_set(err, REASON_BAD_REQUEST, "repository name must not be more than %d characters",
                         NAME_MAX_LEN);
    *ret = reference;
    return 0;
}

const char *image_reference_format(const ImageReference *reference)
{
    bool by_digest = !str_empty(reference->digest);
    return str_cat(reference->registry, "/", reference->repository, by_digest ? "@" : ":",
                   by_digest ? reference->digest : reference->tag);
}

int image_reference_expand(const char *text, const char **ret, Error *err)
{
    ImageReference reference;
    if (image_reference_parse(text, &reference, err) < 0)
        return -1;
    *ret = image_reference_format(&reference);
    return 0;
}
