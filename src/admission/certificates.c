/* Who may approve and sign certificate requests, and the one subject that nobody may ask for. */
#include "admission/plugin.h"

#include <openssl/pem.h>

#define CLIENT_SIGNER "kubernetes.io/kube-apiserver-client"

/* The right is a verb on the signer's name, or on "DOMAIN/" followed by a star. */
static int check_signer(Admitter *admitter, const Admission *admission, const char *verb, Error *err)
{
    const char *signer = doc_str(admission->old, "spec.signerName"), *domain, *rest;
    str_cut(signer, "/", &domain, &rest);
    STR_EACH (name, str_list_of(STRINGS(signer, str_cat(domain, "/*")))) {
        Access access = { verb, "certificates.k8s.io", "*", "signers", .name = name };
        if (auth_allows(admitter->config.auth, admission->request->user, &access, NULL))
            return 0;
    }
    return admission_forbid(admission, err, "user not permitted to %s requests with signerName %s", verb,
                            str_quote(signer));
}

int certificate_approval_validate(Admitter *admitter, Admission *admission, Error *err)
{
    if (!admission_is(admission, OPERATION_UPDATE, &res_certificatesigningrequests, "approval"))
        return 0;
    return check_signer(admitter, admission, "approve", err);
}

int certificate_signing_validate(Admitter *admitter, Admission *admission, Error *err)
{
    if (!admission_is(admission, OPERATION_UPDATE, &res_certificatesigningrequests, "status") ||
        doc_same(admission->old, admission->object, "status"))
        return 0;
    return check_signer(admitter, admission, "sign", err);
}

static bool has_organization(const X509_NAME *subject, const char *wanted)
{
    bool found = false;
    for (int i = -1; !found && (i = X509_NAME_get_index_by_NID(subject, NID_organizationName, i)) >= 0;) {
        unsigned char *text = NULL;
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, i)));
        found = str_eq((const char *)text, wanted);
        OPENSSL_free(text);
    }
    return found;
}

int certificate_subject_validate(Admitter *admitter, Admission *admission, Error *err)
{
    Bytes pem = { "", 0 };
    if (!admission_is(admission, OPERATION_CREATE, &res_certificatesigningrequests, NULL) ||
        !doc_is(admission->object, "spec.signerName", CLIENT_SIGNER))
        return 0;
    base64_decode(doc_str(admission->object, "spec.request"), &pem);
    BIO *input = BIO_new_mem_buf(pem.data, (int)pem.len);
    X509_REQ *request = PEM_read_bio_X509_REQ(input, NULL, NULL, (void *)"");
    BIO_free(input);
    if (!request)
        return admission_forbid(admission, err, "failed to parse CSR");
    bool masters = has_organization(X509_REQ_get_subject_name(request), "system:masters");
    X509_REQ_free(request);
    return masters
               ? admission_forbid(admission, err,
                                  "use of " CLIENT_SIGNER " signer with system:masters group is not allowed")
               : 0;
}
