//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// An entry is a line of the fake provider's journal. The provider's own reader
// cannot be imported here, because its stubs and ours register the same names.
type entry struct {
	call, name, private string
	pid                 int
}

// A journal holds the calls that the provider saw, in order. Each lease has a name of its own.
type journal []entry

func (p *process) journal() (j journal) {
	text, err := os.ReadFile(filepath.Join(p.dir, "journal"))
	if err != nil {
		p.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		var e entry
		if _, err := fmt.Sscanf(line, "%s %s %s pid=%d\n", &e.call, &e.name, &e.private, &e.pid); err != nil {
			p.Fatalf("%q: %v", line, err)
		}
		j = append(j, e)
	}
	return j
}

func (j journal) only(call string) journal {
	return slices.DeleteFunc(slices.Clone(j), func(e entry) bool { return e.call != call })
}

// unclosed returns the latest private data of each lease that was not closed with it.
func (j journal) unclosed() map[string]string {
	latest := map[string]string{}
	for _, e := range j {
		switch {
		case e.call == "open" || e.call == "renewed":
			latest[e.name] = e.private
		case e.call == "closed" && e.private == latest[e.name]:
			delete(latest, e.name)
		}
	}
	return latest
}

// closedAll requires that n leases were opened, and each closed with its latest private data.
func closedAll(t *testing.T, j journal, n int) {
	t.Helper()
	if opened, left := len(j.only("open")), j.unclosed(); opened != n || len(left) > 0 {
		t.Errorf("%d of %d leases were opened, and %v left open: %v", opened, n, left, j)
	}
}

// closedInOrder requires that the first lease was closed before the second got a Close call.
func closedInOrder(t *testing.T, j journal, first, second string) {
	t.Helper()
	find := func(call, name string) int {
		return slices.IndexFunc(j, func(e entry) bool { return e.call == call && e.name == name })
	}
	if done := find("closed", first); done < 0 || find("close", second) < done {
		t.Errorf("%s was not closed before %s: %v", first, second, j)
	}
}
