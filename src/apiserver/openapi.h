/* OpenAPI v2 and v3. A document is built from the registry for each request and not kept: few clients ask,
 * and an idle server should not hold megabytes for them. */
#pragma once

#include "apiserver/server.h"

/* The routes /openapi/v2, and /openapi/v3 with everything below it. */
int openapi_serve_v2(ApiServer *server, HttpExchange *exchange, const User *user, Error *err);
int openapi_serve_v3(ApiServer *server, HttpExchange *exchange, const User *user, Error *err);

/* ---- Between the openapi files ---- */

/* A document in the making, in scratch memory. */
typedef struct {
    Store *store;
    bool v3;
    GHashTable *definitions; /* name -> const Doc */
    MemberList paths;
} OpenApi;

/* Each defines a type, with all that it refers to, and returns a reference to it. */
const Doc *openapi_define_builtin(OpenApi *api, const char *api_version, const char *kind);
const Doc *openapi_define_kind(OpenApi *api, const Kind *kind);
const Doc *openapi_define_list(OpenApi *api, const Kind *kind, const Doc *item_reference);
const Doc *openapi_define_patch(OpenApi *api);
/* As x-kubernetes-group-version-kind has it. */
const Doc *openapi_type_name(const char *api_version, const char *kind);

/* Append a finished document as the protobuf messages of the gnostic project, which client-go reads. */
void openapi_write_protobuf(GString *out, const Doc *document, bool v3);
