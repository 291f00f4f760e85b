package control

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/tflease/tflease/internal/host/guardian"
)

// A socket is a server's listener, with the private folder by which clients find it.
type socket struct {
	dir      *guardian.Dir
	listener *net.UnixListener
}

func openSocket(owner Owner) (*socket, error) {
	place, err := Place()
	if err != nil {
		return nil, err
	}
	dir, err := guardian.MkdirPrivate(place)
	if err != nil {
		return nil, err
	}
	owner.folder = dir.Path
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: owner.socket()})
	if err != nil {
		return nil, errors.Join(err, dir.Remove())
	}
	s := &socket{dir, listener}
	text, _ := json.Marshal(owner) // it has only strings and numbers
	if err := os.WriteFile(filepath.Join(dir.Path, ownerName), text, 0o600); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// whole reports whether both files of the folder are still there.
func (s *socket) whole() bool {
	for _, name := range []string{socketName, ownerName} {
		if _, err := os.Lstat(filepath.Join(s.dir.Path, name)); errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return true
}

func (s *socket) close() error { return errors.Join(s.listener.Close(), s.dir.Remove()) }
