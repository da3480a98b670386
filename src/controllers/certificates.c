/* CertificateSigningRequests for the built-in signers: approves those of nodes that RBAC allows, signs those
 * that are approved, and deletes all of them once they are of no more use. */
#include "controllers/controller.h"
#include "net/pki.h"

#define CLIENT_SIGNER "kubernetes.io/kube-apiserver-client"
#define NODE_CLIENT_SIGNER "kubernetes.io/kube-apiserver-client-kubelet"
#define NODE_SERVER_SIGNER "kubernetes.io/kubelet-serving"
#define LONGEST_LIFETIME (HOUR * 24 * 365)
#define KEEP_SETTLED HOUR
#define KEEP_PENDING (24 * HOUR)

/* ---- What each signer accepts. These return what is wrong, or NULL. ---- */

static const char *stray_usage(const Doc *csr, const char *purpose)
{
    STR_EACH (usage, doc_strings(csr, "spec.usages"))
        if (!str_in(usage, "digital signature", "key encipherment", purpose))
            return usage;
    return NULL;
}

static const char *client_fault(const Doc *csr)
{
    if (stray_usage(csr, "client auth"))
        return str_cat("invalid usage for client certificate: ", stray_usage(csr, "client auth"));
    return doc_contains(csr, "spec.usages", "client auth")
               ? NULL
               : "missing required usage for client certificate: client auth";
}

static const char *names_fault(X509_REQ *request, bool server)
{
    g_autoptr(GENERAL_NAMES) names = csr_alternative_names(request);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        int type = sk_GENERAL_NAME_value(names, i)->type;
        if (!server || (type != GEN_DNS && type != GEN_IPADD))
            return strf("%s subjectAltNames are not allowed", type == GEN_DNS     ? "DNS"
                                                              : type == GEN_IPADD ? "IP"
                                                              : type == GEN_EMAIL ? "Email"
                                                                                  : "URI");
    }
    return server && sk_GENERAL_NAME_num(names) <= 0 ? "DNS or IP subjectAltName is required" : NULL;
}

static const char *only_value(X509_REQ *request, int nid)
{
    StrList values = x509_name_values(X509_REQ_get_subject_name(request), nid);
    return values.len == 1 ? values.items[0] : "";
}

static const char *node_fault(const Doc *csr, X509_REQ *request, bool server)
{
    const char *purpose = server ? "server auth" : "client auth", *fault = names_fault(request, server);
    if (!str_eq(only_value(request, NID_organizationName), "system:nodes"))
        return "subject organization is not system:nodes";
    if (fault)
        return fault;
    if (!str_starts(only_value(request, NID_commonName), "system:node:"))
        return "subject common name does not begin with system:node:";
    if (stray_usage(csr, purpose) || !doc_contains(csr, "spec.usages", purpose) ||
        !doc_contains(csr, "spec.usages", "digital signature"))
        return server ? "usages did not match [digital signature key encipherment server auth]"
                      : "usages did not match [client auth digital signature key encipherment]";
    return NULL;
}

/* ---- Approving and signing ---- */

static int add_condition(Reconcile *rc, const Doc *csr, const char *subresource, const char *type,
                         const char *reason, const char *message, Error *err)
{
    condition_set(&csr, condition_new(type, "True", reason, message));
    Request request = { VERB_UPDATE, &res_certificatesigningrequests, subresource, NULL, rc->key, csr };
    return client_call(rc->client, &request, NULL, err);
}

static int requester_may(Reconcile *rc, const Doc *csr, const char *subresource, bool *ret, Error *err)
{
    const Resource *resource = &res_certificatesigningrequests;
    const Doc *review = object_new(&res_subjectaccessreviews, NULL, NULL);
    doc_remove(&review, "metadata");
    doc_set(
        &review, "spec",
        doc_build(
            "{user:%p, uid:%p, groups:%p, extra:%p, resourceAttributes:{verb:'create', group:%s, resource:%s, subresource:%s}}",
            doc_get(csr, "spec.username"), doc_get(csr, "spec.uid"), doc_get(csr, "spec.groups"),
            doc_get(csr, "spec.extra"), resource->group, resource->plural, subresource));
    if (client_create(rc->client, &res_subjectaccessreviews, review, &review, err) < 0)
        return -1;
    *ret = doc_bool(review, "status.allowed");
    return 0;
}

static int approve_node(Reconcile *rc, const Doc *csr, X509_REQ *request, Error *err)
{
    if (node_fault(csr, request, false))
        return 0;
    bool self = false, allowed = false;
    if (doc_is(csr, "spec.username", only_value(request, NID_commonName)) &&
        requester_may(rc, csr, "selfnodeclient", &self, err) < 0)
        return -1;
    if (!self && requester_may(rc, csr, "nodeclient", &allowed, err) < 0)
        return -1;
    if (!self && !allowed)
        return 0;
    return add_condition(
        rc, csr, "approval", "Approved", "AutoApproved",
        strf("Auto approving %skubelet client certificate after SubjectAccessReview.", self ? "self " : ""),
        err);
}

static int sign(Reconcile *rc, const Doc *csr, X509_REQ *request, const Credential *signer, Error *err)
{
    const char *fault = doc_is(csr, "spec.signerName", CLIENT_SIGNER)
                            ? client_fault(csr)
                            : node_fault(csr, request, doc_is(csr, "spec.signerName", NODE_SERVER_SIGNER));
    if (fault)
        return add_condition(rc, csr, "status", "Failed", "SignerValidationFailure", fault, err);
    Duration lifetime = duration_seconds(doc_int_or(csr, "spec.expirationSeconds", INT32_MAX));
    g_autoptr(X509) certificate = NULL;
    if (csr_sign(signer, request, doc_strings(csr, "spec.usages"), MIN(lifetime, LONGEST_LIFETIME),
                 &certificate, err) < 0)
        return -1;
    const Doc *issued = csr;
    doc_set_str(&issued, "status.certificate", base64_encode(bytes_of(certificate_pem(certificate))));
    return client_update_status(rc->client, &res_certificatesigningrequests, csr, issued, err);
}

/* ---- Cleaning up ---- */

static Time useless_from(const Doc *csr)
{
    Bytes pem;
    g_autoptr(X509) certificate = NULL;
    bool issued = doc_len(csr, "status.certificate");
    Time when = meta_created(csr) + KEEP_PENDING;
    DOC_EACH (condition, csr, "status.conditions") {
        const char *type = doc_str(condition, "type");
        Time updated = doc_time(condition, "lastUpdateTime");
        if (updated && (str_in(type, "Denied", "Failed") || (issued && str_eq(type, "Approved"))))
            return MIN(updated, FOREVER - KEEP_SETTLED) + KEEP_SETTLED;
    }
    if (issued && base64_decode(doc_str(csr, "status.certificate"), &pem) &&
        certificate_parse(pem, &certificate, NULL) == 0)
        return MIN(when, certificate_expiry(certificate));
    return when;
}

static int csr_reconcile(Reconcile *rc, const Doc *csr, Error *err)
{
    Time end = useless_from(csr);
    if (clock_now() >= end)
        return client_delete(rc->client, &res_certificatesigningrequests, csr, NULL, err);
    reconcile_at(rc, end);

    const Credential *signer = ((Controller *)rc->data)->config->signer;
    const char *signer_name = doc_str(csr, "spec.signerName");
    Bytes pem;
    g_autoptr(X509_REQ) request = NULL;
    if (!signer || !str_in(signer_name, CLIENT_SIGNER, NODE_CLIENT_SIGNER, NODE_SERVER_SIGNER) ||
        doc_len(csr, "status.certificate") || condition_find(csr, "Denied") ||
        condition_find(csr, "Failed") || !base64_decode(doc_str(csr, "spec.request"), &pem))
        return 0;
    if (csr_parse(pem, &request, err) < 0)
        return -1;
    if (condition_true(csr, "Approved"))
        return sign(rc, csr, request, signer, err);
    return str_eq(signer_name, NODE_CLIENT_SIGNER) ? approve_node(rc, csr, request, err) : 0;
}

const ControllerType controller_certificates = {
    .name = "certificatesigningrequest-controller",
    .resource = &res_certificatesigningrequests,
    .reconcile = csr_reconcile,
};
