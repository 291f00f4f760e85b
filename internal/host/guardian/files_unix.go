//go:build unix

package guardian

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// fileSocketFD is where the guardian finds its end of the file socket, after its two pipes.
const fileSocketFD = 5

// A fileSocket carries open files from the host to a guardian that is already
// running. Neither end ever waits: a file is sent before the order that names it.
type fileSocket struct{ *os.File }

// startWithFileSocket starts the guardian, and returns the host's end.
func startWithFileSocket(cmd *exec.Cmd) (*fileSocket, error) {
	syscall.ForkLock.RLock() // macOS cannot make them close-on-exec in one step.
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "files"), os.NewFile(uintptr(fds[1]), "files")
	defer closeAll(theirs)
	cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	if err := cmd.Start(); err != nil {
		closeAll(ours)
		return nil, err
	}
	return &fileSocket{ours}, nil
}

func inheritFileSocket() *fileSocket {
	unix.CloseOnExec(fileSocketFD)
	return &fileSocket{os.NewFile(fileSocketFD, "files")}
}

func (s *fileSocket) close() { closeAll(s.File) }

func (s *fileSocket) send(file *os.File) error {
	return withDescriptor(s.File, func(socket int) error {
		return withDescriptor(file, func(fd int) error {
			return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(fd), nil, unix.MSG_DONTWAIT)
		})
	})
}

func (s *fileSocket) receive() (file *os.File, err error) {
	err = withDescriptor(s.File, func(socket int) error {
		syscall.ForkLock.RLock() // A plugin must not inherit the file.
		defer syscall.ForkLock.RUnlock()
		control := make([]byte, unix.CmsgSpace(4))
		_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_DONTWAIT)
		if err != nil {
			return err
		}
		messages, err := unix.ParseSocketControlMessage(control[:n])
		if err != nil || len(messages) != 1 {
			return errors.Join(errors.New("no file came"), err)
		}
		fds, err := unix.ParseUnixRights(&messages[0])
		if err != nil || len(fds) != 1 {
			return errors.Join(errors.New("no file came"), err)
		}
		unix.CloseOnExec(fds[0])
		file = os.NewFile(uintptr(fds[0]), "pipe")
		return nil
	})
	return file, err
}

// withDescriptor stands in for [os.File.Fd], which would make the file blocking.
func withDescriptor(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}
