/* What each OpenAPI format accepts. */
#include "cel/format.h"

#include "base/regex.h"

#include <arpa/inet.h>
#include <math.h>

#define ALNUM G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS

const char *format_float(double number)
{
    if (!isfinite(number))
        return isnan(number) ? "NaN" : number > 0 ? "+Inf" : "-Inf";
    int decimals = 0;
    while (strtod(strf("%.*e", decimals, number), NULL) != number)
        decimals++;
    const char *text = strf("%.*e", decimals, number);
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    return exponent < -4 || exponent >= 6 ? text : strf("%.*f", MAX(decimals - exponent, 0), number);
}

static Duration unit_in_words(const char *word)
{
    static const struct {
        const char *abbreviations[2], *stem;
        Duration length;
    } units[] = {
        { { "ns" }, "nano", 1 },
        { { "us", "µs" }, "micro", MICROSECOND },
        { { "ms" }, "milli", MILLISECOND },
        { { "s" }, "sec", SECOND },
        { { "m" }, "min", MINUTE },
        { { "h", "hr" }, "hour", HOUR },
        { { "d" }, "day", 24 * HOUR },
        { { "w", "wk" }, "week", 168 * HOUR },
    };
    for (size_t i = 0; i < COUNT(units) && *word; i++)
        if (str_in(word, units[i].abbreviations[0], units[i].abbreviations[1]) ||
            str_starts(word, units[i].stem))
            return units[i].length;
    return 0;
}

bool format_parse_duration(const char *text, Duration *ret)
{
    if (duration_parse(text, ret))
        return true;
    bool found = false;
    uint64_t total = 0;
    while ((text = strpbrk(text, G_CSET_DIGITS))) {
        uint64_t count = g_ascii_strtoull(text, (char **)&text, 10);
        text += strspn(text, " \t\n\f\r");
        Duration unit =
            unit_in_words(str_lower(str_copy_n(text, strspn(text, G_CSET_a_2_z G_CSET_A_2_Z "µ"))));
        found |= unit != 0;
        total += count * (uint64_t)unit;
    }
    *ret = (Duration)total;
    return found;
}

static const char *escape_fault(const char *text)
{
    for (; (text = strchr(text, '%')); text++)
        if (!g_ascii_isxdigit(text[1]) || !g_ascii_isxdigit(text[2]))
            return strf("invalid URL escape %s", str_quote(strf("%.3s", text)));
    return NULL;
}

static const char *parse_authority(const char *authority, UrlParts *url)
{
    const char *at = strrchr(authority, '@'), *host = at ? at + 1 : authority;
    const char *close = *host == '[' ? strrchr(host, ']') : NULL;
    const char *colon = close ? close + 1 : strrchr(host, ':');
    if (*host == '[' && !close)
        return "missing ']' in host";
    if (!str_empty(colon) && (*colon != ':' || colon[1 + strspn(colon + 1, G_CSET_DIGITS)]))
        return strf("invalid port %s after host", str_quote(colon));
    for (const char *c = host; *c; c++)
        if (!(*c & 0x80) && !strchr(ALNUM "-_.~!$&'()*+,;=:[]<>\"%", *c))
            return strf("invalid character %s in host name", str_quote(str_copy_n(c, 1)));
    if (at && authority + strspn(authority, ALNUM "-._:~!$&'()*+,;=%@") < at)
        return "net/url: invalid userinfo";

    url->user = at ? str_copy_n(authority, (size_t)(at - authority)) : NULL;
    url->host = host;
    url->port = str_empty(colon) ? "" : colon + 1;
    url->hostname = close   ? str_copy_n(host + 1, (size_t)(close - host - 1))
                    : colon ? str_copy_n(host, (size_t)(colon - host))
                            : host;
    return escape_fault(authority);
}

static const char *parse_url(const char *text, UrlParts *url)
{
    for (const char *c = text; *c; c++)
        if (g_ascii_iscntrl(*c))
            return "net/url: invalid control character in URL";
    if (!*text || *text == ':')
        return *text ? "missing protocol scheme" : "empty url";

    size_t len = g_ascii_isalpha(*text) ? strspn(text, ALNUM "+-.") : 0;
    if (len && text[len] == ':') {
        url->scheme = str_lower(str_copy_n(text, len));
        text += len + 1;
    }
    if (!str_cut(text, "?", &text, &url->query))
        url->query = "";
    if (*text != '/')
        return *url->scheme || str_eq(text, "*") ? NULL : "invalid URI for request";
    if (*url->scheme && text[1] == '/') {
        len = strcspn(text + 2, "/");
        const char *fault = parse_authority(str_copy_n(text + 2, len), url);
        if (fault)
            return fault;
        text += len + 2;
    }
    url->path = text;
    return escape_fault(text);
}

const char *format_parse_url(const char *text, UrlParts *ret)
{
    *ret = (UrlParts){ "", "", "", "", "", "" };
    const char *fault = parse_url(text, ret);
    return fault ? strf("parse %s: %s", str_quote(text), fault) : NULL;
}

/* Defines a test that is a pattern, compiled on first use. */
#define PATTERN_TEST(name, pattern)                         \
    static bool name(const char *text)                      \
    {                                                       \
        static Regex *regex;                                \
        if (!regex)                                         \
            regex_compile(bytes_of(pattern), &regex, NULL); \
        return regex_matches(regex, bytes_of(text));        \
    }

#define HEX "[[:xdigit:]]"
#define UUID(version, variant) "^" HEX "{8}-?" HEX "{4}-?" version HEX "{3}-?" variant HEX "{3}-?" HEX "{12}$"
#define OCTET "\\s*(25[0-5]|(2[0-4]|1\\d|[1-9])?\\d)\\s*"
#define HOST_CHAR "[0-9\\pS\\pL]"
#define MAIL_WORD "[^\\x00- \\x7f\"(),.:;<>@[\\\\\\]]+"
#define MAIL_ATOM MAIL_WORD "(\\." MAIL_WORD ")*"
#define MAIL_ADDRESS "(" MAIL_ATOM "|\"([^\"\\\\]|\\\\.)+\")@(" MAIL_ATOM "|\\[[[:xdigit:].:]+\\])"

PATTERN_TEST(is_uuid, UUID(HEX, HEX))
PATTERN_TEST(is_uuid3, UUID("3", HEX))
PATTERN_TEST(is_uuid4, UUID("4", "[89abAB]"))
PATTERN_TEST(is_uuid5, UUID("5", "[89abAB]"))
PATTERN_TEST(is_object_id, "^" HEX "{24}$")
PATTERN_TEST(is_ssn, "^\\d{3}[- ]\\d\\d[- ]\\d{4}$")
PATTERN_TEST(is_hex_color, "^#?(" HEX "{3}){1,2}$")
PATTERN_TEST(is_rgb_color, "^rgb\\(" OCTET "," OCTET "," OCTET "\\)$")
PATTERN_TEST(is_mac,
             "^(" HEX "{2}((:" HEX "{2}){5}((:" HEX "{2}){2}|(:" HEX "{2}){14})?|(-" HEX "{2}){5}((-" HEX
             "{2}){2}|(-" HEX "{2}){14})?)|" HEX "{4}(\\." HEX "{4}){2}(\\." HEX "{4}|(\\." HEX "{4}){7})?)$")
PATTERN_TEST(is_email, "^[ \\t]*(" MAIL_ADDRESS "|[^<>@,;:]*<" MAIL_ADDRESS ">)[ \\t]*(\\(.*\\))?$")
PATTERN_TEST(is_clock_time, "^([01]\\d|2[0-3])(:[0-5]\\d){2}(.\\d+)?([zZ]|[+-]\\d\\d:\\d\\d)$")
PATTERN_TEST(has_host_shape,
             "^(" HOST_CHAR "-?" HOST_CHAR "*|(" HOST_CHAR "([-0-9\\pS\\pL]*" HOST_CHAR ")?\\.)+\\pL{2,})$")
PATTERN_TEST(has_card_shape, "^(4\\d{12}(\\d{3})?|5[1-5]\\d{14}|6(011|5\\d\\d)\\d{12}|3[47]\\d{13}|"
                             "3(0[0-5]|[68]\\d)\\d{11}|(2131|1800|35\\d{3})\\d{11})$")

static bool is_hostname(const char *text)
{
    if (strlen(text) > 255)
        return false;
    STR_EACH (label, str_split(text, "."))
        if (strlen(label) > 63)
            return false;
    return has_host_shape(text);
}

static bool is_uri(const char *text)
{
    return !format_parse_url(text, &(UrlParts){ 0 });
}

/* Unlike inet_pton, this allows leading zeros. */
static bool is_dotted_quad(const char *text)
{
    StrList parts = str_split(text, ".");
    int64_t number;
    STR_EACH (part, parts)
        if (!g_ascii_isdigit(*part) || !str_to_int(part, &number) || number > 255)
            return false;
    return parts.len == 4;
}

static bool is_ipv6(const char *text)
{
    return inet_pton(AF_INET6, text, &(struct in6_addr){ 0 }) == 1;
}

static bool is_ipv4(const char *text)
{
    return is_dotted_quad(text) || (strchr(text, '.') && is_ipv6(text));
}

static bool is_cidr(const char *text)
{
    const char *address, *length;
    int64_t bits;
    return str_cut(text, "/", &address, &length) && g_ascii_isdigit(*length) && str_to_int(length, &bits) &&
           (is_dotted_quad(address) ? bits <= 32 : is_ipv6(address) && bits <= 128);
}

static bool is_base64(const char *text)
{
    size_t len = strspn(text, ALNUM "+/"), padding = strspn(text + len, "=");
    return len && padding <= 2 && !text[len + padding] && (len + padding) % 4 == 0;
}

static bool is_date(const char *text)
{
    return time_parse(str_cat(text, "T00:00:00Z"), &(Time){ 0 });
}

static bool is_date_time(const char *text)
{
    const char *clock = strpbrk(text, "tT");
    return clock && is_date(str_copy_n(text, (size_t)(clock - text))) && is_clock_time(clock + 1);
}

static bool is_duration(const char *text)
{
    return format_parse_duration(text, &(Duration){ 0 });
}

/* The characters of `text` that are among `set`, or those that are not. */
static const char *sift(const char *text, const char *set, bool among)
{
    char *out = str_copy(text), *end = out;
    for (; *text; text++)
        if ((strchr(set, *text) != NULL) == among)
            *end++ = *text;
    *end = '\0';
    return out;
}

static bool is_isbn10(const char *text)
{
    const char *digits = sift(text, " \t\n\f\r-", false);
    if (strlen(digits) != 10 || strspn(digits, G_CSET_DIGITS) + (digits[9] == 'X') != 10)
        return false;
    int sum = 0;
    for (int i = 0; i < 10; i++)
        sum += (i + 1) * (digits[i] == 'X' ? 10 : digits[i] - '0');
    return sum % 11 == 0;
}

static bool is_isbn13(const char *text)
{
    const char *digits = sift(text, " \t\n\f\r-", false);
    if (strspn(digits, G_CSET_DIGITS) != 13 || digits[13])
        return false;
    int sum = 0;
    for (int i = 0; i < 13; i++)
        sum += (i % 2 ? 3 : 1) * (digits[i] - '0');
    return sum % 10 == 0;
}

static bool is_isbn(const char *text)
{
    return is_isbn10(text) || is_isbn13(text);
}

static bool is_credit_card(const char *text)
{
    const char *digits = sift(text, G_CSET_DIGITS, true);
    if (!has_card_shape(digits))
        return false;
    int sum = 0;
    for (size_t i = 0, len = strlen(digits); i < len; i++) {
        int term = (digits[len - 1 - i] - '0') * (i % 2 ? 2 : 1);
        sum += term / 10 + term % 10;
    }
    return sum % 10 == 0;
}

static bool is_password(const char *text)
{
    return true;
}

FormatTest *format_find(const char *name)
{
    static const struct {
        const char *name;
        FormatTest *test;
    } formats[] = {
        { "bsonobjectid", is_object_id },
        { "byte", is_base64 },
        { "cidr", is_cidr },
        { "creditcard", is_credit_card },
        { "date", is_date },
        { "datetime", is_date_time },
        { "duration", is_duration },
        { "email", is_email },
        { "hexcolor", is_hex_color },
        { "hostname", is_hostname },
        { "ipv4", is_ipv4 },
        { "ipv6", is_ipv6 },
        { "isbn", is_isbn },
        { "isbn10", is_isbn10 },
        { "isbn13", is_isbn13 },
        { "mac", is_mac },
        { "password", is_password },
        { "rgbcolor", is_rgb_color },
        { "ssn", is_ssn },
        { "uri", is_uri },
        { "uuid", is_uuid },
        { "uuid3", is_uuid3 },
        { "uuid4", is_uuid4 },
        { "uuid5", is_uuid5 },
    };
    name = sift(name, "-", false);
    for (size_t i = 0; i < COUNT(formats); i++)
        if (str_eq(formats[i].name, name))
            return formats[i].test;
    return NULL;
}
