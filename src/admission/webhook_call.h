/* Sends a review to a webhook, for admission or for conversion. */
#pragma once

#include "store/store.h"

#define WEBHOOK_MAX_REPLY (64 * MIB) /* a conversion can be of a whole list */

/* Keeps connections open between calls. */
typedef struct WebhookCaller WebhookCaller;
WebhookCaller *webhook_caller_new(Store *store);
void webhook_caller_free(WebhookCaller *caller);

/* POST `review` to a WebhookClientConfig ({url or service, caBundle}) and parse the reply. A URL is dialled
 * from the machine's network, and a Service at one of its ready endpoints. Waits. */
int webhook_call(WebhookCaller *caller, const Doc *client_config, const Doc *review, Duration timeout,
                 const Doc **ret, Error *err);
