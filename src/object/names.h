/* The syntax of names. Each rule returns what is wrong with a text, in Kubernetes' words; an empty list
 * means that it is fine, and costs no memory. */
#pragma once

#include "base/base.h"

typedef StrList NameRule(const char *text);

NameRule name_faults_dns_label;     /* RFC 1123: "my-name", "123-abc" */
NameRule name_faults_dns1035_label; /* the same, starting with a letter */
NameRule name_faults_dns_subdomain; /* labels joined by dots */
NameRule name_faults_dns_wildcard;  /* "*." and a subdomain */
NameRule name_faults_dns_search;    /* a subdomain whose labels may hold underscores */
NameRule name_faults_qualified;     /* "example.com/Name", as label keys are */
NameRule name_faults_label_value;
NameRule name_faults_path_segment; /* anything that can stand between the slashes of a URL */
NameRule name_faults_config_key;   /* of a ConfigMap or a Secret */
NameRule name_faults_env_var;
NameRule name_faults_c_identifier;
NameRule name_faults_port;
NameRule name_faults_http_header;
NameRule name_faults_percent;

static inline bool name_is(NameRule *rule, const char *text)
{
    return rule(text).len == 0;
}
