package redact

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	secretName = regexp.MustCompile(`(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|CONNECTION_STRING|WEBHOOK)(_|\d|$)` +
		`|(^|_)(AUTH|AUTHORIZATION|COOKIE|CREDS|JWT|DSN)(_|$)|_(KEY|PASS|PWD|PAT)$|(API|ACCESS|PRIVATE)_KEY`)
	// harmlessName matches what tells about a secret and is none.
	harmlessName = regexp.MustCompile(`_(FILE|PATH|DIR|SOCK|ID|NAME|USER|USERNAME|TYPE|MODE|LENGTH|LIMIT|COUNT|SIZE|ENABLED|REQUEST_URL)$` +
		`|(^|_)(PUBLIC|CACHE|SORT|PRIMARY)_KEY$|(^|_)(EOS|BOS|PAD|UNK|MAX)_TOKEN$`)
	trivialValue = regexp.MustCompile(`(?i)^(.{0,5}|\d{1,7}|enabled?|disabled?|default|password|secret|testing|example|postgres)$`)
	urlPassword  = regexp.MustCompile(`://[^/\s:@]*:([^/\s]+)@`)
)

// SecretName reports whether a variable's name says that its value is a secret.
func SecretName(name string) bool {
	name = strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
	return secretName.MatchString(name) && !harmlessName.MatchString(name)
}

// FromEnv returns a Redactor for the values of secret-looking variables, the
// passwords in any variable's URLs, and the extra secrets. It leaves out values such
// as "1" and "true", whose masking would hide nothing and garble every log.
func FromEnv(env []string, extra ...string) *Redactor {
	r := New(extra...)
	r.Learn(env)
	return r
}

// Learn adds the secrets of another environment, by the rules of FromEnv.
func (r *Redactor) Learn(env []string) {
	var secrets []string
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		secrets = append(secrets, secretsOf(name, value)...)
	}
	r.add(secrets)
}

func secretsOf(name, value string) []string {
	var secrets []string
	// GOOGLE_APPLICATION_CREDENTIALS and its like name a file.
	isPath := strings.HasPrefix(value, "/") && strings.HasSuffix(value, ".json")
	if SecretName(name) && !isPath {
		secrets = append(secrets, value)
	}
	for _, match := range urlPassword.FindAllStringSubmatch(value, -1) {
		secrets = append(secrets, match[1])
		if plain, err := url.PathUnescape(match[1]); err == nil {
			secrets = append(secrets, plain)
		}
	}
	return slices.DeleteFunc(secrets, trivialValue.MatchString)
}
