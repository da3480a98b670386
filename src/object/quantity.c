/* A quantity is a count of billionths, the finest that Kubernetes keeps; anything finer is rounded away
 * from zero. Magnitudes stop at 10^28, far above what a 64-bit integer can be asked for. */
#include "object/quantity.h"

#include "doc/json.h"

typedef __int128 Wide;

#define NANO_DIGITS 9
#define NANOS ((Wide)1000000000)
#define NANOS_PER_MILLI ((Wide)1000000)
#define NANOS_MAX (NANOS * NANOS * NANOS * NANOS * 10)
#define DIGITS "0123456789"

/* Each is a thousand, or 1024, times the one before. */
static const char *const decimal_suffixes[] = { "n", "u", "m", "", "k", "M", "G", "T", "P", "E" };
static const char *const binary_suffixes[] = { "", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei" };

/* A quantity as it was written. */
typedef struct {
    bool negative;
    Bytes whole, fraction; /* digits; the first has no leading zeros */
    QuantityFormat format;
    int64_t tens; /* the suffix, as a power of 10 */
    int twos;     /* or of 2 */
} Spelling;

static bool read_suffix(const char *suffix, Spelling *spelling)
{
    for (size_t i = 0; i < COUNT(decimal_suffixes); i++)
        if (str_eq(suffix, decimal_suffixes[i])) {
            spelling->tens = 3 * (int64_t)i - NANO_DIGITS;
            return true;
        }
    for (size_t i = 1; i < COUNT(binary_suffixes); i++)
        if (str_eq(suffix, binary_suffixes[i])) {
            spelling->format = QUANTITY_BINARY;
            spelling->twos = 10 * (int)i;
            return true;
        }
    spelling->format = QUANTITY_EXPONENT;
    gint64 tens;
    if ((*suffix != 'e' && *suffix != 'E') ||
        !g_ascii_string_to_signed(suffix + 1, 10, INT64_MIN, INT64_MAX, &tens, NULL))
        return false;
    spelling->tens = (int32_t)tens;
    return true;
}

static int read_spelling(const char *text, Spelling *ret, Error *err)
{
    Spelling spelling = { .negative = *text == '-' };
    const char *at = text + (*text == '-' || *text == '+');
    at += strspn(at, "0");
    spelling.whole = (Bytes){ at, strspn(at, DIGITS) };
    at += spelling.whole.len;
    if (*at == '.') {
        spelling.fraction = (Bytes){ at + 1, strspn(at + 1, DIGITS) };
        at += 1 + spelling.fraction.len;
    }
    const char *end = at + strspn(at, "eEinumkKMGTP");
    end += *end == '-' || *end == '+';
    if (!*text || end[strspn(end, DIGITS)])
        return error_set(err, REASON_BAD_REQUEST, "quantities must match the regular expression '%s'",
                         "^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$");
    if (!read_suffix(at, &spelling))
        return error_set(err, REASON_BAD_REQUEST, "unable to parse quantity's suffix");
    *ret = spelling;
    return 0;
}

static int digit_at(const Spelling *spelling, int64_t index)
{
    int64_t whole = (int64_t)spelling->whole.len;
    if (index < 0 || index >= whole + (int64_t)spelling->fraction.len)
        return 0;
    return (index < whole ? spelling->whole.data[index] : spelling->fraction.data[index - whole]) - '0';
}

static Wide magnitude_of(const Spelling *spelling)
{
    enum {
        FAR = 64
    }; /* more places than a Wide has digits */
    int64_t count = (int64_t)(spelling->whole.len + spelling->fraction.len);
    int64_t point = CLAMP((int64_t)spelling->whole.len + spelling->tens + NANO_DIGITS, -FAR, count + FAR);
    Wide factor = (Wide)1 << spelling->twos;
    Wide limit = spelling->twos ? INT64_MAX * NANOS : NANOS_MAX;

    Wide nanos = 0;
    for (int64_t i = 0; i < point; i++) {
        nanos = nanos * 10 + digit_at(spelling, i) * factor;
        if (nanos >= limit)
            return limit;
    }
    /* Long multiplication of the digits beyond the point, to see what they carry over it. */
    Wide carry = 0;
    bool inexact = false;
    for (int64_t i = count - 1; i >= point; i--) {
        carry += digit_at(spelling, i) * factor;
        inexact |= carry % 10 != 0;
        carry /= 10;
    }
    return MIN(nanos + carry + inexact, limit);
}

static Quantity quantity_spelled(const Spelling *spelling)
{
    Wide nanos = magnitude_of(spelling);
    bool tiny = spelling->format == QUANTITY_BINARY && nanos > 0 && nanos < NANOS;
    return (Quantity){ spelling->negative ? -nanos : nanos, tiny ? QUANTITY_DECIMAL : spelling->format };
}

int quantity_parse(const char *text, Quantity *ret, Error *err)
{
    Spelling spelling = { 0 };
    if (read_spelling(text, &spelling, err) < 0)
        return -1;
    *ret = quantity_spelled(&spelling);
    return 0;
}

/* Kubernetes keeps the text of a short quantity that looks as if no larger suffix could take it. */
static bool spelling_is_kept(const Spelling *spelling)
{
    int64_t count = (int64_t)(spelling->whole.len + spelling->fraction.len);
    if (!spelling->whole.len)
        return false;
    if (spelling->format == QUANTITY_BINARY) {
        int last_three = 100 * digit_at(spelling, count - 3) + 10 * digit_at(spelling, count - 2) +
                         digit_at(spelling, count - 1);
        return !spelling->fraction.len && count <= 14 - spelling->twos * 3 / 10 && last_three % 8 != 0;
    }
    int64_t scale = spelling->tens - (int64_t)spelling->fraction.len;
    return count <= 18 && scale >= -NANO_DIGITS && scale % 3 == 0 &&
           (digit_at(spelling, count - 1) || digit_at(spelling, count - 2) || digit_at(spelling, count - 3));
}

int quantity_respell(const char *text, const char **ret, Error *err)
{
    Spelling spelling = { 0 };
    if (read_spelling(text, &spelling, err) < 0)
        return -1;
    const char *canonical = spelling_is_kept(&spelling) ? text : quantity_format(quantity_spelled(&spelling));
    *ret = str_eq(canonical, text) ? text : canonical;
    return 0;
}

static const char *with_suffix(Wide number, const char *suffix)
{
    char buffer[48], *at = buffer + sizeof buffer;
    *--at = '\0';
    for (Wide rest = number < 0 ? -number : number; rest; rest /= 10)
        *--at = (char)('0' + (int)(rest % 10));
    if (number < 0)
        *--at = '-';
    return str_cat(at, suffix);
}

const char *quantity_format(Quantity quantity)
{
    Wide number = quantity.nanos;
    size_t step = 0;
    if (number == 0)
        return "0";
    if (quantity.format == QUANTITY_BINARY && number % NANOS == 0 && ABS(number) >= 1024 * NANOS) {
        for (number /= NANOS; number % 1024 == 0 && step + 1 < COUNT(binary_suffixes); number /= 1024)
            step++;
        return with_suffix(number, binary_suffixes[step]);
    }
    bool exponent = quantity.format == QUANTITY_EXPONENT;
    for (; number % 1000 == 0 && (exponent || step + 1 < COUNT(decimal_suffixes)); number /= 1000)
        step++;
    int tens = 3 * (int)step - NANO_DIGITS;
    if (exponent)
        return with_suffix(number, tens ? strf("e%d", tens) : "");
    return with_suffix(number, decimal_suffixes[step]);
}

Quantity quantity_of(const Doc *value)
{
    Quantity quantity = { 0 };
    if (doc_type(value) == DOC_INT)
        return quantity_from_units(value->integer, QUANTITY_DECIMAL);
    if (doc_type(value) == DOC_STRING || doc_type(value) == DOC_FLOAT)
        quantity_parse(doc_type(value) == DOC_STRING ? value->text : json_text(value), &quantity, NULL);
    return quantity;
}

const Doc *doc_of_quantity(Quantity quantity)
{
    return doc_of_str(quantity_format(quantity));
}

Quantity quantity_from_units(int64_t units, QuantityFormat format)
{
    return (Quantity){ units * NANOS, format };
}

Quantity quantity_from_millis(int64_t millis, QuantityFormat format)
{
    return (Quantity){ millis * NANOS_PER_MILLI, format };
}

static int64_t in_units_of(Quantity quantity, Wide unit)
{
    Wide count = (quantity.nanos + (quantity.nanos < 0 ? 1 - unit : unit - 1)) / unit;
    return (int64_t)CLAMP(count, INT64_MIN, INT64_MAX);
}

int64_t quantity_units(Quantity quantity)
{
    return in_units_of(quantity, NANOS);
}

int64_t quantity_millis(Quantity quantity)
{
    return in_units_of(quantity, NANOS_PER_MILLI);
}

int quantity_compare(Quantity a, Quantity b)
{
    return (a.nanos > b.nanos) - (a.nanos < b.nanos);
}

Quantity quantity_add(Quantity a, Quantity b)
{
    Wide sum = a.nanos + b.nanos;
    return (Quantity){ CLAMP(sum, -NANOS_MAX, NANOS_MAX), a.nanos ? a.format : b.format };
}

Quantity quantity_subtract(Quantity a, Quantity b)
{
    return quantity_add(a, (Quantity){ -b.nanos, b.format });
}

Quantity resources_get(const Doc *list, const char *name)
{
    return quantity_of(doc_member(list, name));
}

static const Doc *resources_combine(const Doc *a, const Doc *b, Quantity (*combine)(Quantity, Quantity))
{
    if (!doc_len(b, ""))
        return a ? a : &doc_empty_object;
    MemberList members = { 0 };
    DOC_EACH_MEMBER (member, a, "")
        member_list_add_doc(&members, member->key, member->value);
    DOC_EACH_MEMBER (member, b, "") {
        Quantity result = combine(resources_get(a, member->key->text), quantity_of(member->value));
        member_list_add_doc(&members, member->key, doc_of_quantity(result));
    }
    return doc_of_members(members);
}

const Doc *resources_add(const Doc *a, const Doc *b)
{
    return doc_len(a, "") || !b ? resources_combine(a, b, quantity_add) : b;
}

const Doc *resources_subtract(const Doc *a, const Doc *b)
{
    return resources_combine(a, b, quantity_subtract);
}

static Quantity quantity_max(Quantity a, Quantity b)
{
    return quantity_compare(a, b) >= 0 ? a : b;
}

const Doc *resources_max(const Doc *a, const Doc *b)
{
    return resources_combine(a, b, quantity_max);
}
