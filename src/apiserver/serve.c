/* The way of an HTTP request: authenticate, authorise, and only then look at what it asks for. */
#include "apiserver/aggregator.h"
#include "apiserver/parse.h"
#include "apiserver/reply.h"
#include "apiserver/routes.h"
#include "apiserver/traffic.h"
#include "object/status.h"

static int serve_path(ApiServer *server, HttpExchange *exchange, const User *user, Error *err)
{
    if (auth_authorize(server->auth, user, &(Access){ str_lower(exchange->method), .path = exchange->path },
                       err) < 0)
        return -1;
    if (aggregator_claims(server->aggregator, exchange->path))
        return aggregator_serve(server->aggregator, exchange, user, err);
    const Route *route = route_find(exchange->path);
    if (!route)
        return error_no_such_path(err);
    if (!str_in(exchange->method, "GET", "HEAD"))
        return error_no_such_method(err);
    return route->serve(server, exchange, user, err);
}

static int success_status(const Request *request)
{
    return request->verb == VERB_CREATE || request->created ? 201 : 200;
}

static int serve_resource(Call *call, Error *err)
{
    Request *request = call->request;
    if (call_authorize(call, verb_name(request->verb), err) < 0)
        return -1;
    if (aggregator_claims(call->server->aggregator, call->exchange->path))
        return aggregator_serve(call->server->aggregator, call->exchange, request->user, err);
    if (call_resolve(call, err) < 0)
        return -1;
    if (call->endpoint && call->endpoint->raw)
        return call->endpoint->raw(call, err);
    if (!str_in(call->exchange->method, "GET", "HEAD") && request->verb == VERB_GET)
        return error_no_such_method(err);
    if (parse_options(call, err) < 0)
        return -1;
    if (request->verb == VERB_WATCH)
        return call_watch(call, err);

    Format format;
    const Doc *result = NULL;
    if (call_format(call, &format, err) < 0 || parse_body(call, err) < 0 || call_run(call, &result, err) < 0)
        return -1;
    reply_warnings(call);
    reply_result(call, format, success_status(request), result);
    return 0;
}

static int serve(Call *call, User *user, Error *err)
{
    if (auth_authenticate(call->server->auth, call->exchange, user, err) < 0)
        return -1;
    if (!str_in(call->exchange->method, "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
        return error_no_such_method(err);
    if (call->exchange->body_too_large)
        return error_set(err, REASON_TOO_LARGE, "Request entity too large: limit is %zu", API_MAX_BODY);
    bool resource = parse_target(call);
    bool relayed_watch = call->request->verb == VERB_WATCH &&
                         aggregator_claims(call->server->aggregator, call->exchange->path);
    Load load =
        relayed_watch || str_in(call->request->subresource, "attach", "exec", "log", "portforward", "proxy")
            ? LOAD_STREAM
            : LOAD_REQUEST;
    Share *share = traffic_enter(call->server->traffic, user, load, err);
    if (!share)
        return -1;
    int result = resource ? serve_resource(call, err) : serve_path(call->server, call->exchange, user, err);
    traffic_leave(share, load);
    return result;
}

void apiserver_serve(HttpExchange *exchange, void *server)
{
    Duration start = clock_monotonic();
    User user = { 0 };
    Request request = { .user = &user, .user_agent = str_or(http_header(exchange, "user-agent"), "") };
    Call call = { server, &request, .exchange = exchange };
    g_auto(Error) err = { 0 };
    int64_t status =
        serve(&call, &user, &err) < 0 ? doc_int(status_from_error(&err), "code") : success_status(&request);
    if (err.message && !http_replied(exchange)) {
        reply_warnings(&call);
        reply_error(exchange, &err);
    }
    log_debug("%s %s?%s by %s: %s", exchange->method, exchange->raw_path, exchange->query, user.name,
              str_or(err.message, "ok"));
    traffic_record(call.server->traffic, verb_name(request.verb), call.kind, status,
                   clock_monotonic() - start);
}
