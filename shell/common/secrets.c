#include "shell/common/secrets.h"

#include "metrics/util/base.h"

#include <string.h>

/* Options with names such as --password need no rule. */
const struct secret_rule secret_rules[] = {
    {SECRET_OPTION, "", "-u:|--user:|--oauth2-bearer"},

    {SECRET_TOKEN, "ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|glpat-|glptt-|glrt-|gldt-|dckr_pat_",
     NULL},
    {SECRET_TOKEN, "xoxa-|xoxb-|xoxp-|xoxr-|xoxs-|xapp-|hooks.slack.com/services/", NULL},
    {SECRET_TOKEN, "discord.com/api/webhooks/|api.telegram.org/bot|Bearer |pypi-Ag", NULL},
    {SECRET_TOKEN, "sk_live_|sk_test_|rk_live_|whsec_|sk-ant-|sk-proj-|shpat_|dop_v1_", NULL},
    {SECRET_TOKEN, "AIza|ya29.|GOCSPX-|hvs.|hvb.|glsa_|AGE-SECRET-KEY-|eyJ", NULL},
    {SECRET_RANDOM, "AKIA|ASIA|sk-|SG.|npm_|hf_|rubygems_|Basic |code=", NULL},
    {SECRET_PARAMETER, "sig=|signature=|Signature=|X-Amz-Signature=|X-Goog-Signature=|key=", NULL},

    /* Databases and brokers */
    {SECRET_OPTION, "mysql*|mariadb*", "-p+"},
    {SECRET_OPTION, "mongo*|cqlsh|cypher-shell", "-p"},
    {SECRET_OPTION, "redis-*|valkey-*", "-a|AUTH$|auth$"},
    {SECRET_OPTION, "sqlcmd|bcp|tsql", "-P|-z|-Z"},
    {SECRET_OPTION, "sqlplus|sqlldr|expdp|impdp|rman", "/"},
    {SECRET_OPTION, "IDENTIFIED|identified", "BY|by"},
    {SECRET_OPTION, "rabbitmqctl", "add_user$|change_password$|authenticate_user$"},
    {SECRET_OPTION, "mosquitto_*", "-P"},
    /* Directories, accounts and devices */
    {SECRET_OPTION, "ldap*", "-w"},
    {SECRET_OPTION, "ldappasswd|slappasswd", "-a|-s"},
    {SECRET_OPTION, "smb*|rpcclient|samba-tool|net", "-U%|--user%"},
    {SECRET_OPTION, "sshpass|useradd|usermod", "-p"},
    {SECRET_OPTION, "htpasswd|mosquitto_passwd", "-b$"},
    {SECRET_OPTION, "mkpasswd|wpa_passphrase", "$"},
    {SECRET_OPTION, "ipmitool", "-P|-k|-y"},
    {SECRET_OPTION, "snmp*", "-c|-A|-X"},
    /* Registries, clouds and the web */
    {SECRET_OPTION, "login|twine", "-p"},
    {SECRET_OPTION, "cargo|vault", "login$|unseal$"},
    {SECRET_OPTION, "nuget", "-k"},
    {SECRET_OPTION, "set|config|machine|nmcli|mysqladmin|mariadb-admin", "*"},
    {SECRET_OPTION, "secret|put-parameter", "--from-literal=|--value|--body|-b"},
    {SECRET_OPTION, "curl", "-U:|--proxy-user:|-E:|--cert:|-b="},
    {SECRET_OPTION, "http|https", "-a"},
    {SECRET_OPTION, "lftp", "-u,"},
    /* Cryptography */
    {SECRET_OPTION, "openssl", "-k!|-K!|-hmac|-macopt:|passwd$"},
    {SECRET_OPTION, "ssh-keygen", "-N|-P"},
    {SECRET_OPTION, "pk12util", "-K|-W"},
    {SECRET_OPTION, "zip|unzip", "-P"},
    {SECRET_OPTION, "7z|7za|7zz|rar|unrar", "-p+"},

    {SECRET_WRITER, "echo|printf|print|yes", NULL},
    {SECRET_READER, "passwd|chpasswd|smbpasswd|htpasswd|newusers|kinit|cryptsetup|sudo -S", NULL},
    {SECRET_READER, "login|--password-stdin|--passphrase-fd|-pass|-passin|secret", NULL},
};

_Static_assert(COUNT_OF(secret_rules) <= 64, "a set of rules is one word");

/* Of the first three characters, or of a shorter word. */
static unsigned key_of(const char *word)
{
    unsigned key = 0;

    for (int i = 0; i < 3 && is_word_character(word[i]); i++)
        key = key * 61 + (unsigned char)word[i];
    return key % 4096;
}

/* Every word of every command comes here, and few get further. */
static bool may_have_rule(const char *text)
{
    static uint64_t keys[4096 / 64];
    static bool is_made;

    for (size_t i = 1; !is_made && i < COUNT_OF(secret_rules); i++)
        for (const char *word = secret_rules[i].words; word; word = next_entry(word))
            keys[key_of(word) / 64] |= UINT64_C(1) << key_of(word) % 64;
    if (!is_made) /* a needless store would cost a fault after each fork */
        is_made = true;
    return keys[key_of(text) / 64] >> key_of(text) % 64 & 1;
}

static const char *match_word(const char *text, const char *word, bool is_prefix)
{
    for (; *word && *word != '|' && *word != '*'; word++)
        if (*text++ != *word)
            return NULL;
    while (*word == '*' && is_word_character(*text))
        text++;
    return is_prefix || strchr(" \t\n\"');", *text) ? text : NULL;
}

const struct secret_rule *secret_rule_at(const char *text, const struct secret_rule *after,
                                         const char **end)
{
    if (!may_have_rule(text))
        return NULL;
    for (const struct secret_rule *rule = (after ?: secret_rules) + 1;
         rule < secret_rules + COUNT_OF(secret_rules); rule++)
        for (const char *word = rule->words; word; word = next_entry(word))
            if ((*end = match_word(text, word, rule->kind < SECRET_OPTION)))
                return rule;
    return NULL;
}

bool reads_secret(const char *text)
{
    const char *end;

    for (const char *at = text; *at; at++) {
        if (at > text && is_word_character(at[-1]))
            continue;
        for (const struct secret_rule *rule = NULL; (rule = secret_rule_at(at, rule, &end));)
            if (rule->kind == SECRET_READER)
                return true;
    }
    return false;
}

enum name_place {
    ANYWHERE,
    AT_END,
    AS_PART,
    AS_LATER_PART
};

static bool is_at(const char *name, const char *at, size_t length, enum name_place place)
{
    bool is_part = (at == name || strchr("_-", at[-1])) && strchr("_-", at[length]);

    if (place == AS_LATER_PART)
        return is_part && at > name + strspn(name, "_-");
    return place == ANYWHERE || (place == AT_END ? !at[length] : is_part);
}

static bool name_has(const char *name, enum name_place place, const char *list)
{
    for (const char *word = list; word; word = next_entry(word)) {
        size_t length = strchrnul(word, '|') - word;

        for (const char *at = name; (at = strchr(at, *word)); at++)
            if (strncmp(at, word, length) == 0 && is_at(name, at, length, place))
                return true;
    }
    return false;
}

bool is_secret_name(const char *name, size_t length)
{
    char lower[128];

    if (length >= sizeof lower) {
        name += length - (sizeof lower - 1);
        length = sizeof lower - 1;
    }
    for (size_t i = 0; i < length; i++)
        lower[i] = name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i];
    lower[length] = '\0';

    if (length < 2 || (length == 3 && memcmp(name, "PWD", 3) == 0))
        return false;
    if (length == 3 && (memcmp(name, "KEY", 3) == 0 || strcmp(lower, "pwd") == 0))
        return true;
    if (length < 4) /* most are, and the lists take long */
        return strcmp(lower, "pw") == 0 || strcmp(lower, "-pw") == 0 || strcmp(lower, "psk") == 0;
    bool is_like = name_has(lower, ANYWHERE,
                            "passw|passphrase|secret|token|credential|apikey|accesskey|privatekey|"
                            "accountkey|authorization|cookie|pcp_trace_mask") ||
                   name_has(lower, AT_END, "pass") ||
                   name_has(lower, AS_PART, "pass|pw|auth|creds|psk") ||
                   name_has(lower, AS_LATER_PART, "key|pwd|pin");
    /* These say where a secret is, or how long. */
    return is_like && strncmp(lower, "--no-", 5) != 0 &&
           !name_has(lower, AT_END, "file|path|dir|stdin|-fd|sock|name|length|_count");
}
