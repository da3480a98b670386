/* CertificateSigningRequest. Its spec never changes; /approval decides it, and /status delivers. */
#include "kinds/rules.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#define CONDITIONS "status.conditions"
#define USAGES                                                                                              \
    STRINGS("any", "cert sign", "client auth", "code signing", "content commitment", "crl sign",            \
            "data encipherment", "decipher only", "digital signature", "email protection", "encipher only", \
            "ipsec end system", "ipsec tunnel", "ipsec user", "key agreement", "key encipherment",          \
            "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime", "server auth", "signing",            \
            "timestamping")

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)

typedef struct {
    const char *type, *headers;
    const unsigned char *der;
    long len;
} PemBlock;

static void openssl_free(void *data)
{
    OPENSSL_free(data);
}

static BIO *pem_open(const Doc *encoded)
{
    Bytes text = { "", 0 };
    base64_decode(doc_str(encoded, ""), &text);
    return BIO_new_mem_buf(text.data, (int)text.len);
}

static bool pem_next(BIO *in, PemBlock *ret)
{
    char *type, *headers;
    unsigned char *der;
    if (!PEM_read_bio(in, &type, &headers, &der, &ret->len))
        return false;
    ret->type = scratch_defer(openssl_free, type);
    ret->headers = scratch_defer(openssl_free, headers);
    ret->der = scratch_defer(openssl_free, der);
    return true;
}

/* These two return what is wrong, or NULL. */
static const char *request_problem(const Doc *encoded)
{
    g_autoptr(BIO) in = pem_open(encoded);
    PemBlock block;
    if (!pem_next(in, &block) || !str_eq(block.type, "CERTIFICATE REQUEST"))
        return "PEM block type must be CERTIFICATE REQUEST";
    X509_REQ *request = d2i_X509_REQ(NULL, &block.der, block.len);
    EVP_PKEY *key = request ? X509_REQ_get0_pubkey(request) : NULL;
    const char *problem = !key                                 ? "x509: malformed certificate request"
                          : X509_REQ_verify(request, key) != 1 ? "x509: the request's signature is not valid"
                                                               : NULL;
    X509_REQ_free(request);
    return problem;
}

static const char *certificate_problem(const Doc *encoded)
{
    g_autoptr(BIO) in = pem_open(encoded);
    const char *problem = "must contain at least one CERTIFICATE PEM block";
    for (PemBlock block; pem_next(in, &block); problem = NULL) {
        if (!str_eq(block.type, "CERTIFICATE"))
            return str_cat("only CERTIFICATE PEM blocks are allowed, found ", str_quote(block.type));
        if (*block.headers)
            return "no PEM block headers are permitted";
        X509 *certificate = d2i_X509(NULL, &block.der, block.len);
        if (!certificate)
            return "x509: malformed certificate";
        X509_free(certificate);
    }
    return problem;
}

static void request_prepare(Write *write)
{
    if (write->old) {
        doc_take(&write->object, write->old, "spec");
        return;
    }
    const Doc *spec = doc_get(write->object, "spec");
    restore_paths(&spec, write->request->user ? user_to_doc(write->request->user) : NULL,
                  STRINGS("username", "uid", "groups", "extra"));
    doc_set(&write->object, "spec", spec);
}

static bool is_decision(const char *type)
{
    return str_in(type, "Approved", "Denied");
}

static void stamp_conditions(Write *write, bool may_decide)
{
    const Doc *now = doc_of_time(clock_now());
    DocList conditions = { 0 };
    DOC_EACH (condition, write->object, CONDITIONS) {
        const Doc *old = condition_find(write->old, doc_str(condition, "type"));
        if (old && !may_decide && is_decision(doc_str(old, "type")))
            condition = old;
        if (!doc_has(condition, "lastUpdateTime"))
            doc_set(&condition, "lastUpdateTime", now);
        if (!doc_has(condition, "lastTransitionTime"))
            doc_set(&condition, "lastTransitionTime",
                    old && doc_same(condition, old, "status") ? doc_get(old, "lastTransitionTime") : now);
        doc_list_add(&conditions, condition);
    }
    doc_take(&write->object, write->old, "spec");
    doc_set_list(&write->object, CONDITIONS, conditions);
}

static void prepare_status(Write *write)
{
    stamp_conditions(write, false);
}

static void prepare_approval(Write *write)
{
    stamp_conditions(write, true);
    doc_take(&write->object, write->old, "status.certificate");
}

static void check_signer_labels(const Field *signer, const char *text, NameRule *rule)
{
    STR_EACH (label, *text ? str_split(text, ".") : str_list_of(STRINGS(""))) {
        StrList faults = rule(label);
        STR_EACH (detail, faults)
            fault_value(signer, "", doc_of_str(text), "validating label %s: %s", str_quote(label), detail);
        if (faults.len)
            return;
    }
}

static void check_signer(const Field *signer)
{
    const char *domain, *path;
    if (!check_required(signer, ""))
        return;
    if (doc_is(signer->value, "", "kubernetes.io/legacy-unknown")) {
        fault_invalid(signer, "", "the legacy signerName is not allowed via this API version");
    } else if (!str_cut(doc_str(signer->value, ""), "/", &domain, &path) || strchr(path, '/')) {
        fault_invalid(signer, "",
                      "must be a fully qualified domain and path of the form 'example.com/signer-name'");
    } else {
        check_max_bytes(field_as(signer, "", doc_of_str(domain)), "", 253);
        check_signer_labels(signer, domain, name_faults_dns_label);
        if (!strchr(domain, '.'))
            fault_value(signer, "", doc_of_str(domain),
                        "should be a domain with at least two segments separated by dots");
        check_signer_labels(signer, path, name_faults_dns_subdomain);
        check_max_bytes(signer, "", 571);
    }
}

static void request_validate(const Field *request)
{
    const Field *spec = field_at(request, "spec");
    if (request->old)
        return;
    const char *problem = request_problem(doc_get(spec->value, "request"));
    ERR_clear_error();
    if (problem)
        fault_invalid(spec, "request", "%s", problem);
    Seen usages = { 0 };
    check_required(spec, "usages");
    FIELD_EACH (usage, spec, "usages") {
        check_enum(usage, "", USAGES);
        check_unique(usage, "", &usages);
    }
    check_signer(field_at(spec, "signerName"));
    if (doc_int_or(spec->value, "expirationSeconds", 600) < 600)
        fault_number(spec, "expirationSeconds",
                     "may not specify a duration less than 600 seconds (10 minutes)");
}

static void validate_approval(const Field *request)
{
    Seen types = { 0 };
    FIELD_EACH (condition, request, CONDITIONS) {
        const char *type = doc_str(condition->value, "type");
        check_required(condition, "type");
        check_required_enum(condition, "status",
                            is_decision(type) || str_eq(type, "Failed")
                                ? STRINGS("True")
                                : STRINGS("False", "True", "Unknown"));
        if (is_decision(type) && seen_has(&types, str_eq(type, "Denied") ? "Approved" : "Denied"))
            fault_value(request, CONDITIONS, doc_of_str(type),
                        "Approved and Denied conditions are mutually exclusive");
        check_unique(condition, "type", &types);
    }
    STR_EACH (type, str_list_of(STRINGS("Approved", "Denied", "Failed")))
        if (condition_find(request->old, type) && !seen_has(&types, type))
            fault_forbidden(request, CONDITIONS, "updates may not remove a condition of type \"%s\"", type);
}

static void validate_status(const Field *request)
{
    const Field *certificate = field_at(request, "status.certificate");
    validate_approval(request);
    STR_EACH (type, str_list_of(STRINGS("Approved", "Denied")))
        if (condition_find(request->value, type) && !condition_find(request->old, type))
            fault_forbidden(request, CONDITIONS, "updates may not add a condition of type \"%s\"", type);
    if (!field_changed(certificate, ""))
        return;
    const char *problem = certificate->value ? certificate_problem(certificate->value) : NULL;
    ERR_clear_error();
    if (problem)
        fault_value(certificate, "", doc_of_str("<certificate data>"), "%s", problem);
    if (certificate->old)
        fault_forbidden(certificate, "", "updates may not modify existing certificate content");
}

static const Doc *cell_requested_duration(const Doc *seconds)
{
    return seconds ? doc_of_str(duration_human(duration_seconds(doc_int(seconds, "")))) : NULL;
}

static const Doc *cell_condition(const Doc *request)
{
    const char *decision = condition_find(request, "Denied")     ? "Denied"
                           : condition_find(request, "Approved") ? "Approved"
                                                                 : "Pending";
    return doc_of_str(str_cat(decision, condition_find(request, "Failed") ? ",Failed" : "",
                              doc_has(request, "status.certificate") ? ",Issued" : ""));
}

const Kind kind_certificatesigningrequests = {
    .resource = &res_certificatesigningrequests,
    .short_names = STRINGS("csr"),
    .flags = KIND_STATUS,
    .prepare = request_prepare,
    .name_rule = name_faults_path_segment,
    .validate = request_validate,
    .subresources = SUBRESOURCES(
        { "status", prepare_status, validate_status, STRINGS("spec", CONDITIONS) },
        { "approval", prepare_approval, validate_approval, STRINGS("spec", "status.certificate") }),
    .fields = SELECTABLE({ "spec.signerName" }),
    .columns = COLUMNS(COLUMN_NAME, COLUMN_AGE, { "SignerName", "spec.signerName" },
                       { "Requestor", "spec.username" },
                       { "RequestedDuration", "spec.expirationSeconds", cell_requested_duration, "<none>" },
                       { "Condition", .cell = cell_condition }),
};
