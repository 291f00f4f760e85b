package guardian

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/tflease/tflease/internal/leaf/secretdir"
)

// A Dir is a private folder that is removed even if the host is killed. If the
// guardian is killed with it, [secretdir.Sweep] removes the folder later.
type Dir struct {
	Path string // absolute

	link   *link
	id     uint64
	unlock func()
	once   sync.Once
}

// MkdirPrivate makes a folder with mode 0700 under parent, or under
// [os.TempDir] if that is empty. After the host's death, it is removed before
// the leases are closed.
func MkdirPrivate(parent string) (*Dir, error) {
	return MkdirPrivateAt(filepath.Join(cmp.Or(parent, os.TempDir()), secretdir.NewName()))
}

// MkdirPrivateAt is [MkdirPrivate] with the folder's whole path.
func MkdirPrivateAt(path string) (*Dir, error) { return newDir(path, false) }

// MkdirForPlugin makes a folder under [os.TempDir] for a plugin to run from.
// After the host's death, it stays until the plugins have stopped: a Close may
// need a file of the package, or a fresh process.
func MkdirForPlugin() (*Dir, error) {
	return newDir(filepath.Join(os.TempDir(), secretdir.NewName()), true)
}

func newDir(path string, forPlugins bool) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	l, err := acquire()
	if err != nil {
		return nil, err
	}
	d := &Dir{Path: path, link: l, unlock: func() {}}
	d.id, err = l.mkdir(path, forPlugins)
	if err != nil {
		l.release(context.Background())
		return nil, err
	}
	if forPlugins { // It holds no secret, and a file of ours would change the package's hash.
		return d, nil
	}
	unlock, err := secretdir.Hold(path)
	if err != nil {
		return nil, errors.Join(err, d.Remove())
	}
	d.unlock = unlock
	return d, nil
}

// Remove removes the folder as [secretdir.Remove] does. A second call does nothing.
func (d *Dir) Remove() (err error) {
	d.once.Do(func() {
		err = secretdir.Remove(d.Path)
		d.unlock()
		<-d.link.unguard(d.id)
		d.link.release(context.Background())
	})
	return err
}

// mkdir tells the guardian first, so that the folder never exists unguarded.
func (l *link) mkdir(path string, forPlugins bool) (id uint64, err error) {
	id = lastID.Add(1)
	if err := l.guard(order{Kind: guardDir, ID: id, Dir: dirRecord{Path: path, ForPlugins: forPlugins}}); err != nil {
		return 0, err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		l.unguard(id)
		return 0, err
	}
	return id, nil
}

// holdDirs keeps other runs from sweeping the private folders away while the
// commands are ending.
func (s *server) holdDirs() (release func()) {
	var unlocks []func()
	for _, dir := range s.dirs {
		if dir.ForPlugins {
			continue
		}
		if unlock, err := secretdir.Hold(dir.Path); err == nil {
			unlocks = append(unlocks, unlock)
		}
	}
	return func() {
		for _, unlock := range unlocks {
			unlock()
		}
	}
}

// mkSocketDir makes a folder for a plugin's socket in the first place that can
// hold one.
func (l *link) mkSocketDir() (path string, id uint64, err error) {
	var failures []error
	for _, parent := range []string{os.TempDir(), os.Getenv("XDG_RUNTIME_DIR"), "/tmp", "/var/tmp"} {
		if !filepath.IsAbs(parent) || !suitsSockets(parent) {
			continue
		}
		path = filepath.Join(parent, secretdir.NewName())
		id, err = l.mkdir(path, true)
		if err == nil || errors.Is(err, errLost) {
			return path, id, err
		}
		failures = append(failures, err)
	}
	return "", 0, errors.Join(errors.New("found no folder for the plugin's socket; set TMPDIR to a short, writable path"), errors.Join(failures...))
}

func suitsSockets(parent string) bool {
	// The limit is that of macOS, and the rest of the path is go-plugin's. Its
	// handshake is one line, with the path between bars.
	const limit, rest = 103, "/plugin-dir4294967295/plugin4294967295"
	return runtime.GOOS == "windows" || // Plugins use TCP there.
		len(filepath.Join(parent, secretdir.NewName()))+len(rest) <= limit && !strings.ContainsAny(parent, "|\n")
}
