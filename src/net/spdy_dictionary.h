/* What SPDY/3 primes its header compression with: section 2.6.10.1 of the protocol. */
#pragma once

static const char spdy_dictionary[] =
    "\0\0\0\7options\0\0\0\4head\0\0\0\4post\0\0\0\3put\0\0\0\6delete\0\0\0\5trace\0\0\0\6accept"
    "\0\0\0\16accept-charset\0\0\0\17accept-encoding\0\0\0\17accept-language\0\0\0\15accept-ranges"
    "\0\0\0\3age\0\0\0\5allow\0\0\0\15authorization\0\0\0\15cache-control\0\0\0\12connection"
    "\0\0\0\14content-base\0\0\0\20content-encoding\0\0\0\20content-language\0\0\0\16content-length"
    "\0\0\0\20content-location\0\0\0\13content-md5\0\0\0\15content-range\0\0\0\14content-type\0\0\0\4date"
    "\0\0\0\4etag\0\0\0\6expect\0\0\0\7expires\0\0\0\4from\0\0\0\4host\0\0\0\10if-match"
    "\0\0\0\21if-modified-since\0\0\0\15if-none-match\0\0\0\10if-range\0\0\0\23if-unmodified-since"
    "\0\0\0\15last-modified\0\0\0\10location\0\0\0\14max-forwards\0\0\0\6pragma\0\0\0\22proxy-authenticate"
    "\0\0\0\23proxy-authorization\0\0\0\5range\0\0\0\7referer\0\0\0\13retry-after\0\0\0\6server\0\0\0\2te"
    "\0\0\0\7trailer\0\0\0\21transfer-encoding\0\0\0\7upgrade\0\0\0\12user-agent\0\0\0\4vary\0\0\0\3via"
    "\0\0\0\7warning\0\0\0\20www-authenticate\0\0\0\6method\0\0\0\3get\0\0\0\6status\0\0\0\006200 OK"
    "\0\0\0\7version\0\0\0\10HTTP/1.1\0\0\0\3url\0\0\0\6public\0\0\0\12set-cookie\0\0\0\12keep-alive"
    "\0\0\0\6origin1001012012022052063003023033043053063074024054064074084094104114124134144154164175025045"
    "05203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized4"
    "03 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Ma"
    "r Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/htm"
    "l,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,text/javascript,publi"
    "cprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";
