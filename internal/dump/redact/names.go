package redact

import (
	"slices"
	"strings"
	"unicode"
)

var (
	// secretParts mark a secret wherever they are in a name, as in PGPASSWORD.
	secretParts = []string{"password", "passwd", "passphrase", "secret", "credential", "apikey", "accesskey", "privatekey"}
	// secretEndings must end a word, which spares max_tokens and TOKENIZERS_PARALLELISM.
	secretEndings = []string{"token", "sshpass", "authkey", "authorization", "jwt", "cookie", "webhook"}
	// secretWords are common in other senses. In running text they count only as the last of several words.
	secretWords = []string{"key", "keys", "pass", "pwd", "auth", "pat", "dsn", "sig", "signature", "creds", "pw"}
	// harmlessLastWords say that the value is about a secret, and not the secret.
	harmlessLastWords = []string{"path", "file", "dir", "mode", "sock", "type", "enabled"}
	harmlessNames     = []string{"PWD", "OLDPWD"}
)

// isSecret judges a name. A setting is a variable or an option, where removing too much costs little.
func isSecret(name string, setting bool) bool {
	words := wordsOf(name)
	if len(words) == 0 || slices.Contains(harmlessNames, name) || slices.Contains(harmlessLastWords, words[len(words)-1]) {
		return false
	}
	if strings.HasPrefix(name, "-") && slices.Contains(words, "no") { // a switch, such as --no-auth
		return false
	}
	for i, word := range words {
		if slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(word, part) }) ||
			slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(word, ending) }) ||
			slices.Contains(secretWords, word) && (setting || i > 0 && i == len(words)-1) {
			return true
		}
	}
	return false
}

// wordsOf splits HF_TOKEN2, hf-token and hfToken alike.
func wordsOf(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}
