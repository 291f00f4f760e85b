package faketime

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The manual's Go examples are the tests of this package, word for word.
func TestDocsQuoteTheseTests(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	source := read("faults_test.go") + read("fuzz_test.go")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../docs/testing.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("docs/testing.md has no Go examples")
	}
	for _, block := range blocks {
		if !strings.Contains(source, block[1]) {
			t.Errorf("this example in docs/testing.md is not among the tests:\n%s", block[1])
		}
	}
}
