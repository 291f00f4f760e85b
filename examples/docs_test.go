package examples

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// read returns the text of the files that match the patterns, by their paths.
func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files[path] = string(text)
		}
	}
	return files
}

func manual(t *testing.T) map[string]string {
	t.Helper()
	return read(t, "../README.md", "../CHANGELOG.md", "../docs/*.md")
}

// The manual's Go examples are code that is tested, word for word.
func TestDocsQuoteTheExamples(t *testing.T) {
	unindented := strings.NewReplacer("\t", "").Replace
	var code string
	for _, source := range read(t, "*/*.go", "../*/example_test.go") {
		code += unindented(source)
	}
	for page, text := range manual(t) {
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1)
		if len(blocks) == 0 && slices.Contains([]string{"README.md", "embedding.md", "testing.md"}, filepath.Base(page)) {
			t.Errorf("%s has no Go examples", page)
		}
		for _, block := range blocks {
			if !strings.Contains(code, unindented(block[1])) {
				t.Errorf("this example in %s is not in the code:\n%s", page, block[1])
			}
		}
	}
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	anchors := map[string]bool{}
	for page, text := range pages {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
			words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
			anchors[page+"#"+strings.ReplaceAll(words, " ", "-")] = true
		}
	}
	for page, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^:)#]*)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !anchors[target+link[2]] {
				t.Errorf("%s links to %s%s, which does not exist", page, link[1], link[2])
			}
		}
	}
}
