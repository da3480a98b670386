/* FlowSchema and PriorityLevelConfiguration. They are stored and checked, but steer no requests. */
#include "kinds/rules.h"

#include <math.h>

static bool check_listed(const Field *rule, const char *path, const char *detail)
{
    if (!doc_len(rule->value, path))
        fault_required(rule, path, detail ? detail : str_cat(path, " must contain at least one value"));
    return doc_len(rule->value, path);
}

static void check_verbs(const Field *rule)
{
    const char *const *verbs =
        STRINGS("create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch");
    if (!check_listed(rule, "verbs", NULL) || check_wildcard_alone(rule, "verbs", "verbs"))
        return;
    DOC_EACH (verb, rule->value, "verbs")
        if (!str_among(doc_str(verb, ""), verbs)) {
            fault_unsupported(rule, "verbs", verbs);
            return;
        }
}

static void check_resource_rule(const Field *rule)
{
    check_verbs(rule);
    check_listed(rule, "apiGroups", "resource rules must supply at least one api group");
    check_wildcard_alone(rule, "apiGroups", "api groups");
    check_listed(rule, "resources", "resource rules must supply at least one resource");
    check_wildcard_alone(rule, "resources", "resources");
    if (!doc_bool(rule->value, "clusterScope"))
        check_listed(rule, "namespaces",
                     "resource rules that are not cluster scoped must supply at least one namespace");
    if (!check_wildcard_alone(rule, "namespaces", "namespaces"))
        FIELD_EACH (name, rule, "namespaces")
            STR_EACH (detail, name_faults_dns_label(doc_str(name->value, "")))
                fault_invalid(name, "", "each member of this list must be '*' or a DNS-1123 label; %s",
                              detail);
}

static void check_url_pattern(const Field *url)
{
    const char *text = doc_str(url->value, ""), *star = strchr(text, '*');
    const char *problem = !*text                                 ? "must not be empty"
                          : *text != '/'                         ? "must start with slash"
                          : strchr(text, ' ')                    ? "must not contain white-space"
                          : strstr(text, "//")                   ? "must not contain double slash"
                          : star && (star[1] || star[-1] != '/') ? "wildcard can only do suffix matching"
                                                                 : NULL;
    if (problem)
        fault_invalid(url, "", "%s", problem);
}

static void check_url_rule(const Field *rule)
{
    check_verbs(rule);
    if (check_listed(rule, "nonResourceURLs", NULL) &&
        !check_wildcard_alone(rule, "nonResourceURLs", "non-resource URLs"))
        check_each(rule, "nonResourceURLs", check_url_pattern);
}

static void check_account(const Field *account)
{
    if (!doc_is(account->value, "name", "*"))
        check_optional_name(account, "name", name_faults_dns_subdomain);
    if (check_listed(account, "namespace", "must specify namespace for service account"))
        check_name(account, "namespace", name_faults_dns_label);
}

static void check_subject(const Field *subject)
{
    static const char *const kinds[][2] = { { "ServiceAccount", "serviceAccount" },
                                            { "User", "user" },
                                            { "Group", "group" } };
    if (!check_enum(subject, "kind", STRINGS("Group", "ServiceAccount", "User")))
        return;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        const char *kind = kinds[i][0], *path = kinds[i][1];
        if (!doc_is(subject->value, "kind", kind))
            check_absent(subject, path, strf("%s is forbidden when subject kind is not '%s'", path, kind));
        else if (doc_has(subject->value, path))
            check_required(field_at(subject, path), "name");
        else
            fault_required(subject, path, strf("%s is required when subject kind is '%s'", path, kind));
    }
    if (doc_is(subject->value, "kind", "ServiceAccount"))
        check_if(subject, "serviceAccount", check_account);
}

static void schema_validate(const Field *schema)
{
    const Field *spec = field_at(schema, "spec");
    const Doc *method = doc_get(spec->value, "distinguisherMethod");
    int64_t precedence = doc_int(spec->value, "matchingPrecedence");
    if (precedence <= 0)
        fault_number(spec, "matchingPrecedence", "must be a positive value");
    if (precedence > 10000)
        fault_number(spec, "matchingPrecedence", "must not be greater than 10000");
    if (precedence == 1 && !str_eq(meta_name(schema->value), "exempt"))
        fault_number(spec, "matchingPrecedence",
                     "only the schema named 'exempt' may have matchingPrecedence 1");
    if (method && !str_in(doc_str(method, "type"), "ByNamespace", "ByUser"))
        fault_unsupported(field_as(spec, "distinguisherMethod.type", shown_struct(method, "Type")), "",
                          STRINGS("ByNamespace", "ByUser"));
    if (check_listed(spec, "priorityLevelConfiguration.name", "must reference a priority level"))
        check_name(spec, "priorityLevelConfiguration.name", name_faults_dns_subdomain);
    FIELD_EACH (rule, spec, "rules") {
        check_listed(rule, "subjects", NULL);
        check_each(rule, "subjects", check_subject);
        if (!doc_has(rule->value, "resourceRules") && !doc_has(rule->value, "nonResourceRules"))
            fault_required(rule, "",
                           "at least one of resourceRules and nonResourceRules has to be non-empty");
        check_each(rule, "resourceRules", check_resource_rule);
        check_each(rule, "nonResourceRules", check_url_rule);
    }
}

static void validate_status(const Field *object)
{
    Seen types = { 0 };
    FIELD_EACH (condition, object, "status.conditions") {
        check_unique(condition, "type", &types);
        check_required(condition, "type");
    }
}

static const Doc *cell_dangling(const Doc *schema)
{
    return doc_get(condition_find(schema, "Dangling"), "status");
}

const Kind kind_flowschemas = {
    .resource = &res_flowschemas,
    .flags = KIND_STATUS | KIND_GENERATION,
    .defaults = DEFAULTS({ "spec.matchingPrecedence", .json = "1000", .or_zero = true }),
    .status_ignores = STRINGS("metadata", "spec"),
    .validate = schema_validate,
    .validate_status = validate_status,
    .columns = COLUMNS(COLUMN_NAME, { "PriorityLevel", "spec.priorityLevelConfiguration.name" },
                       { "MatchingPrecedence", "spec.matchingPrecedence" },
                       { "DistinguisherMethod", "spec.distinguisherMethod.type", .absent = "<none>" },
                       COLUMN_AGE, { "MissingPL", .cell = cell_dangling, .absent = "?" }),
};

static void check_queuing(const Field *queuing)
{
    enum {
        HASH_BITS = 60
    };
    int64_t queues = doc_int(queuing->value, "queues"), hand = doc_int(queuing->value, "handSize");
    STR_EACH (path, str_list_of(STRINGS("queueLengthLimit", "queues", "handSize")))
        if (doc_int(queuing->value, path) <= 0)
            fault_number(queuing, path, "must be positive");
    if (queues > 10000000)
        fault_number(queuing, "queues", "must not be greater than 10000000");
    if (hand > 0 && hand > queues)
        fault_number(queuing, "handSize", "should not be greater than queues (%" PRId64 ")", queues);
    else if (hand > 0 && log2((double)queues) * (double)hand > HASH_BITS)
        fault_number(queuing, "handSize",
                     "required entropy bits of deckSize %" PRId64 " and handSize %" PRId64
                     " should not be greater than %d",
                     queues, hand, HASH_BITS);
}

static void check_shares(const Field *level)
{
    if (doc_int(level->value, "nominalConcurrencyShares") < 0)
        fault_number(level, "nominalConcurrencyShares", "must be a non-negative integer");
    check_range(level, "lendablePercent", 0, 100);
    if (doc_int(level->value, "borrowingLimitPercent") < 0)
        fault_number(level, "borrowingLimitPercent", "if specified, must be a non-negative integer");
}

static void check_limited(const Field *limited)
{
    const Field *response = field_at(limited, "limitResponse");
    check_shares(limited);
    if (!check_enum(response, "type", STRINGS("Queue", "Reject")))
        return;
    if (doc_is(response->value, "type", "Reject"))
        check_absent(response, "queuing", "must be nil if limited.limitResponse.type is not Limited");
    else if (check_listed(response, "queuing", "must not be empty if limited.limitResponse.type is Limited"))
        check_if(response, "queuing", check_queuing);
}

static void level_validate(const Field *level)
{
    const Field *spec = field_at(level, "spec");
    bool exempt = doc_is(spec->value, "type", "Exempt");
    if (exempt != str_eq(meta_name(level->value), "exempt"))
        fault_invalid(spec, "type", "must be 'Exempt' if and only if `name` is 'exempt'");
    if (!check_enum(spec, "type", STRINGS("Exempt", "Limited")))
        return;
    if (exempt) {
        check_absent(spec, "limited", "must be nil if the type is not Limited");
        check_if(spec, "exempt", check_shares);
    } else {
        check_absent(spec, "exempt", "must be nil if the type is Limited");
        check_listed(spec, "limited", "must not be empty when type is Limited");
        check_if(spec, "limited", check_limited);
    }
}

#define QUEUING "spec.limited.limitResponse.queuing"

const Kind kind_prioritylevelconfigurations = {
    .resource = &res_prioritylevelconfigurations,
    .flags = KIND_STATUS | KIND_GENERATION,
    .defaults =
        DEFAULTS({ "spec.exempt", .inside = DEFAULTS({ "nominalConcurrencyShares", .json = "0" },
                                                     { "lendablePercent", .json = "0" }) },
                 { "spec.limited", .inside = DEFAULTS({ "nominalConcurrencyShares", .json = "30" },
                                                      { "lendablePercent", .json = "0" }) },
                 { QUEUING, .inside = DEFAULTS({ "handSize", .json = "8", .or_zero = true },
                                               { "queues", .json = "64", .or_zero = true },
                                               { "queueLengthLimit", .json = "50", .or_zero = true }) }),
    .status_ignores = STRINGS("metadata", "spec"),
    .validate = level_validate,
    .validate_status = validate_status,
    .columns =
        COLUMNS(COLUMN_NAME, { "Type", "spec.type" },
                { "NominalConcurrencyShares", "spec.limited.nominalConcurrencyShares", .absent = "<none>" },
                { "Queues", QUEUING ".queues", .absent = "<none>" },
                { "HandSize", QUEUING ".handSize", .absent = "<none>" },
                { "QueueLengthLimit", QUEUING ".queueLengthLimit", .absent = "<none>" }, COLUMN_AGE),
};
