/* Where a Redis is and how to log in to it, from a URL and the environment. */
#include "bridge/address.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "bridge/bridge.h"
#include "common/values.h"

enum {
    DEFAULT_PORT = 6379
};

/* What follows the prefix, or NULL. */
static char *after(char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* End text at its first separator, and return what came after that, or NULL. */
static char *split(char *text, char separator)
{
    strsep(&text, (char[]){separator, '\0'});
    return text;
}

/* In place. A % that starts no escape stands for itself, as does %00. */
static char *percent_decode(char *text)
{
    char *to = text;

    for (const char *from = text; *from != '\0'; from++) {
        bool escape = from[0] == '%' && isxdigit((unsigned char)from[1]) &&
                      isxdigit((unsigned char)from[2]) && strncmp(from, "%00", 3) != 0;

        if (escape) {
            *to++ = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
            from += 2;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return text;
}

/* The last @, so that a password may hold any character. A socket's path may hold an @ too. */
static char *end_of_login(char *rest)
{
    return rest[0] == '/' ? NULL : strrchr(rest, '@');
}

static char *end_of_socket_login(char *rest)
{
    char *end = end_of_login(rest);

    while (end != NULL && end[1] != '/')
        end = memrchr(rest, '@', (size_t)(end - rest));
    return end;
}

static const char *unless_empty(const char *text)
{
    return text != NULL && text[0] != '\0' ? text : NULL;
}

/* Returns what follows the login. */
static char *parse_login(char *rest, char *end, struct address *address)
{
    address->password = unless_empty(getenv(PASSWORD_VARIABLE));
    if (end == NULL)
        return rest;
    *end = '\0';
    char *password = split(rest, ':');
    address->user = unless_empty(percent_decode(rest));
    if (unless_empty(password) != NULL)
        address->password = percent_decode(password);
    return end + 1;
}

static const char *parse_database(const char *text, struct address *address)
{
    return parse_number(text, &address->database) ? NULL : "its database is not a number";
}

/* The host and the path get printed, so these two refuse what may be a misplaced password. */
static const char *parse_server(char *rest, struct address *address)
{
    const char *database = unless_empty(split(rest, '/'));
    char *beyond_brackets = rest[0] == '[' ? split(++rest, ']') : rest;

    if (beyond_brackets == NULL)
        return "its IPv6 address lacks the closing ]";
    const char *port = split(beyond_brackets, ':');
    address->host = rest;
    address->port = DEFAULT_PORT;
    if (rest[0] == '\0')
        return "it names no host";
    for (const char *at = rest; *at != '\0'; at++)
        if (!isalnum((unsigned char)*at) && strchr(".-_:%", *at) == NULL)
            return "its host is neither a name nor an address";
    if (port != NULL &&
        (!parse_number(port, &address->port) || address->port < 1 || address->port > UINT16_MAX))
        return "its port is not a number from 1 to 65535";
    address->shown =
        text_of(strchr(rest, ':') ? "[%s]:%s" : "%s:%s", rest, number_text(address->port).text);
    return database != NULL ? parse_database(database, address) : NULL;
}

static const char *parse_socket(char *rest, struct address *address)
{
    address->path = percent_decode(rest);
    if (rest[0] == '\0')
        return "it names no socket";
    if (rest[0] != '/')
        return "the path of its socket must start with /, after the @ of any login";
    if (strlen(rest) >= sizeof((struct sockaddr_un *)NULL)->sun_path)
        return "the path of a socket has at most 107 bytes";
    address->shown = must(strdup(rest));
    return NULL;
}

const char *address_parse(const char *url, struct address *address)
{
    *address = (struct address){.storage = must(strdup(url))};
    char *secure = after(address->storage, "rediss://");
    char *server = secure != NULL ? secure : after(address->storage, "redis://");
    char *rest = server != NULL ? server : after(address->storage, "unix://");

    address->wants_tls = secure != NULL;
    if (rest == NULL)
        return "it starts with neither redis:// nor unix:// nor rediss://";
    rest = parse_login(rest, server ? end_of_login(rest) : end_of_socket_login(rest), address);
    if (address->user != NULL && address->password == NULL)
        return "it has a user but no password: write USER:PASSWORD@ or :PASSWORD@, or "
               "set " PASSWORD_VARIABLE;

    char *query = split(rest, '?');
    const char *problem = server ? parse_server(rest, address) : parse_socket(rest, address);
    if (problem != NULL || query == NULL)
        return problem;
    const char *database = after(query, "db=");
    return database != NULL ? parse_database(database, address) : "only db=N may follow its ?";
}

void address_free(struct address *address)
{
    free(address->shown);
    free(address->storage);
}

void hide_password(char *word)
{
    char *rest = strstr(word, "://");

    if (rest == NULL)
        return;
    rest += strlen("://");
    char *end = end_of_login(rest);
    if (end != NULL)
        memset(rest, '*', (size_t)(end - rest));
    char *query = strchr(rest, '?');
    if (query != NULL && strcasestr(query, "pass") != NULL)
        memset(query + 1, '*', strlen(query + 1));
}
