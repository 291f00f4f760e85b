package control

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/tflease/tflease/internal/leaf/secretdir"
)

// Each server has a private folder of its own with these two files. The second
// is written once the socket listens, so a socket that refuses beside it is stale.
const (
	socketName = "control"
	ownerName  = "owner.json"
)

// Owner is a process that listens.
type Owner struct {
	PID    int    `json:"pid"`
	Holder bool   `json:"holder"`         // a hold, not a run
	Dir    string `json:"dir"`            // of its configuration, as Canonical gives it
	Name   string `json:"name,omitempty"` // from -name

	folder string
}

// Called reports whether name is the owner's name or its process ID.
func (o Owner) Called(name string) bool { return name == o.Name || name == strconv.Itoa(o.PID) }

// Canonical gives all the paths of a folder the same form.
func Canonical(dir string) string {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return strings.ToValidUTF8(dir, "\uFFFD") // as JSON would
}

// Place returns the folder under which servers listen and clients look.
func Place() (string, error) {
	if !supported {
		return "", fmt.Errorf("on this system, tflease cannot tell which user a client is: %w", errors.ErrUnsupported)
	}
	// The limit is that of macOS, less what a server adds to the path.
	const longest = 103 - len("/tflease-123456789012/"+socketName)
	runtimeDir := os.Getenv("XDG_RUNTIME_DIR")
	// After su, the variable may still name another user's folder.
	if info, err := os.Stat(runtimeDir); err == nil && filepath.IsAbs(runtimeDir) && len(runtimeDir) <= longest && isOwn(info) {
		return runtimeDir, nil
	}
	dir, err := filepath.Abs(os.TempDir())
	if err == nil && len(dir) > longest {
		err = fmt.Errorf("%s is too long for the path of a socket; set XDG_RUNTIME_DIR to a folder of yours with a short one", dir)
	}
	return dir, err
}

// places returns [Place], and then the other usual ones: a service, a cron job and a
// login shell seldom agree on it.
func places() ([]string, error) {
	place, err := Place()
	if err != nil {
		return nil, err
	}
	all, seen := []string{place}, map[string]bool{Canonical(place): true}
	for _, other := range []string{os.TempDir(), "/run/user/" + strconv.Itoa(os.Geteuid()), "/tmp"} {
		if canonical := Canonical(other); !seen[canonical] {
			seen[canonical], all = true, append(all, other)
		}
	}
	return all, nil
}

// List returns this user's servers in [Place] by process ID, and clears away the
// sockets of those that have died. It does not wait for any of them. It adds the
// servers in the other usual places for which sought is true.
func List(sought func(Owner) bool) ([]Owner, error) {
	all, err := places()
	if err != nil {
		return nil, err
	}
	secretdir.Sweep(all[0])
	owners, err := listIn(all[0], func(Owner) bool { return true })
	for _, other := range all[1:] {
		more, _ := listIn(other, sought) // it need not exist
		owners = append(owners, more...)
	}
	slices.SortFunc(owners, func(a, b Owner) int { return cmp.Compare(a.PID, b.PID) })
	return owners, err
}

func listIn(place string, sought func(Owner) bool) (owners []Owner, _ error) {
	entries, err := os.ReadDir(place)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "tflease-") {
			continue
		}
		if o, ok := readOwner(filepath.Join(place, entry.Name())); ok && sought(o) && o.listens() {
			owners = append(owners, o)
		}
	}
	return owners, err
}

// readOwner trusts only a folder that no other user can have written to.
func readOwner(folder string) (o Owner, ok bool) {
	info, err := os.Lstat(folder)
	if err != nil || !info.IsDir() || !isPrivate(info) {
		return o, false
	}
	text, err := os.ReadFile(filepath.Join(folder, ownerName))
	if err != nil || json.Unmarshal(text, &o) != nil {
		return o, false
	}
	o.folder = folder
	return o, true
}

func isPrivate(info os.FileInfo) bool { return isOwn(info) && info.Mode().Perm()&0o077 == 0 }

func (o Owner) socket() string { return filepath.Join(o.folder, socketName) }

// listens is false for a server that is closing, or whose guardian has yet to
// clear up after it. One that is only busy or suspended still counts.
func (o Owner) listens() bool {
	conn, err := net.DialTimeout("unix", o.socket(), answerTimeout)
	if err == nil {
		_ = conn.Close()
	}
	return !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, os.ErrNotExist)
}
