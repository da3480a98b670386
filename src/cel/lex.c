/* CEL's tokens: names, numbers, strings with their prefixes and escapes, and symbols. */
#include "cel/lex.h"

#include <math.h>

#define WORD G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

static Token unrecognised(Source *source, const char *from, const char *last)
{
    uint32_t offset = (uint32_t)(from - source->text);
    const char *end = *last ? g_utf8_next_char(last) : last;
    source_fault(source, offset, "Syntax error: token recognition error at: '%.*s'", (int)(end - from), from);
    return (Token){ TOKEN_END, offset };
}

static Token token_of(Source *source, TokenKind kind, const char *from, const char *to, Value value)
{
    return (Token){ kind, (uint32_t)(from - source->text), (uint32_t)(to - from), value };
}

static const char *skip_blanks(const char *at)
{
    for (at += strspn(at, " \t\r\n\f"); str_starts(at, "//"); at += strspn(at, " \t\r\n\f"))
        at += strcspn(at, "\n");
    return at;
}

static Token lex_number(Source *source, const char *from)
{
    bool hex = str_starts(from, "0x") && g_ascii_isxdigit(from[2]);
    char *at;
    errno = 0;
    Value value = { .tag = T_INT, .natural = g_ascii_strtoull(from, &at, hex ? 16 : 10) };
    bool overflow = errno == ERANGE;
    bool fraction = *at == '.' && g_ascii_isdigit(at[1]);
    bool exponent = g_ascii_tolower(*at) == 'e' && g_ascii_isdigit(at[1 + (at[1] == '+' || at[1] == '-')]);
    if (!hex && (fraction || exponent)) {
        value = value_double(g_ascii_strtod(from, &at));
        overflow = isinf(value.real);
    } else if (g_ascii_tolower(*at) == 'u') {
        value.tag = T_UINT;
        at++;
    }
    Token token = token_of(source, TOKEN_LITERAL, from, at, value);
    if (overflow)
        source_fault(source, token.offset, "invalid %s literal", tag_name(value.tag));
    return token;
}

/* Append what the escape at *at, past its backslash, stands for. */
static bool unescape(const char **at, bool bytes, GString *out)
{
    static const char letters[] = "abfnrtv\"'\\?`", meanings[] = "\a\b\f\n\r\t\v\"'\\?`";
    char c = **at;
    if (c && strchr(letters, c)) {
        g_string_append_c(out, meanings[strchr(letters, c) - letters]);
        ++*at;
        return true;
    }
    bool octal = c >= '0' && c <= '3', unicode = c == 'u' || c == 'U';
    if (!octal && g_ascii_tolower(c) != 'x' && (!unicode || bytes))
        return false;
    int base = octal ? 8 : 16, digits = octal ? 3 : c == 'u' ? 4 : c == 'U' ? 8 : 2;
    gunichar code = 0;
    for (*at += !octal; digits--; ++*at) {
        int digit = g_ascii_xdigit_value(**at);
        if (digit < 0 || digit >= base)
            return false;
        code = code * (gunichar)base + (gunichar)digit;
    }
    if (bytes)
        g_string_append_c(out, (char)code);
    else
        g_string_append_unichar(out, code);
    return g_unichar_validate(code);
}

static Token lex_string(Source *source, const char *from, const char *at, bool bytes, bool raw)
{
    size_t quotes = at[1] == at[0] && at[2] == at[0] ? 3 : 1;
    const char *open = at;
    GString *out = scratch_buffer();
    for (at += quotes; strncmp(at, open, quotes) != 0;) {
        if (!*at || (quotes == 1 && (*at == '\n' || *at == '\r')))
            return unrecognised(source, from, at);
        char c = *at++;
        if (c == '\\' && !raw) {
            if (!unescape(&at, bytes, out))
                return unrecognised(source, from, at);
        } else if (c != '\r' || *at != '\n') {
            g_string_append_c(out, c == '\r' ? '\n' : c);
        }
    }
    Bytes text = { env_copy(source->env, bytes_in(out)), out->len };
    return token_of(source, TOKEN_LITERAL, from, at + quotes, value_text(bytes ? T_BYTES : T_STRING, text));
}

static Token lex_word(Source *source, const char *from)
{
    const char *to = from + strspn(from, WORD), *word = str_copy_n(from, (size_t)(to - from));
    if (str_in(word, "true", "false"))
        return token_of(source, TOKEN_LITERAL, from, to, value_bool(*word == 't'));
    if (str_eq(word, "null"))
        return token_of(source, TOKEN_LITERAL, from, to, (Value){ .tag = T_NULL });
    return token_of(source, str_eq(word, "in") ? TOKEN_SYMBOL : TOKEN_NAME, from, to, (Value){ 0 });
}

Token lex_token(Source *source, uint32_t offset)
{
    const char *from = skip_blanks(source->text + offset);
    if (!*from)
        return token_of(source, TOKEN_END, from, from, (Value){ 0 });
    if (g_ascii_isdigit(from[*from == '.']))
        return lex_number(source, from);

    bool bytes = g_ascii_tolower(*from) == 'b', raw = g_ascii_tolower(from[bytes]) == 'r';
    const char *quote = from + bytes + raw;
    if (*quote == '"' || *quote == '\'')
        return lex_string(source, from, quote, bytes, raw);
    if (strchr(WORD, *from))
        return lex_word(source, from);

    bool pair = (strchr("=!<>", *from) && from[1] == '=') || (strchr("&|", *from) && from[1] == *from);
    if (!pair && !strchr("<>[]{}().,-!?:+*/%", *from))
        return unrecognised(source, from, from + (strchr("=&|", *from) != NULL));
    return token_of(source, TOKEN_SYMBOL, from, from + 1 + pair, (Value){ 0 });
}
