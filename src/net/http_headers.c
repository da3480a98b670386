/* Headers and parameters, for the server and the client. */
#include "net/http.h"
#include "net/url.h"

static void headers_push(HttpHeaders *headers, const char *name, const char *value)
{
    headers->items = scratch_reserve(headers->items, headers->len, &headers->cap, sizeof(HttpHeader));
    headers->items[headers->len++] = (HttpHeader){ name, value };
}

void http_headers_add(HttpHeaders *headers, const char *name, const char *value)
{
    headers_push(headers, str_lower(name), value);
}

const char *http_headers_get(HttpHeaders headers, const char *name)
{
    for (size_t i = 0; i < headers.len; i++)
        if (headers.items[i].name[0] == name[0] && strcmp(headers.items[i].name, name) == 0)
            return headers.items[i].value;
    return NULL;
}

void http_headers_write(GString *out, HttpHeaders headers)
{
    for (size_t i = 0; i < headers.len; i++) {
        size_t start = out->len;
        g_string_append(out, headers.items[i].name);
        /* Case should not matter, but simple servers and scripts look for the usual one. */
        for (char *at = out->str + start; *at; at++)
            if (at == out->str + start || at[-1] == '-')
                *at = g_ascii_toupper(*at);
        g_string_append_len(out, ": ", 2);
        g_string_append(out, headers.items[i].value);
        for (char *at = out->str + start; (at = strpbrk(at, "\r\n"));)
            *at = ' ';
        g_string_append_len(out, "\r\n", 2);
    }
    g_string_append_len(out, "\r\n", 2);
}

HttpHeaders http_headers_unpack(char *packed, size_t len)
{
    HttpHeaders headers = { 0 };
    for (char *at = packed, *end = packed + len; at < end;) {
        char *name = at;
        for (; *at; at++)
            *at = (char)(*at >= 'A' && *at <= 'Z' ? *at + ('a' - 'A') : *at);
        if (++at >= end)
            break;
        char *value = at;
        at += strlen(at) + 1;
        for (char *last = at - 2; last >= value && (*last == ' ' || *last == '\t'); last--)
            *last = 0;
        headers_push(&headers, name, value);
    }
    return headers;
}

const char *http_status_text(int status)
{
    static const struct {
        int status;
        const char *text;
    } texts[] = {
        { 200, "OK" },
        { 201, "Created" },
        { 101, "Switching Protocols" },
        { 202, "Accepted" },
        { 204, "No Content" },
        { 301, "Moved Permanently" },
        { 302, "Found" },
        { 304, "Not Modified" },
        { 307, "Temporary Redirect" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 406, "Not Acceptable" },
        { 409, "Conflict" },
        { 410, "Gone" },
        { 413, "Request Entity Too Large" },
        { 415, "Unsupported Media Type" },
        { 422, "Unprocessable Entity" },
        { 429, "Too Many Requests" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
        { 504, "Gateway Timeout" },
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        if (texts[i].status == status)
            return texts[i].text;
    return strf("status code %d", status);
}

const char *http_header(const HttpExchange *exchange, const char *name)
{
    return http_headers_get((HttpHeaders){ (HttpHeader *)exchange->headers, exchange->header_count }, name);
}

StrList http_header_items(const HttpExchange *exchange, const char *name)
{
    StrList items = { 0 };
    for (size_t i = 0; i < exchange->header_count; i++)
        if (str_eq(exchange->headers[i].name, name))
            STR_EACH (item, str_split(exchange->headers[i].value, ","))
                str_list_add(&items, str_trim(item));
    return items;
}

StrList http_params(const HttpExchange *exchange, const char *name)
{
    return query_values(exchange->query, name);
}

const char *http_param(const HttpExchange *exchange, const char *name)
{
    StrList values = http_params(exchange, name);
    return values.len ? values.items[0] : NULL;
}
