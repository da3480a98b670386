/* Names are checked on every write, so they are scanned by hand. The regular expressions here are only
 * quoted in messages. */
#include "object/names.h"

#define LABEL_PATTERN "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
#define SUBDOMAIN_PATTERN LABEL_PATTERN "(\\." LABEL_PATTERN ")*"
#define SEARCH_LABEL_PATTERN "_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
#define QUALIFIED_PATTERN "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
#define PATTERN_IS(pattern) "regex used for validation is '" pattern "')"
#define ALPHANUMERIC_ENDS "must start and end with an alphanumeric character"
#define SUBDOMAIN_RULE "must consist of lower case alphanumeric characters, "
#define QUALIFIED_RULE                                                                 \
    "must consist of alphanumeric characters, '-', '_' or '.', and " ALPHANUMERIC_ENDS \
    " (e.g. 'MyName',  or 'my.name',  or '123-abc', " PATTERN_IS(QUALIFIED_PATTERN)

enum {
    LABEL_MAX = 63,
    SUBDOMAIN_MAX = 253,
    PORT_NAME_MAX = 15,
};

static bool is_lower_or_digit(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
}

static bool is_letter_or_digit(char c)
{
    return g_ascii_isalnum(c);
}

/* One or more characters that pass `plain` or are among `others`. */
static inline bool made_of(Bytes text, bool (*plain)(char), const char *others)
{
    for (size_t i = 0; i < text.len; i++)
        if (!plain(text.data[i]) && !strchr(others, text.data[i]))
            return false;
    return text.len > 0;
}

/* The same, with a plain character at each end. */
static inline bool is_word(Bytes text, bool (*plain)(char), const char *inner)
{
    return made_of(text, plain, inner) && plain(text.data[0]) && plain(text.data[text.len - 1]);
}

static bool is_subdomain(const char *text, bool underscores)
{
    for (;;) {
        if (underscores && *text == '_')
            text++;
        const char *end = strchrnul(text, '.');
        if (!is_word((Bytes){ text, (size_t)(end - text) }, is_lower_or_digit, underscores ? "-_" : "-"))
            return false;
        if (!*end)
            return true;
        text = end + 1;
    }
}

static StrList judge(const char *text, size_t max, bool well_formed, const char *rule)
{
    StrList faults = { 0 };
    if (strlen(text) > max)
        str_list_add(&faults, strf("must be no more than %zu characters", max));
    if (!well_formed)
        str_list_add(&faults, rule);
    return faults;
}

StrList name_faults_dns_label(const char *text)
{
    bool fine = is_word(bytes_of(text), is_lower_or_digit, "-");
    if (!fine && is_subdomain(text, false))
        return judge(text, LABEL_MAX, false, "must not contain dots");
    return judge(text, LABEL_MAX, fine,
                 "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', "
                 "and " ALPHANUMERIC_ENDS " (e.g. 'my-name',  or '123-abc', " PATTERN_IS(LABEL_PATTERN));
}

StrList name_faults_dns1035_label(const char *text)
{
    return judge(text, LABEL_MAX, is_word(bytes_of(text), is_lower_or_digit, "-") && !g_ascii_isdigit(*text),
                 "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an "
                 "alphabetic character, and end with an alphanumeric character (e.g. 'my-name',  or "
                 "'abc-123', " PATTERN_IS("[a-z]([-a-z0-9]*[a-z0-9])?"));
}

StrList name_faults_dns_subdomain(const char *text)
{
    return judge(text, SUBDOMAIN_MAX, is_subdomain(text, false),
                 "a lowercase RFC 1123 subdomain " SUBDOMAIN_RULE "'-' or '.', and " ALPHANUMERIC_ENDS
                 " (e.g. 'example.com', " PATTERN_IS(SUBDOMAIN_PATTERN));
}

StrList name_faults_dns_search(const char *text)
{
    return judge(text, SUBDOMAIN_MAX, is_subdomain(text, true),
                 "a lowercase RFC 1123 subdomain " SUBDOMAIN_RULE "'_', '-' or '.', and " ALPHANUMERIC_ENDS
                 " (e.g. 'example.com', " PATTERN_IS(SEARCH_LABEL_PATTERN "(\\." SEARCH_LABEL_PATTERN ")*"));
}

StrList name_faults_dns_wildcard(const char *text)
{
    return judge(text, SUBDOMAIN_MAX, str_starts(text, "*.") && is_subdomain(text + 2, false),
                 "a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain, "
                 "which " SUBDOMAIN_RULE "'-' or '.' and end with an alphanumeric character (e.g. "
                 "'*.example.com', " PATTERN_IS("\\*\\." SUBDOMAIN_PATTERN));
}

StrList name_faults_qualified(const char *text)
{
    StrList faults = { 0 };
    const char *slash = strchr(text, '/'), *name = slash ? slash + 1 : text;
    if (strchr(name, '/')) {
        str_list_add(&faults, "a qualified name " QUALIFIED_RULE
                              " with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')");
        return faults;
    }
    if (slash == text)
        str_list_add(&faults, "prefix part must be non-empty");
    else if (slash)
        STR_EACH (fault, name_faults_dns_subdomain(str_copy_n(text, (size_t)(slash - text))))
            str_list_add(&faults, str_cat("prefix part ", fault));
    if (!*name)
        str_list_add(&faults, "name part must be non-empty");
    STR_EACH (fault,
              judge(name, LABEL_MAX, is_word(bytes_of(name), is_letter_or_digit, "-_."), QUALIFIED_RULE))
        str_list_add(&faults, str_cat("name part ", fault));
    return faults;
}

StrList name_faults_label_value(const char *text)
{
    return judge(text, LABEL_MAX, !*text || is_word(bytes_of(text), is_letter_or_digit, "-_."),
                 "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or "
                 "'.', and " ALPHANUMERIC_ENDS
                 " (e.g. 'MyValue',  or 'my_value',  or '12345', " PATTERN_IS("(" QUALIFIED_PATTERN ")?"));
}

StrList name_faults_path_segment(const char *text)
{
    StrList faults = { 0 };
    if (str_in(text, ".", ".."))
        str_list_add(&faults, strf("may not be '%s'", text));
    if (strchr(text, '/'))
        str_list_add(&faults, "may not contain '/'");
    if (strchr(text, '%'))
        str_list_add(&faults, "may not contain '%'");
    return faults;
}

StrList name_faults_config_key(const char *text)
{
    StrList faults =
        judge(text, SUBDOMAIN_MAX, made_of(bytes_of(text), is_letter_or_digit, "-_."),
              "a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. "
              "'key.name',  or 'KEY_NAME',  or 'key-name', " PATTERN_IS("[-._a-zA-Z0-9]+"));
    if (str_in(text, ".", ".."))
        str_list_add(&faults, strf("must not be '%s'", text));
    else if (str_starts(text, ".."))
        str_list_add(&faults, "must not start with '..'");
    return faults;
}

static bool is_env_character(char c)
{
    return g_ascii_isprint(c) && c != '=';
}

StrList name_faults_env_var(const char *text)
{
    return judge(text, SIZE_MAX, made_of(bytes_of(text), is_env_character, ""),
                 *text ? "a valid environment variable name must consist only of printable ASCII characters "
                         "other than '='"
                       : "environment variable name must be non-empty");
}

StrList name_faults_c_identifier(const char *text)
{
    return judge(text, SIZE_MAX, made_of(bytes_of(text), is_letter_or_digit, "_") && !g_ascii_isdigit(*text),
                 "a valid C identifier must start with alphabetic character or '_', followed by a string of "
                 "alphanumeric characters or '_' (e.g. 'my_name',  or 'MY_NAME',  or "
                 "'MyName', " PATTERN_IS("[A-Za-z_][A-Za-z0-9_]*"));
}

StrList name_faults_port(const char *text)
{
    StrList faults = judge(text, PORT_NAME_MAX, made_of(bytes_of(text), is_lower_or_digit, "-"),
                           "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)");
    if (!strpbrk(text, "abcdefghijklmnopqrstuvwxyz"))
        str_list_add(&faults, "must contain at least one letter (a-z)");
    if (strstr(text, "--"))
        str_list_add(&faults, "must not contain consecutive hyphens");
    if (*text == '-' || str_ends(text, "-"))
        str_list_add(&faults, "must not begin or end with a hyphen");
    return faults;
}

StrList name_faults_http_header(const char *text)
{
    return judge(text, SIZE_MAX, made_of(bytes_of(text), is_letter_or_digit, "-"),
                 "a valid HTTP header must consist of alphanumeric characters or '-' (e.g. "
                 "'X-Header-Name', " PATTERN_IS("[-A-Za-z0-9]+"));
}

StrList name_faults_percent(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return judge(text, SIZE_MAX, digits && str_eq(text + digits, "%"),
                 "a valid percent string must be a numeric string followed by an ending '%' (e.g. '1%',  or "
                 "'93%', " PATTERN_IS("[0-9]+%"));
}
