/* A reverse proxy: passes an exchange on to another server, upgrades included. */
#pragma once

#include "net/http_client.h"

/* The exchange's headers that may go on: not those for one hop, nor the caller's credentials or claims of
 * identity. Adds X-Forwarded-For. */
HttpHeaders proxy_headers(const HttpExchange *exchange);

/* Send `request`, with the exchange's method and body, and answer the exchange with what comes back, as it
 * comes. Fails only if the exchange has not been answered. */
int proxy_forward(HttpExchange *exchange, HttpClient *client, const HttpRequest *request, Error *err);

/* Its two halves, for a caller that changes the response. With response->body set, that is what is sent. */
int proxy_open(HttpExchange *exchange, HttpClient *client, const HttpRequest *request, HttpResponse *ret,
               Error *err);
void proxy_reply(HttpExchange *exchange, HttpResponse *response);
