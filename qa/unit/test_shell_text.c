#include "qa/unit/unit.h"
#include "metrics/shell/mask.h"
#include "metrics/shell/patterns.h"
#include "metrics/shell/syntax.h"
#include "metrics/util/base.h"

#include <string.h>

static const char *masked(const char *text)
{
    static char result[512];

    mask_text(text, result, sizeof result);
    return result;
}

START_TEST(a_name_holds_no_argument_and_no_path)
{
    static const char *const names[][2] = {
        {"sleep $1", "sleep"},
        {"/usr/bin/env a", "env"},
        {"\"$dir/my job.sh\" a", "my job.sh"},
        {"\"$(dirname \"$0\")/child.sh\" a", "child.sh"},
        {"$(find-tool --for /a/b) c", "$(...)"},
        {"${TOOL:-/opt/tool} c", "${TOOL}"},
        {"\\ls -l", "ls"},
        {"A='b c' D=(e f) G[h i]+=$(j k) make all", "make"},
        {"x=$(a b) y=2", "x="},
        {"x=1 2> file", "x="},
        {"> file", "command"},
        {". ./lib/common.sh a", "common.sh"},
        {"[[ a = b ]]", "[["},
        {"[ a ]", "["},
        {"((i++))", "(("},
        {"", "command"},
        {"'unclosed a", "unclosed a"},
    };
    char name[COMMAND_NAME_SIZE];

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        name_of_command(names[i][0], name);
        ck_assert_str_eq(name, names[i][1]);
    }
}
END_TEST

START_TEST(literal_secrets_are_masked)
{
    static const char *const cases[][2] = {
        {"PASSWORD=hunter2", "PASSWORD=***"},
        {"PGPASSWORD='a b' psql -c x", "PGPASSWORD=*** psql -c x"},
        {"export A=1 API_KEY=\"a\\\" b\"c B=2", "export A=1 API_KEY=*** B=2"},
        {"local dbPass=$'a\\' b' x", "local dbPass=*** x"},
        {"tokens+=(a b) x", "tokens+=*** x"},
        {"secret[prod]=a", "secret[prod]=***"},
        {"conf[password]=a", "conf[password]=***"},
        {"MYSQL_PWD=a$b mysql", "MYSQL_PWD=*** mysql"},
        {"PASSWORD='$literal'", "PASSWORD=***"},
        {"SECRET='a\nb' x", "SECRET=*** x"},
        {": ${PASSWORD:=a b} c", ": ${PASSWORD:=***} c"},
        {": \"${TOKEN-a}\" c", ": \"${TOKEN-***}\" c"},
        {"[[ $PASSWORD == a ]]", "[[ $PASSWORD == *** ]]"},
        {"[ \"$password\" != a ]", "[ \"$password\" != *** ]"},
        {"docker run -e \"DB_PASSWORD=a b\" x", "docker run -e \"DB_PASSWORD=***\" x"},
        {"login --password=a --token b -v", "login --password=*** --token *** -v"},
        {"curl -H 'Authorization: Bearer a' x", "curl -H 'Authorization: ***' x"},
        {"curl -d '{\"password\": \"a\"}' x", "curl -d '{\"password\": ***' x"},
        {"curl -u me:a x", "curl -u me:*** x"},
        {"curl 'https://h/?a=1&access_token=b'", "curl 'https://h/?a=1&access_token=***'"},
        {"psql postgres://me:a@b/c@h:5432/db", "psql postgres://me:***@h:5432/db"},
        {"git clone https://a@h/r", "git clone https://***@h/r"},
        {"mysql -u me -pa db", "mysql -u me -p*** db"},
        {"mysql -pa", "mysql -p***"},
        {"sshpass -p a ssh -p 22 h", "sshpass -p *** ssh -p 22 h"},
        {"psql -c \"ALTER ROLE r PASSWORD 'a'\"", "psql -c \"ALTER ROLE r PASSWORD ***\""},
        {"cat <<E\nit's\npassword: a b\nsecret = c\nE", "cat <<E\n***"},
        {"a $((1 << 2)) 'b\nc' <<< 'd e' f", "a $((1 << 2)) 'b\nc' <<< *** f"},
        {"TOKEN=$(cat <<E\n) a\nE\n)", "TOKEN=***\n***"},
        {"DBPASS2=a KEY1=b KEY_2=c API_KEY3=d PASS1_OLD=e",
         "DBPASS2=*** KEY1=*** KEY_2=*** API_KEY3=*** PASS1_OLD=***"},
        {"echo -n me:a | base64", "echo -n *** | base64"},
        {"printf %s a | openssl dgst", "printf *** *** | openssl dgst"},
        {"psql -c 'ROLE r PASSWORD $$a b$$ LOGIN'", "psql -c 'ROLE r PASSWORD *** LOGIN'"},
        {"psql -c \"PASSWORD \\$t\\$a$ b\\$t\\$ c\"", "psql -c \"PASSWORD *** c\""},
        {"psql -c \"PASSWORD E'a'\"", "psql -c \"PASSWORD ***\""},
        {"DB_PASSWORD= hunter2", "DB_PASSWORD= ***"},
        {"X=ghp_0123456789abcdef y", "X=ghp_*** y"},
        {"curl 'https://h/?sig=a%3D&b=c'", "curl 'https://h/?sig=***&b=c'"},
        {"openssl rsa -passin pass:a -in b", "openssl rsa -passin pass:*** -in b"},
        {"echo -n a | sudo -S b", "echo -n *** | sudo -S b"},
        {"htpasswd -b \"$file\" me a >b", "htpasswd -b \"$file\" *** *** >b"},
        {"echo 'K=a' | ssh h bash", "echo *** | ssh h bash"},
        {"echo a 2>&1 | sudo tee -a /b/db_password", "echo *** 2>&1 | sudo tee -a /b/db_password"},
        {"{ echo a; echo b\n} | passwd c", "{ echo ***; echo ***\n} | passwd c"},
        {"${MYSQL} -pa; $REDIS_CLI -a b", "${MYSQL} -p***; $REDIS_CLI -a ***"},
        {"OPTS=(-u root -h h -pa)", "OPTS=(-u root -h h -p***)"},
        {"printf 'password=%s' a >b", "printf 'password=***' *** >b"},
        {"printf 'a://me:%s@h' b; c d", "printf 'a://me:***@h' ***; c d"},
        {"printf -v PASSWORD %s a", "printf -v PASSWORD *** ***"},
        {"ROOTPW=a DBPWD=b sshKey=c d --authkey=e",
         "ROOTPW=*** DBPWD=*** sshKey=*** d --authkey=***"},
        {"a '<b:password>c</b:password><d>e</d>'", "a '<b:password>***</b:password><d>e</d>'"},
        {"a /bot123456789:AAbbbbbbbbbb/c", "a /bot123456789:***"},
        {"token=$(wc -c <<<a) pw=$((1))b", "token=*** pw=***"},
        {"sh -c 'a; PASSWORD=b c'", "sh -c 'a; PASSWORD=***'"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(masked(cases[i][0]), cases[i][1]);
}
END_TEST

START_TEST(other_text_is_kept)
{
    static const char *const cases[] = {
        "curl -H \"Auth: $TOKEN\"",
        "PASSWORD=$1 TOKEN=\"${other}\" SECRET= A=1 x",
        ": ${PASSWORD:?is needed} $TOKEN",
        "PWD=/a key=b keys=c monkey=d author=e",
        "git clone ssh://git@h/r https://h:8080/a@b",
        "psql postgres://$user:$password@h/db",
        "grep password /etc/passwd",
        "grep password $file $other; echo token $$",
        "key1=a TOKEN_FILE2=/b SHA256=c 2=d",
        "mkdir -p a; sort -u b",
        "mysql -p db",
        "login --password-stdin host < file",
        "TOKEN_FILE=/a SSH_AUTH_SOCK=/b sig=TERM c --no-password d --password-file e",
        "docker run -u 0:0 --name mongo -p 27017:27017 mongo",
        "redis-cli ping; ls -a b | zip -r c; ps -P d",
        "npm_config_registry_name=a sk-learn-benchmarks ASIA_PACIFIC_SOUTH_EAST hf_hub_download",
        "ssh login-1 -p 22 openssl req -key a.pem -keyout b.pem",
        "echo a b | grep c",
        "echo a | ./b.sh | tee log",
        "(echo a; b | sh); echo c > d; bash e",
        "printf '%s: %s' a b",
        "sudo -u me mkdir -pv a",
        "date -u +%Y-%m-%dT%H:%M:%SZ; date -u '+%H:%M'",
        "sort_key=name cacheKey=build-1 OLDPWD=/a",
        "pass=$((pass+1)) tokens=$(wc -w < f)",
        "read -r a <<< \"$line\"",
        "tool '-----BEGIN CERTIFICATE----- a'",
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(masked(cases[i]), cases[i]);
}
END_TEST

START_TEST(a_cut_shows_no_secret_and_splits_no_character)
{
    const char *text = "備份 https://me:hunter2@h PASSWORD='hunter2' end";
    const char *whole = "備份 https://me:***@h PASSWORD=*** end";
    char result[64];

    for (size_t size = 1; size < sizeof result; size++) {
        struct masking masking = mask_text(text, result, size);
        size_t length = strlen(result);
        ck_assert_uint_lt(length, size);
        ck_assert_mem_eq(result, whole, length);
        ck_assert_int_ne(whole[length] & 0xc0, 0x80);
        ck_assert_int_eq(masking.cut, length < strlen(whole));
    }
}
END_TEST

START_TEST(the_users_patterns_add_to_the_rules)
{
    ck_assert_ptr_null(patterns_set("AKIA[A-Z0-9]+\n\nPASS|x*"));
    ck_assert_str_eq(masked("a \xff AKIA12 PASSWORD=b AKIA3"), "a \xff *** ***WORD=*** ***");

    ck_assert_ptr_nonnull(patterns_set("good\n("));
    ck_assert_ptr_null(patterns_set("good\n("));
    ck_assert_str_eq(masked("curl a b"), "curl ***");
    ck_assert_str_eq(masked("x=a"), "x=***");

    ck_assert_ptr_null(patterns_set(NULL));
    ck_assert_str_eq(masked("AKIA12"), "AKIA12");
}
END_TEST

START_TEST(expanded_words_are_quoted)
{
    char result[64];

    mask_words("/bin/a", (char *[]){"b c", "", "it's", "--token", "x", NULL}, result,
               sizeof result);
    ck_assert_str_eq(result, "a 'b c' '' 'it'\\''s' --token ***");
}
END_TEST

START_TEST(only_a_live_dollar_is_an_expansion)
{
    ck_assert(has_expansion("eval \"it's $a\""));
    ck_assert(has_expansion("eval '$a' `b`"));
    ck_assert(has_expansion("bash <<E\n'$a'\nE"));
    ck_assert(!has_expansion("eval '$a \"' \\$b \"\\$c\" \\"));
}
END_TEST

UNIT_SUITE("shell text", a_name_holds_no_argument_and_no_path, literal_secrets_are_masked,
           other_text_is_kept, a_cut_shows_no_secret_and_splits_no_character,
           the_users_patterns_add_to_the_rules, expanded_words_are_quoted,
           only_a_live_dollar_is_an_expansion)
