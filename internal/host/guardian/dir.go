package guardian

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// A Dir is a private folder that is removed even if the host is killed.
type Dir struct {
	Path string // absolute

	link *link
	id   uint64
	once sync.Once
}

// MkdirPrivate makes a folder with mode 0700 under parent, or under
// [os.TempDir] if that is empty. After the host's death, it is removed before
// the leases are closed.
func MkdirPrivate(parent string) (*Dir, error) { return newDir(parent, false) }

// MkdirForPlugin makes a folder under [os.TempDir] for a plugin to run from.
// After the host's death, it stays until the plugins have stopped: a Close may
// need a file of the package, or a fresh process.
func MkdirForPlugin() (*Dir, error) { return newDir("", true) }

func newDir(parent string, forPlugins bool) (*Dir, error) {
	if parent == "" {
		parent = os.TempDir()
	}
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	l, err := acquire()
	if err != nil {
		return nil, err
	}
	d := &Dir{link: l}
	if d.Path, d.id, err = l.mkdir(parent, forPlugins); err != nil {
		l.release(context.Background())
		return nil, err
	}
	return d, nil
}

// Remove removes the folder and all that is in it. A second call does nothing.
func (d *Dir) Remove() (err error) {
	d.once.Do(func() {
		err = os.RemoveAll(d.Path)
		<-d.link.unguard(d.id)
		d.link.release(context.Background())
	})
	return err
}

// mkdir tells the guardian first, so that the folder never exists unguarded.
func (l *link) mkdir(parent string, forPlugins bool) (path string, id uint64, err error) {
	path, id = filepath.Join(parent, dirName()), lastID.Add(1)
	if err := l.guard(order{Kind: guardDir, ID: id, Dir: dirRecord{Path: path, ForPlugins: forPlugins}}); err != nil {
		return "", 0, err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		l.unguard(id)
		return "", 0, err
	}
	return path, id, nil
}

func dirName() string { return "tflease-" + rand.Text()[:12] }

// mkSocketDir makes a folder for a plugin's socket in the first place that can
// hold one.
func (l *link) mkSocketDir() (path string, id uint64, err error) {
	var failures []error
	for _, parent := range []string{os.TempDir(), os.Getenv("XDG_RUNTIME_DIR"), "/tmp", "/var/tmp"} {
		if !filepath.IsAbs(parent) || !suitsSockets(parent) {
			continue
		}
		if path, id, err = l.mkdir(parent, true); err == nil || errors.Is(err, ErrLost) {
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
		len(filepath.Join(parent, dirName()))+len(rest) <= limit && !strings.ContainsAny(parent, "|\n")
}
