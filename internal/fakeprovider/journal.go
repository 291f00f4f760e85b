package fakeprovider

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// An Entry is one line of a journal: "CALL NAME PRIVATE pid=PID", with a dash
// for an empty field.
//
// The calls "opening", "renew" and "close" are written on arrival, and "open",
// "renewed" and "closed" on success. There are also "configure", "read",
// "refused" for a Close that the back end turned away, "gated" for a call that
// waits for [OpenGate], and "child", which has the ID of a process that the
// provider started.
type Entry struct {
	Call, Name, Private string
	PID                 int
}

func (e Entry) String() string {
	field := func(s string) string { return cmp.Or(strings.Join(strings.Fields(s), "_"), "-") }
	return fmt.Sprintf("%s %s %s pid=%d", e.Call, field(e.Name), field(e.Private), e.PID)
}

// A Journal holds calls in the order in which they happened.
type Journal []Entry

// ReadJournal reads the lines written so far. A missing file has none.
func ReadJournal(path string) (Journal, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var j Journal
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			break // It is still being written.
		}
		var e Entry
		if _, err := fmt.Sscanf(line, "%s %s %s pid=%d\n", &e.Call, &e.Name, &e.Private, &e.PID); err != nil {
			return nil, fmt.Errorf("%s: line %q: %w", path, line, err)
		}
		for _, field := range []*string{&e.Name, &e.Private} {
			if *field == "-" {
				*field = ""
			}
		}
		j = append(j, e)
	}
	return j, nil
}

// Only returns the entries of one call.
func (j Journal) Only(call string) Journal {
	return slices.DeleteFunc(slices.Clone(j), func(e Entry) bool { return e.Call != call })
}

// Names returns the name in each entry of one call.
func (j Journal) Names(call string) []string {
	var names []string
	for _, e := range j.Only(call) {
		names = append(names, e.Name)
	}
	return names
}

// Unclosed returns the "open" entries of the leases that no Close has succeeded on.
func (j Journal) Unclosed() []Entry {
	closed := make(map[Entry]bool)
	for _, e := range j.Only("closed") {
		closed[e.lease()] = true
	}
	return slices.DeleteFunc(j.Only("open"), func(e Entry) bool { return closed[e.lease()] })
}

// Stale returns the "closed" entries that had other private data than the lease
// was last given.
func (j Journal) Stale() []Entry {
	latest := make(map[Entry]string)
	for _, e := range j {
		if e.Call == "open" || e.Call == "renewed" {
			latest[e.lease()] = e.Private
		}
	}
	return slices.DeleteFunc(j.Only("closed"), func(e Entry) bool { return latest[e.lease()] == e.Private })
}

// lease returns what all the entries about one lease have in common.
func (e Entry) lease() Entry {
	key := Entry{Private: leaseID([]byte(e.Private))}
	if _, portable := portableName([]byte(e.Private)); !portable {
		key.PID = e.PID
	}
	return key
}

// PIDs returns the distinct process IDs, sorted.
func (j Journal) PIDs() []int {
	var pids []int
	for _, e := range j {
		pids = append(pids, e.PID)
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}
