package scripts

import (
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/settings"
)

// files returns the content of the checkout's files that match these Git patterns, by name.
func files(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	found := map[string]string{}
	for name := range strings.Lines(shell(t, `git ls-files --cached --others --exclude-standard -- "$@"`, patterns...)) {
		name = strings.TrimSpace(name)
		if content, err := os.ReadFile(filepath.Join("..", name)); err == nil { // Git still lists a deleted file
			found[name] = string(content)
		}
	}
	if len(found) == 0 {
		t.Fatalf("no file matches %q", patterns)
	}
	return found
}

func pages(t *testing.T) map[string]string { return files(t, "README.md", "CHANGELOG.md", "docs/*.md") }

// captures returns what the pattern's first group takes in each match.
func captures(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

const fenced = "(?s)```\\w*\n(.*?)```"

func withoutBlocks(page string) string { return regexp.MustCompile(fenced).ReplaceAllString(page, "") }

// stringLiterals returns those of berth's own code.
func stringLiterals(t *testing.T) (literals []string) {
	for name, source := range files(t, "*.go", ":!*_test.go", ":!internal/testcluster") {
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(name, -1, len(source)), []byte(source), nil, 0)
		for _, kind, quoted := s.Scan(); kind != token.EOF; _, kind, quoted = s.Scan() {
			if literal, err := strconv.Unquote(quoted); kind == token.STRING && err == nil {
				literals = append(literals, literal)
			}
		}
	}
	return literals
}

// In a quoted message, a word in capitals stands for a formatting verb or for itself.
func TestTroubleshootingQuotesMessagesThatBerthHas(t *testing.T) {
	literals := stringLiterals(t)
	capitals := regexp.MustCompile(`\b[A-Z]+\b`)
	// A row that begins with a name, as in "Ray: ", quotes another program.
	cells := captures("(?m)^(?:\\||##) (`[^|\n]*)", pages(t)["docs/troubleshooting.md"])
	if len(cells) == 0 {
		t.Fatal("found no messages")
	}
	for _, message := range captures("`(.+?)`", strings.Join(cells, "\n")) {
		pattern := regexp.MustCompile(capitals.ReplaceAllString(regexp.QuoteMeta(message), `($0|%[a-z]|$$)`))
		if !slices.ContainsFunc(literals, pattern.MatchString) {
			t.Errorf("docs/troubleshooting.md quotes %q, which no string in the code has", message)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for name, page := range all {
		for _, link := range captures(`\]\(([^):]+)\)`, withoutBlocks(page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := name
			if file != "" {
				target = filepath.Join(filepath.Dir(name), file)
			}
			if _, err := os.Stat(filepath.Join("..", target)); err != nil {
				t.Errorf("%s links to %s: %v", name, link, err)
			}
			if anchor != "" && !slices.ContainsFunc(captures(`(?m)^#+ (.*)`, withoutBlocks(all[target])), func(heading string) bool {
				return anchor == strings.ToLower(strings.ReplaceAll(punctuation.ReplaceAllString(heading, ""), " ", "-"))
			}) {
				t.Errorf("%s links to %s, and there is no such heading", name, link)
			}
		}
		if name != "README.md" && !strings.Contains(all["README.md"], "]("+name+")") {
			t.Errorf("the README does not link to %s", name)
		}
	}
}

func TestCommandLinesInTheManualUseRealCommandsAndFlags(t *testing.T) {
	all := pages(t)
	reference := all["docs/reference.md"]
	section := func(heading string) string {
		_, rest, _ := strings.Cut(reference, "# "+heading+"\n")
		body, _, _ := strings.Cut(rest, "\n##")
		return body
	}
	commandLine := regexp.MustCompile(`\b(berth-(?:ray|head|nodes|usage|dump|alloc) [a-z][a-z-]*)([^\n|;&#)'"]*)`)
	for name, page := range all {
		code := append(captures(fenced, strings.ReplaceAll(page, "\\\n", "")), captures("`(.+?)`", withoutBlocks(page))...)
		for _, match := range commandLine.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			command, arguments := match[1], match[2]
			if section(command) == "" {
				t.Errorf("%s: there is no command %q", name, command)
				continue
			}
			own, _, _ := strings.Cut(arguments, " -- ")
			known := captures("[` ](--[\\w-]+)", strings.Join(captures("(?m)^\\| (`.*?`)", section(command)+section("Flags of every command")), ""))
			for _, flag := range captures(` (--[\w-]+)`, own) {
				if flag != "--help" && !slices.Contains(known, flag) {
					t.Errorf("%s: %s has no flag %s", name, command, flag)
				}
			}
		}
	}
}

func TestTheManualsSettingsFilesLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	for name, page := range pages(t) {
		for _, example := range captures("(?s)```toml\n(.*?)```", page) {
			if err := os.WriteFile(path, []byte(example), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := settings.Load(path); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestTestsRunEveryExampleAndTheReadmesJob(t *testing.T) {
	examples := files(t, "scripts/examples")
	if shown := captures(fenced, pages(t)["README.md"])[0]; shown != examples["scripts/examples/ray.sbatch"] {
		t.Errorf("the README's job is not scripts/examples/ray.sbatch:\n%s", shown)
	}
	var tests strings.Builder
	for _, source := range files(t, "cmd/*_test.go") {
		tests.WriteString(source)
	}
	for name := range examples {
		if !strings.Contains(tests.String(), filepath.Base(name)) {
			t.Errorf("no end-to-end test names %s", name)
		}
	}
}
