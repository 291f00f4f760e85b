//go:build !linux && !darwin

package control

import (
	"errors"
	"io/fs"
	"net"
)

const supported = false

func checkPeer(*net.UnixConn, int) error { return errors.ErrUnsupported }

func isOwn(fs.FileInfo) bool { return false }
