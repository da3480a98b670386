/* Tokens, and questions about who someone is and what they may do. Nothing here is stored. */
#pragma once

#include "apiserver/server.h"

Action request_token, review_token, review_self, review_access, review_rules;
RouteHandler serve_openid_configuration, serve_openid_keys;
