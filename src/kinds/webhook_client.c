/* Where a webhook is to be found: at a URL, or behind a Service. */
#include "cel/format.h"
#include "kinds/rules.h"

#define FORM "; desired format: https://host[/path]"

static void check_url(const Field *url)
{
    const char *text = doc_str(url->value, ""), *fragment = "";
    str_cut(text, "#", &text, &fragment);
    bool relative = *text != '/' && strcspn(text, ":") >= strcspn(text, "/?");
    UrlParts parts;
    const char *malformed = format_parse_url(relative ? str_cat("/", text) : text, &parts);
    if (malformed) {
        fault_required(url, "", str_cat("url must be a valid URL: ", malformed, FORM));
        return;
    }
    if (!str_eq(parts.scheme, "https"))
        fault_value(url, "", doc_of_str(parts.scheme), "'https' is the only allowed URL scheme" FORM);
    if (!*parts.host)
        fault_value(url, "", doc_of_str(""), "host must be specified" FORM);
    if (parts.user)
        fault_value(url, "", doc_of_str(parts.user), "user information is not permitted in the URL");
    if (!str_empty(fragment))
        fault_value(url, "", doc_of_str(fragment), "fragments are not permitted in the URL");
    if (*parts.query)
        fault_value(url, "", doc_of_str(parts.query), "query parameters are not permitted in the URL");
}

void check_service_reference(const Field *service)
{
    check_all_required(service, STRINGS("name", "namespace"));
    if (doc_int(service->value, "port") < 1 || doc_int(service->value, "port") > UINT16_MAX)
        fault_number(service, "port", "port is not valid: must be between 1 and 65535, inclusive");

    char *path = str_copy(doc_str(service->value, "path"));
    if (str_in(path, "", "/"))
        return;
    if (*path != '/')
        fault_invalid(service, "path", "must start with a '/'");
    if (str_ends(++path, "/"))
        path[strlen(path) - 1] = '\0';
    StrList segments = str_split(path, "/");
    if (!segments.len)
        str_list_add(&segments, "");
    for (size_t i = 0; i < segments.len; i++) {
        if (!*segments.items[i]) {
            fault_invalid(service, "path", "segment[%zu] may not be empty", i);
            continue;
        }
        STR_EACH (problem, name_faults_dns_subdomain(segments.items[i]))
            fault_invalid(service, "path", "segment[%zu]: %s", i, problem);
    }
}

void check_webhook_client(const Field *config)
{
    if (doc_has(config->value, "url") == doc_has(config->value, "service")) {
        fault_required(config, "", "exactly one of url or service is required");
        return;
    }
    check_if(config, "url", check_url);
    check_if(config, "service", check_service_reference);
}
