//go:build linux || darwin

package control

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
)

const supported = true

// checkPeer asks the kernel whether the process at the other end is uid's.
func checkPeer(conn *net.UnixConn, uid int) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer uint32
	var askErr error
	err = raw.Control(func(fd uintptr) { peer, askErr = peerUID(int(fd)) })
	if err := errors.Join(err, askErr); err != nil {
		return err
	}
	if int(peer) != uid {
		return fmt.Errorf("the process at the other end is another user's (%d)", peer)
	}
	return nil
}

func isOwn(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }
