#include "object/resource.h"

#define RESOURCE(name, group, version, plural, kind, namespaced) \
    const Resource res_##name = { group, version, plural, kind, namespaced };
#include "object/resources.def"

const char *resource_api_version(const Resource *resource)
{
    return api_version_join(resource->group, resource->version);
}

const char *resource_name(const Resource *resource)
{
    return *resource->group ? str_cat(resource->plural, ".", resource->group) : resource->plural;
}

bool resource_equal(const Resource *a, const Resource *b)
{
    return a == b || (str_eq(a->plural, b->plural) && str_eq(a->group, b->group));
}

Resource *resource_copy(const Resource *resource)
{
    Resource fields = *resource;
    const char **strings[] = { &fields.group, &fields.version, &fields.plural, &fields.kind };
    size_t size = sizeof(Resource);
    for (size_t i = 0; i < COUNT(strings); i++)
        size += strlen(str_or(*strings[i], "")) + 1;
    Resource *copy = g_malloc(size);
    char *at = (char *)(copy + 1);
    for (size_t i = 0; i < COUNT(strings); i++) {
        const char *text = str_or(*strings[i], "");
        *strings[i] = at;
        at = stpcpy(at, text) + 1;
    }
    *copy = fields;
    return copy;
}

const char *api_version_join(const char *group, const char *version)
{
    return str_empty(group) ? version : str_cat(group, "/", version);
}

void api_version_split(const char *api_version, const char **ret_group, const char **ret_version)
{
    if (!str_cut(api_version, "/", ret_group, ret_version)) {
        *ret_group = "";
        *ret_version = api_version;
    }
}

typedef struct {
    long stage, major, minor; /* stage: 3 stable, 2 beta, 1 alpha, 0 not of the form v1 or v1beta2 */
} Version;

static Version version_parse(const char *text)
{
    if (text[0] != 'v' || !g_ascii_isdigit(text[1]))
        return (Version){ 0 };
    char *end;
    long major = strtol(text + 1, &end, 10);
    if (!*end)
        return (Version){ 3, major };
    const char *beta = str_after(end, "beta"), *rest = beta ? beta : str_after(end, "alpha");
    long minor = rest && g_ascii_isdigit(*rest) ? strtol(rest, &end, 10) : 0;
    return *end ? (Version){ 0 } : (Version){ beta ? 2 : 1, major, minor };
}

int api_version_compare(const char *a, const char *b)
{
    Version x = version_parse(a), y = version_parse(b);
    long order = x.stage != y.stage   ? y.stage - x.stage
                 : x.major != y.major ? y.major - x.major
                                      : y.minor - x.minor;
    return order ? (order > 0) - (order < 0) : strcmp(a, b);
}
