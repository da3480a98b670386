/* Kubernetes' functions on quantities and semantic versions, and its named formats. A parser's variant says
 * that only whether it parses is wanted. */
#include "cel/format.h"
#include "cel/library.h"
#include "object/names.h"
#include "object/quantity.h"

#define NANOS_PER_UNIT 1000000000

/* ---- Quantities. They are copied in and out, since scratch memory is not aligned for them. ---- */

/* Its `len` says that Kubernetes would not take it for an integer, whatever its value. */
static Value quantity_value(Quantity quantity, bool fractional)
{
    void *copy = memcpy(scratch_alloc(sizeof(Quantity)), &quantity, sizeof(Quantity));
    return (Value){ .tag = T_QUANTITY, .len = fractional, .data = copy };
}

/* Is the last digit worth less than one, as in "1000m", or part of a binary fraction, as in "1.5Gi"? */
static bool is_spelled_as_fraction(const char *text)
{
    const char *point = text + strspn(text, "+-" G_CSET_DIGITS);
    size_t decimals = *point == '.' ? strspn(point + 1, G_CSET_DIGITS) : 0;
    Quantity unit = quantity_of(doc_of_str(str_cat("1", point + (*point == '.') + decimals)));
    for (size_t i = 0; i < decimals; i++)
        unit.nanos /= 10;
    return unit.format == QUANTITY_BINARY ? decimals > 0 : unit.nanos < NANOS_PER_UNIT;
}

static Quantity quantity_in(Value value)
{
    Quantity quantity;
    if (value.tag == T_INT)
        return quantity_from_units(value.integer, QUANTITY_DECIMAL);
    memcpy(&quantity, value.data, sizeof(quantity));
    return quantity;
}

static Value parse_quantity(const Invocation *call)
{
    g_auto(Error) err = { 0 };
    Quantity quantity;
    run_afford(call->run, call->args[0].len);
    bool valid = quantity_parse(value_str(call->args[0]), &quantity, &err) == 0;
    if (call->variant)
        return value_bool(valid);
    return valid ? quantity_value(quantity, is_spelled_as_fraction(value_str(call->args[0])))
                 : value_error("%s", err.message);
}

static Value sign(const Invocation *call)
{
    __int128 nanos = quantity_in(call->args[0]).nanos;
    return value_int((nanos > 0) - (nanos < 0));
}

static Value as_float(const Invocation *call)
{
    return value_double((double)((long double)quantity_in(call->args[0]).nanos / NANOS_PER_UNIT));
}

static Value as_integer(const Invocation *call)
{
    Quantity quantity = quantity_in(call->args[0]);
    bool whole = !call->args[0].len && (__int128)quantity_units(quantity) * NANOS_PER_UNIT == quantity.nanos;
    if (call->variant)
        return value_bool(whole);
    return whole ? value_int(quantity_units(quantity)) : value_error("cannot convert value to integer");
}

static Value combine(const Invocation *call)
{
    Quantity a = quantity_in(call->args[0]), b = quantity_in(call->args[1]);
    return quantity_value(call->variant == '+' ? quantity_add(a, b) : quantity_subtract(a, b),
                          call->args[0].len || call->args[1].len);
}

/* ---- Versions ---- */

typedef struct {
    uint64_t numbers[3];
    StrList prerelease;
} Version;

static bool is_numeric(const char *text)
{
    return *text && !text[strspn(text, G_CSET_DIGITS)];
}

/* Drop a "v" and leading zeros, and supply a missing minor or patch number. */
static const char *normalize_version(const char *text)
{
    StrList parts = { 0 };
    for (text += *text == 'v'; text;) {
        const char *part = text;
        if (parts.len == 2 || !str_cut(text, ".", &part, &text))
            text = NULL;
        while (*part == '0' && g_ascii_isdigit(part[1]))
            part++;
        str_list_add(&parts, part);
    }
    if (parts.len < 3 && strpbrk(parts.items[parts.len - 1], "+-"))
        return NULL;
    while (parts.len < 3)
        str_list_add(&parts, "0");
    return str_join(parts, ".");
}

static const char *identifiers_fault(const char *text, const char *what, bool strict_numbers)
{
    STR_EACH (word, str_split(*text ? text : ".", ".")) {
        if (!*word)
            return strf("%s is empty", what);
        if (word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-")])
            return strf("Invalid character(s) found in %s %s", str_lower(what), str_quote(word));
        if (strict_numbers && is_numeric(word) && *word == '0' && word[1])
            return strf("Numeric PreRelease version must not contain leading zeroes %s", str_quote(word));
    }
    return NULL;
}

/* Returns NULL, or what is wrong. */
static const char *read_version(const char *text, Version *ret)
{
    static const char *const names[] = { "Major", "Minor", "Patch" };
    const char *parts[3], *extra, *fault = NULL;
    if (!str_cut(text, ".", &parts[0], &extra) || !str_cut(extra, ".", &parts[1], &parts[2]))
        return *text ? "No Major.Minor.Patch elements found" : "Version string empty";
    if (str_cut(parts[2], "+", &parts[2], &extra))
        fault = identifiers_fault(extra, "Build meta data", false);
    if (!fault && str_cut(parts[2], "-", &parts[2], &extra)) {
        fault = identifiers_fault(extra, "Prerelease", true);
        ret->prerelease = str_split(extra, ".");
    }
    for (size_t i = 0; i < COUNT(parts); i++) {
        if (!g_ascii_string_to_unsigned(parts[i], 10, 0, UINT64_MAX, &ret->numbers[i], NULL))
            return strf("Invalid character(s) found in %s number %s", str_lower(names[i]),
                        str_quote(parts[i]));
        if (parts[i][0] == '0' && parts[i][1])
            return strf("%s number must not contain leading zeroes %s", names[i], str_quote(parts[i]));
    }
    return fault;
}

static Value parse_version(const Invocation *call)
{
    if (!run_afford(call->run, 32 * (uint64_t)call->args[0].len))
        return VALUE_EXHAUSTED;
    const char *text = value_str(call->args[0]);
    Version *version = scratch_new(Version, 1);
    if (call->count > 1 && call->args[1].integer)
        text = normalize_version(text);
    const char *fault =
        text ? read_version(text, version) : "short version cannot contain PreRelease/Build meta data";
    if (call->variant)
        return value_bool(!fault);
    return fault ? value_error("%s", fault) : value_data(T_SEMVER, version);
}

static Value version_number(const Invocation *call)
{
    return value_int((int64_t)((const Version *)call->args[0].data)->numbers[call->variant]);
}

static int compare_identifiers(const char *a, const char *b)
{
    if (is_numeric(a) != is_numeric(b))
        return is_numeric(a) ? -1 : 1;
    return is_numeric(a) ? strverscmp(a, b) : strcmp(a, b);
}

static int compare_versions(const Version *a, const Version *b)
{
    for (size_t i = 0; i < COUNT(a->numbers); i++)
        if (a->numbers[i] != b->numbers[i])
            return a->numbers[i] < b->numbers[i] ? -1 : 1;
    if (!a->prerelease.len || !b->prerelease.len)
        return !a->prerelease.len - !b->prerelease.len;
    for (size_t i = 0; i < MIN(a->prerelease.len, b->prerelease.len); i++) {
        int order = compare_identifiers(a->prerelease.items[i], b->prerelease.items[i]);
        if (order)
            return order;
    }
    return (int)a->prerelease.len - (int)b->prerelease.len;
}

static int compare_measures(Value a, Value b)
{
    int order = a.tag == T_SEMVER ? compare_versions(a.data, b.data)
                                  : quantity_compare(quantity_in(a), quantity_in(b));
    return (order > 0) - (order < 0);
}

/* The variant is the order asked about, or 0 to be told it. */
static Value compare(const Invocation *call)
{
    int order = compare_measures(call->args[0], call->args[1]);
    return call->variant ? value_bool(order == call->variant) : value_int(order);
}

bool cel_library_equal(Value a, Value b)
{
    if (a.tag == T_QUANTITY || a.tag == T_SEMVER)
        return compare_measures(a, b) == 0;
    return a.tag <= T_CIDR ? cel_network_equal(a, b) : a.data == b.data;
}

const Overload cel_measures[] = {
    { "quantity", "(string) Quantity", parse_quantity, PRICE_SCAN },
    { "isQuantity", "(string) bool", parse_quantity, PRICE_SCAN, true },
    { "sign", "(Quantity) int", sign },
    { "asApproximateFloat", "Quantity.() double", as_float },
    { "asInteger", "Quantity.() int", as_integer },
    { "isInteger", "Quantity.() bool", as_integer, .variant = true },
    { "add", "Quantity.(Quantity) Quantity", combine, .variant = '+' },
    { "add", "Quantity.(int) Quantity", combine, .variant = '+' },
    { "sub", "Quantity.(Quantity) Quantity", combine, .variant = '-' },
    { "sub", "Quantity.(int) Quantity", combine, .variant = '-' },
    { "semver", "(string) Semver", parse_version, PRICE_SCAN },
    { "semver", "(string, bool) Semver", parse_version, PRICE_SCAN },
    { "isSemver", "(string) bool", parse_version, PRICE_SCAN, true },
    { "isSemver", "(string, bool) bool", parse_version, PRICE_SCAN, true },
    { "major", "Semver.() int", version_number, .variant = 0 },
    { "minor", "Semver.() int", version_number, .variant = 1 },
    { "patch", "Semver.() int", version_number, .variant = 2 },
    { "isGreaterThan", "Quantity.(Quantity) bool", compare, .variant = 1 },
    { "isGreaterThan", "Semver.(Semver) bool", compare, .variant = 1 },
    { "isLessThan", "Quantity.(Quantity) bool", compare, .variant = -1 },
    { "isLessThan", "Semver.(Semver) bool", compare, .variant = -1 },
    { "compareTo", "Quantity.(Quantity) int", compare },
    { "compareTo", "Semver.(Semver) int", compare },
    { 0 },
};

/* ---- Named formats ---- */

typedef struct {
    const char *name;
    unsigned weight;
    NameRule *rule;      /* or else the OpenAPI format of this name, */
    const char *failure; /* with this message */
} NamedFormat;

static StrList uri_faults(const char *text)
{
    StrList faults = { 0 };
    const char *fault = format_parse_url(text, &(UrlParts){ 0 });
    if (fault)
        str_list_add(&faults, fault);
    return faults;
}

static const NamedFormat named_formats[] = {
    { "dns1123Label", 30, name_faults_dns_label },
    { "dns1123LabelPrefix", 30, name_faults_dns_label },
    { "dns1123Subdomain", 60, name_faults_dns_subdomain },
    { "dns1123SubdomainPrefix", 60, name_faults_dns_subdomain },
    { "dns1035Label", 30, name_faults_dns1035_label },
    { "dns1035LabelPrefix", 30, name_faults_dns1035_label },
    { "qualifiedName", 60, name_faults_qualified },
    { "labelValue", 40, name_faults_label_value },
    { "uri", 1103, uri_faults },
    { "uuid", 70, .failure = "does not match the UUID format" },
    { "byte", 84, .failure = "invalid base64" },
    { "date", 71, .failure = "invalid date" },
    { "datetime", 71, .failure = "invalid datetime" },
};

uint64_t cel_format_weight(Value format)
{
    return ((const NamedFormat *)format.data)->weight;
}

/* The format that the argument names, or without one, that the function is named for. */
static Value format_named(const Invocation *call)
{
    const char *name = call->count ? value_str(call->args[0]) : str_after(call->node->name, "format.");
    for (const NamedFormat *format = named_formats; format < named_formats + COUNT(named_formats); format++)
        if (str_eq(format->name, name))
            return call->count ? value_some(value_data(T_FORMAT, format)) : value_data(T_FORMAT, format);
    return VALUE_NONE;
}

static Value validate(const Invocation *call)
{
    const NamedFormat *format = call->args[0].data;
    size_t len = call->args[1].len;
    char *text = str_copy_n(call->args[1].text, len);
    if (str_ends(format->name, "Prefix") && len > 1 && text[len - 1] == '-')
        text[len - 1] = 'a';
    StrList faults = format->rule ? format->rule(text) : (StrList){ 0 };
    if (!format->rule && !format_find(format->name)(text))
        str_list_add(&faults, format->failure);
    return faults.len ? value_some(value_of_doc(doc_of_strings(faults), NULL)) : VALUE_NONE;
}

const Overload cel_formats[] = {
    { "validate", "NamedFormat.(string) optional(list(string))", validate, PRICE_VALIDATE },
    { "format.named", "(string) optional(NamedFormat)", format_named },
    { "format.dns1123Label", "() NamedFormat", format_named },
    { "format.dns1123LabelPrefix", "() NamedFormat", format_named },
    { "format.dns1123Subdomain", "() NamedFormat", format_named },
    { "format.dns1123SubdomainPrefix", "() NamedFormat", format_named },
    { "format.dns1035Label", "() NamedFormat", format_named },
    { "format.dns1035LabelPrefix", "() NamedFormat", format_named },
    { "format.qualifiedName", "() NamedFormat", format_named },
    { "format.labelValue", "() NamedFormat", format_named },
    { "format.uri", "() NamedFormat", format_named },
    { "format.uuid", "() NamedFormat", format_named },
    { "format.byte", "() NamedFormat", format_named },
    { "format.date", "() NamedFormat", format_named },
    { "format.datetime", "() NamedFormat", format_named },
    { 0 },
};
