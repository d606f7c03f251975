package redact

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A span is the place of a secret in a text.
type span struct{ start, end int }

// issuerPrefixes begin the tokens of well-known services.
var issuerPrefixes = []string{
	"hf_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "sk-", "xoxb-", "xoxp-", "AKIA", "ASIA", "AIza",
	"nvapi-", "pypi-AgE", "wandb_v1_", "eyJ",
}

const (
	minIssuedToken = 20
	maxName        = 128
	keyBegins      = "PRIVATE KEY-----"
)

var condaToken = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/t/([^/\s]+)/`) })

// shapeKeywords lists where a shape can be.
func shapeKeywords() []string {
	return slices.Concat(secretParts, secretEndings, issuerPrefixes,
		[]string{"key", "pass", "pwd", "auth", "_pat", "dsn", "sig=", "signature", "creds", "_pw", "://", "bearer ", keyBegins})
}

// shapeAt finds what looks like a secret at a keyword. Its span is empty if nothing does.
func shapeAt(text []byte, at int) span {
	for _, shape := range []func([]byte, int) span{urlCredentials, privateKey, issuedToken, bearer, namedValue} {
		if s := shape(text, at); s.end > s.start {
			return s
		}
	}
	return span{}
}

// skip returns the offset of the first byte from at on that is not in the class, within Reach.
func skip(text []byte, at int, class func(byte) bool) int {
	for limit := min(len(text), at+Reach); at < limit && class(text[at]); {
		at++
	}
	return at
}

func among(set string) func(byte) bool {
	return func(b byte) bool { return strings.IndexByte(set, b) >= 0 }
}

func except(set string) func(byte) bool {
	return func(b byte) bool { return b > ' ' && strings.IndexByte(set, b) < 0 }
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func inName(b byte) bool {
	return isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'z' || b == '_' || b == '-' || b == '.'
}

func startsWith(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func startsWithFold(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(string(text[:len(prefix)]), prefix)
}

// urlCredentials takes the user's name too, because many services put a token there.
func urlCredentials(text []byte, at int) span {
	if !startsWith(text[at:], "://") {
		return span{}
	}
	start := at + len("://")
	end := skip(text, start, except(`/"'`))
	// People leave slashes in passwords unescaped. A port is not a password.
	if _, after, found := bytes.Cut(text[start:end], []byte(":")); found && text[start] != '[' &&
		!bytes.Contains(after, []byte("@")) && skip(after, 0, isDigit) < len(after) {
		// Without the stop at the next URL, a long list of them would take quadratic time.
		own, _, _ := bytes.Cut(text[start:min(len(text), start+Reach)], []byte("://"))
		end = max(end, start+skip(own, 0, except(`"'`)))
	}
	if last := bytes.LastIndexByte(text[start:end], '@'); last >= 0 && !startsWith(text[start:], "git@") {
		return span{start, start + last}
	}
	if startsWith(text[end:], "/t/") {
		if match := condaToken().FindSubmatchIndex(text[end:skip(text, end, except(""))]); match != nil {
			return span{end + match[2], end + match[3]}
		}
	}
	return span{}
}

func privateKey(text []byte, at int) span {
	line := text[max(0, at-len("-----BEGIN ENCRYPTED ")):at]
	if !startsWith(text[at:], keyBegins) || !bytes.Contains(line, []byte("BEGIN ")) {
		return span{}
	}
	start := at + len(keyBegins)
	body := text[start:min(len(text), start+Reach/2)]
	body, _, _ = bytes.Cut(body, []byte("-----END"))
	return span{start, start + len(body)}
}

func issuedToken(text []byte, at int) span {
	if at > 0 && inName(text[at-1]) || !slices.ContainsFunc(issuerPrefixes, func(p string) bool { return startsWith(text[at:], p) }) {
		return span{}
	}
	// Names such as hf_transformers_trainer have no capital and no digit.
	end := skip(text, at, inName)
	if end-at < minIssuedToken || !bytes.ContainsFunc(text[at:end], func(r rune) bool { return '0' <= r && r <= 'Z' }) {
		return span{}
	}
	return span{at, end}
}

func bearer(text []byte, at int) span {
	if !startsWithFold(text[at:], "bearer ") {
		return span{}
	}
	s := bareValue(text, at+len("bearer "))
	if s.end-s.start < minKnown {
		return span{}
	}
	return s
}

// namedValue reads NAME=value, "name": "value" and --name value, also with the quotes escaped.
func namedValue(text []byte, at int) span {
	start := at
	for start > 0 && at-start < maxName && inName(text[start-1]) {
		start--
	}
	end := start + skip(text[start:min(len(text), at+maxName)], 0, inName)
	option := startsWith(text[start:], "--")
	next := skip(text, skip(text, end, among(`\"'`)), among(" "))
	switch {
	case end <= at || next == len(text) || startsWith(text[next:], "::"):
		return span{}
	case text[next] == '=' || text[next] == ':' || option && text[next] == ',':
		next = skip(text, next+1, among(" "))
	case !option || next == end || text[next] == '-':
		return span{}
	}
	// Ray numbers its workers with a "startup token", and a source file's name comes before its line.
	value := valueAt(text, next)
	const longestCounter = 6
	number := value.end-value.start <= longestCounter && skip(text, value.start, isDigit) >= value.end-1
	name := string(text[start:end])
	if number && !strings.Contains(strings.ToLower(name), "pass") || value.end == value.start {
		return span{}
	}
	if !isSecret(name, option || name == strings.ToUpper(name) || start > 0 && among("?&")(text[start-1])) {
		return span{}
	}
	return value
}

func valueAt(text []byte, at int) span {
	if startsWith(text[at:], "b'") {
		at++
	}
	quoted := skip(text, at, among(`\`))
	if quoted == len(text) || !among(`"'`)(text[quoted]) {
		for _, scheme := range []string{"bearer ", "basic ", "token "} {
			if startsWithFold(text[at:], scheme) {
				at += len(scheme)
			}
		}
		return bareValue(text, at)
	}
	// The value ends at a quote that is escaped as deeply as the first.
	quote, start := text[at:quoted+1], quoted+1
	for end := start; end < min(len(text), start+Reach); end++ {
		if text[end] == '\n' || bytes.HasPrefix(text[end:], quote) && text[end-1] != '\\' {
			return span{start, end}
		}
	}
	return span{start, min(len(text), start+Reach)}
}

func bareValue(text []byte, at int) span { return span{at, skip(text, at, except(`"'`))} }
