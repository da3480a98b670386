/* Lists of compute resources: which names may stand where, and what their amounts may be. */
#include "kinds/rules.h"

#define HUGE_PAGES "hugepages-"

static bool is_whole(Quantity quantity)
{
    return quantity_millis(quantity) % 1000 == 0 || quantity_millis(quantity) == INT64_MAX;
}

void default_resource_list(const Doc **list)
{
    enum {
        NANOS_PER_MILLI = 1000000
    };
    MemberList rounded = { 0 };
    DOC_EACH_MEMBER (member, *list, "") {
        Quantity amount = quantity_of(member->value);
        if (amount.nanos % NANOS_PER_MILLI)
            member_list_add_doc(
                &rounded, member->key,
                doc_of_quantity(quantity_from_millis(quantity_millis(amount), amount.format)));
    }
    if (rounded.len)
        doc_overlay(list, "", doc_of_members(rounded));
}

const Default resource_requirements_defaults[] = {
    { "limits", .apply = default_resource_list },
    { "requests", .apply = default_resource_list },
    { 0 },
};

void resources_fill(const Doc **doc, const char *to, const Doc *from)
{
    if (!doc_len(from, ""))
        return;
    doc_overlay(&from, "", doc_get(*doc, to));
    doc_set(doc, to, from);
}

bool resource_is_native(const char *name)
{
    return !strchr(name, '/') || strstr(name, "kubernetes.io/");
}

static bool is_extended(const char *name)
{
    return !resource_is_native(name) && !str_starts(name, "requests.") &&
           name_is(name_faults_qualified, str_cat("requests.", name));
}

bool resource_can_overcommit(const char *name)
{
    return resource_is_native(name) && !str_starts(name, HUGE_PAGES);
}

static bool is_compute(const char *name)
{
    return str_in(name, "cpu", "memory", "ephemeral-storage");
}

static bool counts_objects(const char *name)
{
    return str_in(name, "pods", "resourcequotas", "services", "replicationcontrollers", "secrets",
                  "configmaps", "persistentvolumeclaims", "services.nodeports", "services.loadbalancers");
}

bool resource_is_quota_standard(const char *name)
{
    const char *requested = str_after(name, "requests."), *limited = str_after(name, "limits.");
    if (requested)
        return is_compute(requested) || str_eq(requested, "storage") || str_starts(requested, HUGE_PAGES);
    return limited ? is_compute(limited)
                   : is_compute(name) || counts_objects(name) || str_starts(name, HUGE_PAGES);
}

StrList resource_name_faults(const char *name)
{
    StrList faults = name_faults_qualified(name);
    if (!faults.len && !strchr(name, '/') && !resource_is_quota_standard(name) && !str_eq(name, "storage"))
        str_list_add(&faults, "must be a standard resource type or fully qualified");
    return faults;
}

StrList container_resource_faults(const char *name)
{
    if (is_compute(name))
        return (StrList){ 0 };
    StrList faults = resource_name_faults(name);
    if (!strchr(name, '/') && !str_starts(name, HUGE_PAGES))
        str_list_add(&faults, "must be a standard resource for containers");
    else if (!resource_is_native(name) && !is_extended(name))
        str_list_add(&faults, "doesn't follow extended resource name standard");
    return faults;
}

StrList quota_resource_faults(const char *name)
{
    StrList faults = resource_name_faults(name);
    if (!strchr(name, '/') && !resource_is_quota_standard(name))
        str_list_add(&faults, "must be a standard resource for quota");
    return faults;
}

bool check_quantity_positive(const Field *field)
{
    if (quantity_of(field->value).nanos > 0)
        return true;
    fault_invalid(field, "", "must be greater than zero");
    return false;
}

void check_resource_amount(const Field *amount, const char *name)
{
    Quantity quantity = quantity_of(amount->value);
    if (quantity.nanos < 0)
        fault_invalid(amount, "", "must be greater than or equal to 0");
    if (!is_whole(quantity) && (counts_objects(name) || is_extended(name)))
        fault_invalid(amount, "", "must be an integer");
}

void check_resource_list(const Field *field, const char *path, NameRule *rule)
{
    const Field *list = field_at(field, path);
    check_keys(list, "", rule);
    DOC_EACH_MEMBER (member, list->value, "")
        check_resource_amount(field_key(list, member->key->text), member->key->text);
}

void warn_fractional_bytes(const Field *field, const char *list, const char *name)
{
    const Doc *amount = doc_member(doc_get(field->value, list), name);
    if (amount && !is_whole(quantity_of(amount)))
        warn_at(field_key(field_at(field, list), name), "",
                "fractional byte value %s is invalid, must be an integer", str_quote(doc_str(amount, "")));
}

/* Returns whether the list has any. */
static bool check_huge_pages(const Field *requirements, const char *list)
{
    bool any = false;
    DOC_EACH_MEMBER (member, requirements->value, list) {
        const char *name = member->key->text, *size_text = str_after(name, HUGE_PAGES);
        Quantity size = { 0 };
        if (!size_text)
            continue;
        any = true;
        quantity_parse(size_text, &size, NULL);
        if (size.nanos <= 0 || !is_whole(size) ||
            quantity_units(quantity_of(member->value)) % quantity_units(size))
            fault_invalid(field_key(field_at(requirements, list), name), "",
                          "%s is not positive integer multiple of %s", doc_str(member->value, ""), name);
    }
    return any;
}

void check_requirements(const Field *requirements, NameRule *rule)
{
    const Doc *limits = doc_get(requirements->value, "limits"),
              *requests = doc_get(requirements->value, "requests");
    if (!limits && !requests)
        return;
    bool huge_pages = false, cpu_or_memory = false;
    STR_EACH (list, str_list_of(STRINGS("limits", "requests"))) {
        check_resource_list(requirements, list, rule);
        warn_fractional_bytes(requirements, list, "memory");
        warn_fractional_bytes(requirements, list, "ephemeral-storage");
        huge_pages |= check_huge_pages(requirements, list);
        cpu_or_memory |= doc_has(doc_get(requirements->value, list), "cpu") ||
                         doc_has(doc_get(requirements->value, list), "memory");
    }
    DOC_EACH_MEMBER (request, requests, "") {
        const char *name = request->key->text;
        const Doc *limit = doc_member(limits, name);
        bool exact = !resource_can_overcommit(name);
        int order = quantity_compare(quantity_of(request->value), quantity_of(limit));
        if (!limit && exact)
            fault_required(requirements, "limits", "Limit must be set for non overcommitable resources");
        else if (limit && (exact ? order != 0 : order > 0))
            fault_value(requirements, "requests", request->value, "must be %s to %s limit of %s",
                        exact ? "equal" : "less than or equal", name, doc_str(limit, ""));
    }
    if (huge_pages && !cpu_or_memory)
        fault_forbidden(requirements, "", "HugePages require cpu or memory");
}
