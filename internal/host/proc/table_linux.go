package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// loadTimeout bounds the wait for a process to get through an exec.
const loadTimeout = time.Second

// An entry is a row of the process table.
type entry struct {
	ID
	parent, session int
	dead            bool // and waiting to be reaped
	stopped         bool
	loading         bool // an exec has given it new memory, which has no program in it yet
}

func lookUp(pid int) (entry, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return entry{}, false
	}
	// The fields follow the program's name, which may hold any character.
	const state, parent, session, threads, start, memory, code = 0, 1, 3, 17, 19, 20, 23
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= code {
		return entry{}, false
	}
	e := entry{ID: ID{PID: pid}}
	e.parent, _ = strconv.Atoi(fields[parent])
	e.session, _ = strconv.Atoi(fields[session])
	e.Start, _ = strconv.ParseUint(fields[start], 10, 64)
	// The main thread shows as a zombie while the others are still running.
	e.dead = fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	e.stopped = fields[state] == "T"
	e.loading = fields[memory] != "0" && fields[code] == "0"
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

func lookUpAll(pids []string, skip map[int]bool) []entry {
	var table []entry
	for _, text := range pids {
		if pid, err := strconv.Atoi(text); err == nil && !skip[pid] {
			if e, ok := lookUp(pid); ok {
				table = append(table, e)
			}
		}
	}
	return table
}

func everyProcess() []entry { return lookUpAll(names("/proc"), nil) }

// listsChildren reports whether the kernel was built with the files that save
// reading the whole table.
var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

func children(pid int) []entry { return childrenExcept(pid, nil) }

// childrenExcept does not spend a read on the children whose number is in skip.
func childrenExcept(pid int, skip map[int]bool) []entry {
	if !listsChildren() {
		return slices.DeleteFunc(everyProcess(), func(e entry) bool { return e.parent != pid || skip[e.PID] })
	}
	var pids []string
	for _, thread := range names(fmt.Sprintf("/proc/%d/task", pid)) {
		list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", pid, thread))
		pids = append(pids, strings.Fields(string(list))...)
	}
	return lookUpAll(pids, skip)
}

func descendants(pid int) []entry { return withDescendants(children(pid)) }

func withDescendants(found []entry) []entry {
	for i := 0; i < len(found); i++ {
		found = append(found, children(found[i].PID)...)
	}
	return found
}

// A table is one reading of some processes.
type table struct {
	entries  []entry
	environs map[int][]string // read when first needed
}

func (t *table) hasMarker(pid int, marker string) bool {
	if marker == "" {
		return false
	}
	if _, read := t.environs[pid]; !read {
		if t.environs == nil {
			t.environs = make(map[int][]string)
		}
		t.environs[pid] = readEnviron(pid)
	}
	return slices.Contains(t.environs[pid], marker)
}

// readEnviron waits out an exec, during which the environment reads as empty or cut short.
// One exec may follow another, so only the third such reading outside one is believed.
func readEnviron(pid int) []string {
	for deadline, doubts := time.Now().Add(loadTimeout), 2; ; {
		list := readList(pid, "environ")
		if len(list) > 1 && list[len(list)-1] == "" || doubts == 0 || time.Now().After(deadline) {
			return list
		}
		if e, _ := lookUp(pid); e.loading && showsLoading() {
			time.Sleep(time.Millisecond)
		} else {
			doubts--
		}
	}
}

// showsLoading is false in a sandbox such as gVisor, which gives no address for any process's code.
var showsLoading = sync.OnceValue(func() bool {
	self, _ := lookUp(os.Getpid())
	return !self.loading
})

// subtrees returns the entries that are claimed and their descendants, with
// every parent before its children.
func (t *table) subtrees(claimed func(entry) bool) []entry {
	present := make(map[int]bool, len(t.entries))
	for _, e := range t.entries {
		present[e.PID] = true
	}
	var tops, found []entry
	childrenOf := make(map[int][]entry)
	for _, e := range t.entries {
		if present[e.parent] {
			childrenOf[e.parent] = append(childrenOf[e.parent], e)
		} else {
			tops = append(tops, e)
		}
	}
	var visit func(entries []entry, underClaimed bool)
	visit = func(entries []entry, underClaimed bool) {
		for _, e := range entries {
			take := underClaimed || claimed(e)
			if take {
				found = append(found, e)
			}
			visit(childrenOf[e.PID], take)
		}
	}
	visit(tops, false)
	return found
}

// readList reads one of a process's files of NUL-terminated strings.
func readList(pid int, name string) []string {
	file, err := os.Open(fmt.Sprintf("/proc/%d/%s", pid, name))
	if err != nil {
		return []string{""}
	}
	defer closeFiles(file)
	for size := 16 << 10; ; size *= 4 {
		// An exec between two reads could cut the list at the end of a string, unnoticed.
		list := make([]byte, size)
		if n, _ := syscall.Pread(int(file.Fd()), list, 0); n < size {
			return strings.Split(string(list[:max(n, 0)]), "\x00")
		}
	}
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
