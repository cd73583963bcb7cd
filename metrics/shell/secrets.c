#include "metrics/shell/secrets.h"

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
    {SECRET_OPTION, "identified", "BY|by"},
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
    {SECRET_READER, "sh|ash|bash|dash|ksh|zsh|SHELL|BASH|ssh|SSH|su|sudo -s|sudo -i", NULL},
    {SECRET_READER, "base64|base32|basenc|xxd|openssl|gpg|argon2|mkpasswd", NULL},
    {SECRET_COPIER, "tee|sponge|dd|install", NULL},

    {NAME_HOLDS, "passw|passphrase|secret|token|credential|authorization|cookie", NULL},
    {NAME_HOLDS, "apikey|accesskey|accountkey|privatekey|pcp_trace_mask", NULL},
    {NAME_HOLDS, "authkey|encryptionkey|masterkey|signingkey|sharedkey|licensekey", NULL},
    {NAME_ENDS_IN, "pass|pw|pwd", NULL},
    {NAME_HAS_PART, "pass|pw|psk|auth|creds", NULL},
    {NAME_HAS_LATER_PART, "key|pwd|pin", NULL},
    {NAME_IS_HARMLESS, "file|path|dir|stdin|_fd|sock|name|length|_count|oldpwd", NULL},
    {NAME_IS_HARMLESS, "sort_key|cache_key|primary_key|foreign_key|partition_key|public_key", NULL},
};

_Static_assert(COUNT_OF(secret_rules) <= 64, "a set of rules is one word");

/* Every word of every command is looked up, so the table's words are indexed by how they begin. */
enum {
    NAME_LENGTH_MAX = 128, /* of a longer one, the end counts */
    INDEX_BITS = 9,
    INDEX_SIZE = 1 << INDEX_BITS /* over twice the number of words */
};

static struct rule_word {
    uint32_t key;
    uint16_t offset; /* in its rule's words */
    uint8_t rule;    /* 0 for an empty slot */
} word_index[INDEX_SIZE];

/* The first three letters and digits, or as many as there are, in lower case. */
static inline uint32_t key_of(const char *word)
{
    uint32_t key = 0;

    while (*word == '-' || *word == '_')
        word++;
    for (int i = 0; i < 3 && is_name_character(word[i]) && word[i] != '_'; i++)
        key = key << 8 | (uint8_t)word[i] | 0x20;
    return key;
}

static size_t slot_of(uint32_t key)
{
    return key * 2654435761u >> (32 - INDEX_BITS);
}

__attribute__((constructor)) static void make_index(void)
{
    for (size_t rule = 1; rule < COUNT_OF(secret_rules); rule++) {
        for (const char *word = secret_rules[rule].words; word; word = next_entry(word)) {
            size_t slot = slot_of(key_of(word));

            while (word_index[slot].rule)
                slot = (slot + 1) % INDEX_SIZE;
            word_index[slot] =
                (struct rule_word){key_of(word), word - secret_rules[rule].words, rule};
        }
    }
}

/* The end of `word` in `text`, if that begins with it; or NULL. */
static const char *match_word(const char *text, const char *word, bool may_be_variable)
{
    for (; *word && *word != '|' && *word != '*'; word++, text++)
        if (*text != *word && !(may_be_variable && (*text == '_' ? '-' : *text | 0x20) == *word &&
                                is_name_character(*text)))
            return NULL;
    while (*word == '*' && is_word_character(*text))
        text++;
    return text;
}

/* Whether a word of that kind counts where it stands, from `at` to `end` of `text`. */
static bool is_in_place(enum secret_kind kind, const char *text, const char *at, const char *end)
{
    switch (kind) {
    case SECRET_OPTION:
        return strchr(" \t\n\"');}=[", *end);
    case SECRET_WRITER:
    case SECRET_READER:
    case SECRET_COPIER:
        return strchr(" \t\n\"');}", *end);
    case NAME_ENDS_IN:
    case NAME_IS_HARMLESS:
        return !*end;
    case NAME_HAS_PART:
        return (at == text || at[-1] == '_') && (!*end || *end == '_');
    case NAME_HAS_LATER_PART:
        return at > text + strspn(text, "_") && at[-1] == '_' && (!*end || *end == '_');
    default:
        return true;
    }
}

/* Words with one key lie in the order of their rules. */
static inline const struct secret_rule *find_rule(const char *text, const char *at,
                                                  const struct secret_rule *after, const char **end)
{
    uint32_t key = key_of(at);

    for (size_t slot = slot_of(key); word_index[slot].rule; slot = (slot + 1) % INDEX_SIZE) {
        const struct secret_rule *rule = &secret_rules[word_index[slot].rule];

        if (word_index[slot].key == key && (!after || rule > after) &&
            (*end = match_word(at, rule->words + word_index[slot].offset,
                               rule->kind == SECRET_OPTION)) &&
            is_in_place(rule->kind, text, at, *end))
            return rule;
    }
    return NULL;
}

const struct secret_rule *secret_rule_at(const char *text, const struct secret_rule *after,
                                         const char **end)
{
    const struct secret_rule *rule = find_rule(text, text, after, end);

    return rule && rule->kind < NAME_HOLDS ? rule : NULL;
}

bool is_secret_file(const char *word)
{
    word += strspn(word, ">| \t");
    const char *end = word_end(word, 0), *slash = memrchr(word, '/', end - word);
    const char *name = slash ? slash + 1 : word;

    return is_secret_name(name, end - name - (end > name && strchr("\"'", end[-1])));
}

bool reads_secret(const char *text)
{
    const char *end;
    bool copies = false;

    for (const char *at = text; *at; at++) {
        if ((*at == '>' || (copies && *at == ' ')) && is_secret_file(at))
            return true;
        if (!is_word_character(*at) || (at > text && (is_word_character(at[-1]) || at[-1] == '.')))
            continue;
        for (const struct secret_rule *rule = NULL; (rule = secret_rule_at(at, rule, &end));) {
            if (rule->kind == SECRET_READER)
                return true;
            copies |= rule->kind == SECRET_COPIER;
        }
    }
    return false;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* As in KEY1 and DBPASS_2. */
static size_t without_number(const char *name, size_t length)
{
    size_t stem = length;

    while (stem > 0 && is_digit(name[stem - 1]))
        stem--;
    return stem - (stem > 0 && stem < length && (name[stem - 1] == '_' || name[stem - 1] == '-'));
}

bool is_secret_name(const char *name, size_t length)
{
    char lower[2 * NAME_LENGTH_MAX], *out = lower;
    const char *end;

    if (length == 3 && memcmp(name, "PWD", 3) == 0)
        return false;
    length = without_number(name, length);
    bool is_like = length == 3 && memcmp(name, "KEY", 3) == 0;
    for (size_t i = length - min_size(length, NAME_LENGTH_MAX - 1); i < length; i++) {
        bool is_upper = name[i] >= 'A' && name[i] <= 'Z';

        if (i > 0 && ((is_upper && name[i - 1] >= 'a' && name[i - 1] <= 'z') ||
                      is_digit(name[i]) != is_digit(name[i - 1])))
            *out++ = '_';
        *out++ = is_upper ? name[i] - 'A' + 'a' : name[i] == '-' || name[i] == '.' ? '_' : name[i];
    }
    *out = '\0';

    for (const char *at = lower; at + 1 < out; at++) {
        for (const struct secret_rule *rule = NULL; (rule = find_rule(lower, at, rule, &end));) {
            if (rule->kind == NAME_IS_HARMLESS)
                return false;
            is_like |= rule->kind >= NAME_HOLDS;
        }
    }
    return is_like && strncmp(lower, "__no_", 5) != 0;
}
