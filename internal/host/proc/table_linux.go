package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// An entry is a row of the process table.
type entry struct {
	ID
	parent, session int
	dead            bool // and waiting to be reaped
}

func lookUp(pid int) (entry, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return entry{}, false
	}
	// The fields follow the program's name, which may hold any character.
	const state, parent, session, threads, start = 0, 1, 3, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= start {
		return entry{}, false
	}
	e := entry{ID: ID{PID: pid}}
	e.parent, _ = strconv.Atoi(fields[parent])
	e.session, _ = strconv.Atoi(fields[session])
	e.Start, _ = strconv.ParseUint(fields[start], 10, 64)
	// The main thread shows as a zombie while the others are still running.
	e.dead = fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	return e, true
}

// names lists a directory under /proc. One that has vanished is empty.
func names(path string) []string {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer closeFiles(dir)
	names, _ := dir.Readdirnames(0)
	return names
}

func lookUpAll(pids []string) []entry {
	var table []entry
	for _, text := range pids {
		if pid, err := strconv.Atoi(text); err == nil {
			if e, ok := lookUp(pid); ok {
				table = append(table, e)
			}
		}
	}
	return table
}

func everyProcess() []entry { return lookUpAll(names("/proc")) }

// listsChildren reports whether the kernel was built with the files that save
// reading the whole table.
var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

func children(pid int) []entry {
	if !listsChildren() {
		return slices.DeleteFunc(everyProcess(), func(e entry) bool { return e.parent != pid })
	}
	var pids []string
	for _, thread := range names(fmt.Sprintf("/proc/%d/task", pid)) {
		list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", pid, thread))
		pids = append(pids, strings.Fields(string(list))...)
	}
	return lookUpAll(pids)
}

func descendants(pid int) []entry { return withDescendants(children(pid)) }

func withDescendants(found []entry) []entry {
	for i := 0; i < len(found); i++ {
		found = append(found, children(found[i].PID)...)
	}
	return found
}

func hasMarker(pid int, marker string) bool {
	env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return marker != "" && slices.Contains(strings.Split(string(env), "\x00"), marker)
}

func startTime(pid int) uint64 {
	e, _ := lookUp(pid)
	return e.Start
}

// Alive reports whether a process is still running. A zombie is not.
func Alive(pid int) bool {
	e, ok := lookUp(pid)
	return ok && !e.dead
}

// FindMarked returns the oldest process that has marker in its environment, or
// the zero ID if there is none.
func FindMarked(marker string) ID {
	var oldest entry
	for _, e := range everyProcess() {
		older := oldest.PID == 0 || e.Start < oldest.Start || e.PID == oldest.parent
		if older && hasMarker(e.PID, marker) {
			oldest = e
		}
	}
	return oldest.ID
}
