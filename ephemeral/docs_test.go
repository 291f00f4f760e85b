package ephemeral_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The tutorial's code is that of the examples, apart from indentation.
func TestTutorialQuotesTheExamples(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "\t", "")
	}
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../docs/embedding.md"), -1)
	if len(blocks) == 0 {
		t.Error("the page has no Go code")
	}
	for _, block := range blocks {
		if !strings.Contains(read("example_test.go"), block[1]) {
			t.Errorf("this is not in example_test.go:\n%s", block[1])
		}
	}
}
