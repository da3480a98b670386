/* URLs and query strings; see url.h. */
#include "net/url.h"

#include "net/socket.h"

int url_parse(const char *text, Url *ret, Error *err)
{
    g_autofree char *scheme = NULL, *host = NULL, *path = NULL, *query = NULL;
    int port;
    if (!g_uri_split(text, G_URI_FLAGS_ENCODED | G_URI_FLAGS_PARSE_RELAXED, &scheme, NULL, &host, &port,
                     &path, &query, NULL, NULL) ||
        !str_in(scheme, "http", "https") || str_empty(host))
        return error_set(err, REASON_BAD_REQUEST, "%s is not an http or https URL", str_quote(text));

    bool tls = str_eq(scheme, "https");
    const char *target = str_cat(str_or(path, "/"), query ? "?" : "", str_or(query, ""));
    g_autofree char *escaped = g_uri_escape_string(target, "%!$&'()*+,;=:/?@[]", false);
    *ret = (Url){ tls, str_copy(host), port >= 0 ? port : tls ? 443 : 80, str_copy(escaped) };
    return 0;
}

const char *url_authority(const Url *url)
{
    const char *both = host_port_join(url->host, url->port);
    return url->port == (url->tls ? 443 : 80) ? str_copy_n(both, strrchr(both, ':') - both) : both;
}

const char *url_escape(const char *text)
{
    return scratch_defer(g_free, g_uri_escape_string(text, NULL, false));
}

const char *url_escape_path(const char *path)
{
    return scratch_defer(g_free, g_uri_escape_string(path, "/$&+,:;=@", false));
}

static const char *unescape(Bytes text, char plus)
{
    char *result = scratch_alloc(text.len + 1), *out = result;
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] != '%') {
            *out++ = text.data[i] == '+' ? plus : text.data[i];
            continue;
        }
        if (text.len - i < 3)
            return NULL;
        int high = g_ascii_xdigit_value(text.data[i + 1]), low = g_ascii_xdigit_value(text.data[i + 2]);
        if (high < 0 || low < 0 || (!high && !low))
            return NULL;
        *out++ = (char)(high << 4 | low);
        i += 2;
    }
    *out = 0;
    return result;
}

const char *url_unescape(Bytes text)
{
    return unescape(text, '+');
}

StrList query_values(const char *query, const char *name)
{
    StrList values = { 0 };
    size_t name_len = strlen(name);
    for (const char *at = query, *end; *at; at = *end ? end + 1 : end) {
        end = strchrnul(at, '&');
        Bytes key = { at, strcspn(at, "=&") };
        if (memchr(key.data, '%', key.len) ? !str_eq(unescape(key, ' '), name)
                                           : key.len != name_len || memcmp(key.data, name, name_len) != 0)
            continue;
        const char *start = at + key.len + (at[key.len] == '=');
        /* As in Go, a pair that is malformed is skipped. */
        const char *value = unescape((Bytes){ start, end - start }, ' ');
        if (value)
            str_list_add(&values, value);
    }
    return values;
}

void query_add(GString *query, const char *name, const char *value)
{
    if (!value)
        return;
    if (query->len && query->str[query->len - 1] != '?')
        g_string_append_c(query, '&');
    g_string_append_printf(query, "%s=%s", url_escape(name), url_escape(value));
}
