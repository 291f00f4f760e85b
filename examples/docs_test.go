package examples

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The manual's Go examples are code of this module, word for word.
func TestDocsQuoteTheExamples(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	for page, source := range map[string]string{
		"README.md":       read("password/main.go"),
		"docs/testing.md": read("faketime/faults_test.go") + read("faketime/fuzz_test.go"),
	} {
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../"+page), -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no Go examples", page)
		}
		for _, block := range blocks {
			if !strings.Contains(source, block[1]) {
				t.Errorf("this example in %s is not in the code:\n%s", page, block[1])
			}
		}
	}
}
